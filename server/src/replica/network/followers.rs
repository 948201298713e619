//! What this member has learnt of the others by sending them entries and snapshots.

use crate::replica::types::{LogId, MemberId, Vote};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

/// Far longer than the pause between two heartbeats, each of which finds a loss again.
const REMEMBER_LOSS_FOR: Duration = Duration::from_secs(1);

/// Clones share it.
#[derive(Clone, Default)]
pub(in crate::replica) struct Followers(Arc<Mutex<HashMap<MemberId, Follower>>>);

#[derive(Default)]
struct Follower {
    /// The last entry that it has acknowledged, and the vote by which this member then led.
    acknowledged: Option<(Vote, LogId)>,
    /// The last entry in the snapshot that it was last sent.
    snapshot: Option<LogId>,
    /// How many it has been sent, wholly or not.
    snapshots: u32,
    /// Is alive during that transfer.
    transfer: Weak<()>,
    /// When it last lacked an entry that it had acknowledged.
    loss: Option<Instant>,
}

impl Followers {
    fn with<T>(&self, id: MemberId, work: impl FnOnce(&mut Follower) -> T) -> T {
        work(self.0.lock().entry(id).or_default())
    }

    pub(super) fn acknowledged(&self, id: MemberId, vote: Vote) -> Option<LogId> {
        self.with(id, |it| it.acknowledged.filter(|(then, _)| *then == vote).map(|(_, last)| last))
    }

    pub(super) fn note_acknowledged(&self, id: MemberId, vote: Vote, last: Option<LogId>) {
        let last = last.max(self.acknowledged(id, vote));
        self.with(id, |it| it.acknowledged = last.map(|last| (vote, last)));
    }

    pub(super) fn note_loss(&self, id: MemberId) {
        self.with(id, |it| it.loss = Some(Instant::now()));
    }

    /// The transfer lasts until the result is dropped.
    pub(super) fn begin_transfer(&self, id: MemberId, last: Option<LogId>) -> Arc<()> {
        let transfer = Arc::new(());
        self.with(id, |it| (it.snapshot, it.transfer) = (last, Arc::downgrade(&transfer)));
        self.with(id, |it| it.snapshots += 1);
        transfer
    }

    pub fn snapshots_sent(&self, id: MemberId) -> u32 {
        self.with(id, |it| it.snapshots)
    }

    pub fn is_receiving(&self, id: MemberId) -> bool {
        self.with(id, |it| it.transfer.strong_count() > 0)
    }

    /// The index of the last entry that it has, or will have once it has installed its snapshot.
    pub fn position(&self, id: MemberId) -> Option<u64> {
        let last = self.with(id, |it| it.acknowledged.map(|(_, last)| last).max(it.snapshot));
        last.map(|last| last.index)
    }

    /// Those that have lost entries which they had acknowledged.
    pub fn forgetful(&self) -> Vec<MemberId> {
        let has_lost = |it: &Follower| it.loss.is_some_and(|at| at.elapsed() < REMEMBER_LOSS_FOR);
        self.0.lock().iter().filter(|(_, it)| has_lost(it)).map(|(&id, _)| id).collect()
    }
}
