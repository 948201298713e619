//! Members' calls to each other.
//!
//! They share the port of the drivers. A connection begins with the command `ebbMember`, and from
//! then on carries [`Call`]s and [`Answer`]s, each after its length.

mod answer;
mod dial;
mod followers;
mod peer;

pub(super) use dial::{Dialer, Link, explain};
pub(super) use followers::Followers;

use super::Host;
use super::status::Role;
use super::types::{LogId, MemberId, Types, Vote, decode, encode};
use bytes::Bytes;
use openraft::raft::{
    AppendEntriesRequest, SnapshotResponse, StreamAppendError, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::type_config::alias::SnapshotMetaOf;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::io::{self, Read, Write};
use std::time::Duration;

/// How long a member may take to install a snapshot that it has received.
pub(super) const INSTALL_TIME: Duration = Duration::from_secs(3600);
const MAX_FRAME_BYTES: u32 = 300 << 20;

#[derive(Serialize, Deserialize)]
pub(super) enum Call {
    /// Asks whoever is at this address how it is. `is_on_roster` tells it that the caller's set
    /// expects it.
    Probe {
        is_on_roster: bool,
        /// Of the caller's set. 0.1.0 does not tell.
        #[serde(default)]
        founder: Option<MemberId>,
        /// The members that have lost entries which they had acknowledged to the caller.
        #[serde(default)]
        forgetful: Vec<MemberId>,
    },
    /// A call of Raft's for the member with this id. Another that has taken its address refuses it.
    Raft(MemberId, Box<RaftCall>),
}

#[derive(Serialize, Deserialize)]
pub(super) enum RaftCall {
    Append(AppendEntriesRequest<Types>),
    Vote(VoteRequest<Types>),
    PreVote(VoteRequest<Types>),
    Transfer(TransferLeaderRequest<Types>),
    /// A part of a snapshot.
    Piece(Bytes),
    /// Installs the snapshot whose pieces have come on this connection.
    Install(Vote, SnapshotMetaOf<Types>),
}

impl RaftCall {
    /// The vote that its caller has, or asks for.
    fn vote(&self) -> Option<Vote> {
        match self {
            Self::Append(request) => Some(request.vote),
            Self::Vote(request) | Self::PreVote(request) => Some(request.vote),
            Self::Transfer(request) => Some(*request.from_leader()),
            Self::Install(vote, _) => Some(*vote),
            Self::Piece(_) => None,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) enum Answer {
    Probe(Probe),
    Append(Result<Option<LogId>, StreamAppendError<Types>>),
    Vote(VoteResponse<Types>),
    Transfer(TransferLeaderResponse<Types>),
    Piece,
    Install(SnapshotResponse<Types>),
    Refused(String),
}

/// What each host last said of itself, or why it could not be asked.
pub(super) type Probes = std::collections::HashMap<Host, Result<Probe, String>>;

/// What a member says of itself.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Probe {
    pub id: MemberId,
    pub role: Role,
    /// Whether it has founded a set or been called by one.
    pub has_begun: bool,
    /// The founder of the set whose data it has, if any.
    pub founder: Option<MemberId>,
    /// See [`Roster::former_founders`](super::types::Roster::former_founders).
    #[serde(default)]
    pub former_founders: Vec<MemberId>,
    /// Whether it is forcing a configuration now.
    #[serde(default)]
    pub is_forcing: bool,
    /// The last entry in its log.
    #[serde(default)]
    pub last: Option<LogId>,
    /// Whether its store has data that no set has taken on.
    pub brings_data: bool,
    /// Its `--members`, in order.
    pub given_hosts: Vec<Host>,
    pub erase_within: Duration,
    pub applied: Option<LogId>,
    pub applied_millis: i64,
    /// 0.1.0 does not tell, and is then taken to agree.
    #[serde(default)]
    pub clock_millis: Option<i64>,
    /// How far that is ahead of the caller's clock. The caller works it out.
    #[serde(skip)]
    pub skew_millis: i64,
    /// Whether it should not be made the primary.
    #[serde(default)]
    pub stands_back: bool,
}

fn send(to: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let body = encode(message)?;
    to.write_all(&[&(body.len() as u32).to_le_bytes()[..], &body].concat())?;
    to.flush()
}

fn receive<T: DeserializeOwned>(from: &mut impl Read) -> io::Result<T> {
    let (mut len, mut body) = ([0; 4], Vec::new());
    from.read_exact(&mut len)?;
    let len = Some(u32::from_le_bytes(len)).filter(|&len| len <= MAX_FRAME_BYTES);
    from.take(len.ok_or_else(|| io::Error::other("a member's message is too long"))?.into())
        .read_to_end(&mut body)?;
    decode(&body)
}
