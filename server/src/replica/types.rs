//! What Raft's log holds, and the types that openraft is given.

use super::Host;
use super::storage::StateMachine;
use bytes::Bytes;
use ebbdb::replica::StateVersion;
use openraft::type_config::alias::{EntryOf, LogIdOf, StoredMembershipOf, VoteOf};
use serde::{Deserialize, Serialize};
use std::fmt;

openraft::declare_raft_types!(
    /// For openraft's generics.
    pub(super) Types:
        D = Proposal,
        R = ApplyOutcome,
        NodeId = MemberId,
        Node = Host,
);

pub(super) type Raft = openraft::Raft<Types, StateMachine>;
pub(super) type Entry = EntryOf<Types>;
pub(super) type LogId = LogIdOf<Types>;
pub(super) type Vote = VoteOf<Types>;
pub(super) type Voters = StoredMembershipOf<Types>;

/// Drawn at random when a member's files are made. One that was wiped has forgotten its votes and
/// its entries, so it must come back as another, whatever its address.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub(super) struct MemberId(pub u64);

impl MemberId {
    pub fn random() -> crate::Result<Self> {
        crate::security::random().map(|bytes| Self(u64::from_le_bytes(bytes)))
    }
}

impl From<u64> for MemberId {
    fn from(id: u64) -> Self {
        Self(id)
    }
}

impl fmt::Display for MemberId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// Who should be in the set. The primary brings Raft's membership into line with it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Roster {
    pub name: String,
    /// Tells two sets of one name apart. A forced reconfiguration draws a new one.
    pub founder: MemberId,
    /// What `founder` was before each of those.
    #[serde(default)]
    pub former_founders: Vec<MemberId>,
    /// Counts from 1.
    pub version: i32,
    pub hosts: Vec<Host>,
    /// The `_id` of each host. If there are none, the hosts count from 0.
    #[serde(default)]
    pub numbers: Vec<i32>,
}

impl Roster {
    /// Whether it may take the place of `old`.
    pub fn follows(&self, old: Option<&Self>) -> bool {
        // `old` may itself be forced, and not have been applied yet when this one was made.
        let is_forced = old.is_some_and(|old| {
            self.founder != old.founder
                && self.former_founders.len() >= old.former_founders.len().max(1)
        });
        is_forced || self.version - 1 == old.map_or(0, |old| old.version)
    }

    /// Each host with its `_id`.
    pub fn members(&self) -> impl Iterator<Item = (i32, &Host)> {
        let number = |at: usize| self.numbers.get(at).copied().unwrap_or(at as i32);
        self.hosts.iter().enumerate().map(move |(at, host)| (number(at), host))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Proposal {
    /// A commit of the store's, planned on the state `base` at the primary's time `millis`.
    Commit { base: StateVersion, millis: i64, effects: Bytes },
    /// Takes effect if it [follows](Roster::follows) the present one.
    Roster(Roster),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum ApplyOutcome {
    Applied,
    /// It was planned on another state than it met, and did nothing.
    Stale,
}

/// Without the effects, so that no document reaches a log or an error message.
impl fmt::Debug for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Commit { effects, .. } => write!(f, "a commit of {} bytes", effects.len()),
            Self::Roster(roster) => roster.fmt(f),
        }
    }
}

impl fmt::Display for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// About the memory that an entry takes.
pub(super) fn memory_bytes(entry: &Entry) -> usize {
    size_of::<Entry>()
        + match &entry.payload {
            openraft::EntryPayload::Normal(Proposal::Commit { effects, .. }) => effects.len(),
            _ => 0,
        }
}

/// The form of Raft's values in files and on the wire: MessagePack, with the fields' names.
pub(super) fn encode(value: &impl Serialize) -> std::io::Result<Vec<u8>> {
    rmp_serde::to_vec_named(value).map_err(std::io::Error::other)
}

pub(super) fn decode<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> std::io::Result<T> {
    rmp_serde::from_slice(bytes).map_err(std::io::Error::other)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_roster_follows_by_its_version_or_by_force() {
        let roster = |version, founder, former: &[u64]| Roster {
            name: "rs".into(),
            founder: MemberId(founder),
            former_founders: former.iter().copied().map(MemberId).collect(),
            version,
            hosts: Vec::new(),
            numbers: Vec::new(),
        };
        let forced = roster(2, 8, &[7]);
        let next = [roster(3, 8, &[7]), roster(2, 9, &[7]), roster(2, 8, &[7]), roster(2, 7, &[])];
        assert_eq!(next.map(|it| it.follows(Some(&forced))), [true, true, false, false]);
    }
}
