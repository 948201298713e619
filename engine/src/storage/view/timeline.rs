//! The order of commits and deadlines, as readers see it.
//!
//! A reader must never hide a document as expired, and then see it come back. That could happen
//! because a commit takes time. Here a login has the deadline 100:
//!
//! | Time | Writer | Reader |
//! | --- | --- | --- |
//! | 99 | reads the clock, finds the login live, and moves its deadline to 700 | |
//! | 101 | waits for the sync | finds the old version, whose deadline has passed |
//! | 105 | publishes the commit | |
//! | 106 | | finds the new version, which is live |
//!
//! The reader at 101 cannot show the old version, which has expired, nor the new one, which is not
//! durable yet. If it showed nothing, the login would be gone at 101 and back at 106. So it waits.
//!
//! For that, a writer registers a [`PendingCommit`] in the same step in which it reads the clock.
//! Every commit that was planned before a view's *settled* time has been published. In the example,
//! the settled time stays at 99 until 105. A reader compares each deadline that has passed with it:
//!
//! - If the deadline is no later, it hides the document. Every pending or future commit is planned
//!   at a time when the document has expired, and so cannot extend it.
//! - Otherwise it calls [`Timeline::settle`], which waits for the commits that were planned before
//!   now, and reads again. At 105 it finds the new version.
//!
//! So a reader waits only if it meets a document that expired while a commit was pending.
//!
//! Each view also keeps the *highest* time that anyone has read from the clock. When the clock steps
//! back, readers keep to the highest time, so that nothing comes back. `write/clock_step.rs` ends that.

use super::View;
use crate::Clock;
use crate::storage::ids::Seq;
use crate::storage::invariant;
use crate::storage::time::{RisingTime, UnixMillis};
use crate::storage::witness::Witness;
use arc_swap::{ArcSwap, Guard};
use parking_lot::{Condvar, Mutex};
use std::collections::VecDeque;
use std::sync::Arc;

/// Owns the published view, the clock, and the commits that are not published yet.
pub struct Timeline {
    clock: Arc<dyn Clock>,
    witness: Arc<Witness>,
    view: ArcSwap<View>,
    /// Also held while anything is published, so its holder sees a view that stands still.
    pending: Mutex<PendingCommits>,
    /// Is notified whenever a commit stops being pending.
    ended: Condvar,
}

#[derive(Default)]
struct PendingCommits {
    /// Each one's ticket and the time that it was planned at, oldest first.
    queue: VecDeque<(Ticket, UnixMillis)>,
    issued: u64,
    /// The commit that the members of a replica set are agreeing on. Other commits and views are
    /// published meanwhile, which empties the queue, so it is kept apart.
    proposed: Option<(Ticket, UnixMillis)>,
}

impl PendingCommits {
    /// When the first of them was planned, or `otherwise` if there is none.
    fn earliest(&self, otherwise: UnixMillis) -> UnixMillis {
        self.no_later_than_proposal(self.queue.front().map_or(otherwise, |(_, planned)| *planned))
    }

    fn no_later_than_proposal(&self, time: UnixMillis) -> UnixMillis {
        self.proposed.map_or(time, |(_, planned)| planned.min(time))
    }
}

/// Numbers the pending commits in the order in which they began.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Ticket(u64);

/// A commit between its reading of the clock and its publication. Dropping it withdraws it.
pub struct PendingCommit<'a> {
    timeline: &'a Timeline,
    /// `None` once it is published.
    ticket: Option<Ticket>,
    /// The time that the commit is planned at: the highest seen.
    pub now: UnixMillis,
    /// What the clock read, if that was lower.
    pub stepped_back_to: Option<UnixMillis>,
}

/// A commit that has been handed to a replica set for agreement. Dropping it lets readers go on.
pub struct Proposed<'a>(&'a Timeline);

/// A view, with the commit and the time to read it at.
pub struct Moment {
    pub view: Guard<Arc<View>>,
    pub seq: Seq,
    pub now: UnixMillis,
    /// Every commit that was planned before this time is in `seq`.
    pub settled: UnixMillis,
}

impl Timeline {
    pub fn new(clock: Arc<dyn Clock>, witness: Arc<Witness>, view: View) -> Self {
        let view = ArcSwap::from_pointee(view);
        Self { clock, witness, view, pending: Mutex::default(), ended: Condvar::new() }
    }

    pub fn clock(&self) -> &Arc<dyn Clock> {
        &self.clock
    }

    pub fn witness(&self) -> &Arc<Witness> {
        &self.witness
    }

    /// The published view.
    pub fn view(&self) -> Arc<View> {
        self.view.load_full()
    }

    #[inline]
    pub fn is_current(&self, view: &Arc<View>) -> bool {
        Arc::ptr_eq(&self.view.load(), view)
    }

    /// The present, without any attempt to bring the settled time up to it. That is enough for a
    /// caller which hides no document.
    #[inline]
    pub fn moment_unsettled(&self) -> Moment {
        let view = self.view.load();
        // In this order, so that `seq` has every commit that `settled` promises, and `now` is no
        // earlier than any of those commits.
        let (settled, seq) = (view.settled.get(), view.published.get());
        let now = view.highest.raise(self.clock.now().into());
        Moment { view, seq, now, settled }
    }

    /// The present, settled as far as that is possible without waiting.
    #[inline]
    pub fn moment(&self) -> Moment {
        let moment = self.moment_unsettled();
        // The lock is tried at most once a millisecond. It spares a long scan from starting again
        // just because no commit has advanced the settled time lately.
        if moment.settled < moment.now
            && let Some(pending) = self.pending.try_lock()
            && pending.earliest(moment.now) >= moment.now
        {
            return self.settled_moment(&pending);
        }
        moment
    }

    /// The present at the witnessed time, through which expiry may be made final. Maintenance uses it.
    pub fn witnessed_moment(&self) -> Moment {
        let moment = self.moment();
        Moment { now: self.witness.confirm(moment.now), ..moment }
    }

    /// The present for timeouts, which a jump of the clock must not cut short.
    pub fn steady_now(&self) -> bson::DateTime {
        self.witness.confirm(self.clock.now().into()).into()
    }

    /// The time that readers go by, given the `highest` one seen.
    ///
    /// They keep to the highest time when the clock steps back, because what it has expired is
    /// final. A time that is in doubt has made nothing final, so from there they follow the clock.
    #[inline]
    pub fn time_to_show(&self, highest: UnixMillis) -> UnixMillis {
        if self.witness.is_beyond_doubt(highest) {
            return highest;
        }
        let clock = UnixMillis::from(self.clock.now());
        if clock >= highest { highest } else { clock.max(self.witness.confirm(highest)) }
    }

    /// Has the witness compare the clocks, which may begin or end a doubt.
    pub fn observe_clock(&self) {
        self.witness.observe_and_log(self.view.load().highest.get());
    }

    /// Waits for the commits that were planned before now. In the result, `now` is settled.
    pub fn settle(&self) -> Moment {
        let mut pending = self.pending.lock();
        let now = self.view.load().highest.raise(self.clock.now().into());
        // After a step back of the clock, commits that begin later are planned before `now` too.
        // The ticket keeps this from waiting for those for ever.
        let newest = Ticket(pending.issued);
        let is_awaited = |&(ticket, at): &(Ticket, UnixMillis)| ticket <= newest && at < now;
        while pending.queue.front().into_iter().chain(&pending.proposed).any(is_awaited) {
            self.ended.wait(&mut pending);
        }
        self.settled_moment(&pending)
    }

    /// Waits for all the commits that are pending now.
    pub fn await_pending(&self) {
        let mut pending = self.pending.lock();
        let newest = Ticket(pending.issued);
        while pending.queue.front().is_some_and(|(ticket, _)| *ticket <= newest) {
            self.ended.wait(&mut pending);
        }
    }

    fn settled_moment(&self, pending: &PendingCommits) -> Moment {
        let view = self.view.load();
        let present = view.highest.raise(self.clock.now().into());
        let now = view.settled.raise(pending.earliest(present));
        Moment { seq: view.published.get(), view, now, settled: now }
    }

    /// Reads the clock for a commit, and registers it as pending. The caller holds the writer lock.
    pub fn begin_pending(&self) -> PendingCommit<'_> {
        let mut pending = self.pending.lock();
        let view = self.view.load();
        // Before the clock is read. Otherwise a reader could raise it in between, and that would
        // look like a step back of the clock.
        let highest = view.highest.get();
        let clock = UnixMillis::from(self.clock.now());
        let now = view.highest.raise(clock);
        pending.issued += 1;
        let ticket = Ticket(pending.issued);
        pending.queue.push_back((ticket, now));
        let stepped_back_to = (clock < highest).then_some(clock);
        PendingCommit { timeline: self, ticket: Some(ticket), now, stepped_back_to }
    }

    /// Publishes every commit through `seq` together with a new view. The caller holds the writer
    /// lock, and has made those commits durable.
    pub fn replace(&self, next: View, seq: Seq) {
        self.replace_with_times(next, seq, |old, pending| {
            let newest = pending.queue.back().map_or(UnixMillis::MIN, |(_, planned)| *planned);
            (old.highest.get(), old.settled.get().max(pending.no_later_than_proposal(newest)))
        });
    }

    /// As [`Timeline::replace`], and lowers the highest time seen to `time`.
    pub fn replace_and_restart(&self, next: View, seq: Seq, time: UnixMillis) {
        self.replace_with_times(next, seq, |_, _| (time, time));
    }

    /// `times` gives the new view's highest and settled time.
    fn replace_with_times(
        &self,
        mut next: View,
        seq: Seq,
        times: impl FnOnce(&View, &PendingCommits) -> (UnixMillis, UnixMillis),
    ) {
        next.limits = next.limits.measured(&next);
        let mut pending = self.pending.lock();
        let old = self.view.load_full();
        let (highest, settled) = times(&old, &pending);
        invariant::check(old.published.get() <= seq, "the published commit never falls");
        invariant::check(settled <= highest, "only a time that has been seen is settled");
        next.generation = old.generation + 1;
        next.published.set(seq);
        (next.highest, next.settled) = (RisingTime::new(highest), RisingTime::new(settled));
        self.view.store(Arc::new(next));
        pending.queue.clear();
        drop(pending);
        self.ended.notify_all();
    }
}

impl<'a> PendingCommit<'a> {
    /// Stays pending while the writer lock is given up for a replica set to agree. At most one
    /// commit is proposed at a time.
    pub fn propose(self) -> Proposed<'a> {
        self.timeline.pending.lock().proposed = self.ticket.map(|ticket| (ticket, self.now));
        Proposed(self.timeline)
    }

    /// Publishes every commit through `seq`, all of which are as durable as they were asked to be.
    pub fn publish(mut self, seq: Seq) {
        let mut pending = self.timeline.pending.lock();
        // This is 0 if a later commit that shared the sync has published this one already.
        let through_own = pending.queue.partition_point(|(ticket, _)| Some(*ticket) <= self.ticket);
        if through_own > 0 {
            pending.queue.drain(..through_own);
            let (view, settled) = (self.timeline.view.load(), pending.earliest(self.now));
            invariant::check(view.published.get() <= seq, "the published commit never falls");
            invariant::check(
                settled <= view.highest.get(),
                "only a time that has been seen is settled",
            );
            view.published.set(seq);
            view.settled.raise(settled);
            self.timeline.ended.notify_all();
        }
        self.ticket = None;
    }
}

impl Drop for PendingCommit<'_> {
    fn drop(&mut self) {
        if let Some(own) = self.ticket {
            self.timeline.pending.lock().queue.retain(|(ticket, _)| *ticket != own);
            self.timeline.ended.notify_all();
        }
    }
}

impl Drop for Proposed<'_> {
    fn drop(&mut self) {
        self.0.pending.lock().proposed = None;
        self.0.ended.notify_all();
    }
}
