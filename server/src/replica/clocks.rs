//! The members' clocks as each other's witnesses: nothing expires until a majority's clocks say so.

use super::ReplicaSet;
use super::network::Probes;
use bson::DateTime;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

/// A member whose clock is further from a majority's than this should not lead.
const FAR_MILLIS: i64 = 60_000;
/// Clocks that are all being set differ for a moment.
const FAR_FOR: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Clocks {
    /// Until then this member must not lead, since it could not tell that its clock is wrong.
    pub are_compared: bool,
    far_off_since: Option<Instant>,
}

impl Clocks {
    pub fn is_far_off(&self) -> bool {
        self.far_off_since.is_some_and(|since| since.elapsed() >= FAR_FOR)
    }
}

/// What a majority says of this member's clock, in milliseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Verdict {
    /// A majority is at least this far ahead of it.
    reached: i64,
    /// A majority is at most this far ahead of it.
    not_past: i64,
}

impl Verdict {
    /// By the `skews` of those `voters` that have answered. `None` unless they are a majority.
    fn of(mut skews: Vec<i64>, voters: usize) -> Option<Self> {
        skews.sort_unstable();
        Some(Self { reached: *skews.iter().nth_back(voters / 2)?, not_past: skews[voters / 2] })
    }

    fn is_far_off(self) -> bool {
        self.reached > FAR_MILLIS || self.not_past < -FAR_MILLIS
    }
}

impl ReplicaSet {
    /// Tells the store how far the voters' clocks bear its own out. `asked` is when the probes were sent.
    pub(super) fn compare_clocks(&self, probes: &Probes, asked: (DateTime, Instant)) {
        let skew_of = |id: &_| match probes.values().flatten().find(|probe| probe.id == *id) {
            _ if *id == self.id => Some(0),
            probe => probe.map(|probe| probe.skew_millis),
        };
        let judge = |voters: &BTreeSet<_>| {
            Verdict::of(voters.iter().filter_map(skew_of).collect(), voters.len())
        };
        // While the voters change, Raft needs a majority of the old ones and one of the new.
        let membership = self.metrics().membership_config;
        let verdicts: Option<Vec<_>> = membership.get_joint_config().iter().map(judge).collect();
        let verdicts = verdicts.unwrap_or_default();
        let Some(reached) = verdicts.iter().map(|verdict| verdict.reached).min() else { return };
        let not_past = verdicts.iter().map(|verdict| verdict.not_past).fold(reached, i64::max);
        let time = |skew| DateTime::from_millis(asked.0.timestamp_millis().saturating_add(skew));
        let is_alone = membership.voter_ids().eq([self.id]);
        let reached = if is_alone { DateTime::MAX } else { time(reached) };
        self.replica.hear_members(reached, time(not_past), asked.1);
        let mut clocks = self.clocks.lock();
        let since = clocks.far_off_since.unwrap_or_else(Instant::now);
        let is_far_off = verdicts.iter().all(|verdict| verdict.is_far_off());
        *clocks = Clocks { are_compared: true, far_off_since: is_far_off.then_some(since) };
    }
}

#[cfg(test)]
mod tests {
    use super::Verdict;

    const YEAR: i64 = 31_536_000_000;

    #[test]
    fn a_time_counts_once_a_majority_has_reached_it_and_only_a_majority_calls_a_clock_wrong() {
        for (skews, voters, expected) in [
            (vec![0], 1, Some((0, false))),
            (vec![0, YEAR], 2, Some((0, false))),
            (vec![0, -YEAR], 2, Some((-YEAR, false))),
            (vec![0, -YEAR, -YEAR], 3, Some((-YEAR, true))),
            (vec![0, YEAR, YEAR], 3, Some((YEAR, true))),
            (vec![0, -YEAR, YEAR], 3, Some((0, false))),
            (vec![0, -YEAR], 3, Some((-YEAR, false))),
            (vec![0, 0, -YEAR, -YEAR], 4, Some((-YEAR, false))),
            (vec![0, 5, -9], 5, Some((-9, false))),
            (vec![0], 3, None),
        ] {
            let verdict = Verdict::of(skews.clone(), voters);
            assert_eq!(verdict.map(|it| (it.reached, it.is_far_off())), expected, "{skews:?}");
        }
    }
}
