//! A member's chores, each on a thread of its own, since any of them may have to wait long.

use super::status::Role;
use super::{ReplicaSet, failure};
use ebbdb::replica::Consensus;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub(super) const TICK: Duration = Duration::from_millis(25);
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
        let is_left_out = set.is_left_out();
        if is_left_out {
            set.consensus.step_down();
        }
        let may_lead = set.clocks.lock().are_compared && !is_left_out;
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
    }
}

/// Removes what has been applied from Raft's files.
pub(super) fn erase(set: &ReplicaSet) {
    while set.pause(round(set)) {
        if let Err(cause) = set.machine.erase_log() {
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
    pub(super) fn fail(&self, cause: impl std::fmt::Display) {
        self.end(Some(
            failure("this member has stopped", cause).with_advice("Mend that and start it again"),
        ));
    }
}
