//! The store as of one commit and one time.

use super::{ReadSet, Reader};
use crate::storage::catalog::{CollectionDef, Namespace};
use crate::storage::ids::{CollectionId, Seq};
use crate::storage::system_collections::SystemCollection;
use crate::storage::time::UnixMillis;
use crate::storage::view::{Moment, Timeline, View};
use crate::{Clock, Result};
use arc_swap::Guard;
use parking_lot::Mutex;
use std::cell::Cell;
use std::sync::Arc;

/// A consistent state to read from. It keeps that state's files mapped, so it is short-lived.
pub struct Snapshot {
    pub(super) view: Guard<Arc<View>>,
    pub(super) seq: Seq,
    /// The last commit in it that can no longer be undone.
    pub(super) committed: Seq,
    pub(super) now: UnixMillis,
    pub(super) settled: UnixMillis,
    /// Whether something was hidden that a pending commit may still extend.
    unsure: Cell<bool>,
    pub(super) tracker: Option<Arc<DeadlineTracker>>,
    /// In an open transaction, where readers note what they read.
    pub(super) reads: Option<Arc<Mutex<ReadSet>>>,
    /// Whether it shows documents that have expired by the clock, so their deadlines are no conflict.
    pub(super) shows_hidden: bool,
    /// How much its batch had written when it was taken.
    batch_bytes: usize,
}

/// Identifies a snapshot's contents: if two ids are equal, nothing was written in between.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SnapshotId {
    generation: u64,
    seq: Seq,
    batch_bytes: usize,
}

/// A transaction's view of time: it reads the clock at each step, and keeps the earliest deadline
/// among the documents that it has seen.
pub struct DeadlineTracker {
    clock: Arc<dyn Clock>,
    /// The published view, which stays so while the transaction holds the writer lock.
    view: Arc<View>,
    earliest: Mutex<UnixMillis>,
}

impl DeadlineTracker {
    pub fn new(clock: Arc<dyn Clock>, view: Arc<View>) -> Self {
        Self { clock, view, earliest: Mutex::new(UnixMillis::NEVER) }
    }

    pub fn now(&self) -> UnixMillis {
        self.view.highest.raise(self.clock.now().into())
    }

    pub fn earliest(&self) -> UnixMillis {
        *self.earliest.lock()
    }

    pub fn saw(&self, deadline: UnixMillis) {
        let mut earliest = self.earliest.lock();
        *earliest = deadline.min(*earliest);
    }
}

impl SnapshotId {
    /// Whether a read now would find what this snapshot found, of a document with this deadline.
    #[inline]
    pub fn still_shows(self, timeline: &Timeline, deadline: UnixMillis) -> bool {
        let Moment { view, seq, now, .. } = timeline.moment_unsettled();
        Self { generation: view.generation, seq, batch_bytes: 0 } == self && now < deadline
    }
}

impl Snapshot {
    /// Runs `read` on the present state, without the writer lock.
    ///
    /// It runs a second time if the first met a deadline that a pending commit may extend (see
    /// `view/timeline.rs`), so it must change nothing outside itself.
    #[inline]
    pub fn read<T>(timeline: &Timeline, mut read: impl FnMut(&Self) -> Result<T>) -> Result<T> {
        let mut moment = timeline.moment();
        loop {
            let now = timeline.time_to_show(moment.now);
            let snapshot = Self::at(Moment { now, settled: moment.settled.min(now), ..moment });
            let outcome = read(&snapshot);
            if !snapshot.unsure.get() {
                return outcome;
            }
            drop(snapshot);
            moment = timeline.settle();
        }
    }

    /// The present state, with the documents that are due but not yet swept.
    pub fn ignoring_clock(timeline: &Timeline) -> Self {
        let view = timeline.view();
        // No deadline has passed at the earliest of all times.
        let (seq, now) = (view.published.get(), UnixMillis::MIN);
        Self::at(Moment { view: Guard::from_inner(view), seq, now, settled: now })
    }

    #[inline]
    fn at(Moment { view, seq, now, settled }: Moment) -> Self {
        Self {
            view,
            seq,
            committed: seq,
            now,
            settled,
            unsure: false.into(),
            tracker: None,
            reads: None,
            shows_hidden: false,
            batch_bytes: 0,
        }
    }

    /// The snapshot of the writer that is planning the commit after `committed`.
    pub(in crate::storage) fn planning(
        view: Arc<View>,
        committed: Seq,
        now: UnixMillis,
        tracker: Option<Arc<DeadlineTracker>>,
        batch_bytes: usize,
    ) -> Self {
        let moment =
            Moment { view: Guard::from_inner(view), seq: committed.next(), now, settled: now };
        Self { committed, tracker, batch_bytes, ..Self::at(moment) }
    }

    /// The snapshot of an open transaction that has made so many `writes`, which are in its view.
    pub(in crate::storage) fn private(
        moment: Moment,
        reads: Arc<Mutex<ReadSet>>,
        writes: usize,
    ) -> Self {
        // Never 0, so that its id is not that of a published state.
        Self { reads: Some(reads), batch_bytes: writes + 1, ..Self::at(moment) }
    }

    /// Marks a snapshot whose time is the witnessed one, while the clock is ahead of that.
    pub(in crate::storage) fn showing_hidden(self) -> Self {
        Self { shows_hidden: true, ..self }
    }

    /// The same commits, at a time that is no later. What has been swept stays gone.
    pub fn as_of(&self, now: UnixMillis) -> Self {
        assert!(now <= self.now, "a later time may not be settled");
        let view = Guard::from_inner(Arc::clone(&self.view));
        let moment = Moment { view, seq: self.seq, now, settled: now };
        let (committed, batch_bytes, reads) =
            (self.committed, self.batch_bytes, self.reads.clone());
        Self { committed, batch_bytes, reads, ..Self::at(moment) }
    }

    pub fn now(&self) -> UnixMillis {
        self.now
    }

    pub(in crate::storage) fn view_and_seq(&self) -> (&View, Seq) {
        (&self.view, self.seq)
    }

    pub fn id(&self) -> SnapshotId {
        SnapshotId {
            generation: self.view.generation,
            seq: self.seq,
            batch_bytes: self.batch_bytes,
        }
    }

    #[inline(always)]
    pub fn table(&self, namespace: &Namespace) -> Option<Reader<'_>> {
        if self.reads.is_some() {
            self.note_name(namespace);
        }
        self.table_by_id(*self.view.names.get(namespace)?)
    }

    /// In an open transaction, notes that it relies on what this name stands for.
    #[cold]
    #[inline(never)]
    pub(in crate::storage) fn note_name(&self, namespace: &Namespace) {
        if let Some(reads) = &self.reads {
            reads.lock().note_name(namespace, &self.view);
        }
    }

    #[inline(always)]
    pub fn table_by_id(&self, id: CollectionId) -> Option<Reader<'_>> {
        Some(Reader { snapshot: self, table: self.view.tables.get(&id)? })
    }

    /// Every collection of the users', oldest first.
    pub fn collections(&self) -> impl Iterator<Item = &Arc<CollectionDef>> {
        self.all_collections().filter(|def| !SystemCollection::is(def))
    }

    /// The same, with those that the store keeps for itself.
    pub fn all_collections(&self) -> impl Iterator<Item = &Arc<CollectionDef>> {
        self.view.tables.values().map(|table| &table.def)
    }

    /// Whether a version with this deadline has expired. If a pending commit may still extend it,
    /// this also has [`Snapshot::read`] wait for that commit and read again.
    #[inline]
    pub(super) fn has_passed(&self, deadline: UnixMillis) -> bool {
        let passed = deadline <= self.now;
        if passed && deadline > self.settled {
            self.note_unsure();
        }
        passed
    }

    #[cold]
    fn note_unsure(&self) {
        self.unsure.set(true);
        self.reads.iter().for_each(|reads| reads.lock().is_unsure = true);
    }

    /// For an answer that depends on many deadlines, such as a count. `otherwise` works it out
    /// again at the settled time. If the two differ, a pending commit may still change the answer,
    /// and the read is repeated.
    pub(super) fn confirm<T: PartialEq>(
        &self,
        answer: &T,
        otherwise: impl FnOnce(UnixMillis) -> Result<T>,
    ) -> Result<()> {
        if self.settled < self.now && otherwise(self.settled)? != *answer {
            self.note_unsure();
        }
        Ok(())
    }
}
