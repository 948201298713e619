//! How much of Raft's log a member keeps for the others, once it has applied it.
//!
//! Each keeps the newest entries in memory. The primary moves older ones to the shelf while another member
//! needs them: one that answers or is being sent a snapshot, or one that has been away only briefly. So a
//! member that applies faster than the primary writes needs at most one snapshot, however long that takes.

use super::ReplicaSet;
use super::chores::TICK;
use super::types::{MemberId, Types};
use ebbdb::replica::Consensus;
use openraft::{RaftMetrics, ServerState};
use std::collections::HashMap;
use std::time::{Duration, Instant};

/// At this size the older half of the entries leaves memory.
const KEPT_BYTES: usize = 32 << 20;
/// A member that is away is waited for during half of `erase_within`, so that what has been deleted
/// since it left is still erased in time. But never for longer than this.
const LONGEST_ABSENCE: Duration = Duration::from_mins(10);

/// What was last known of a member.
#[derive(Clone, Copy)]
struct Sighting {
    at: Instant,
    /// The index of the last entry that it does not need.
    position: Option<u64>,
}

pub(super) fn run(set: &ReplicaSet) {
    let (mut sightings, mut is_short_of_room) = (HashMap::new(), false);
    while set.pause(TICK) {
        let metrics = set.metrics();
        sight(set, &metrics, &mut sightings);
        let (applied, purged) =
            (metrics.last_applied.map(|id| id.index), metrics.purged.map(|id| id.index));
        let too_old = set.log.older_half(KEPT_BYTES).min(applied);
        let unwanted = too_old.max(set.log.last_shelved());
        let absence = (set.setup.erase_within / 2).min(LONGEST_ABSENCE);
        let lowest = lowest_position(sightings.values().copied(), purged, absence)
            .filter(|&lowest| metrics.state == ServerState::Leader && Some(lowest) < unwanted);
        let goal = match lowest {
            // Purge once at the start. Raft sends a new member a snapshot only if the log is
            // incomplete, and only a snapshot has the data that the founder brought along.
            _ if purged.is_none() && set.consensus.leads() => applied,
            Some(lowest) if !is_short_of_room => {
                if let Some(Err(cause)) = too_old.map(|last| set.log.shelve(lowest + 1..last + 1)) {
                    tracing::warn!(%cause, "cannot keep the writes that a member lacks");
                    is_short_of_room = true;
                }
                set.log.worth_purging(lowest)
            }
            _ => unwanted,
        };
        is_short_of_room &= unwanted.is_some();
        if let Some(goal) = goal.filter(|&goal| Some(goal) > purged) {
            purge(set, &metrics, goal);
        }
    }
}

fn sight(set: &ReplicaSet, metrics: &RaftMetrics<Types>, all: &mut HashMap<MemberId, Sighting>) {
    let (members, followers) = (&metrics.membership_config, &set.dialer.followers);
    all.retain(|id, _| members.get_node(id).is_some());
    for (&id, host) in members.nodes().filter(|(id, _)| **id != set.id) {
        let probes = set.probes.lock();
        let probe = probes.get(host).and_then(|it| it.as_ref().ok()).filter(|it| it.id == id);
        let is_there = probe.is_some() || followers.is_receiving(id);
        let position = followers.position(id).max(probe.and_then(|it| Some(it.applied?.index)));
        if is_there {
            all.insert(id, Sighting { at: Instant::now(), position });
        }
    }
}

/// Among the members that are waited for. One that lacks purged entries gains nothing from the later ones.
fn lowest_position(
    members: impl Iterator<Item = Sighting>,
    purged: Option<u64>,
    absence: Duration,
) -> Option<u64> {
    let awaited = members.filter(|it| it.at.elapsed() < absence && it.position >= purged);
    awaited.filter_map(|it| it.position).min()
}

/// Takes one step towards purging through `goal`.
fn purge(set: &ReplicaSet, metrics: &RaftMetrics<Types>, goal: u64) {
    let (trigger, runtime) = (set.raft.trigger(), &set.consensus.runtime);
    // Raft purges only what a snapshot covers. A failure shows in the metrics.
    let _ = match metrics.snapshot.filter(|&covered| Some(covered) > metrics.purged) {
        Some(covered) => runtime.block_on(trigger.purge_log(goal.min(covered.index))),
        None => runtime.block_on(trigger.snapshot()),
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_are_kept_only_for_members_that_can_use_them_and_were_seen_lately() {
        let seen = |seconds_ago, position| Sighting {
            at: Instant::now() - Duration::from_secs(seconds_ago),
            position,
        };
        let members = [seen(0, None), seen(0, Some(9)), seen(20, Some(10)), seen(0, Some(50))];
        let lowest =
            |absence| lowest_position(members.into_iter(), Some(10), Duration::from_secs(absence));
        assert_eq!([lowest(300), lowest(20), lowest(0)], [Some(10), Some(50), None]);
    }
}
