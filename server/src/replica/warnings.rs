//! What the members' answers show to be wrong with a set, in words for its operator.

use super::network::Probes;
use super::{Host, ReplicaSet};
use ebbdb::replica::NOTICEABLE_SKEW;
use std::collections::BTreeSet;
use std::time::Duration;

const TWO_SETS: &str = "IN ANOTHER SET OF THE SAME NAME, and clients may write to both. Stop the set \
                        that was founded by mistake, save its data with `ebb dump`, and empty its directories";

const LEFT_OUT: &str = "left out by a forced reconfiguration. It may have writes that the set has lost: \
                        save them with `ebb dump`, and empty its directory";

impl ReplicaSet {
    pub(super) fn warnings(&self, probes: &Probes) -> BTreeSet<String> {
        let own_host = self.metrics().membership_config.get_node(&self.id).cloned();
        let former = self.roster().map(|it| it.former_founders).unwrap_or_default();
        let of_host = |(host, probe): (&Host, &Result<super::Probe, String>)| match probe {
            probe
                if Some(host) == own_host.as_ref()
                    && !matches!(probe, &Ok(super::Probe { id, .. }) if id == self.id) =>
            {
                Some(format!(
                    "the set knows this member as {host}, and it does not answer there: check --port and --bind"
                ))
            }
            Err(cause) => Some(format!("cannot reach the member {host}: {cause}")),
            Ok(probe) if probe.founder.is_some_and(|it| former.contains(&it)) => {
                Some(format!("{host} was {LEFT_OUT}"))
            }
            Ok(probe) if self.is_other_founding(probe.founder) => {
                Some(format!("{host} is {TWO_SETS}"))
            }
            Ok(probe)
                if Duration::from_millis(probe.skew_millis.unsigned_abs()) > NOTICEABLE_SKEW =>
            {
                let side = if probe.skew_millis > 0 { "ahead of" } else { "behind" };
                Some(format!(
                    "the clock of {host} is {side} this member's: set the wrong one right"
                ))
            }
            Ok(probe) => (probe.erase_within != self.setup.erase_within).then(|| {
                format!(
                    "{host} has --erase-within {}: give all members the same",
                    humantime::format_duration(probe.erase_within)
                )
            }),
        };
        let unasked = self.awaits_request().then(|| {
            "waiting to be called by its set. If there is none yet, found a set of one with \
             rs.initiate() or --initiate"
                .to_owned()
        });
        let stranger = self
            .founding
            .has_met_stranger()
            .then(|| format!("a member that calls this one is {TWO_SETS}"));
        probes
            .iter()
            .filter_map(of_host)
            .chain(duplicate_members(probes))
            .chain(stranger)
            .chain(unasked)
            .chain(self.is_left_out().then(|| format!("this member was {LEFT_OUT}")))
            .collect()
    }
}

/// Warns if two hosts answer with one id: they are two addresses of one member, or one runs on a
/// copy of the other's directory. The second is never added to the set.
fn duplicate_members(probes: &Probes) -> Option<String> {
    let mut by_id: Vec<_> =
        probes.iter().filter_map(|(host, probe)| Some((probe.as_ref().ok()?.id, host))).collect();
    by_id.sort();
    let [(_, first), (_, second)] = by_id.array_windows().find(|[a, b]| a.0 == b.0)?;
    Some(format!(
        "{first} and {second} are the same member: take one address off the members, or start the copy on a new directory"
    ))
}
