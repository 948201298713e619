//! `replSetGetConfig` and `replSetReconfig`, with which mongosh's `rs.add` and `rs.remove` work.

use super::types::{ApplyOutcome, Proposal, Roster};
use super::{Host, ReplicaSet};
use bson::{Document, RawDocument, doc};
use ebbdb::{Code, Error, Result};

fn invalid(message: impl Into<String>) -> Error {
    Error::refused(Code::INVALID_REPLICA_SET_CONFIG, message)
}

fn refuse_others(given: &RawDocument, known: &[&str]) -> Result<()> {
    given.iter().try_for_each(|field| match field?.0.as_str() {
        name if known.contains(&name) => Ok(()),
        name => {
            Err(Error::Unsupported { what: format!("`{name}` in a replica set's configuration") })
        }
    })
}

impl ReplicaSet {
    pub(super) fn config(&self) -> Result<Document> {
        let Roster { name, version, hosts, .. } = self.known_roster()?;
        let members = hosts
            .iter()
            .zip(0..)
            .map(|(host, number)| doc! { "_id": number, "host": host.to_string() });
        let members: Vec<_> = members.collect();
        Ok(
            doc! { "config": { "_id": name, "version": version, "protocolVersion": 1, "members": members }, "ok": 1.0 },
        )
    }

    /// Returns when the roster is agreed. `membership` then brings members in and out.
    pub(super) fn reconfigure(&self, command: &RawDocument) -> Result<Document> {
        if command.get_bool("force").unwrap_or(false) {
            return Err(Error::Unsupported {
                what: "`force`: without a majority, found a new set from `ebb backup` of the member that has applied the most"
                    .into(),
            });
        }
        self.require_primary()?;
        let old = self.known_roster()?;
        let config = command
            .get_document("replSetReconfig")
            .map_err(|_| invalid("give the configuration, as `replSetGetConfig` shows it"))?;
        refuse_others(config, &["_id", "version", "protocolVersion", "members"])?;
        if config.get_str("_id").ok() != Some(&old.name) {
            return Err(invalid(format!("`_id` must stay {:?}", old.name)));
        }
        let next =
            old.version.checked_add(1).ok_or_else(|| invalid("the set has run out of versions"))?;
        let version = ebbdb_index::field(config, "version").and_then(|version| version.as_number());
        if !version.is_some_and(|version| version.compare(ebbdb_index::Number::Int(next)).is_eq()) {
            return Err(invalid(format!("`version` must be {next}, one more than now")));
        }
        let members =
            config.get_array("members").map_err(|_| invalid("`members` must be an array"))?;
        let hosts = members.into_iter().map(|member| {
            let member = member?
                .as_document()
                .ok_or_else(|| invalid("a member is a document with a `host`"))?;
            refuse_others(member, &["_id", "host"])?;
            member.get_str("host").unwrap_or_default().parse::<Host>().map_err(invalid)
        });
        let hosts = hosts.collect::<Result<Vec<_>>>()?;
        self.dialer.check(&hosts).map_err(invalid)?;
        match self.consensus.propose(Proposal::Roster(Roster { version: next, hosts, ..old }))? {
            ApplyOutcome::Applied => Ok(doc! { "ok": 1.0 }),
            ApplyOutcome::Stale => {
                Err(invalid("the configuration has changed meanwhile: read it again"))
            }
        }
    }
}
