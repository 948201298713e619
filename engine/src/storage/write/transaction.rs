//! The commit of a user's closure, which holds the writer lock for as long as it likes.
//!
//! An ordinary commit is pending from the start, and readers that meet a deadline wait for it. That
//! would let a slow closure stall them. So a transaction becomes pending only at its end. In
//! exchange it fails if a document that it saw has expired by then: a reader may have been told
//! that the document is gone, and the transaction must not extend it.

use super::batch::Batch;
use super::commit::{Caller, CommitGuard, Committer, ThrottleFn};
use crate::storage::read::DeadlineTracker;
use crate::storage::tuning::Pause;
use crate::{Code, Error, Result};
use std::sync::Arc;

/// Makes one commit of what `plan` does, or none if it fails.
pub fn commit<T, E: From<Error>>(
    committer: &Committer,
    throttle: ThrottleFn<'_>,
    plan: impl FnOnce(&mut Batch) -> Result<T, E>,
) -> Result<T, E> {
    let Committer { config, health, timeline, .. } = committer;
    let CommitGuard { planning, mut writer, pending } =
        committer.begin_commit(Caller::User(throttle, None))?;
    let mut batch = writer.begin(timeline.view(), pending.now);
    drop(pending);

    let tracker = Arc::new(DeadlineTracker::new(Arc::clone(timeline.clock()), timeline.view()));
    batch.tracker = Some(Arc::clone(&tracker));
    let mut pending = None;
    let outcome = batch.attempt(|batch| {
        let value = plan(batch)?;
        health.check_process()?;
        batch.keep_to_limits(&config.tuning)?;
        batch.store_events(config)?;
        let now = pending.insert(timeline.begin_pending()).now;
        if tracker.earliest() <= now {
            let message = "a document that the transaction read expired before its commit, so \
                           nothing was stored: run it again";
            return Err(Error::refused(Code::WRITE_CONFLICT, message).into());
        }
        Ok(value)
    });
    // `plan` may have caught the panic of a broken invariant, and then its batch must not be logged.
    writer.halt.halt_if_broken();
    // `plan` may have forked, and the child must not write.
    health.check_process()?;
    let pending = pending.unwrap_or_else(|| timeline.begin_pending());
    config.tuning.pause_at(Pause::Planned);
    committer.finish_commit(CommitGuard { planning, writer, pending }, batch)?;
    outcome
}
