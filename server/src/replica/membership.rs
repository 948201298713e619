//! Probing the members, and keeping Raft's membership as the roster says.
//!
//! A member joins as a learner, which is sent a snapshot, and votes once it has caught up.

use super::founding::try_to_found;
use super::network::{Answer, Call, Link, Probe, Probes, explain};
use super::types::{MemberId, Proposal, Roster};
use super::{Host, ReplicaSet};
use ebbdb::replica::Consensus;
use openraft::ChangeMembers;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::{Duration, Instant};

const WHILE_UNSETTLED: Duration = Duration::from_millis(50);
const WHEN_SETTLED: Duration = Duration::from_millis(250);
const TIMEOUT: Duration = Duration::from_secs(1);
/// A learner that lacks no more entries than this may vote.
const CAUGHT_UP_WITHIN: u64 = 1000;

/// How long a warning must hold before it is logged. Briefer ones are part of any start.
const LOG_AFTER: Duration = Duration::from_secs(2);

pub(super) fn run(set: &ReplicaSet) {
    let (mut links, mut log) = (HashMap::new(), WarningLog::default());
    // `--initiate` may have been left on a member that was wiped. Give its set time to call.
    let is_alone = set.setup.initiate && !set.has_begun();
    let mut wait = if is_alone { TIMEOUT + 2 * WHEN_SETTLED } else { Duration::ZERO };
    while set.pause(wait) {
        let asked = (set.replica.store().now(), Instant::now());
        let probes = probe_all(set, &mut links);
        if let Err(cause) = set.note_if_left_out(&probes) {
            return set.fail(cause);
        }
        set.probes.lock().clone_from(&probes);
        set.compare_clocks(&probes, asked);
        if set.consensus.leads() && set.stands_back() {
            set.hand_over();
        }
        let mut warnings = set.warnings(&probes);
        let is_settled = set.has_begun()
            && (!set.consensus.leads() || reconcile(set, &probes) == Some(Progress::Settled));
        if !set.has_begun() {
            match try_to_found(set, &probes) {
                Ok(warning) => warnings.extend(warning),
                Err(error) => return set.end(Some(error)),
            }
        }
        log.update(warnings);
        wait = if is_settled { WHEN_SETTLED } else { WHILE_UNSETTLED };
    }
}

/// Each warning that holds now, with when it began, or `None` once it has been logged.
#[derive(Default)]
struct WarningLog(BTreeMap<String, Option<Instant>>);

impl WarningLog {
    fn update(&mut self, warnings: BTreeSet<String>) {
        let passed = self.0.extract_if(.., |warning, _| !warnings.contains(warning));
        passed
            .filter(|(_, since)| since.is_none())
            .for_each(|(warning, _)| tracing::info!("no longer: {warning}"));
        for warning in warnings {
            let since = self.0.entry(warning.clone()).or_insert(Some(Instant::now()));
            if since.take_if(|since| since.elapsed() >= LOG_AFTER).is_some() {
                tracing::warn!("{warning}");
            }
        }
    }
}

/// Probes all hosts in parallel, so that several silent ones cost only one timeout.
pub(super) fn probe_all(set: &ReplicaSet, links: &mut HashMap<Host, Link>) -> Probes {
    let (roster, now) = (set.roster(), set.replica.store().now());
    let mut hosts = roster.as_ref().map_or(&set.setup.hosts, |roster| &roster.hosts).clone();
    hosts.extend(set.metrics().membership_config.nodes().map(|(_, host)| host.clone()));
    links.retain(|host, _| hosts.contains(host));
    for host in hosts {
        links.entry(host).or_insert_with_key(|host| set.dialer.link(host));
    }
    let call = |host: &Host| {
        let own = roster.as_ref().filter(|roster| roster.hosts.contains(host));
        let (founder, forgetful) = (own.map(|it| it.founder), set.dialer.followers.forgetful());
        Call::Probe { is_on_roster: own.is_some(), founder, forgetful }
    };
    let skew = |theirs: i64| theirs.saturating_sub(now.timestamp_millis());
    let probe = |host: &Host, link: &mut Link| match link.call(&call(host), TIMEOUT) {
        Ok(Answer::Probe(probe)) => {
            Ok(Probe { skew_millis: probe.clock_millis.map_or(0, skew), ..probe })
        }
        Ok(_) => Err("it is no member".into()),
        Err(cause) => Err(explain(&cause)),
    };
    std::thread::scope(|scope| {
        let asking = links.iter_mut().map(|(host, link)| {
            (host, std::thread::Builder::new().spawn_scoped(scope, move || probe(host, link)))
        });
        let answers = asking.collect::<Vec<_>>().into_iter().map(|(host, thread)| {
            let answer = thread.ok().and_then(|thread| thread.join().ok());
            (host.clone(), answer.unwrap_or(Err("there is no thread to ask it with".into())))
        });
        answers.collect()
    })
}

/// Whether Raft's membership is still on its way to the roster.
#[derive(Clone, Copy, PartialEq)]
enum Progress {
    /// A step was taken, or a learner is catching up, so look again soon.
    Changing,
    /// Nothing can be done until the roster changes or a member that is down comes back.
    Settled,
}

/// Takes one step that brings Raft's membership closer to the roster. `None` if the step failed or
/// cannot be taken yet.
fn reconcile(set: &ReplicaSet, probes: &Probes) -> Option<Progress> {
    let Some(roster) = set.roster() else {
        let first = Roster {
            name: set.setup.name.clone(),
            founder: set.id,
            former_founders: Vec::new(),
            version: 1,
            numbers: Vec::new(),
            hosts: set.setup.hosts.clone(),
        };
        return set.consensus.propose(Proposal::Roster(first)).ok().map(|_| Progress::Changing);
    };
    let metrics = set.metrics();
    metrics.purged?;
    let membership = metrics.membership_config.membership();
    let answering = |host: &Host| {
        let probe = probes.get(host)?.as_ref().ok()?;
        (!probe.brings_data && probe.founder.is_none_or(|founder| founder == roster.founder))
            .then_some(probe.id)
    };
    let newcomer = roster.hosts.iter().find_map(|host| {
        Some((answering(host).filter(|id| membership.get_node(id).is_none())?, host))
    });
    if let Some((id, host)) = newcomer {
        return set
            .consensus
            .while_leading(|raft| raft.add_learner(id, host.clone(), false))?
            .ok()
            .map(|_| Progress::Changing);
    }

    // If another id answers at a member's address, that member was wiped, and its old id must go.
    let is_wanted = |(id, host): &(&MemberId, &Host)| {
        roster.hosts.contains(host) && answering(host).is_none_or(|there| there == **id)
    };
    let wanted: BTreeMap<_, _> =
        membership.nodes().filter(is_wanted).map(|(id, host)| (*id, host)).collect();
    let strays: BTreeSet<_> =
        membership.non_write_voter_ids().filter(|id| !wanted.contains_key(id)).collect();
    let voters: BTreeSet<_> = membership.voter_ids().collect();
    let has_caught_up = |id: &MemberId| {
        let matched = metrics
            .replication
            .as_ref()
            .and_then(|all| *all.get(id)?)
            .filter(|&matched| Some(matched) >= metrics.purged);
        matched
            .is_some_and(|matched| Some(matched.index + CAUGHT_UP_WITHIN) >= metrics.last_log_index)
    };
    let mut next: BTreeSet<_> =
        wanted.keys().copied().filter(|id| voters.contains(id) || has_caught_up(id)).collect();
    let is_complete = next.len() == roster.hosts.len();
    if !is_complete {
        // Voters that are off the roster stay until all on it can vote, so that the set keeps its
        // redundancy during a change.
        next.extend(voters.iter().filter(|id| {
            wanted.contains_key(id)
                || membership.get_node(id).is_some_and(|host| !roster.hosts.contains(host))
        }));
    }
    let is_up = |id: &&MemberId| {
        **id == set.id || membership.get_node(id).and_then(answering) == Some(**id)
    };
    // A majority of the next voters must answer, or the change would stop the set.
    let can_agree = 2 * next.iter().filter(is_up).count() > next.len();
    let change = if !strays.is_empty() {
        ChangeMembers::RemoveNodes(strays)
    } else if can_agree && (next != voters || membership.get_joint_config().len() > 1) {
        ChangeMembers::ReplaceAllVoters(next)
    } else {
        let has_learners = wanted.len() > voters.len();
        return Some(if has_learners { Progress::Changing } else { Progress::Settled });
    };
    set.consensus
        .while_leading(|raft| raft.change_membership(change, false))?
        .ok()
        .map(|_| Progress::Changing)
}
