//! A member's storage for the crash simulation, which plays Raft's part itself.
//!
//! Each call is the one that openraft makes, on any disk and without a thread. Only the feature
//! `simulation` has this module, and it may change in any release.

use super::storage::{self, Applied, Incoming, RaftLog, SnapshotContents, StateMachine, Syncer};
use super::types::{self, LogId, MemberId, Proposal, Vote};
use ebbdb::replica::{Replica, StateVersion};
use ebbdb_wal::Vfs;
use futures_util::FutureExt;
use openraft::storage::{IOFlushed, RaftLogReader, RaftLogStorage, RaftStateMachine};
use openraft::type_config::TypeConfigExt;
use openraft::type_config::alias::OneshotReceiverOf;
use openraft::vote::RaftLeaderId;
use openraft::{EntryPayload, RaftSnapshotBuilder, SnapshotMeta, StorageHelper};
use parking_lot::Mutex;
use std::io;
use std::sync::Arc;

/// The place of an entry in the log. Later ones compare greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct EntryId {
    /// That of the leader who made it.
    pub term: u64,
    /// It counts from 0.
    pub index: u64,
}

impl EntryId {
    fn of(id: LogId) -> Self {
        Self { term: id.leader_id.term, index: id.index }
    }

    fn to_raft(self) -> LogId {
        LogId::new(RaftLeaderId::new(self.term, MemberId(0)), self.index)
    }
}

/// An entry of the log.
#[derive(Clone)]
pub struct Entry(types::Entry);

impl Entry {
    /// One that has a store's commit, as [`Consensus::commit`](ebbdb::replica::Consensus::commit) is given
    /// it, or else nothing.
    pub fn new(id: EntryId, commit: Option<(StateVersion, Vec<u8>)>) -> Self {
        let payload = commit.map_or(EntryPayload::Blank, |(base, effects)| {
            EntryPayload::Normal(Proposal::Commit { base, millis: 0, effects: effects.into() })
        });
        Self(types::Entry { log_id: id.to_raft(), payload })
    }

    /// Its place.
    pub fn id(&self) -> EntryId {
        EntryId::of(self.0.log_id)
    }
}

/// Raft's log and the state machine of one member.
pub struct Storage {
    log: RaftLog,
    syncer: Syncer,
    machine: StateMachine,
    applied: Arc<Mutex<Applied>>,
    /// For each append that is not acknowledged yet, its last entry.
    unsynced:
        std::collections::VecDeque<(EntryId, OneshotReceiverOf<types::Types, io::Result<()>>)>,
}

/// A snapshot that is being received.
pub struct Transfer(Incoming);

impl Transfer {
    /// Stores its next piece.
    pub fn add(&mut self, piece: &[u8]) -> io::Result<()> {
        self.0.add(piece)
    }
}

/// Outside of Tokio the storage does all its work at once.
fn now<T>(work: impl Future<Output = T>) -> T {
    work.now_or_never().unwrap_or_else(|| unreachable!("the storage has waited for a task"))
}

impl Storage {
    /// Opens the files on `disk` as a member's start does. New ones get the id `new_id`.
    pub fn open(disk: Arc<dyn Vfs>, replica: &Replica, new_id: u64) -> io::Result<Self> {
        disk.create_dir()?;
        let applied = Arc::default();
        let (mut log, syncer, mut machine) =
            storage::open_on(disk, replica, Arc::clone(&applied), MemberId(new_id))?;
        let id = log.id();
        now(StorageHelper::new(&mut log, &mut machine).with_id(id).get_initial_state())
            .map_err(io::Error::other)?;
        Ok(Self { log, syncer, machine, applied, unsynced: Default::default() })
    }

    /// The member's id.
    pub fn id(&self) -> u64 {
        self.log.id().0
    }

    /// The term of its last vote.
    pub fn term(&mut self) -> io::Result<u64> {
        Ok(now(self.log.read_vote())?.map_or(0, |vote| vote.leader_id.term))
    }

    /// Votes in `term`.
    pub fn vote(&mut self, term: u64) -> io::Result<()> {
        now(self.log.save_vote(&Vote::new(term, MemberId(0))))
    }

    /// The last entry that is purged, and the last of all.
    pub fn bounds(&mut self) -> io::Result<[Option<EntryId>; 2]> {
        let state = now(self.log.get_log_state())?;
        Ok([state.last_purged_log_id, state.last_log_id].map(|id| id.map(EntryId::of)))
    }

    /// The entries with these indexes.
    pub fn entries(&mut self, range: std::ops::Range<u64>) -> io::Result<Vec<Entry>> {
        Ok(now(self.log.try_get_log_entries(range))?.into_iter().map(Entry).collect())
    }

    /// Appends `entries`, which [`Storage::acknowledge`] then makes durable.
    pub fn append(&mut self, entries: Vec<Entry>) -> io::Result<()> {
        let Some(last) = entries.last().map(Entry::id) else { return Ok(()) };
        let (done, outcome) = types::Types::oneshot();
        now(self.log.append(entries.into_iter().map(|it| it.0), IOFlushed::signal(done)))?;
        self.unsynced.push_back((last, outcome));
        Ok(())
    }

    /// Waits until Raft is told that all appends are durable. Gives the last entry, if there was one.
    pub fn acknowledge(&mut self) -> io::Result<Option<EntryId>> {
        while self.syncer.step() {}
        self.unsynced.drain(..).try_fold(None, |_, (last, outcome)| {
            now(outcome).map_err(io::Error::other)?.map(|()| Some(last))
        })
    }

    /// Removes the entries after `last`.
    pub fn truncate_after(&mut self, last: Option<EntryId>) -> io::Result<()> {
        now(self.log.truncate_after(last.map(EntryId::to_raft)))
    }

    /// Applies the entries up to this index.
    pub fn apply_through(&mut self, index: u64) -> io::Result<()> {
        let entries = self.entries(self.applied().map_or(0, |id| id.index + 1)..index + 1)?;
        let entries = entries.into_iter().map(|entry| Ok((entry.0, None)));
        now(self.machine.apply(futures_util::stream::iter(entries)))
    }

    /// The last entry that the store has.
    pub fn applied(&self) -> Option<EntryId> {
        self.applied.lock().log_id.map(EntryId::of)
    }

    /// See [`Consensus::version`](ebbdb::replica::Consensus::version).
    pub fn version(&self) -> StateVersion {
        self.applied.lock().version
    }

    /// Whether the member would answer reads.
    pub fn serves_reads(&self) -> bool {
        self.machine.has_recovered()
    }

    /// One round of erasing the log's files.
    pub fn erase(&self) -> io::Result<()> {
        self.machine.erase_log()
    }

    /// Purges all that has been applied.
    pub fn purge(&mut self) -> io::Result<()> {
        let covered = now(self.machine.build_snapshot())?.meta.last_log_id;
        covered.map_or(Ok(()), |last| now(self.log.purge(last)))
    }

    /// The pieces of a snapshot, and its last entry.
    pub fn snapshot(&mut self) -> io::Result<(Vec<Vec<u8>>, Option<EntryId>)> {
        let snapshot = now(self.machine.get_current_snapshot())?;
        let (snapshot, mut pieces) = (snapshot.ok_or(io::ErrorKind::NotFound)?, Vec::new());
        snapshot.snapshot.stream(|piece| {
            pieces.push(piece.to_vec());
            Ok(())
        })?;
        Ok((pieces, snapshot.meta.last_log_id.map(EntryId::of)))
    }

    /// Begins to receive a snapshot.
    pub fn receive(&self) -> io::Result<Transfer> {
        self.machine.receive().map(Transfer)
    }

    /// Installs a snapshot whose last entry is `last`, and purges the log up to that.
    pub fn install(&mut self, transfer: Transfer, last: EntryId) -> io::Result<()> {
        let meta =
            SnapshotMeta { last_log_id: Some(last.to_raft()), last_membership: Default::default() };
        now(self.machine.install_snapshot(&meta, SnapshotContents::Incoming(transfer.0)))?;
        now(self.log.purge(last.to_raft()))
    }
}
