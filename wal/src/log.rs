//! Appending to the log, and sharing syncs among the writers that wait for them.

use crate::{Error, Header, LogNumber, LogRecord, Replay, Result, Vfs, VfsFile};
use parking_lot::{Condvar, Mutex, MutexGuard};
use std::sync::Arc;

/// Synced records below this size are written over zeros that were laid ahead of them, because a
/// sync that need not also record a new file length is up to twice as fast.
const SMALL_RECORD: u64 = 64 << 10;
/// Each helping of zeros doubles the file, up to room for so many records or `LEAST_ZEROS`, whichever is more.
const RECORDS_AHEAD: u64 = 16;
const LEAST_ZEROS: u64 = 128 << 10;
/// Zeros are written in pieces of a few records or of this size, whichever is more. Linux caches a file in
/// units as large as the writes that filled it, and a sync goes over the whole unit that a record lies in.
const LEAST_PIECE: u64 = 16 << 10;

/// A place in the log. Later places compare greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LogPosition {
    /// The file.
    pub file: LogNumber,
    /// The byte within it.
    pub offset: u64,
}

/// The write-ahead log. Any thread may append or sync.
///
/// An appended record survives the death of the process, and a synced one survives power loss.
pub struct Log {
    vfs: Arc<dyn Vfs>,
    /// Held across a write. Taken before `progress`.
    tail: Mutex<Tail>,
    /// Never held across I/O.
    progress: Mutex<Progress>,
    /// Threads wait for sync number n at index n % 2. Only the present sync and the next have waiters, and
    /// the end of one need not wake all who wait for the other.
    waiting: [Condvar; 2],
}

/// An empty, durable file that the log can go on in.
pub struct NextFile(Arc<OpenFile>);

struct OpenFile {
    number: LogNumber,
    name: String,
    handle: Box<dyn VfsFile>,
}

struct Tail {
    file: Arc<OpenFile>,
    end: u64,
    zeroed_to: u64,
    /// The end of the last record with a payload, unless a later record vouches for it.
    unvouched: Option<u64>,
}

struct Progress {
    written: LogPosition,
    synced: LogPosition,
    /// The files that `synced..written` lies in, oldest first.
    files: Arc<[Arc<OpenFile>]>,
    /// How far the sync that is under way goes.
    syncing: Option<LogPosition>,
    /// The number of that sync, or else of the next.
    sync_number: u64,
    halted: Option<String>,
}

impl OpenFile {
    fn create(vfs: &dyn Vfs, number: LogNumber) -> Result<Self> {
        let name = number.file_name();
        let handle = vfs.create(&name).map_err(Error::io("create", &name))?;
        let file = Self { number, name, handle };
        file.write(0, &number.header())?;
        file.sync()?;
        vfs.sync_dir().map_err(Error::syncing(""))?;
        Ok(file)
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.handle.write_at(offset, bytes).map_err(Error::io("write", &self.name))
    }

    fn truncate(&self, len: u64) -> Result<()> {
        self.handle.truncate(len).map_err(Error::io("truncate", &self.name))
    }

    fn sync(&self) -> Result<()> {
        self.handle.sync().map_err(Error::syncing(&self.name))
    }
}

impl Tail {
    fn new(file: Arc<OpenFile>, end: u64) -> Self {
        Self { file, end, zeroed_to: end, unvouched: None }
    }

    /// Writes one helping of zeros, for records of about `record_len` bytes.
    #[cold]
    fn lay_zeros(&mut self, record_len: u64) -> Result<()> {
        let from = self.zeroed_to.max(self.end);
        let to = from + (RECORDS_AHEAD * record_len).max(LEAST_ZEROS).min(from);
        let piece = vec![0; (4 * record_len).next_power_of_two().max(LEAST_PIECE) as usize];
        for start in (from..to).step_by(piece.len()) {
            let zeros = &piece[..piece.len().min((to - start) as usize)];
            self.file.write(start, zeros)?;
            self.zeroed_to = start + zeros.len() as u64;
        }
        Ok(())
    }

    fn position(&self) -> LogPosition {
        LogPosition { file: self.file.number, offset: self.end }
    }
}

impl Log {
    /// Starts an empty log in the file `number`.
    pub fn create(vfs: Arc<dyn Vfs>, number: LogNumber) -> Result<Self> {
        let file = OpenFile::create(&*vfs, number)?;
        Ok(Self::at(vfs, file, Header::LEN as u64))
    }

    /// Goes on where `replay` ended, after making all that it found durable. Needs no free space.
    pub fn resume(vfs: Arc<dyn Vfs>, replay: &Replay) -> Result<Self> {
        let settle = |found: &crate::replay::LogFile| {
            let name = found.number.file_name();
            let handle = vfs.open(&name).map_err(Error::io("open", &name))?;
            let file = OpenFile { number: found.number, name, handle };
            // After a failed sync the cache may hold bytes that it will never write unless they
            // are written again.
            file.write(found.synced as u64, &found.bytes[found.synced..])?;
            file.truncate(found.bytes.len() as u64)?;
            file.sync().map(|()| file)
        };
        replay.sealed.iter().try_for_each(|found| settle(found).map(drop))?;
        let file = settle(&replay.last)?;
        let end = replay.last.bytes.len() as u64;
        let log = Self::at(vfs, file, end);
        log.tail.lock().unvouched = (end > replay.last.synced as u64).then_some(end);
        Ok(log)
    }

    fn at(vfs: Arc<dyn Vfs>, file: OpenFile, end: u64) -> Self {
        let tail = Tail::new(Arc::new(file), end);
        let progress = Progress {
            written: tail.position(),
            synced: tail.position(),
            files: [Arc::clone(&tail.file)].into(),
            syncing: None,
            sync_number: 0,
            halted: None,
        };
        Self { vfs, tail: tail.into(), progress: progress.into(), waiting: Default::default() }
    }

    /// Appends a record and returns the place after it. `sync_follows` is only a hint.
    ///
    /// After any error but [`Error::Halted`], the record is not in the log and the log is usable.
    pub fn append(&self, record: &mut LogRecord, sync_follows: bool) -> Result<LogPosition> {
        let mut tail = self.tail.lock();
        let len = record.payload().len() as u64;
        if sync_follows && len < SMALL_RECORD && tail.end + len > tail.zeroed_to {
            // On a full disk the record may fit although the zeros do not.
            let _ = tail.lay_zeros(len);
        }
        self.write(&mut tail, record, false)?;
        tail.unvouched = Some(tail.end);
        Ok(tail.position())
    }

    /// Records that the last commit is durable, if it is. Until some record says so, damage to
    /// that commit cannot be told from a torn tail.
    pub fn vouch(&self) -> Result<()> {
        let mut tail = self.tail.lock();
        let last = tail.unvouched.map(|offset| LogPosition { file: tail.file.number, offset });
        if last.is_some_and(|last| last <= self.progress.lock().synced) {
            self.write(&mut tail, &mut LogRecord::default(), false)?;
            tail.unvouched = None;
        }
        Ok(())
    }

    /// Makes the file that [`Log::rotate`] needs. This is slow, and holds up no writer.
    pub fn prepare_next(&self) -> Result<NextFile> {
        let number = self.end().file.next();
        Ok(NextFile(Arc::new(OpenFile::create(&*self.vfs, number)?)))
    }

    /// Seals the current file and goes on in `next`, without waiting for a sync.
    pub fn rotate(&self, NextFile(next): NextFile) -> Result<LogNumber> {
        let mut tail = self.tail.lock();
        assert_eq!(next.number, tail.file.number.next(), "one rotation at a time");
        self.write(&mut tail, &mut LogRecord::default(), true)?;
        *tail = Tail::new(Arc::clone(&next), Header::LEN as u64);
        let mut progress = self.progress.lock();
        progress.written = tail.position();
        progress.files = progress.files.iter().cloned().chain([next]).collect();
        Ok(tail.file.number)
    }

    /// The place after the last record.
    pub fn end(&self) -> LogPosition {
        self.progress.lock().written
    }

    /// Returns once everything before `through` is durable.
    ///
    /// One caller syncs on behalf of all who have appended by then, and the others wait for it.
    /// Panics if `through` is past the end of the log.
    pub fn sync(&self, through: LogPosition) -> Result<()> {
        let mut progress = self.progress.lock();
        assert!(through <= progress.written, "only what has been written can be synced");
        while progress.synced < through {
            self.sync_or_wait(&mut progress, Some(through))?;
        }
        Ok(())
    }

    /// The name of the file that takes the records, if someone has removed or replaced it, or cut
    /// it short. Records that are appended to it from then on would be lost.
    pub fn lost_file(&self) -> Result<Option<String>> {
        let (file, end) = {
            let progress = self.progress.lock();
            (progress.files.last().cloned(), progress.written)
        };
        let Some(file) = file else { unreachable!("the log always has a file") };
        let is_whole = || Ok(file.handle.is_in_place()? && self.vfs.len(&file.name)? >= end.offset);
        let is_whole = is_whole();
        // The log may have gone on in another file meanwhile, and this one be rightly removed.
        if self.end().file != end.file || is_whole.map_err(Error::io("examine", &file.name))? {
            return Ok(None);
        }
        Ok(Some(file.name.clone()))
    }

    /// Refuses all further records, because the caller no longer knows what the disk holds.
    pub fn halt(&self, cause: String) {
        self.progress.lock().halted.get_or_insert(cause);
    }

    /// Fails if the log has halted.
    pub fn check(&self) -> Result<()> {
        self.progress.lock().check()
    }

    fn write(&self, tail: &mut Tail, record: &mut LogRecord, seal: bool) -> Result<()> {
        let number = tail.file.number;
        let synced = {
            let progress = self.progress.lock();
            progress.check()?;
            if progress.synced.file == number { progress.synced.offset } else { 0 }
        };
        let bytes = record.framed(number, tail.end, synced, seal);
        if let Err(error) = tail.file.write(tail.end, bytes) {
            self.discard_partial_write(tail)?;
            return Err(error);
        }
        tail.end += bytes.len() as u64;
        self.progress.lock().written = tail.position();
        Ok(())
    }

    /// A write that failed may still have left all its bytes, which recovery would replay.
    fn discard_partial_write(&self, tail: &mut Tail) -> Result<()> {
        tail.zeroed_to = tail.end;
        if let Err(error) = tail.file.truncate(tail.end) {
            self.halt(error.to_string());
        }
        let mut progress = self.progress.lock();
        while !self.sync_or_wait(&mut progress, None)? {}
        Ok(())
    }

    /// Syncs and returns true, or else waits and returns false. It waits for the sync that is under way if
    /// that goes as far as `needed`, and otherwise for the next one, or for its turn to make that.
    /// `None` needs a sync that has not begun yet.
    fn sync_or_wait(
        &self,
        progress: &mut MutexGuard<'_, Progress>,
        needed: Option<LogPosition>,
    ) -> Result<bool> {
        let number = progress.sync_number;
        if let Some(goal) = progress.syncing {
            progress.check()?;
            let is_covered = needed.is_some_and(|needed| needed <= goal);
            self.waiting_for(if is_covered { number } else { number + 1 }).wait(progress);
            return Ok(false);
        }
        if let Err(halted) = progress.check() {
            // The last sync woke only one of those who wait for the next, which now will never be made.
            self.waiting_for(number).notify_all();
            return Err(halted);
        }
        let (goal, files) = (progress.written, Arc::clone(&progress.files));
        progress.syncing = Some(goal);
        let synced = MutexGuard::unlocked(progress, || files.iter().try_for_each(|f| f.sync()));
        (progress.syncing, progress.sync_number) = (None, number + 1);
        // One thread is woken to make the next sync. It comes before the others, so that the disk does not idle.
        self.waiting_for(number + 1).notify_one();
        self.waiting_for(number).notify_all();
        if let Err(error) = synced {
            // The system may have dropped the pages, and would report success next time.
            let cause = progress.halted.get_or_insert(error.to_string());
            return Err(Error::Halted(cause.clone()));
        }
        progress.synced = goal;
        if let done @ 1.. = progress.files.partition_point(|file| file.number < goal.file) {
            progress.files = progress.files[done..].into();
        }
        Ok(true)
    }

    fn waiting_for(&self, sync_number: u64) -> &Condvar {
        &self.waiting[(sync_number % 2) as usize]
    }
}

impl Progress {
    fn check(&self) -> Result<()> {
        self.halted.clone().map_or(Ok(()), |cause| Err(Error::Halted(cause)))
    }
}
