//! Founding a set, and not founding a second one.
//!
//! Several members found a set once all of them answer and none has been in one. A member whose
//! `--members` names only itself has nobody to ask, and may be a wiped member of a set that has grown. So
//! it founds a set only on request.
//!
//! The founder begins as a set of one, and the others join as any later member does.

use super::ReplicaSet;
use super::network::Probes;
use super::reconfig;
use super::status::Role;
use super::types::MemberId;
use crate::{Error, Result};
use bson::{Document, RawDocument, doc};
use ebbdb::Code;
use parking_lot::Mutex;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

/// How long `replSetInitiate` waits for this member to be the primary.
const FOUNDING_TIME: Duration = Duration::from_secs(20);
/// Far longer than the pause between two probes.
const REMEMBER_STRANGER_FOR: Duration = Duration::from_secs(5);

pub(super) struct Founding {
    /// Whether the store has collections from before it was a member.
    pub brought_data: bool,
    /// Whether an existing set has this member on its roster. If so it must wait to be added.
    is_expected: AtomicBool,
    /// Whether it is to found a set of one.
    is_asked: AtomicBool,
    /// When a member of another founding last took this one for one of its own.
    stranger_called: Mutex<Option<Instant>>,
    /// Held while it forces a configuration.
    pub forcing: Mutex<()>,
}

impl Founding {
    pub fn new(brought_data: bool, is_asked: bool) -> Self {
        let (is_expected, stranger_called, forcing) = Default::default();
        Self { brought_data, is_expected, is_asked: is_asked.into(), stranger_called, forcing }
    }

    pub fn has_met_stranger(&self) -> bool {
        self.stranger_called.lock().is_some_and(|at| at.elapsed() < REMEMBER_STRANGER_FOR)
    }
}

impl ReplicaSet {
    /// Notes that a set, which `founder` has begun, has this member on its roster.
    pub(super) fn note_call(&self, founder: Option<MemberId>) {
        self.founding.is_expected.store(true, SeqCst);
        if self.is_other_founding(founder) {
            *self.founding.stranger_called.lock() = Some(Instant::now());
        }
    }

    pub(super) fn awaits_request(&self) -> bool {
        let Founding { is_asked, is_expected, .. } = &self.founding;
        let may_go_on = is_asked.load(SeqCst) || is_expected.load(SeqCst) || self.has_begun();
        let is_alone = || self.probes.lock().values().flatten().all(|probe| probe.id == self.id);
        self.setup.hosts.len() == 1 && !may_go_on && is_alone()
    }

    pub(super) fn is_other_founding(&self, founder: Option<MemberId>) -> bool {
        self.roster().zip(founder).is_some_and(|(own, other)| {
            own.founder != other && !own.former_founders.contains(&other) && !self.is_left_out()
        })
    }

    /// `replSetInitiate`.
    pub(super) fn initiate(&self, command: &RawDocument) -> ebbdb::Result<Document> {
        if self.has_begun() || self.founding.is_expected.load(SeqCst) {
            let message = "this member is in a set already, or one is calling it";
            return Err(ebbdb::Error::refused(Code::ALREADY_INITIALIZED, message));
        }
        if let Some(config) =
            command.get_document("replSetInitiate").ok().filter(|it| !it.is_empty())
            && reconfig::hosts_in(config, &self.setup.name)?
                .iter()
                .map(|it| &it.1)
                .ne(&self.setup.hosts)
        {
            let message =
                "a set is founded with the hosts of --members: give those, or no configuration";
            return Err(ebbdb::Error::refused(Code::INVALID_REPLICA_SET_CONFIG, message));
        }
        self.founding.is_asked.store(true, SeqCst);
        self.wait_until(FOUNDING_TIME, || matches!(self.role(), Role::Primary | Role::Secondary));
        self.known_roster().map(|_| doc! { "ok": 1.0 })
    }
}

/// Founds the set if all of `--members` answer and this member is the one to do it: the one with
/// data, or else the one with the highest id. Gives a warning if an operator may have to act.
pub(super) fn try_to_found(set: &ReplicaSet, probes: &Probes) -> Result<Option<String>> {
    let own = set.probe();
    let answers: BTreeMap<_, _> =
        probes.iter().filter_map(|(host, probe)| Some((host, probe.as_ref().ok()?))).collect();
    let rival = answers
        .iter()
        .find(|(_, other)| other.id != own.id && (other.has_begun || other.brings_data));
    if let Some((host, _)) = rival.filter(|_| own.brings_data) {
        return Err(Error::new(format!(
            "this store has data, and so has {host}. A set begins with the data of one: start the others on \
             new directories, and move data in with `ebb dump` and `ebb restore`"
        )));
    }
    if set.founding.is_expected.load(SeqCst) {
        return Ok(own.brings_data.then(|| {
            "a set has called, and this store has data: keep that, and start the member on a new directory".into()
        }));
    }
    if answers.values().any(|other| other.has_begun) {
        return Ok(Some("waiting to be called by the primary. If this member is new, add it with replSetReconfig".into()));
    }
    if answers.len() < probes.len() {
        return Ok(None);
    }
    let ids: BTreeSet<_> = answers.values().map(|probe| probe.id).collect();
    let Some((&host, _)) =
        answers.iter().find(|(_, probe)| probe.id == own.id).filter(|_| ids.len() == answers.len())
    else {
        return Err(Error::new("--members must name each member once, this one included"));
    };
    if let Some((other, _)) = answers.iter().find(|(_, other)| other.given_hosts != own.given_hosts)
    {
        return Ok(Some(format!("{other} was given other --members: start all with the same")));
    }
    if answers.len() == 1 && !set.founding.is_asked.load(SeqCst) {
        return Ok(None);
    }
    if answers
        .values()
        .max_by_key(|probe| (probe.brings_data, probe.id))
        .is_some_and(|founder| founder.id == own.id)
    {
        // A failure shows in the metrics.
        let _ = set
            .consensus
            .runtime
            .block_on(set.raft.initialize(BTreeMap::from([(own.id, host.clone())])));
    }
    Ok(None)
}
