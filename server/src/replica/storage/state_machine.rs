//! The store as Raft's state machine.
//!
//! No snapshot is kept, since it would hold documents past their time. Whoever asks for one gets the
//! present state, which is read from the segments as it is sent.

use super::{Applied, Incoming, RaftLog, blocking};
use crate::replica::types::{ApplyOutcome, Entry, LogId, Proposal, Types, Voters};
use ebbdb::replica::{Export, Replica, StateVersion};
use futures_util::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::{SnapshotMetaOf, SnapshotOf};
use openraft::{EntryPayload, RaftSnapshotBuilder, Snapshot, SnapshotMeta};
use parking_lot::{Condvar, Mutex};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

#[derive(Clone)]
pub(in crate::replica) struct StateMachine(Arc<Inner>);

struct Inner {
    log: RaftLog,
    replica: Replica,
    applied: Arc<Mutex<Applied>>,
    /// Is notified whenever `applied` has changed.
    progressed: Condvar,
    /// The index of the entry that is being applied, or was last. Readers may see it before `applied` has it.
    applying: AtomicU64,
    has_snapshot: AtomicBool,
    /// Counts the beginnings and ends of installations, so it is odd during one.
    installing: AtomicU64,
    /// How many snapshots have begun to come.
    received: AtomicU64,
}

/// A snapshot's data.
pub(in crate::replica) enum SnapshotContents {
    Outgoing(Export),
    Incoming(Incoming),
}

/// Lets the store's errors pass through code that speaks of I/O.
struct IoFailure(io::Error);

impl From<ebbdb::Error> for IoFailure {
    fn from(error: ebbdb::Error) -> Self {
        Self(io::Error::other(error))
    }
}

impl SnapshotContents {
    pub fn stream(&self, mut each: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
        let Self::Outgoing(state) = self else {
            return Err(io::Error::other("a received snapshot is not passed on"));
        };
        state.stream(|piece| each(piece).map_err(IoFailure)).map_err(|failure| failure.0)
    }
}

/// What stops Raft ends up in the log, which must not quote a document.
fn for_log(error: ebbdb::Error) -> io::Error {
    io::Error::other(error.for_log())
}

impl StateMachine {
    pub(super) fn open(
        log: RaftLog,
        replica: Replica,
        applied: Arc<Mutex<Applied>>,
    ) -> io::Result<Self> {
        Incoming::remove_partial(&*log.disk)?;
        let machine = Self(Arc::new(Inner {
            log,
            replica,
            applied,
            progressed: Condvar::new(),
            applying: 0.into(),
            has_snapshot: false.into(),
            installing: 0.into(),
            received: 0.into(),
        }));
        machine.finish_installing().map(|()| machine)
    }

    pub fn receive(&self) -> io::Result<Incoming> {
        Incoming::begin(&self.0.log.disk, self.0.received.fetch_add(1, SeqCst))
    }

    /// Removes what has been applied from Raft's files.
    pub fn erase_log(&self) -> io::Result<()> {
        let Some(applied) = self.0.applied.lock().log_id else { return Ok(()) };
        self.0.replica.sync().map_err(io::Error::other)?;
        self.0.log.erase_through(applied)
    }

    /// Whether the log holds `bytes` in memory, and waiting will free some. Only entries that this member
    /// knows to be committed count for that, since it may take further ones to commit or remove the others.
    pub fn is_swamped(&self, bytes: usize) -> bool {
        let committed = self.0.log.state.lock().committed;
        self.0.log.memory_bytes() >= bytes && self.0.applied.lock().log_id < committed
    }

    /// Whether it has applied all that it may have shown before its last start.
    pub fn has_recovered(&self) -> bool {
        let inherited = self.0.log.inherited();
        self.0.applied.lock().log_id.map(|id| id.index) >= inherited
    }

    /// Runs `read`, unless the store is being replaced at any time meanwhile.
    pub fn unless_installing<T>(&self, read: impl FnOnce() -> T) -> Option<T> {
        let before = self.filling()?;
        Some(read()).filter(|_| self.filling() == Some(before))
    }

    /// `None` while the store is being replaced, and another number after each time.
    pub fn filling(&self) -> Option<u64> {
        Some(self.0.installing.load(SeqCst)).filter(|count| count % 2 == 0)
    }

    /// No reader has seen an entry with a higher index.
    pub fn highest_visible(&self) -> u64 {
        self.0.applying.load(SeqCst)
    }

    /// Whether the entry `index` is applied within `patience`.
    pub fn await_applied(&self, index: u64, patience: Duration) -> bool {
        let is_behind = |applied: &mut Applied| applied.log_id.map_or(0, |id| id.index) < index;
        let mut applied = self.0.applied.lock();
        self.0.progressed.wait_while_for(&mut applied, is_behind, patience);
        !is_behind(&mut applied)
    }

    fn set_applied(&self, now: Applied) {
        self.0.applying.fetch_max(now.log_id.map_or(0, |id| id.index), SeqCst);
        *self.0.applied.lock() = now;
        self.0.progressed.notify_all();
    }

    fn apply_entry(&self, entry: Entry) -> io::Result<ApplyOutcome> {
        self.0.applying.fetch_max(entry.log_id.index, SeqCst);
        let mut next = self.0.applied.lock().clone();
        next.log_id = Some(entry.log_id);
        let (mut outcome, mut accepted, mut notes) =
            (ApplyOutcome::Applied, bytes::Bytes::new(), Vec::new());
        match entry.payload {
            EntryPayload::Blank => {}
            EntryPayload::Membership(voters) => {
                next.voters = Voters::new(next.log_id, voters);
                notes.push(next.members_note()?);
            }
            EntryPayload::Normal(Proposal::Roster(roster))
                if roster.follows(next.roster.as_ref()) =>
            {
                next.roster = Some(roster);
                notes.push(next.members_note()?);
            }
            EntryPayload::Normal(Proposal::Commit { base, millis, effects })
                if base == next.version =>
            {
                if !effects.is_empty() {
                    next.version = StateVersion(entry.log_id.index);
                }
                (next.millis, accepted) = (millis, effects);
            }
            EntryPayload::Normal(_) => outcome = ApplyOutcome::Stale,
        }
        notes.push(next.progress_note()?);
        self.0.replica.apply(&accepted, notes).map_err(for_log)?;
        self.set_applied(next);
        Ok(outcome)
    }

    fn install(&self, contents: SnapshotContents) -> io::Result<()> {
        let incoming = match contents {
            SnapshotContents::Incoming(incoming) => incoming,
            outgoing => {
                let mut incoming = self.receive()?;
                outgoing.stream(|piece| incoming.add(piece)).map(|()| incoming)?
            }
        };
        incoming.commit()?;
        self.0.installing.fetch_add(1, SeqCst);
        self.finish_installing()?;
        self.0.installing.fetch_add(1, SeqCst);
        self.0.has_snapshot.store(true, SeqCst);
        Ok(())
    }

    /// Replaces the store by the snapshot that was committed, if any, and reads its notes.
    fn finish_installing(&self) -> io::Result<()> {
        let (disk, replica) = (&*self.0.log.disk, &self.0.replica);
        if Incoming::is_committed(disk)? {
            replica.clear().map_err(io::Error::other)?;
            Incoming::read_committed(disk, |it| replica.apply(it, Vec::new()).map_err(for_log))?;
            replica.sync().map_err(io::Error::other)?;
            Incoming::remove_committed(disk)?;
        }
        self.set_applied(Applied::of(&replica.export().map_err(io::Error::other)?)?);
        Ok(())
    }

    fn snapshot(&self) -> io::Result<SnapshotOf<Types, SnapshotContents>> {
        let state = self
            .unless_installing(|| self.0.replica.export())
            .ok_or(io::ErrorKind::ResourceBusy)?;
        let state = state.map_err(io::Error::other)?;
        let Applied { log_id, voters, .. } = Applied::of(&state)?;
        Ok(Snapshot {
            meta: SnapshotMeta { last_log_id: log_id, last_membership: voters },
            snapshot: SnapshotContents::Outgoing(state),
        })
    }
}

impl RaftSnapshotBuilder<Types> for StateMachine {
    type SnapshotData = SnapshotContents;

    /// Raft purges what this covers, so all that it has to do is make that durable.
    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, SnapshotContents>> {
        let machine = self.clone();
        blocking(move || {
            let snapshot = loop {
                match machine.snapshot() {
                    // An installation has overtaken it.
                    Err(cause)
                        if cause.kind() == io::ErrorKind::ResourceBusy
                            && machine.0.replica.sync().is_ok() =>
                    {
                        std::thread::sleep(Duration::from_millis(50));
                    }
                    snapshot => break snapshot?,
                }
            };
            machine.0.replica.sync().map_err(io::Error::other)?;
            machine.0.has_snapshot.store(true, SeqCst);
            Ok(snapshot)
        })
        .await
    }
}

impl RaftStateMachine<Types> for StateMachine {
    type SnapshotData = SnapshotContents;
    type SnapshotBuilder = Self;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, Voters)> {
        let applied = self.0.applied.lock();
        Ok((applied.log_id, applied.voters.clone()))
    }

    async fn apply<S>(&mut self, entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        let (machine, entries): (_, Vec<_>) = (self.clone(), entries.try_collect().await?);
        blocking(move || {
            // Raft may have a majority without this member's log. But `has_recovered` goes by that.
            machine.0.log.sync()?;
            entries.into_iter().try_for_each(|(entry, responder)| {
                let outcome = machine.apply_entry(entry)?;
                responder.into_iter().for_each(|responder| responder.send(outcome));
                Ok(())
            })
        })
        .await
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(
        &mut self,
        _: &SnapshotMetaOf<Types>,
        contents: SnapshotContents,
    ) -> io::Result<()> {
        let machine = self.clone();
        blocking(move || machine.install(contents)).await
    }

    async fn get_current_snapshot(
        &mut self,
    ) -> io::Result<Option<SnapshotOf<Types, SnapshotContents>>> {
        self.0.has_snapshot.load(SeqCst).then(|| self.snapshot()).transpose()
    }
}
