//! `replSetReconfig` with `force`, which lets the survivors of a lost majority go on.
//!
//! Raft has no such step. The member plays a leader of a far later term to itself, which appends the
//! survivors as the voters. They then elect a primary as always, and drivers follow it for its term.
//!
//! The members that are left out may have writes that the survivors lack, so the two must never mix again.
//! Each forced reconfiguration begins a new *era* of terms, and no member takes Raft's calls from an earlier
//! one. It also gives the roster a new `founder`, which keeps those with the old one from being added.

use super::ReplicaSet;
use super::network::{Probe, Probes};
use super::status::Role;
use super::types::{Entry, LogId, MemberId, Proposal, Roster, Vote};
use ebbdb::{Code, Error, Result};
use openraft::raft::AppendEntriesRequest;
use openraft::vote::RaftLeaderId;
use openraft::{EntryPayload, Membership};
use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

const TERMS_PER_ERA: u64 = 1 << 24;
/// An `electionId` has four bytes for the term.
const LAST_TERM: u64 = u32::MAX as u64;
const ELECTION_TIME: Duration = Duration::from_secs(30);

/// Whether `vote` is from before a forced reconfiguration that this member has seen.
pub(super) fn is_former(set: &ReplicaSet, vote: Vote) -> bool {
    vote.leader_id.term / TERMS_PER_ERA < set.term() / TERMS_PER_ERA
}

fn refusal(message: String) -> Error {
    Error::refused(Code::INVALID_REPLICA_SET_CONFIG, message)
}

/// Returns when the members on `roster` that are up have a primary. `roster` still has the old founder.
pub(super) fn reconfigure(set: &ReplicaSet, mut roster: Roster) -> Result<()> {
    // Raised before the others are asked, so that of two members which try at once, one sees the other.
    let Some(_forcing) = set.founding.forcing.try_lock() else {
        return Err(refusal("this member is being forced already: wait for that".into()));
    };
    let probes = super::membership::probe_all(set, &mut HashMap::new());
    for (host, other) in probes.iter().filter_map(|(host, it)| Some((host, it.as_ref().ok()?))) {
        if other.former_founders.contains(&roster.founder) {
            return Err(refusal(format!("the set has been forced already: use {host}")));
        }
        if other.is_forcing && other.id != set.id {
            return Err(refusal(format!("{host} is being forced too: force only one member")));
        }
    }
    let members = set.metrics().membership_config;
    let up: BTreeMap<_, _> = (probes.iter())
        .filter_map(|(host, probe)| Some((host, probe.as_ref().ok()?)))
        .filter(|(_, probe)| probe.founder == Some(roster.founder))
        .collect();
    let is_majority = |voters: &std::collections::BTreeSet<MemberId>| {
        2 * up.values().filter(|probe| voters.contains(&probe.id)).count() > voters.len()
    };
    if members.membership().get_joint_config().iter().all(is_majority)
        || up.values().any(|probe| probe.role == Role::Primary)
    {
        return Err(refusal(
            "a majority is up: reconfigure on its primary, without `force`".into(),
        ));
    }
    let last = set.log.last();
    let newest = |probe: &Probe| probe.last.max(probe.applied);
    if let Some((host, _)) =
        up.iter().filter(|(_, it)| newest(it) > last).max_by_key(|(_, it)| newest(it))
    {
        return Err(refusal(format!("{host} has writes that this member lacks: run it there")));
    }
    let survivors = up.iter().filter(|(host, _)| roster.hosts.contains(host));
    let survivors: BTreeMap<_, _> = survivors.map(|(&host, it)| (it.id, host.clone())).collect();
    if !survivors.contains_key(&set.id) {
        return Err(refusal(
            "a forced configuration must have the member that it is sent to".into(),
        ));
    }
    let term = (set.term() / TERMS_PER_ERA + 1) * TERMS_PER_ERA;
    if term > LAST_TERM {
        return Err(refusal(
            "the set was forced too often: found another from `ebb backup`".into(),
        ));
    }
    let failed = |cause: String| Error::refused(Code::OPERATION_FAILED, cause);
    let founder = MemberId::random().map_err(|cause| failed(cause.to_string()))?;
    roster.former_founders.push(std::mem::replace(&mut roster.founder, founder));
    let voters = Membership::new(vec![survivors.keys().copied().collect()], survivors)
        .map_err(|cause| failed(cause.to_string()))?;
    let payloads =
        [EntryPayload::Normal(Proposal::Roster(roster)), EntryPayload::Membership(voters)];
    let entries = (last.map_or(0, |id| id.index + 1)..).zip(payloads).map(|(index, payload)| {
        Entry { log_id: LogId::new(RaftLeaderId::new(term, founder), index), payload }
    });
    let request = AppendEntriesRequest {
        vote: Vote::new_committed(term, founder),
        prev_log_id: last,
        entries: entries.collect(),
        leader_commit: None,
    };
    match set.consensus.runtime.block_on(set.raft.append_entries(request)) {
        Ok(Ok(_)) => tracing::warn!("the configuration is forced: the last writes may be lost"),
        Ok(Err(cause)) => return Err(failed(format!("the set has changed meanwhile: {cause}"))),
        Err(cause) => return Err(failed(cause.to_string())),
    }
    let has_primary = || {
        let is_other = set.probes.lock().values().flatten().any(|it| it.role == Role::Primary);
        set.founder() == Some(founder) && (is_other || set.role() == Role::Primary)
    };
    if set.wait_until(ELECTION_TIME, has_primary) {
        return Ok(());
    }
    let message =
        "the configuration is forced, and its members have no primary yet: see `rs.status()`";
    Err(Error::refused(Code::MAX_TIME_MS_EXPIRED, message))
}

impl ReplicaSet {
    /// Whether it has ever met a member that has gone on from this one's set by force. It then serves nobody.
    pub(super) fn is_left_out(&self) -> bool {
        self.founder().is_some_and(|founder| self.log.superseded() == Some(founder))
    }

    /// Stores for good that it is left out, if `probes` show that.
    pub(super) fn note_if_left_out(&self, probes: &Probes) -> std::io::Result<()> {
        let mut former = probes.values().flatten().flat_map(|probe| &probe.former_founders);
        match self.founder().filter(|own| former.any(|it| it == own)) {
            Some(own) if !self.is_left_out() => self.log.save_superseded(own),
            _ => Ok(()),
        }
    }

    fn founder(&self) -> Option<MemberId> {
        self.consensus.applied.lock().roster.as_ref().map(|roster| roster.founder)
    }
}
