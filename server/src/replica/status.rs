//! A member's role, and what `hello` and `replSetGetStatus` say of the set.

use super::types::{LogId, Roster, Types};
use super::{Host, ReplicaSet};
use bson::oid::ObjectId;
use bson::{DateTime, Document, doc};
use ebbdb::replica::Consensus;
use ebbdb::{Code, Error, Result};
use openraft::RaftMetrics;
use openraft::async_runtime::WatchReceiver;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// What a member is to its set. The numbers are MongoDB's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Role {
    Primary = 1,
    Secondary = 2,
    /// It waits for the set's state, is installing it, or has not yet come as far as before its start.
    Starting = 5,
    Removed = 10,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Primary => "PRIMARY",
            Self::Secondary => "SECONDARY",
            Self::Starting => "STARTUP2",
            Self::Removed => "REMOVED",
        }
    }
}

impl ReplicaSet {
    pub(super) fn metrics(&self) -> RaftMetrics<Types> {
        self.raft.metrics().borrow_watched().clone()
    }

    pub(super) fn term(&self) -> u64 {
        self.raft.metrics().borrow_watched().current_term
    }

    pub(super) fn roster(&self) -> Option<Roster> {
        self.consensus.applied.lock().roster.clone()
    }

    pub(super) fn known_roster(&self) -> Result<Roster> {
        self.roster().ok_or_else(|| {
            let probes = self.probes.lock().clone();
            let warnings: String =
                self.warnings(&probes).iter().map(|warning| format!("; {warning}")).collect();
            Error::refused(
                Code::NOT_YET_INITIALIZED,
                format!("this member has not joined its set yet{warnings}. Its log has more"),
            )
        })
    }

    /// The addresses of Raft's voters, in either step of a change.
    pub(super) fn voting_hosts(&self) -> BTreeSet<Host> {
        let voters = self.consensus.applied.lock().voters.clone();
        voters.voter_ids().filter_map(|id| voters.get_node(&id).cloned()).collect()
    }

    pub(super) fn has_begun(&self) -> bool {
        let metrics = self.raft.metrics();
        let metrics = metrics.borrow_watched();
        metrics.last_log_index.is_some() || metrics.current_term > 0
    }

    pub(super) fn role(&self) -> Role {
        if self.is_left_out() {
            return Role::Removed;
        }
        let (leads, has_recovered) = (self.consensus.leads(), self.machine.has_recovered());
        let applied = self.consensus.applied.lock();
        let (Some(roster), Some(())) = (&applied.roster, self.machine.unless_installing(|| ()))
        else {
            return Role::Starting;
        };
        // The founder begins as a set of one. It takes no write until a majority of the first
        // roster votes, or it would acknowledge writes that only a minority holds.
        let is_founded =
            roster.version > 1 || 2 * applied.voters.voter_ids().count() > roster.hosts.len();
        match applied.voters.get_node(&self.id) {
            Some(_) if leads && is_founded => Role::Primary,
            Some(host) if !roster.hosts.contains(host) => Role::Removed,
            Some(_) if is_founded && has_recovered => Role::Secondary,
            _ => Role::Starting,
        }
    }

    /// The part of [`hello`](Self::hello) whose changes a driver must hear of at once.
    pub(super) fn standing(&self) -> (bool, Document) {
        let (role, metrics) = (self.role(), self.metrics());
        let host_of = |id| metrics.membership_config.get_node(&id).map(Host::to_string);
        let (Some(roster), Some(me), Role::Primary | Role::Secondary) =
            (self.roster(), host_of(self.id), role)
        else {
            return (false, doc! { "secondary": false, "isreplicaset": true });
        };
        let mut fields = doc! {
            "setName": roster.name,
            "setVersion": roster.version,
            "hosts": roster.hosts.iter().map(Host::to_string).collect::<Vec<_>>(),
            "me": me,
            "secondary": role == Role::Secondary,
        };
        if let Some(primary) = metrics
            .current_leader
            .filter(|&id| id != self.id || role == Role::Primary)
            .and_then(host_of)
        {
            fields.insert("primary", primary);
        }
        if role == Role::Primary {
            // Of two primaries, drivers believe the one with the higher `electionId`. Raft orders
            // its leaders by term and then by id, so the number is made of those.
            let election = u128::from(metrics.current_term) << 64 | u128::from(self.id.0);
            let [_, _, _, _, bytes @ ..] = election.to_be_bytes();
            fields.insert("electionId", ObjectId::from_bytes(bytes));
        }
        (role == Role::Primary, fields)
    }

    /// The section `repl` of `serverStatus`.
    pub(crate) fn summary(&self) -> Document {
        let (is_primary, mut fields) = self.hello();
        fields.extend(doc! { "isWritablePrimary": is_primary, "memberId": self.id.to_string() });
        fields
    }

    /// The reply to `replSetGetStatus`. What it says of the other members is from their last
    /// probes, at most a second or two ago.
    pub(super) fn status(&self) -> Result<Document> {
        let (roster, metrics, own) = (self.known_roster()?, self.metrics(), self.probe());
        let mut probes = self.probes.lock().clone();
        let warnings = self.warnings(&probes);
        probes.extend(
            metrics
                .membership_config
                .get_node(&self.id)
                .map(|host| (host.clone(), Ok(own.clone()))),
        );
        let index = |applied: Option<LogId>| applied.map_or(0, |id| id.index as i64);
        let newest = probes
            .values()
            .flatten()
            .map(|probe| (index(probe.applied), probe.applied_millis))
            .max();
        let (newest_index, newest_millis) = newest.unwrap_or_default();
        // Raft changes the voters in two steps, and between them it still needs a majority of the
        // old ones. So a new member counts only when the second step has been agreed on.
        let voters = self.consensus.applied.lock().voters.clone();
        let votes = |id| {
            let sets = voters.get_joint_config();
            !sets.is_empty() && sets.iter().all(|set| set.contains(&id))
        };
        // A majority has to be found among these, whatever the roster says.
        let voting_hosts = self.voting_hosts();
        let leaving = voting_hosts.iter().filter(|host| !roster.hosts.contains(host));
        let listed = roster.members().map(|(number, host)| (doc! { "_id": number }, host));
        let members = listed.chain(leaving.map(|host| (doc! { "leaving": true }, host))).map(|(mut member, host)| {
            let counts = voting_hosts.contains(host);
            member.extend(doc! { "name": host.to_string(), "votes": i32::from(counts) });
            member.extend(match probes.get(host).cloned().unwrap_or(Err("it has not been asked yet".into())) {
                Err(cause) => doc! { "health": 0.0, "state": 8, "stateStr": "(not reachable/healthy)", "lastHeartbeatMessage": cause },
                Ok(probe) => doc! {
                    "health": 1.0,
                    "state": probe.role as i32,
                    "stateStr": probe.role.name(),
                    "self": probe.id == self.id,
                    "votes": i32::from(votes(probe.id) || counts && !roster.hosts.contains(host)),
                    "clockSkewMillis": probe.skew_millis,
                    "snapshotsSent": self.dialer.followers.snapshots_sent(probe.id),
                    "appliedIndex": index(probe.applied),
                    "optimeDate": DateTime::from_millis(probe.applied_millis),
                    "lagCommits": newest_index - index(probe.applied),
                    "lagMillis": (newest_millis - probe.applied_millis).max(0),
                },
            });
            member
        });
        Ok(doc! {
            "set": &roster.name,
            "date": self.replica.store().now(),
            "myState": own.role as i32,
            "term": metrics.current_term as i64,
            "warnings": Vec::from_iter(warnings),
            "members": members.collect::<Vec<_>>(),
            "ok": 1.0,
        })
    }
}
