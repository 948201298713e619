//! The store's [`Consensus`]: its plans become Raft's entries.

use super::ReplicaSet;
use super::status::Role;
use super::storage::Applied;
use super::types::{ApplyOutcome, Proposal, Raft, Types, Vote};
use ebbdb::replica::{Consensus, MAX_AGREED_BYTES, StateVersion};
use ebbdb::{Code, Error, Result};
use openraft::async_runtime::WatchReceiver;
use openraft::{Instant, RaftMetrics, ReadPolicy, ServerState};
use parking_lot::Mutex;
use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;
use tokio::runtime::Handle;

/// A primary that has not heard from a majority for this long stops acting as one.
const MAX_SILENCE: Duration = Duration::from_millis(1500);
const POLL: Duration = Duration::from_millis(50);

pub(super) struct RaftConsensus {
    pub runtime: Handle,
    pub applied: Arc<Mutex<Applied>>,
    /// Set later, because Raft needs the open store, and opening the store needs this struct.
    raft: OnceLock<Raft>,
    /// Set later still, since the set holds this struct.
    pub set: OnceLock<Weak<ReplicaSet>>,
    /// The vote by which this member was elected, once it has applied every entry that can be
    /// committed before its own next proposal. It leads only while Raft's vote is still this one.
    caught_up_in: Mutex<Option<Vote>>,
    /// How often [`step_down`](Self::step_down) has been called. A read checks that this did not
    /// change while it ran.
    step_downs: AtomicU64,
    /// Since when each thread that now waits for a majority has done so.
    waits: Mutex<Vec<std::time::Instant>>,
}

/// Whether this member is Raft's leader, and a majority has lately acknowledged that.
fn is_followed(metrics: &RaftMetrics<Types>) -> bool {
    metrics.running_state.is_ok()
        && metrics.state == ServerState::Leader
        && (metrics.last_quorum_acked.is_some_and(|at| at.into_inner().elapsed() < MAX_SILENCE)
            || metrics.membership_config.voter_ids().eq([metrics.id]))
}

impl RaftConsensus {
    pub fn new(runtime: Handle) -> Self {
        Self {
            runtime,
            applied: Arc::default(),
            raft: OnceLock::new(),
            set: OnceLock::new(),
            caught_up_in: Mutex::default(),
            step_downs: 0.into(),
            waits: Mutex::default(),
        }
    }

    pub fn attach(&self, raft: Raft) {
        self.raft.get_or_init(|| raft);
    }

    /// The vote that made this member Raft's leader, if it is and a majority still follows it.
    fn leader_vote(&self) -> Option<Vote> {
        let metrics = self.raft.get()?.metrics();
        let metrics = metrics.borrow_watched();
        is_followed(&metrics).then_some(metrics.vote)
    }

    /// If Raft has made this member leader, waits until it has applied all earlier entries. Then it
    /// calls `prepare`, and leads.
    pub fn catch_up<T>(&self, prepare: impl FnOnce() -> T) -> Option<T> {
        let vote = self.leader_vote().filter(|_| !self.leads())?;
        self.while_leading(|raft| raft.write_blank())?.ok()?;
        let prepared = prepare();
        *self.caught_up_in.lock() = Some(vote);
        Some(prepared)
    }

    /// Runs `read` on the set's latest state, or gives `None`.
    pub fn read_latest<T>(&self, read: impl FnOnce() -> T) -> Option<T> {
        let step_downs = self.step_downs.load(SeqCst);
        // Discard the result if this member stepped down meanwhile. The read may have waited for a
        // commit that extends a document's deadline, and then hidden the document as expired,
        // though the next primary may still make that commit.
        self.confirm().then(read).filter(|_| self.step_downs.load(SeqCst) == step_downs)
    }

    /// Stops leading until [`catch_up`](Self::catch_up) succeeds again.
    pub fn step_down(&self) {
        self.caught_up_in.lock().take();
        self.step_downs.fetch_add(1, SeqCst);
    }

    /// Waits for `work` however long it takes, unless this member loses its majority.
    pub fn while_leading<'a, F: Future>(
        &'a self,
        work: impl FnOnce(&'a Raft) -> F,
    ) -> Option<F::Output> {
        let (raft, leader_vote) = (self.raft.get()?, self.leader_vote()?);
        self.runtime.block_on(async {
            let mut work = pin!(work(raft));
            loop {
                match tokio::time::timeout(POLL, &mut work).await {
                    Ok(output) => return Some(output),
                    Err(_) if self.leader_vote() != Some(leader_vote) => return None,
                    Err(_) => {}
                }
            }
        })
    }

    fn awaiting_majority<T>(&self, wait: impl FnOnce() -> T) -> T {
        let began = std::time::Instant::now();
        self.waits.lock().push(began);
        let outcome = wait();
        let mut waits = self.waits.lock();
        waits.iter().position(|at| *at == began).map(|own| waits.swap_remove(own));
        outcome
    }

    /// How long the oldest question to the other members has been open.
    pub fn longest_wait(&self) -> Duration {
        self.waits.lock().iter().min().map_or(Duration::ZERO, |began| began.elapsed())
    }

    /// Adds an entry to Raft's log, and waits until this member has applied it.
    pub fn propose(&self, proposal: Proposal) -> Result<ApplyOutcome> {
        let write = || self.while_leading(|raft| raft.client_write(proposal));
        let Some(Ok(response)) = self.awaiting_majority(write) else {
            // The entry may yet be committed. Stepping down keeps this member from reading or
            // planning as primary until `catch_up` has settled that.
            self.step_down();
            let message =
                "the primary lost its majority, and the write may or may not have been made";
            return Err(Error::refused(Code::PRIMARY_STEPPED_DOWN, message));
        };
        Ok(response.data)
    }
}

impl Consensus for RaftConsensus {
    fn leads(&self) -> bool {
        self.leader_vote().is_some_and(|vote| *self.caught_up_in.lock() == Some(vote))
    }

    fn confirm(&self) -> bool {
        let asked = || self.while_leading(|raft| raft.ensure_linearizable(ReadPolicy::ReadIndex));
        // Try again, since one round of heartbeats may time out on a busy machine. The loop ends if
        // the majority is really lost.
        self.awaiting_majority(|| {
            while self.leads() {
                if asked().is_some_and(|outcome| outcome.is_ok()) {
                    return true;
                }
                std::thread::sleep(POLL / 10);
            }
            false
        })
    }

    fn filling(&self) -> Option<u64> {
        let set = self.set.get()?.upgrade()?;
        set.machine.filling().filter(|_| matches!(set.role(), Role::Primary | Role::Secondary))
    }

    fn version(&self) -> StateVersion {
        self.applied.lock().version
    }

    fn commit(&self, base: StateVersion, effects: Vec<u8>) -> Result<()> {
        if effects.len() > MAX_AGREED_BYTES {
            let message = "in a replica set one commit can write at most 256 MiB: split the write into several";
            return Err(Error::refused(Code::EXCEEDED_MEMORY_LIMIT, message));
        }
        let millis = bson::DateTime::now().timestamp_millis();
        match self.propose(Proposal::Commit { base, millis, effects: effects.into() })? {
            ApplyOutcome::Applied => Ok(()),
            ApplyOutcome::Stale => Err(Error::refused(
                Code::NOT_WRITABLE_PRIMARY,
                "the primary has changed, and nothing was written: try again",
            )),
        }
    }
}
