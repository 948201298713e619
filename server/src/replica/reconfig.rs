//! `replSetGetConfig` and `replSetReconfig`, with which mongosh's `rs.add` and `rs.remove` work.

use super::types::{ApplyOutcome, Proposal, Roster};
use super::{Host, ReplicaSet, force};
use bson::{Document, RawDocument, doc};
use ebbdb::replica::Consensus;
use ebbdb::wire::{integer, max_time};
use ebbdb::{Code, Error, Result};
use ebbdb_index::{Number, Value, field};
use std::collections::BTreeSet;
use std::time::Duration;

/// How long a reconfiguration without `maxTimeMS` waits for removed members to lose their votes.
const REMOVAL_TIME: Duration = Duration::from_secs(60);
const PROBE_TIME: Duration = Duration::from_secs(3);
/// The highest `_id` that a member may be given.
const MAX_NUMBER: i64 = 1_000_000_000;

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

pub(super) fn is_forced(command: &RawDocument) -> bool {
    let is_zero =
        |force: Value| force.as_number().is_some_and(|it| it.compare(Number::Int(0)).is_eq());
    field(command, "force").is_some_and(|force| {
        force.as_bool().unwrap_or(force.as_number().is_some() && !is_zero(force))
    })
}

/// The hosts of a configuration for the set `name`, each with its `_id` if it is given one.
pub(super) fn hosts_in(config: &RawDocument, name: &str) -> Result<Vec<(Option<i32>, Host)>> {
    refuse_others(config, &["_id", "version", "protocolVersion", "members"])?;
    if config.get_str("_id").ok() != Some(name) {
        return Err(invalid(format!("`_id` must be {name:?}")));
    }
    let members = config.get_array("members").map_err(|_| invalid("`members` must be an array"))?;
    let hosts = members.into_iter().map(|member| {
        let member =
            member?.as_document().ok_or_else(|| invalid("a member is a document with a `host`"))?;
        refuse_others(member, &["_id", "host"])?;
        let whole = |given: Value| {
            let number =
                integer(given).filter(|it| (0..=MAX_NUMBER).contains(it)).map(|it| it as i32);
            number.ok_or_else(|| invalid("a member's `_id` is a whole number, from 0 to a billion"))
        };
        let host = member.get_str("host").unwrap_or_default().parse().map_err(invalid)?;
        Ok((field(member, "_id").map(whole).transpose()?, host))
    });
    hosts.collect()
}

/// A host without an `_id` keeps the one that it has, or gets one above all others.
fn numbers_of(members: &[(Option<i32>, Host)], old: &Roster) -> Result<Vec<i32>> {
    let known = members.iter().filter_map(|it| it.0).chain(old.members().map(|it| it.0));
    let mut unused = known.max().map_or(0, |highest| highest + 1)..;
    let numbers = Vec::from_iter(members.iter().filter_map(|(given, host)| {
        given.or_else(|| Some(old.members().find(|it| it.1 == host)?.0)).or_else(|| unused.next())
    }));
    let are_distinct = BTreeSet::from_iter(&numbers).len() == numbers.len();
    are_distinct.then_some(numbers).ok_or_else(|| invalid("two members have the same `_id`"))
}

impl ReplicaSet {
    pub(super) fn config(&self) -> Result<Document> {
        let roster = self.known_roster()?;
        let member =
            |(number, host): (i32, &Host)| doc! { "_id": number, "host": host.to_string() };
        let config = doc! {
            "_id": &roster.name,
            "version": roster.version,
            "protocolVersion": 1,
            "members": Vec::from_iter(roster.members().map(member)),
        };
        Ok(doc! { "config": config, "ok": 1.0 })
    }

    /// Returns when the roster is agreed, and no member that is off it votes. `membership` brings members
    /// in and out.
    pub(super) fn reconfigure(&self, command: &RawDocument) -> Result<Document> {
        // A primary that still has its majority needs no force.
        let needs_force =
            is_forced(command) && (self.require_primary().is_err() || !self.consensus.confirm());
        if !needs_force {
            self.require_primary()?;
        }
        let old = self.known_roster()?;
        let config = command
            .get_document("replSetReconfig")
            .map_err(|_| invalid("give the configuration, as `replSetGetConfig` shows it"))?;
        let members = hosts_in(config, &old.name)?;
        let version =
            old.version.checked_add(1).ok_or_else(|| invalid("the set has run out of versions"))?;
        let given = field(config, "version").and_then(|version| version.as_number());
        if !is_forced(command)
            && !given.is_some_and(|given| given.compare(Number::Int(version)).is_eq())
        {
            return Err(invalid(format!("`version` must be {version}, one more than now")));
        }
        let numbers = numbers_of(&members, &old)?;
        let hosts = Vec::from_iter(members.into_iter().map(|(_, host)| host));
        self.dialer.check(&hosts).map_err(invalid)?;
        if needs_force {
            let roster = Roster { version, hosts, numbers, ..old };
            return force::reconfigure(self, roster).map(|()| doc! { "ok": 1.0 });
        }
        let leaving = || self.voting_hosts().into_iter().find(|host| !hosts.contains(host));
        // A member that has only just been added may not have been asked yet whether it is up.
        self.wait_until(PROBE_TIME, || {
            old.hosts.iter().all(|it| self.probes.lock().contains_key(it))
        });
        leaving().map_or(Ok(()), |host| self.check_removal(&host, &hosts))?;
        let roster = Roster { version, hosts: hosts.clone(), numbers, ..old };
        if self.consensus.propose(Proposal::Roster(roster))? == ApplyOutcome::Stale {
            return Err(invalid("the configuration has changed meanwhile: read it again"));
        }
        self.wait_until(max_time(command).unwrap_or(REMOVAL_TIME), || leaving().is_none());
        let Some(host) = leaving() else { return Ok(doc! { "ok": 1.0 }) };
        let message = format!(
            "the configuration is changed, but {host} votes until all new members have caught up: \
             keep it running while `rs.status()` lists it"
        );
        Err(Error::refused(Code::MAX_TIME_MS_EXPIRED, message))
    }

    /// Refuses to take the voter `leaving` off the roster, if it would have to go on voting.
    fn check_removal(&self, leaving: &Host, staying: &[Host]) -> Result<()> {
        let (voting, probes) = (self.voting_hosts(), self.probes.lock().clone());
        // A host that is named for the first time has not been asked yet.
        let is_down = |host: &&Host| probes.get(host).is_some_and(Result::is_err);
        let obstacle = match staying.iter().filter(is_down).find(|host| !voting.contains(host)) {
            Some(absent) => {
                format!("the added member {absent} is not up: start or remove that first")
            }
            None if 2 * staying.iter().filter(is_down).count() >= staying.len() => {
                "no majority of the other members is up: start those first".into()
            }
            None => return Ok(()),
        };
        let message = format!("{leaving} cannot be removed, since {obstacle}");
        Err(Error::refused(Code::CONFIGURATION_IN_PROGRESS, message))
    }
}
