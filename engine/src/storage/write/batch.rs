//! A commit in the making.
//!
//! Effects are applied as they are planned, under a commit number that no reader has reached. So a
//! batch reads its own writes through the ordinary read path, and what is not logged is undone.
//!
//! For example, readers are at commit 7, and a batch replaces a document. It marks the old version
//! as dead from commit 8, and adds the new one as born at 8. The batch's own snapshot is at 8, and
//! finds the new version. Readers still find the old one. If the log takes the record, publishing 8
//! switches them over. If not, each [`Step`] is taken back, and the next batch is 8 again.

use super::delivery::DeliveryIds;
use super::events::Events;
use super::eviction::EvictionState;
use super::journal::Changes;
use super::private::Workspace;
use crate::Result;
use crate::storage::catalog::Compile;
use crate::storage::config::Durability;
use crate::storage::ids::{CollectionId, Seq};
use crate::storage::memtable::Memtable;
use crate::storage::read::{DeadlineTracker, Resume, Snapshot};
use crate::storage::segment::DeadSet;
use crate::storage::time::UnixMillis;
use crate::storage::tuning::Tuning;
use crate::storage::view::{Moment, Table, View};
use crate::storage::witness::Witness;
use arc_swap::Guard;
use ebbdb_index::{Key, Keys, Position};
use ebbdb_wal::LogRecord;
use std::sync::Arc;

/// Work that may be split is committed at about this size, which bounds memory and lets other
/// writers and the sweeper in between.
pub const COMMIT_BYTES: usize = 4 << 20;

pub struct Batch {
    /// The published view, or a private copy once an effect has changed it.
    pub(super) view: Arc<View>,
    pub(super) now: UnixMillis,
    /// The store's own, unless the caller sets another.
    pub durability: Durability,
    pub(super) witness: Arc<Witness>,
    pub(super) tracker: Option<Arc<DeadlineTracker>>,
    pub(super) compile: Compile,
    pub(super) state: Box<BatchState>,
    /// Set in a step of an open transaction. See `private`.
    pub(super) private: Option<Box<Workspace>>,
}

/// What a batch has done so far. Its buffers are handed on from one commit to the next.
#[derive(Default)]
pub struct BatchState {
    /// The last commit before this one.
    pub committed: Seq,
    /// The witnessed time when it is planned. The log does not tell that of a commit which is replayed.
    pub planned: Option<UnixMillis>,
    /// The witnessed time when it is planned or replayed. What it kills has ended by then.
    pub witnessed: UnixMillis,
    pub record: LogRecord,
    pub steps: Vec<Step>,
    /// `None` unless a transaction is open that will check its reads against them.
    pub changes: Option<Changes>,
    pub summary: CommitSummary,
    pub keys: Keys,
    pub delivery_ids: DeliveryIds,
    /// Whether other stores apply it too, whose segments differ from this one's.
    pub is_replicated: bool,
    pub events: Events,
    /// The size of a watch's history.
    pub history_bytes: u64,
    /// The same for a watch of a collection with a size limit.
    pub limited_history_bytes: u64,
    /// The highest time before the small steps back that the histories have outlasted.
    pub before_steps: Option<UnixMillis>,
    /// How far eviction from a capped collection has come.
    pub capped_through: Option<(CollectionId, Resume)>,
    pub eviction: EvictionState,
    /// See [`Batch::note_returned`].
    pub returned: Option<UnixMillis>,
}

/// What maintenance needs to know of a commit.
#[derive(Clone, Copy, Default)]
pub struct CommitSummary {
    /// The memory that it ties up until the next flush.
    pub load: u64,
    /// The part of that which index keys take, and which so needs no room on the disk.
    pub key_load: u64,
    /// Whether it adds to the store, so that it must not use the reserve.
    pub grows: bool,
    /// Whether it leaves the log with an owed version or a deleted `_id`.
    pub ends: bool,
    /// How many expired versions it kills.
    pub expired: u64,
    /// How many live documents it deletes for a size limit.
    pub evicted: u64,
    /// The size of the versions that it adds, less that of those it kills.
    pub growth: i64,
    /// Whether it may add to the collections where somebody is told of expiry.
    pub wakes_notifier: bool,
    /// The collection whose definition it changed last.
    pub redefined: Option<CollectionId>,
    /// The collection whose documents it changed last.
    pub written: Option<CollectionId>,
    /// The collection that it created last.
    pub created: Option<CollectionId>,
    /// Whether it adds to a history or to a capped collection, which a cursor may be waiting for.
    pub is_awaited: bool,
    /// See [`Batch::require_consensus`].
    pub requires_consensus: bool,
}

/// What must be completed if the commit stands, or taken back if it does not.
pub enum Step {
    Added(Arc<Memtable>, Position),
    Killed(Arc<Memtable>, Position),
    KilledInSegment(Arc<DeadSet>),
    /// Nothing has been done yet. If the commit stands, the memtable is told, with the `_id` if earlier
    /// versions may linger.
    Revoked(Arc<Memtable>, Option<Box<Key>>),
    Dropped(Arc<Table>),
}

/// What a commit has given maintenance to do.
#[derive(Clone, Copy)]
pub struct Workload {
    pub collection: CollectionId,
    pub load: u64,
    /// Whether it comes under a size limit.
    pub is_limited: bool,
}

impl Batch {
    /// The time that the commit is planned at, which in a transaction moves on.
    pub fn now(&self) -> UnixMillis {
        self.tracker.as_ref().map_or(self.now, |tracker| tracker.now())
    }

    /// The time through which it may make expiry final: [`Batch::now`], unless that is in doubt.
    pub fn witnessed(&self) -> UnixMillis {
        self.witness.confirm(self.now())
    }

    /// [`Batch::now`], or the time of a replica set's other members if that may be later.
    pub fn latest_time(&self) -> UnixMillis {
        self.now().max(self.witness.latest_of_members())
    }

    /// The size of the log record so far.
    pub fn bytes(&self) -> usize {
        self.state.record.payload().len()
    }

    /// How much of one commit's worth it has. A long write ends its commit at 1.
    pub fn fullness_in(&self, tuning: &Tuning) -> f64 {
        let CommitSummary { load, key_load, .. } = self.state.summary;
        let of_budget = self.budget(tuning).map(|it| 2.0 * load as f64 / it.memtable_bytes as f64);
        let of_memory = (self.bytes() as u64 + key_load) as f64 / COMMIT_BYTES as f64;
        of_memory.max(of_budget.unwrap_or(0.0))
    }

    pub(in crate::storage) fn workload(&self) -> Option<Workload> {
        let CommitSummary { written, load, .. } = self.state.summary;
        written.map(|collection| Workload { collection, load, is_limited: self.is_limited() })
    }

    /// The store as this batch has changed it. The snapshot also shows the documents that the batch
    /// writes afterwards, but not its later changes to the catalog.
    pub fn snapshot(&self) -> Snapshot {
        self.snapshot_at(self.now(), self.tracker.clone())
    }

    pub(super) fn snapshot_at(
        &self,
        now: UnixMillis,
        tracker: Option<Arc<DeadlineTracker>>,
    ) -> Snapshot {
        if let Some(workspace) = &self.private {
            let ((seq, settled), view) =
                (workspace.base, Guard::from_inner(Arc::clone(&self.view)));
            let moment = Moment { view, seq, now, settled: settled.min(now) };
            return Snapshot::private(moment, Arc::clone(&workspace.reads), workspace.len());
        }
        Snapshot::planning(Arc::clone(&self.view), self.state.committed, now, tracker, self.bytes())
    }

    /// Runs `work`, and undoes what it did if it fails.
    pub fn attempt<T, E>(&mut self, work: impl FnOnce(&mut Self) -> Result<T, E>) -> Result<T, E> {
        let (view, summary) = (Arc::clone(&self.view), self.state.summary);
        let (bytes, steps) = (self.bytes(), self.state.steps.len());
        let events = self.state.events.all.len();
        let changes = self.state.changes.as_ref().map_or(0, Changes::len);
        let private_writes = self.private.as_ref().map_or(0, |workspace| workspace.len());
        work(self).inspect_err(|_| {
            self.private.iter_mut().for_each(|workspace| workspace.undo_to(private_writes));
            self.state.changes.iter_mut().for_each(|all| all.truncate(changes));
            self.state.events.truncate(events);
            self.state.undo_to(steps);
            self.state.record.truncate(bytes);
            // Undone versions stay in memory until the flush.
            let CommitSummary { load, key_load, .. } = self.state.summary;
            self.state.summary = CommitSummary { load, key_load, ..summary };
            self.view = view;
        })
    }

    pub(super) fn edit_view(&mut self) -> &mut View {
        Arc::make_mut(&mut self.view)
    }
}

impl BatchState {
    /// The commit being planned.
    pub fn seq(&self) -> Seq {
        self.committed.next()
    }

    /// Lets everything stand, now that it is in the log. Adds the tables that it drops to `dropped`.
    pub fn confirm(&mut self, dropped: &mut Vec<Arc<Table>>) {
        self.committed = self.seq();
        self.eviction.headroom.iter_mut().for_each(|(_, left)| *left -= self.summary.growth);
        let (seq, since) = (self.committed, self.witnessed);
        for step in self.steps.drain(..) {
            match step {
                Step::Killed(memtable, position) => {
                    memtable.confirm_death(position, seq);
                    memtable
                        .owed_since(position)
                        .into_iter()
                        .for_each(|since| memtable.note_end(since));
                }
                Step::Revoked(memtable, id) => {
                    memtable.note_end(since);
                    id.into_iter().for_each(|id| memtable.add_revocation(*id, seq, since));
                }
                Step::Dropped(table) => dropped.push(table),
                Step::Added(..) | Step::KilledInSegment(_) => {}
            }
        }
    }

    /// Undoes whatever was not confirmed, and makes ready for the next commit.
    pub fn reset(&mut self) {
        self.undo_to(0);
        self.steps.shrink_to(1 << 14);
        self.record.clear();
        (self.changes, self.events) = Default::default();
        (self.eviction.written, self.eviction.spared) = Default::default();
        self.summary = CommitSummary::default();
    }

    fn undo_to(&mut self, steps: usize) {
        self.capped_through = None;
        for step in self.steps.drain(steps..).rev() {
            match step {
                Step::Added(memtable, position) => memtable.retract(position, self.committed),
                Step::Killed(memtable, position) => memtable.revive(position),
                Step::KilledInSegment(dead) => dead.revive(),
                Step::Revoked(..) | Step::Dropped(_) => {}
            }
        }
    }
}

/// A panic in a user's transaction must leave nothing for the next commit to publish.
impl Drop for BatchState {
    fn drop(&mut self) {
        self.undo_to(0);
    }
}
