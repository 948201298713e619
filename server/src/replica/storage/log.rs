//! Raft's log and vote: in memory, and as records of a write-ahead log.
//!
//! Entries quote documents, so they must leave the directory within `erase_within`. They may stay in
//! memory or on the `shelf` for longer, for members that lag. *Erasing* removes entries from the files: it
//! begins a new file, and deletes the oldest ones if the store holds all their entries. *Purging*, which is
//! Raft's word, removes them altogether. After a restart, what was erased counts as purged.

use super::blocking;
use super::log_state::{Change, Head, State};
use crate::replica::types::{Entry, LogId, MemberId, Types, Vote, decode, encode, memory_bytes};
use ebbdb::replica::Replica;
use ebbdb_wal::{Log, LogNumber, LogPosition, LogRecord, Replay, Vfs};
use openraft::storage::{IOFlushed, LogState, RaftLogReader, RaftLogStorage};
use parking_lot::Mutex;
use std::fmt::Debug;
use std::io;
use std::ops::{Bound, Range, RangeBounds};
use std::sync::{Arc, mpsc};

/// About the most that is sent to a member at once.
const MESSAGE_BYTES: usize = 4 << 20;

#[derive(Clone)]
pub(in crate::replica) struct RaftLog {
    pub(super) disk: Arc<dyn Vfs>,
    wal: Arc<Log>,
    pub(super) state: Arc<Mutex<State>>,
    /// Held from reading the head until its successor is written, and across a rotation.
    head_lock: Arc<Mutex<()>>,
    /// For its reserve of disk space.
    replica: Replica,
    /// To the [`Syncer`].
    syncs: mpsc::Sender<(LogPosition, IOFlushed<Types>)>,
}

/// Syncs the entries that Raft has appended, and tells it so in the order of asking.
pub(in crate::replica) struct Syncer {
    wal: Arc<Log>,
    requests: mpsc::Receiver<(LogPosition, IOFlushed<Types>)>,
}

impl Syncer {
    /// Works until the log is dropped.
    pub fn run(self) {
        self.requests.iter().for_each(|request| self.serve(request));
    }

    /// Serves the oldest request, and says whether there was one.
    #[cfg(feature = "simulation")]
    pub fn step(&self) -> bool {
        self.requests.try_recv().map(|request| self.serve(request)).is_ok()
    }

    fn serve(&self, (end, done): (LogPosition, IOFlushed<Types>)) {
        done.io_completed(self.wal.sync(end).map_err(io::Error::other));
    }
}

impl RaftLog {
    /// A new log belongs to the member `new_id`.
    pub(super) fn open(
        disk: Arc<dyn Vfs>,
        replica: Replica,
        new_id: MemberId,
    ) -> io::Result<(Self, Syncer)> {
        let mut numbers: Vec<_> =
            disk.list()?.iter().filter_map(|name| LogNumber::of_file(name)).collect();
        numbers.sort();
        let mut state = State::default();
        let wal = match numbers[..] {
            [] => Log::create(Arc::clone(&disk), LogNumber(1)),
            [only @ LogNumber(1)] if only.is_blank(&disk.read(&only.file_name())?) => {
                Log::create(Arc::clone(&disk), only)
            }
            [first, ..] => {
                let replay = Replay::read(&*disk, first).map_err(io::Error::other)?;
                state.files.extend(
                    numbers.iter().filter(|&&n| n <= replay.last_file()).map(|&n| (n, None)),
                );
                for (file, frame) in replay.records() {
                    state.apply(file, decode(frame.payload)?);
                }
                state.purge(state.head.erased);
                state.inherited = state.last().map(|id| id.index);
                Log::resume(Arc::clone(&disk), &replay)
            }
        };
        let (wal, (syncs, requests)) = (Arc::new(wal.map_err(io::Error::other)?), mpsc::channel());
        let (syncer, has_id) =
            (Syncer { wal: Arc::clone(&wal), requests }, state.head.id.is_some());
        let log = Self {
            disk,
            wal,
            state: Arc::new(state.into()),
            head_lock: Arc::default(),
            replica,
            syncs,
        };
        if !has_id {
            log.change_head(|head| head.id = Some(new_id))?;
        }
        Ok((log, syncer))
    }

    pub fn id(&self) -> MemberId {
        self.state.lock().head.id.unwrap_or_default()
    }

    /// Fails if the file that takes the entries has been removed or replaced. The member would
    /// otherwise go on vouching for entries and votes that its next run does not have.
    pub fn check_file(&self) -> io::Result<()> {
        let Some(name) = self.wal.lost_file().map_err(io::Error::other)? else { return Ok(()) };
        let path = self.disk.path(&name);
        Err(io::Error::other(format!("{} was removed or replaced while in use", path.display())))
    }

    /// The founder of a set of this member's that others have left behind by force.
    pub fn superseded(&self) -> Option<MemberId> {
        self.state.lock().head.superseded
    }

    pub fn save_superseded(&self, founder: MemberId) -> io::Result<()> {
        self.change_head(|head| head.superseded = Some(founder))
    }

    pub fn last(&self) -> Option<LogId> {
        self.state.lock().last()
    }

    /// The index of the last entry that an earlier run may have applied, and shown to a reader. The store
    /// can have lost that in a power failure, so nobody may read it until it has come as far again.
    pub fn inherited(&self) -> Option<u64> {
        self.state.lock().inherited
    }

    /// What the entries in memory take.
    pub fn memory_bytes(&self) -> usize {
        self.state.lock().bytes
    }

    /// Makes every entry so far durable.
    pub(super) fn sync(&self) -> io::Result<()> {
        self.wal.sync(self.wal.end()).map_err(io::Error::other)
    }

    /// The entries in `range`, as far as they are there and begin within `most_bytes`.
    async fn read(&self, mut range: Range<u64>, most_bytes: usize) -> io::Result<Vec<Entry>> {
        let (mut entries, mut bytes) = (Vec::new(), 0);
        while bytes < most_bytes {
            let (shelved, mut more) = {
                let state = self.state.lock();
                range.start = range.start.max(state.first_index());
                let room = most_bytes - bytes;
                (state.shelf.find(&range, room), state.in_memory(&range, room))
            };
            if let Some(shelved) = shelved {
                more = blocking(move || shelved.read()).await?;
            }
            let Some(last) = more.last() else { break };
            range.start = last.log_id.index + 1;
            bytes += more.iter().map(memory_bytes).sum::<usize>();
            entries.append(&mut more);
        }
        Ok(entries)
    }

    fn write(&self, change: Change) -> io::Result<LogPosition> {
        let mut record = LogRecord::default();
        record.extend(&encode(&change)?);
        // Held through the write, or a file could be taken for erasable before its entry is noted.
        let mut state = self.state.lock();
        let end = self.with_room(|| self.wal.append(&mut record, true))?;
        state.apply(end.file, change);
        Ok(end)
    }

    /// Runs `work`, and again with the store's reserve of disk space given up if the disk is full.
    /// The entry that would free space must still get through.
    fn with_room<T>(&self, mut work: impl FnMut() -> ebbdb_wal::Result<T>) -> io::Result<T> {
        let explained = |error: ebbdb_wal::Error| match error.full_file() {
            Some(file) => ebbdb::Error::DiskFull { file: self.disk.path(file) },
            None => ebbdb::Error::refused(ebbdb::Code::OPERATION_FAILED, error.to_string()),
        };
        self.replica.with_reserve(|| work().map_err(explained)).map_err(io::Error::other)
    }

    fn write_durably(&self, change: Change) -> io::Result<()> {
        self.wal.sync(self.write(change)?).map_err(io::Error::other)
    }

    fn change_head(&self, change: impl FnOnce(&mut Head)) -> io::Result<()> {
        let _head_lock = self.head_lock.lock();
        let mut head = self.state.lock().head;
        change(&mut head);
        self.write_durably(Change::Head(head))
    }

    /// Deletes the files that have no entry after `last`. The store must hold all up to `last`
    /// durably.
    pub(super) fn erase_through(&self, last: LogId) -> io::Result<()> {
        let _head_lock = self.head_lock.lock();
        let head = self.state.lock().head;
        if head.erased >= Some(last) {
            return Ok(());
        }
        let current = self.with_room(|| self.wal.rotate(self.wal.prepare_next()?))?;
        self.write_durably(Change::Head(Head { erased: Some(last), ..head }))?;
        let files = self.state.lock().files.clone();
        for (file, _) in files
            .into_iter()
            .take_while(|&(file, highest)| file < current && highest <= Some(last.index))
        {
            self.disk.remove(&file.file_name())?;
            // One by one, so that a crash leaves no gap.
            self.disk.sync_dir()?;
            self.state.lock().files.remove(&file);
        }
        Ok(())
    }
}

impl RaftLogReader<Types> for RaftLog {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<Entry>> {
        let start = match range.start_bound() {
            Bound::Included(&index) => index,
            Bound::Excluded(&index) => index.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&index) => index.saturating_add(1),
            Bound::Excluded(&index) => index,
            Bound::Unbounded => u64::MAX,
        };
        self.read(start..end, usize::MAX).await
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        self.read(start..end, MESSAGE_BYTES).await
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.state.lock().head.vote)
    }
}

impl RaftLogStorage<Types> for RaftLog {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let state = self.state.lock();
        Ok(LogState { last_purged_log_id: state.purged, last_log_id: state.last() })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        let (log, vote) = (self.clone(), *vote);
        blocking(move || log.change_head(|head| head.vote = Some(vote))).await
    }

    async fn save_committed(&mut self, committed: Option<LogId>) -> io::Result<()> {
        self.state.lock().committed = committed;
        Ok(())
    }

    async fn append<I: IntoIterator<Item = Entry> + Send>(
        &mut self,
        entries: I,
        done: IOFlushed<Types>,
    ) -> io::Result<()>
    where
        I::IntoIter: Send,
    {
        entries.into_iter().try_for_each(|entry| self.write(Change::Append(entry)).map(drop))?;
        self.syncs
            .send((self.wal.end(), done))
            .map_err(|_| io::Error::other("the thread that syncs has ended"))
    }

    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        let log = self.clone();
        blocking(move || log.write_durably(Change::Truncate(last.map_or(0, |id| id.index + 1))))
            .await
    }

    async fn purge(&mut self, last: LogId) -> io::Result<()> {
        let log = self.clone();
        blocking(move || log.erase_through(last).map(|()| log.state.lock().purge(Some(last)))).await
    }
}
