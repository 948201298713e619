//! What happens before a commit if the clock has stepped back.
//!
//! Suppose that the clock is corrected from 12:10 to 12:00. A token with the deadline 12:05 has been
//! seen to expire, and must stay gone. But a token that is issued now for five minutes must live.
//! Both have the same deadline, so no single time is right for both.
//!
//! Until the next commit there is no new token, and readers keep to the highest time seen, 12:10.
//! That commit first *restarts time*:
//!
//! 1. It logs an `Expire` for all that is due by 12:10. The marks cover only the versions so far.
//! 2. It publishes a view whose highest time is 12:00.
//!
//! In a collection with `expireInto`, what is due must have been moved before step 1. If that is
//! stuck, time cannot restart, and the commit is planned at 12:10. It may then delete but not
//! store, because a new document would be judged against the wrong time.
//!
//! If 12:10 was in doubt, step 1 goes only as far as the witnessed time, and the rest comes back.

use super::backlog::{self, Round};
use super::batch::Batch;
use super::commit::{Caller, CommitGuard, Committer};
use super::writer::Writer;
use crate::Result;
use crate::storage::time::UnixMillis;
use crate::storage::tuning::Pause;
use crate::storage::view::View;
use std::sync::Arc;

/// Restarts time if that is possible, and then gives the right to plan a commit.
#[cold]
pub(super) fn restart_time_and_lock<'a>(
    committer: &'a Committer,
    caller: Caller<'_>,
) -> Result<CommitGuard<'a>> {
    let delivered = deliver_backlogs(committer, caller);
    let may_restart = matches!(delivered, Ok(true));
    if may_restart && committer.config.consensus.is_some() {
        // The members must agree on the `Expire`, so it is a commit of its own.
        backlog::commit_at_highest_time(committer, |batch| expire_before_step(committer, batch))?;
        follow_clock(committer)?;
        return committer.lock_and_read_clock(caller);
    }
    let mut guard = committer.lock_and_read_clock(caller)?;
    // Another thread may have restarted time meanwhile.
    let Some(clock) = guard.pending.stepped_back_to else { return Ok(guard) };
    if may_restart {
        let mut batch = guard.writer.begin(committer.timeline.view(), guard.pending.now);
        expire_before_step(committer, &mut batch)?;
        // Every other commit waits for this one, so it may use the reserve.
        batch.state.summary.grows = false;
        let view = committer.log_batch(&mut guard.writer, batch)?;
        return go_back(committer, guard, view, clock);
    }
    // If the highest time was in doubt, readers have gone back to an earlier one already. What only
    // the doubted time had hidden is meant to come back, so the commit can go back as far as the
    // readers without an `Expire` or a delivery.
    let shown = committer.timeline.time_to_show(guard.pending.now);
    if shown != guard.pending.now {
        guard = go_back(committer, guard, committer.timeline.view(), shown)?;
    }
    if guard.pending.stepped_back_to.is_some() {
        guard.writer.refuse_growth = delivered.err().filter(|_| matches!(caller, Caller::User(..)));
        committer.config.tuning.pause_at(Pause::TimeHeld);
    }
    Ok(guard)
}

/// Makes all that is due final. Unless the step is small, counting the steps just before it, the
/// histories end as well.
fn expire_before_step(committer: &Committer, batch: &mut Batch) -> Result<()> {
    batch.expire_all_due()?;
    batch.store_events(&committer.config)?;
    let highest = batch.state.before_steps.take().max(Some(batch.witnessed()));
    let step = highest.map(|highest| highest.since(committer.timeline.steady_now().into()));
    if step >= Some(committer.config.tolerated_step()) {
        return batch.expire_histories();
    }
    batch.state.before_steps = highest;
    Ok(())
}

/// For a member of a replica set: believes a clock that has stepped back, and expires nothing on
/// its account. Only what the members agree on may do that.
pub fn follow_clock(committer: &Committer) -> Result<()> {
    // This waits for any commit that was planned at the old time and is still being agreed on.
    let _planning = committer.planning.lock();
    let mut writer = committer.lock_writer();
    let pending = committer.timeline.begin_pending();
    let Some(clock) = pending.stepped_back_to else { return Ok(()) };
    publish_earlier_time(committer, &mut writer, committer.timeline.view(), pending.now, clock)
}

/// Says whether nothing is left to deliver. Maintenance may hold a lock that the throttle needs, so
/// it moves one round of each collection, unthrottled, and no more.
fn deliver_backlogs(committer: &Committer, caller: Caller<'_>) -> Result<bool> {
    let mut is_done = true;
    for from in backlog::collections(&committer.timeline) {
        match caller {
            Caller::User(throttle, _) => backlog::deliver_all(committer, from, throttle)?,
            Caller::Maintenance => {
                is_done &= !backlog::deliver(committer, from, Round::UNTHROTTLED)?
            }
        }
    }
    Ok(is_done)
}

/// Publishes `view` at the earlier `time`, and reads the clock again for the guard's commit.
fn go_back<'a>(
    committer: &'a Committer,
    mut guard: CommitGuard<'a>,
    view: Arc<View>,
    time: UnixMillis,
) -> Result<CommitGuard<'a>> {
    publish_earlier_time(committer, &mut guard.writer, view, guard.pending.now, time)?;
    guard.pending = committer.timeline.begin_pending();
    Ok(guard)
}

/// Publishes `view`, in which time goes on from `clock` instead of `highest`.
fn publish_earlier_time(
    committer: &Committer,
    writer: &mut Writer,
    view: Arc<View>,
    highest: UnixMillis,
    clock: UnixMillis,
) -> Result<()> {
    let (mut view, timeline) = (Arc::unwrap_or_clone(view), &committer.timeline);
    let collections: Vec<_> = view.tables.keys().copied().collect();
    // Bytes that must be erased have been waiting since times on the old clock. Those move back with the clock,
    // or erasure would be late by the size of the step.
    let lost = timeline.witness().confirm(highest).since(clock);
    let shift = |since: &mut Option<UnixMillis>| *since = since.map(|since| since.minus(lost));
    for id in collections {
        view.edit(id, |table| table.parts.iter_mut().for_each(|part| part.move_back(lost)))?;
    }
    shift(&mut writer.unflushed.deleted_since);
    shift(&mut writer.unflushed.first_write);
    committer.await_durable(writer)?;
    timeline.replace_and_restart(view, writer.seq, clock);
    tracing::warn!(step = ?highest.since(clock), "the clock stepped back");
    timeline.observe_clock();
    Ok(())
}
