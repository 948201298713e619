//! A member's chores, each on a thread of its own, since any of them may have to wait long.

use super::status::Role;
use super::{ReplicaSet, failure};
use ebbdb::replica::Consensus;
use std::sync::Arc;
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(25);
const CHECK_FILE_EVERY: Duration = Duration::from_millis(250);
/// A member that has stepped down stands for election all the same if there is no primary for this long.
/// It may be the only one that can win.
const THAW_AFTER: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_secs(1);
/// Raft's log is erased in rounds, this many in each `erase_within`. An entry's file is gone after
/// two of them.
const ROUNDS: u32 = 8;
/// Rounds of a long `erase_within` are no longer than this.
const LONGEST_ROUND: Duration = Duration::from_secs(10);
/// Entries stay in memory for members that lag. At this size the older half goes.
const KEPT_BYTES: usize = 32 << 20;
/// The same, while a member that answers still needs them, as after a snapshot.
const KEPT_BYTES_ON_DEMAND: usize = 256 << 20;

fn round(set: &ReplicaSet) -> Duration {
    (set.setup.erase_within / ROUNDS).min(LONGEST_ROUND)
}

/// Takes over when this member is elected, and ends it if Raft fails or the store halts.
pub(super) fn supervise(set: &Arc<ReplicaSet>) {
    let (mut role, mut last_led) = (set.role(), Instant::now());
    while set.pause(TICK) {
        if let Err(cause) = set.metrics().running_state {
            return set.fail(cause);
        }
        if let Err(cause) = set.replica.store().check_health() {
            return set.fail(cause.for_log());
        }
        // `inherit` lists the index builds that the last primary left unfinished. It runs before
        // this member leads, so that no build of a new client's is taken for one of them.
        let may_lead = set.clocks.lock().are_compared;
        if may_lead && let Some(duties) = set.consensus.catch_up(|| set.replica.inherit()) {
            let set = Arc::clone(set);
            // Nobody joins this thread. Its work fails once the store closes, and then it ends.
            let taking_over = move || {
                while set.consensus.leads() && duties.carry_out().is_err() && set.pause(RETRY) {}
            };
            drop(std::thread::Builder::new().name("ebb-take-over".into()).spawn(taking_over));
        }
        let before = std::mem::replace(&mut role, set.role());
        if role != before {
            tracing::info!("this member is now {}", role.name());
        }
        if set.probes.lock().values().flatten().any(|probe| probe.role == Role::Primary) {
            last_led = Instant::now();
        }
        set.raft.runtime_config().elect(!set.is_frozen() || last_led.elapsed() >= THAW_AFTER);
        // This wakes the drivers that wait for a change.
        set.hello();
        purge(set);
    }
}

/// Has Raft let go of entries in memory. Their files go by time, in [`erase`].
fn purge(set: &ReplicaSet) {
    let metrics = set.metrics();
    let (applied, purged) =
        (metrics.last_applied.map(|id| id.index), metrics.purged.map(|id| id.index));
    let is_needed = |goal: u64| {
        let probes = set.probes.lock();
        let mut lagging = metrics
            .replication
            .iter()
            .flatten()
            .filter(|(_, matched)| matched.is_none_or(|id| id.index < goal));
        lagging.any(|(id, _)| probes.values().flatten().any(|probe| probe.id == *id))
    };
    let goal = match set.log.older_half(KEPT_BYTES) {
        // Purge once at the start. Raft sends a new member a snapshot only if the log is
        // incomplete, and only a snapshot has the data that the founder brought along.
        _ if purged.is_none() && set.consensus.leads() => applied,
        Some(goal) if is_needed(goal) => set.log.older_half(KEPT_BYTES_ON_DEMAND),
        goal => goal,
    };
    let Some(goal) = goal.min(applied).filter(|&goal| Some(goal) > purged) else { return };
    let (trigger, runtime) = (set.raft.trigger(), &set.consensus.runtime);
    // Raft purges only what a snapshot covers. A failure shows in the metrics.
    let covered = metrics.snapshot.map(|id| id.index).filter(|&covered| Some(covered) > purged);
    let _ = match covered {
        Some(covered) => runtime.block_on(trigger.purge_log(goal.min(covered))),
        None => runtime.block_on(trigger.snapshot()),
    };
}

/// Removes what has been applied from Raft's files.
pub(super) fn erase(set: &ReplicaSet) {
    while set.pause(round(set)) {
        let Some(applied) = set.consensus.applied.lock().log_id else { continue };
        if let Err(cause) = set
            .replica
            .sync()
            .map_err(std::io::Error::other)
            .and_then(|()| set.log.erase_through(applied))
        {
            return set.fail(cause);
        }
    }
}

/// The store checks its own files, and this does the same for Raft's.
pub(super) fn check_log_file(set: &ReplicaSet) {
    while set.pause(CHECK_FILE_EVERY) {
        if let Err(cause) = set.log.check_file() {
            return set.fail(cause);
        }
    }
}

/// Has the primary commit the present time to every TTL index. A secondary may hold old versions of
/// documents that the primary no longer has, and only a commit lets it expire them.
pub(super) fn keep_time(set: &ReplicaSet) {
    while set.pause(round(set)) {
        if set.consensus.leads() {
            // A failure can be ignored: either the store's sweeper meets and reports it too, or the
            // primary has changed.
            let _ = set.replica.mark_time();
        }
    }
}

/// Builds a new index while the primary does, so that little is left when that one has finished.
pub(super) fn build_ahead(set: &ReplicaSet) {
    let mut wait = RETRY;
    while set.pause(wait) {
        // Whatever fails here is met again when the index is applied.
        let has_worked = !set.consensus.leads() && set.replica.build_ahead().unwrap_or(false);
        wait = if has_worked { Duration::ZERO } else { RETRY };
    }
}

impl ReplicaSet {
    fn fail(&self, cause: impl std::fmt::Display) {
        self.end(Some(
            failure("this member has stopped", cause).with_advice("Mend that and start it again"),
        ));
    }
}
