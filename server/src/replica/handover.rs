//! A primary gives its place to a secondary, without the wait for an election's timeout.

use super::network::Probe;
use super::status::Role;
use super::types::MemberId;
use super::{ReplicaSet, reconfig};
use bson::{Document, RawDocument, doc};
use ebbdb::replica::Consensus;
use ebbdb::wire::integer;
use ebbdb::{Code, Error, Result};
use ebbdb_index::field;
use std::time::{Duration, Instant};

/// How long one secondary has to take over.
const HANDOVER_TIME: Duration = Duration::from_secs(2);
/// A secondary that has more entries to apply, and from more milliseconds, would keep the writes waiting.
const MOST_LAG: (u64, i64) = (100, 2000);
/// MongoDB's default for `secondaryCatchUpPeriodSecs`.
const CATCH_UP_TIME: Duration = Duration::from_secs(10);

impl ReplicaSet {
    /// Whether another member is Raft's leader in the end. It is at once false if none could be.
    pub(super) fn hand_over(&self) -> bool {
        let Some(heir) = self.heir() else { return false };
        // A failure shows in the metrics.
        let _ = self.consensus.runtime.block_on(self.raft.trigger().transfer_leader(heir));
        self.wait_until(HANDOVER_TIME, || self.is_led_by_another())
    }

    fn is_led_by_another(&self) -> bool {
        self.metrics().current_leader.is_some_and(|leader| leader != self.id)
    }

    /// The voter that has the most of the log, among those that answer and are fit to lead.
    fn heir(&self) -> Option<MemberId> {
        let (metrics, probes) = (self.metrics(), self.probes.lock().clone());
        let (membership, matched) = (metrics.membership_config, metrics.replication?);
        let (own, index) = (self.probe(), |probe: &Probe| probe.applied.map_or(0, |id| id.index));
        let is_near = |probe: &&Probe| {
            index(&own).saturating_sub(index(probe)) <= MOST_LAG.0
                || own.applied_millis.saturating_sub(probe.applied_millis) <= MOST_LAG.1
        };
        let fit = probes.values().flatten().filter(is_near).filter(|probe| {
            let votes = membership.voter_ids().any(|id| id == probe.id);
            probe.id != self.id && votes && probe.role == Role::Secondary && !probe.stands_back
        });
        fit.map(|probe| probe.id).max_by_key(|id| matched.get(id).copied())
    }

    /// Whether it has lately stepped down on request, or has a clock that the others contradict.
    pub(super) fn stands_back(&self) -> bool {
        self.is_frozen() || self.clocks.lock().is_far_off()
    }

    pub(super) fn is_frozen(&self) -> bool {
        self.frozen_until.lock().is_some_and(|until| Instant::now() < until)
    }

    /// `replSetStepDown`.
    pub(super) fn step_down(&self, command: &RawDocument) -> Result<Document> {
        if reconfig::is_forced(command) {
            let what = "`force`: a primary steps down only for a secondary that can take over";
            return Err(Error::Unsupported { what: what.into() });
        }
        let frozen_for = seconds(command, "replSetStepDown")?.unwrap_or_default();
        let patience = seconds(command, "secondaryCatchUpPeriodSecs")?.unwrap_or(CATCH_UP_TIME);
        self.require_primary()?;
        let has_stepped_down =
            || self.is_led_by_another() || self.consensus.leads() && self.hand_over();
        if !self.wait_until(patience, has_stepped_down) {
            let message = "no secondary has taken over, so this member stays the primary: see \
                           `rs.status()` for those that are down or behind";
            return Err(Error::refused(Code::EXCEEDED_TIME_LIMIT, message));
        }
        *self.frozen_until.lock() = Some(Instant::now() + frozen_for);
        Ok(doc! { "ok": 1.0 })
    }
}

fn seconds(command: &RawDocument, name: &str) -> Result<Option<Duration>> {
    let read = |given| {
        let seconds = integer(given).filter(|seconds| (0..=86_400).contains(seconds))?;
        Some(Duration::from_secs(seconds.cast_unsigned()))
    };
    let bad =
        || Error::refused(Code::BAD_VALUE, format!("`{name}` takes seconds, from 0 to 86400"));
    field(command, name).map(|given| read(given).ok_or_else(bad)).transpose()
}
