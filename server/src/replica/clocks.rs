//! The members' clocks as each other's witnesses: nothing expires that a majority calls live.

use super::ReplicaSet;
use super::network::Probes;
use bson::DateTime;
use std::time::{Duration, Instant};

/// A probe cannot tell a smaller difference from its own delay.
pub(super) const NOTICEABLE_MILLIS: i64 = 2000;
/// A member whose clock is further from the majority's than this should not lead.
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

/// The greatest of `skews` that no majority of all `voters` is behind. A silent one may be anywhere.
fn vouched_for(mut skews: Vec<i64>, voters: usize) -> Option<i64> {
    skews.sort_unstable();
    skews.iter().rev().nth(voters.div_ceil(2).checked_sub(1)?).copied()
}

impl ReplicaSet {
    /// Tells the store how far the voters' clocks bear its own out.
    pub(super) fn compare_clocks(&self, probes: &Probes, asked_at: DateTime) {
        let voters: Vec<_> = self.metrics().membership_config.voter_ids().collect();
        let skew_of = |id| match probes.values().flatten().find(|probe| probe.id == id) {
            _ if id == self.id => Some(0),
            probe => probe.map(|probe| probe.skew_millis),
        };
        let skews: Vec<_> = voters.iter().copied().filter_map(skew_of).collect();
        let is_majority = 2 * skews.len() > voters.len();
        let Some(skew) = vouched_for(skews, voters.len()).filter(|_| is_majority) else { return };
        let agreed = asked_at.timestamp_millis().saturating_add(skew);
        // A clock that agrees is believed until the next comparison, and for a good while longer.
        let credit = if skew < -NOTICEABLE_MILLIS { 0 } else { FAR_MILLIS };
        self.replica.vouch_for(DateTime::from_millis(agreed), Duration::from_millis(credit as u64));
        let mut clocks = self.clocks.lock();
        let since = clocks.far_off_since.unwrap_or_else(Instant::now);
        *clocks = Clocks {
            are_compared: true,
            far_off_since: (skew.saturating_abs() > FAR_MILLIS).then_some(since),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::vouched_for;

    #[test]
    fn a_time_counts_unless_a_majority_may_be_behind_it() {
        assert_eq!(vouched_for(vec![0], 1), Some(0));
        assert_eq!(vouched_for(vec![0, -9, -8], 3), Some(-8));
        assert_eq!(vouched_for(vec![0, -9, 1], 3), Some(0));
        assert_eq!(vouched_for(vec![0, -9], 3), Some(-9));
        assert_eq!(vouched_for(vec![0, -9, -9, 0], 4), Some(0));
        assert_eq!(vouched_for(vec![0, 0, -9], 5), Some(-9));
        assert_eq!(vouched_for(vec![0], 3), None);
    }
}
