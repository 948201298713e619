//! Working off the expired documents that somebody must be told of, in commits of a bounded size. Those
//! are the ones that `expireInto` moves, and the ones in a watched collection.
//!
//! A collection's *backlog* is what is due in it and has not been moved. `delivery` plans each move.

use super::batch::Batch;
use super::commit::{Caller, Committer, ThrottleFn};
use crate::storage::ids::CollectionId;
use crate::storage::memtable::Memtable;
use crate::storage::read::Snapshot;
use crate::storage::time::UnixMillis;
use crate::storage::tuning::Pause;
use crate::storage::valid_document::{id_key, id_of};
use crate::storage::view::{Moment, Table, Timeline};
use crate::{Error, Result};

/// A prompt round begins with a commit of this size, and doubles that until it has the usual size. So
/// when many documents expire at once, a watcher reads the first events while the rest are being written.
const FIRST_PROMPT_COMMIT_BYTES: u64 = 256 << 10;

/// How one call of [`deliver`] goes about its work.
#[derive(Clone, Copy)]
pub struct Round<'a> {
    /// Is called before each commit.
    throttle: Option<ThrottleFn<'a>>,
    /// After this many it stops, so that other collections get their turn.
    max_commits: usize,
    /// Whether it ends with an `Expire`, which keeps other writers waiting through its sync.
    sweeps: bool,
    /// From this time on, what only watchers would be told of expires untold.
    tells_until: UnixMillis,
}

impl<'a> Round<'a> {
    /// For a caller that may hold one of maintenance's locks, or that flushes by itself.
    pub const UNTHROTTLED: Self =
        Self { throttle: None, max_commits: 16, sweeps: true, tells_until: UnixMillis::NEVER };
    /// For opening a store, which must stay quick.
    pub const ONE_COMMIT: Self = Self { max_commits: 1, ..Self::UNTHROTTLED };

    /// One that is slowed down as any writer is.
    pub fn throttled(throttle: ThrottleFn<'a>) -> Self {
        Self { throttle: Some(throttle), ..Self::UNTHROTTLED }
    }

    /// One that ends the watchers' streams rather than go on telling them after `time`.
    pub fn telling_until(self, time: UnixMillis) -> Self {
        Self { tells_until: time, ..self }
    }

    /// One of the many between two sweeps.
    pub fn prompt(throttle: ThrottleFn<'a>) -> Self {
        Self { sweeps: false, ..Self::throttled(throttle) }
    }
}

/// The collections that have something to move.
pub fn collections(timeline: &Timeline) -> Vec<CollectionId> {
    let moment = timeline.witnessed_moment();
    let due = moment.view.tables.values().filter(|table| has_backlog(&moment, table));
    due.map(|table| table.def.id).collect()
}

fn has_backlog(moment: &Moment, table: &Table) -> bool {
    moment.view.tells_of_expiry(&table.def) && table.newly_due(moment.now).next().is_some()
}

/// Moves all that is due in one collection.
pub fn deliver_all(
    committer: &Committer,
    from: CollectionId,
    throttle: ThrottleFn<'_>,
) -> Result<()> {
    let is_behind = || {
        let moment = committer.timeline.witnessed_moment();
        moment.view.tables.get(&from).is_some_and(|table| has_backlog(&moment, table))
    };
    while is_behind() && deliver(committer, from, Round::throttled(throttle))? {
        committer.health.check_open()?;
    }
    Ok(())
}

/// Moves one round's worth of a collection's backlog. Says whether there is more to move.
pub fn deliver(committer: &Committer, from: CollectionId, round: Round<'_>) -> Result<bool> {
    let moment = committer.timeline.witnessed_moment();
    let Some(table) = moment.view.tables.get(&from) else { return Ok(false) };
    if !round.sweeps && !has_backlog(&moment, table) {
        return Ok(false);
    }
    let (now, is_only_watched) = (moment.now, table.def.expire_into.is_none());
    drop(moment);
    let is_late = || is_only_watched && round.tells_until <= committer.timeline.steady_now().into();
    let outcome = deliver_through(committer, from, now, round, is_late);
    // No watcher may hold up erasure, nor expiry, which is also what frees a full disk.
    let gives_up = match outcome {
        Ok(has_more) => has_more && is_late(),
        Err(Error::DiskFull { .. } | Error::Damaged { .. }) => is_only_watched && round.sweeps,
        Err(_) => false,
    };
    if gives_up {
        return commit_at_highest_time(committer, |batch| batch.expire_untold(from))
            .map(|()| false);
    }
    outcome
}

fn deliver_through(
    committer: &Committer,
    from: CollectionId,
    now: UnixMillis,
    round: Round<'_>,
    is_late: impl Fn() -> bool,
) -> Result<bool> {
    let snapshot = Snapshot::ignoring_clock(&committer.timeline);
    let Some(reader) = snapshot.table_by_id(from) else { return Ok(false) };
    let (mut ids, mut bytes, mut commits) = (Vec::new(), 0, 0);
    let most_bytes = committer.config.tuning.memtable_bytes / 8;
    let mut commit_bytes = if round.sweeps { most_bytes } else { FIRST_PROMPT_COMMIT_BYTES };
    for version in reader.undelivered(now)? {
        let document = version?.record.document;
        ids.push(id_key(id_of(&document)));
        bytes += document.as_bytes().len() as u64 + Memtable::OVERHEAD_BYTES;
        if bytes < commit_bytes.min(most_bytes) {
            continue;
        }
        round.throttle.map_or(Ok(()), |throttle| throttle())?;
        commit_at_highest_time(committer, |batch| batch.deliver(from, &ids))?;
        ids.clear();
        (bytes, commits, commit_bytes) = (0, commits + 1, 2 * commit_bytes);
        if commits == round.max_commits || is_late() {
            return Ok(true);
        }
    }
    drop(snapshot);
    if !round.sweeps {
        if !ids.is_empty() {
            commit_at_highest_time(committer, |batch| batch.deliver(from, &ids))?;
        }
        return Ok(false);
    }
    // The last few are moved in the commit of the `Expire`, which starts the erasure of them all.
    // It goes no further than `now`: any number may have fallen due since, and those need a round
    // of their own.
    commit_at_highest_time(committer, |batch| {
        batch.deliver(from, &ids)?;
        batch.expire_through(from, now.min(batch.witnessed()))
    })?;
    Ok(false)
}

/// A commit that leaves out the clock step. After a step back, deliveries are what has to be done
/// before time can restart, so they keep to the highest time seen.
pub(super) fn commit_at_highest_time(
    committer: &Committer,
    plan: impl FnOnce(&mut Batch) -> Result<()>,
) -> Result<()> {
    committer.files.log()?;
    let guard = committer.lock_and_read_clock(Caller::Maintenance)?;
    committer.plan_and_finish(guard, Pause::Moved, plan)
}
