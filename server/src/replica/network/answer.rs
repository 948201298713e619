//! Answering another member's calls.

use super::{Answer, Call, Probe, RaftCall, receive, send};
use crate::replica::ReplicaSet;
use crate::replica::storage::{Incoming, SnapshotContents};
use crate::security::Duplex;
use ebbdb::wire::await_message;
use openraft::Snapshot;
use std::io::{self, BufRead, BufReader};

impl ReplicaSet {
    pub(crate) fn name(&self) -> &str {
        &self.setup.name
    }

    /// Serves a connection whose other end has been admitted as a member.
    pub(crate) fn answer_member(
        &self,
        stream: &mut BufReader<Box<dyn Duplex + '_>>,
    ) -> io::Result<()> {
        let mut incoming = None;
        // In the middle of a snapshot, silence ends the connection, and with it the file.
        while if incoming.is_some() {
            !stream.fill_buf()?.is_empty()
        } else {
            await_message(stream)?
        } {
            let answer = match receive(stream)? {
                Call::Probe { is_on_roster, founder } => {
                    if is_on_roster {
                        self.note_call(founder);
                    }
                    Answer::Probe(self.probe())
                }
                Call::Raft(id, _) if id != self.id => {
                    Answer::Refused("another member has taken this address".into())
                }
                Call::Raft(..) if self.founding.brought_data && self.roster().is_none() => {
                    Answer::Refused("this store has data of its own".into())
                }
                Call::Raft(_, call) => self
                    .answer_raft(*call, &mut incoming)
                    .unwrap_or_else(|cause| Answer::Refused(cause.to_string())),
            };
            send(stream.get_mut(), &answer)?;
        }
        Ok(())
    }

    pub(in crate::replica) fn probe(&self) -> Probe {
        let (role, applied) = (self.role(), self.consensus.applied.lock().clone());
        let has_begun = self.has_begun();
        let mut given_hosts = self.setup.hosts.clone();
        given_hosts.sort();
        Probe {
            id: self.id,
            has_begun,
            founder: applied.roster.map(|roster| roster.founder),
            brings_data: self.founding.brought_data && !has_begun,
            erase_within: self.setup.erase_within,
            applied: applied.log_id,
            applied_millis: applied.millis,
            clock_millis: Some(self.replica.store().now().timestamp_millis()),
            skew_millis: 0,
            stands_back: self.stands_back(),
            role,
            given_hosts,
        }
    }

    fn answer_raft(
        &self,
        call: RaftCall,
        incoming: &mut Option<Incoming>,
    ) -> Result<Answer, Box<dyn std::error::Error>> {
        let (raft, runtime) = (&self.raft, &self.consensus.runtime);
        Ok(match call {
            RaftCall::Append(request) => {
                Answer::Append(runtime.block_on(raft.append_entries(request))?.map_err(Into::into))
            }
            RaftCall::Vote(request) => Answer::Vote(runtime.block_on(raft.vote(request))?),
            RaftCall::PreVote(request) => Answer::Vote(runtime.block_on(raft.pre_vote(request))?),
            RaftCall::Transfer(request) => {
                Answer::Transfer(runtime.block_on(raft.handle_transfer_leader(request))?)
            }
            RaftCall::Piece(piece) => {
                let mut file = incoming.take().map_or_else(|| self.machine.receive(), Ok)?;
                file.add(&piece)?;
                *incoming = Some(file);
                Answer::Piece
            }
            RaftCall::Install(vote, meta) => {
                let snapshot =
                    SnapshotContents::Incoming(incoming.take().ok_or("no snapshot has been sent")?);
                Answer::Install(
                    runtime
                        .block_on(raft.install_full_snapshot(vote, Snapshot { meta, snapshot }))?,
                )
            }
        })
    }
}
