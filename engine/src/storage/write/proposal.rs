//! A commit in a replica set, where no member may change its store before the others agree.
//!
//! 1. The primary takes the `planning` lock, and plans the commit as any store does.
//! 2. [`propose`] copies the effects, undoes the batch, gives up the writer lock, and hands the
//!    effects to the [`Consensus`].
//! 3. When the members have agreed, each of them calls [`commit_agreed`]. So does the primary, on
//!    another thread, while the first still holds `planning`.

use super::batch::Batch;
use super::commit::{Caller, Committer, WriterGuard};
use super::effect::Effect;
use crate::storage::config::{Consensus, StateVersion};
use crate::storage::fair_lock::FairGuard;
use crate::storage::read::DeadlineTracker;
use crate::storage::time::UnixMillis;
use crate::storage::view::PendingCommit;
use crate::{Clock, Error, Result};
use std::sync::Arc;

/// The `planning` lock, with the state of the set that the commit is planned on.
pub(super) struct PlanningGuard<'a> {
    _lock: FairGuard<'a, ()>,
    consensus: &'a dyn Consensus,
    base: StateVersion,
}

/// Where in a batch its [`Batch::track_deadlines`] began.
pub struct TrackingStart(usize);

/// The earliest deadlines that a write has met.
pub struct Earliest {
    /// Among the documents that it has stored or returned.
    pub touched: UnixMillis,
    /// Among those too that its search has passed.
    pub seen: UnixMillis,
}

/// `None` unless the store is a member of a replica set. Fails unless it is then the primary.
#[inline]
pub(super) fn lock_planning<'a>(
    committer: &'a Committer,
    caller: Caller<'_>,
) -> Result<Option<PlanningGuard<'a>>> {
    let Some(consensus) = committer.config.consensus.as_deref() else { return Ok(None) };
    let lock = caller.lock(&committer.planning)?;
    if !consensus.leads() {
        return Err(Error::not_primary());
    }
    // The version is read before the state that it stands for. If a commit is applied in between, a
    // sound plan is refused as stale, which is safe. The other order could accept a stale plan.
    Ok(Some(PlanningGuard { _lock: lock, consensus, base: consensus.version() }))
}

/// Takes the place of logging and publishing `batch`. Returns when it has been applied here.
pub(super) fn propose(
    committer: &Committer,
    planning: PlanningGuard<'_>,
    mut writer: WriterGuard<'_>,
    pending: PendingCommit<'_>,
    batch: Batch,
) -> Result<()> {
    let (effects, summary) = (batch.state.record.payload().to_vec(), batch.state.summary);
    // A commit that has been agreed on cannot be refused for want of space, so that is checked now.
    // The effects need room twice: in this store's log and in the log of the consensus.
    let (unflushed, adding) = (writer.unflushed.committed, summary.load + 2 * effects.len() as u64);
    let check_room = || committer.files.reserve().with_reserve_kept(unflushed, adding, || Ok(()));
    let refusal = writer.refusal_of(&batch).or_else(|| summary.grows.then(check_room)?.err());
    writer.undo(batch);
    committer.note_load(&writer.unflushed);
    // Readers that meet a deadline wait for this commit, as they do for one that waits for a sync.
    let _proposed = pending.propose();
    drop(writer);
    match refusal {
        Some(refusal) => Err(refusal),
        None if effects.is_empty() && !summary.requires_consensus => Ok(()),
        None => {
            // A store that has halted may have planned on a broken state. Its own log would refuse
            // the commit, but the other members would not.
            committer.files.check_writable()?;
            planning.consensus.commit(planning.base, effects)?;
            committer.counters.evicted.add(summary.evicted);
            Ok(())
        }
    }
}

/// Makes a commit that the members have agreed on.
pub fn commit_agreed(
    committer: &Committer,
    replay: impl FnOnce(&mut Batch) -> Result<()>,
) -> Result<()> {
    committer.files.log()?;
    let mut writer = committer.lock_writer();
    let pending = committer.timeline.begin_pending();
    let mut batch = writer.begin(committer.timeline.view(), pending.now);
    let outcome = batch.attempt(replay);
    // It may use the reserve. It is too late to refuse it, and the `Expire` that would free space
    // can only be applied after it.
    batch.state.summary.grows = false;
    committer.log_and_publish(writer, pending, batch).and(outcome)
}

impl Batch {
    /// Sends this batch through consensus even if it is empty. Success then proves that it was
    /// planned on the set's latest state.
    pub fn require_consensus(&mut self) {
        self.state.summary.requires_consensus = true;
    }

    /// Runs `work`, and lets what it adds use the reserve on a full disk.
    pub(in crate::storage) fn using_reserve<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let grows = self.state.summary.grows;
        let outcome = work(self);
        self.state.summary.grows = grows;
        outcome
    }

    /// Begins to note the deadlines of the documents that are read or written.
    pub fn track_deadlines(&mut self, clock: Arc<dyn Clock>) -> TrackingStart {
        self.tracker = Some(Arc::new(DeadlineTracker::new(clock, Arc::clone(&self.view))));
        self.state.returned = None;
        TrackingStart(self.bytes())
    }

    /// Notes the deadline of a document that was read outside this batch.
    pub fn note_deadline(&self, deadline: UnixMillis) {
        self.tracker.iter().for_each(|tracker| tracker.saw(deadline));
    }

    /// Notes the deadline of a document that a write gives back to its caller.
    pub fn note_returned(&mut self, deadline: UnixMillis) {
        let earliest =
            self.private.as_mut().map_or(&mut self.state.returned, |it| &mut it.returned);
        *earliest = Some(earliest.map_or(deadline, |so_far| so_far.min(deadline)));
    }

    /// Stops noting deadlines, and gives the earliest ones since `TrackingStart`.
    pub fn earliest_deadlines(&mut self, TrackingStart(from): TrackingStart) -> Earliest {
        let tracker = self.tracker.take();
        // What was taken for expired at the later time must stay so for the rest of the batch.
        self.now = tracker.as_ref().map_or(self.now, |tracker| tracker.now());
        let written = Effect::all(&self.state.record.payload()[from..]).filter_map(|effect| {
            let Effect::Put { collection, document, .. } = effect? else { return None };
            let document = bson::RawDocument::from_bytes(document).ok()?;
            Some(self.view.table(collection).ok()?.def.deadline(document))
        });
        let touched = written.chain(self.state.returned).min().unwrap_or(UnixMillis::NEVER);
        Earliest {
            touched,
            seen: tracker.map_or(touched, |tracker| touched.min(tracker.earliest())),
        }
    }
}
