//! Another member, as openraft calls it.

use super::{Answer, Call, Dialer, INSTALL_TIME, Link, RaftCall};
use crate::replica::Host;
use crate::replica::storage::{SnapshotContents, blocking};
use crate::replica::types::{MemberId, Types, Vote, memory_bytes};
use futures_util::future::{Either, select};
use futures_util::{Stream, StreamExt, stream};
use openraft::base::{BoxFuture, BoxStream};
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::{RPCOption, stream_append_sequential};
use openraft::raft::{
    AppendEntriesRequest, AppendResult, SnapshotResponse, StreamAppendError, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::type_config::alias::SnapshotOf;
use openraft::{RaftNetworkFactory, RaftNetworkV2};
use std::io;
use std::pin::{Pin, pin};
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(1);
/// How long a member may be silent in the middle of a snapshot, and still go on with it.
const LONGEST_PAUSE: Duration = Duration::from_mins(10);
/// How long the notice of a commit waits for an entry to go with.
const NOTICE_DELAY: Duration = Duration::from_millis(1);
/// For each so many bytes, a call gets a further second. A slow disk and network manage that.
const BYTES_PER_SECOND: usize = 2 << 20;

pub(in crate::replica) struct Peer {
    id: MemberId,
    host: Host,
    dialer: Dialer,
    /// Taken out during a call. If Raft gives the call up, the connection is dropped with it, so
    /// that its late answer cannot be taken for the next call's.
    link: Option<Link>,
}

impl RaftNetworkFactory<Types> for Dialer {
    type Network = Peer;

    async fn new_client(&mut self, id: MemberId, host: &Host) -> Peer {
        Peer { id, host: host.clone(), dialer: self.clone(), link: None }
    }
}

fn unreachable(cause: io::Error) -> Unreachable<Types> {
    Unreachable::new(&cause)
}

fn mismatch() -> Unreachable<Types> {
    unreachable(io::Error::other("the answer is to another call"))
}

/// After each commit Raft sends a request without entries, to tell of it. While writes follow each other
/// closely, the next entry's request tells the same, and would have to wait for that one's answer.
fn merge_notices(
    requests: impl Stream<Item = AppendEntriesRequest<Types>> + Send + Unpin,
) -> impl Stream<Item = AppendEntriesRequest<Types>> + Send {
    stream::unfold(requests.peekable(), async |mut requests| {
        let request = requests.next().await?;
        if request.entries.is_empty() {
            let start = (request.vote, request.prev_log_id);
            let next = Pin::new(&mut requests).next_if(|it| (it.vote, it.prev_log_id) == start);
            if let Ok(Some(next)) = tokio::time::timeout(NOTICE_DELAY, next).await {
                return Some((next, requests));
            }
        }
        Some((request, requests))
    })
}

impl Peer {
    async fn call(
        &mut self,
        call: RaftCall,
        timeout: Duration,
    ) -> Result<Answer, Unreachable<Types>> {
        let (id, mut link) =
            (self.id, self.link.take().unwrap_or_else(|| self.dialer.link(&self.host)));
        let called =
            blocking(move || Ok((link.call(&Call::Raft(id, Box::new(call)), timeout)?, link)));
        let (answer, link) = called.await.map_err(unreachable)?;
        self.link = Some(link);
        Ok(answer)
    }

    async fn ask_for_vote(
        &mut self,
        call: RaftCall,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        let Answer::Vote(response) = self.call(call, TIMEOUT).await? else {
            return Err(mismatch().into());
        };
        Ok(response)
    }
}

impl RaftNetworkV2<Types> for Peer {
    type SnapshotData = SnapshotContents;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendResult<Types>, RPCError<Types>> {
        let bytes: usize = request.entries.iter().map(memory_bytes).sum();
        let timeout = TIMEOUT * (1 + bytes.div_ceil(BYTES_PER_SECOND) as u32);
        let (vote, previous) = (request.vote, request.prev_log_id);
        let acknowledged = self.dialer.followers.acknowledged(self.id, vote);
        let Answer::Append(result) = self.call(RaftCall::Append(request), timeout).await? else {
            return Err(mismatch().into());
        };
        match result {
            Ok(last) => self.dialer.followers.note_acknowledged(self.id, vote, last),
            // Raft assumes that this never happens. The member is told by the next probe, and stops.
            Err(StreamAppendError::Conflict(_)) if previous <= acknowledged => {
                self.dialer.followers.note_loss(self.id);
                return Err(unreachable(io::Error::other("it has lost entries")).into());
            }
            Err(_) => {}
        }
        Ok(result.map_err(Into::into))
    }

    fn stream_append<'s, S>(
        &'s mut self,
        requests: S,
        option: RPCOption,
    ) -> BoxFuture<
        's,
        Result<BoxStream<'s, Result<AppendResult<Types>, RPCError<Types>>>, RPCError<Types>>,
    >
    where
        S: Stream<Item = AppendEntriesRequest<Types>> + Send + Unpin + 'static,
    {
        stream_append_sequential(self, Box::pin(merge_notices(requests)), option)
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.ask_for_vote(RaftCall::Vote(request)).await
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.ask_for_vote(RaftCall::PreVote(request)).await
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        let Answer::Transfer(response) = self.call(RaftCall::Transfer(request), TIMEOUT).await?
        else {
            return Err(mismatch().into());
        };
        Ok(response)
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: SnapshotOf<Types, SnapshotContents>,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        // A heartbeat first, so that nothing is read for a member that is down or would refuse it.
        let heartbeat = AppendEntriesRequest {
            vote,
            prev_log_id: None,
            entries: Vec::new(),
            leader_commit: None,
        };
        if let Answer::Append(Err(StreamAppendError::HigherVote(vote))) =
            self.call(RaftCall::Append(heartbeat), TIMEOUT).await?
        {
            return Ok(SnapshotResponse::new(vote));
        }
        let (id, last, mut link) =
            (self.id, snapshot.meta.last_log_id, self.link.take().ok_or_else(mismatch)?);
        let _transfer = (self.dialer.followers.begin_transfer(id, last), link.hang_up_on_drop());
        tracing::info!(member = %self.host, "sending a snapshot");
        let sending = blocking(move || {
            let mut call = |call, timeout| link.call(&Call::Raft(id, Box::new(call)), timeout);
            snapshot.snapshot.stream(|piece| {
                call(RaftCall::Piece(piece.to_vec().into()), LONGEST_PAUSE).map(drop)
            })?;
            drop(snapshot.snapshot);
            call(RaftCall::Install(vote, snapshot.meta), INSTALL_TIME)
        });
        match select(pin!(sending), pin!(cancel)).await {
            Either::Left((Ok(Answer::Install(response)), _)) => {
                if response.vote == vote {
                    self.dialer.followers.note_acknowledged(id, vote, last);
                }
                Ok(response)
            }
            Either::Left((outcome, _)) => {
                Err(outcome.map_or_else(unreachable, |_| mismatch()).into())
            }
            Either::Right((closed, _)) => Err(closed.into()),
        }
    }
}
