//! Raft's log and vote: in memory, and as records of a write-ahead log.
//!
//! Entries quote documents, so they must leave the disk within `erase_within`. They may stay in
//! memory for longer, for members that lag. *Erasing* removes entries from the files: it begins a
//! new file, and deletes the oldest ones if the store holds all their entries. *Purging*, which is
//! Raft's word, removes them from memory too. After a restart, what was erased counts as purged.

use super::blocking;
use crate::replica::types::{Entry, LogId, MemberId, Types, Vote, decode, encode, memory_bytes};
use ebbdb::replica::Replica;
use ebbdb_wal::{Disk, Log, LogNumber, LogPosition, LogRecord, Replay, Vfs};
use openraft::storage::{IOFlushed, LogState, RaftLogReader, RaftLogStorage};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::io;
use std::ops::RangeBounds;
use std::path::Path;
use std::sync::{Arc, mpsc};

/// About the most that is sent to a member at once.
const MESSAGE_BYTES: usize = 4 << 20;

#[derive(Clone)]
pub(in crate::replica) struct RaftLog {
    disk: Arc<dyn Vfs>,
    wal: Arc<Log>,
    state: Arc<Mutex<State>>,
    /// Held from reading the head until its successor is written, and across a rotation.
    head_lock: Arc<Mutex<()>>,
    /// For its reserve of disk space.
    replica: Replica,
    /// To the thread that syncs, which answers in the order of asking.
    syncs: mpsc::Sender<(LogPosition, IOFlushed<Types>)>,
}

#[derive(Serialize, Deserialize)]
enum Change {
    /// Each file begins with one, so that none depends on those before it.
    Head(Head),
    Append(Entry),
    /// Removes the entries from this index on.
    Truncate(u64),
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Head {
    id: Option<MemberId>,
    vote: Option<Vote>,
    erased: Option<LogId>,
}

#[derive(Default)]
struct State {
    head: Head,
    purged: Option<LogId>,
    entries: BTreeMap<u64, Entry>,
    bytes: usize,
    /// Each file, with the highest index that was written to it.
    files: BTreeMap<LogNumber, Option<u64>>,
}

impl State {
    fn apply(&mut self, file: LogNumber, change: Change) {
        let highest = self.files.entry(file).or_default();
        match change {
            Change::Head(head) => self.head = head,
            Change::Append(entry) => {
                *highest = Some(entry.log_id.index).max(*highest);
                self.bytes += memory_bytes(&entry);
                self.bytes -=
                    self.entries.insert(entry.log_id.index, entry).as_ref().map_or(0, memory_bytes);
            }
            Change::Truncate(from) => {
                self.bytes -=
                    self.entries.split_off(&from).values().map(memory_bytes).sum::<usize>()
            }
        }
    }

    fn purge(&mut self, last: Option<LogId>) {
        let kept = self.entries.split_off(&last.map_or(0, |id| id.index + 1));
        self.bytes -=
            std::mem::replace(&mut self.entries, kept).values().map(memory_bytes).sum::<usize>();
        self.purged = last;
    }
}

impl RaftLog {
    pub fn open(dir: &Path, replica: Replica) -> io::Result<Self> {
        let disk: Arc<dyn Vfs> = Arc::new(Disk::new(dir)?);
        disk.create_dir()?;
        #[cfg(unix)]
        if let (true, Some(store)) = (disk.list()?.is_empty(), dir.parent()) {
            crate::security::give_to_owner_of(store, &std::fs::File::open(dir)?)?;
        }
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
                Log::resume(Arc::clone(&disk), &replay)
            }
        };
        let (wal, (syncs, requests)) =
            (Arc::new(wal.map_err(io::Error::other)?), mpsc::channel::<(_, IOFlushed<_>)>());
        let syncing = Arc::clone(&wal);
        std::thread::Builder::new().name("ebb-raft-log".into()).spawn(move || {
            requests.iter().for_each(|(end, done)| {
                done.io_completed(syncing.sync(end).map_err(io::Error::other))
            });
        })?;
        let id = state.head.id.map_or_else(
            || crate::security::random().map(|bytes| MemberId(u64::from_le_bytes(bytes))),
            Ok,
        );
        let id = id.map_err(io::Error::other)?;
        let log = Self {
            disk,
            wal,
            state: Arc::new(state.into()),
            head_lock: Arc::default(),
            replica,
            syncs,
        };
        log.change_head(|head| head.id = Some(id)).map(|()| log)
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

    /// If the entries take more than `limit` bytes, the index to purge through so that half of
    /// `limit` is left.
    pub fn older_half(&self, limit: usize) -> Option<u64> {
        let state = self.state.lock();
        let mut surplus = (state.bytes > limit).then(|| state.bytes - limit / 2)?;
        let mut entries = state.entries.iter();
        let last = entries.find(|(_, entry)| {
            surplus = surplus.saturating_sub(memory_bytes(entry));
            surplus == 0
        });
        last.map(|(&index, _)| index)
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
    pub fn erase_through(&self, last: LogId) -> io::Result<()> {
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
        let state = self.state.lock();
        let from_start =
            state.entries.range((range.start_bound().cloned(), std::ops::Bound::Unbounded));
        Ok(from_start
            .take_while(|(index, _)| range.contains(index))
            .map(|(_, entry)| entry.clone())
            .collect())
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        let (mut entries, mut bytes) = (self.try_get_log_entries(start..end).await?, 0);
        entries.retain(|entry| {
            let fits = bytes < MESSAGE_BYTES;
            bytes += memory_bytes(entry);
            fits
        });
        Ok(entries)
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.state.lock().head.vote)
    }
}

impl RaftLogStorage<Types> for RaftLog {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let state = self.state.lock();
        let last = state.entries.values().next_back().map(|entry| entry.log_id);
        Ok(LogState { last_purged_log_id: state.purged, last_log_id: last.or(state.purged) })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        let (log, vote) = (self.clone(), *vote);
        blocking(move || log.change_head(|head| head.vote = Some(vote))).await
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
