//! Keeps the history of a watch while streams follow it, and for as long as one may yet resume.
//!
//! Only the list of watches is stored. Who follows them is known in memory alone, so an idle stream
//! writes nothing. After a restart or a failover, every stored watch counts as just left.

use super::Dependencies;
use crate::storage::config::Config;
use crate::storage::read::{History, Place, Snapshot, last_deadline_of_entries};
use crate::storage::time::UnixMillis;
use crate::storage::view::{Timeline, Watch};
use crate::storage::write::{Batch, Caller, Committer};
use crate::{Code, Error, Result};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;

pub struct WatchKeeper {
    config: Arc<Config>,
    timeline: Arc<Timeline>,
    committer: Arc<Committer>,
    followed: Mutex<BTreeMap<Watch, Followed>>,
}

struct Followed {
    streams: usize,
    /// When the last of them left.
    left: UnixMillis,
}

/// One stream's place in a history. The history is kept while this lasts.
pub struct Follower {
    keeper: Arc<WatchKeeper>,
    watch: Watch,
    pub place: Place,
}

impl WatchKeeper {
    pub fn new(below: &Dependencies<'_>) -> Self {
        Self {
            config: Arc::clone(below.config),
            timeline: Arc::clone(below.timeline),
            committer: Arc::clone(below.committer),
            followed: Mutex::default(),
        }
    }

    /// Follows `watch` from `place`, or else from now on.
    pub fn follow(self: &Arc<Self>, watch: Watch, place: Option<Place>) -> Result<Follower> {
        // Even resuming takes a commit, so that the watch cannot be in the middle of being ended.
        self.committer.commit(Caller::User(&|| Ok(()), None), |batch| {
            let place = match place {
                Some(place) => History::of(batch.snapshot().as_of(UnixMillis::MIN), &watch)?
                    .entry_at(place)
                    .map(|_| place),
                None => batch.begin_watch(&watch),
            }?;
            let unfollowed = Followed { streams: 0, left: UnixMillis::MIN };
            self.followed.lock().entry(watch.clone()).or_insert(unfollowed).streams += 1;
            Ok(Follower { keeper: Arc::clone(self), watch, place })
        })
    }

    /// Ends the watches that no stream can resume any more, and the entries that would stay too long.
    pub fn tidy(&self) -> Result<()> {
        self.end_entries_from_the_future()?;
        if self.unfollowed().is_empty() {
            return Ok(());
        }
        self.committer.commit(Caller::Maintenance, |batch| batch.end_watches(&self.unfollowed()))
    }

    /// For entries that were written by a later clock: in an earlier run, or by another member.
    pub fn end_entries_from_the_future(&self) -> Result<()> {
        let now = UnixMillis::from(self.timeline.steady_now());
        let too_late = now.plus(self.config.history_lifetime() + self.config.tolerated_step());
        if last_deadline_of_entries(&self.timeline.view()).is_none_or(|last| last < too_late) {
            return Ok(());
        }
        self.committer.commit(Caller::Maintenance, Batch::expire_histories)
    }

    fn unfollowed(&self) -> Vec<Watch> {
        let (view, now) = (self.timeline.view(), self.timeline.steady_now().into());
        // A member that comes to lead starts counting then.
        let watched = view.watched.as_ref().filter(|_| self.config.leads());
        let mut followed = self.followed.lock();
        followed
            .retain(|watch, it| it.streams > 0 || watched.is_some_and(|all| all.0.contains(watch)));
        let is_over = |watch: &&Watch| {
            let it = followed.entry((*watch).clone()).or_insert(Followed { streams: 0, left: now });
            it.left = it.left.min(now);
            it.streams == 0 && it.left.plus(self.config.history_lifetime()) <= now
        };
        watched.iter().flat_map(|all| &all.0).filter(is_over).cloned().collect()
    }
}

impl Follower {
    /// Its history as it is now.
    pub fn history(&self) -> Result<History> {
        // The primary knows nothing of this stream, and would end its watch.
        if !self.keeper.config.leads() {
            let message =
                "this member is no longer the primary: resume the stream on the one that is";
            return Err(Error::refused(Code::NOT_WRITABLE_PRIMARY, message));
        }
        History::of(Snapshot::ignoring_clock(&self.keeper.timeline), &self.watch)
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        let now = self.keeper.timeline.steady_now().into();
        if let Some(followed) = self.keeper.followed.lock().get_mut(&self.watch) {
            (followed.streams, followed.left) = (followed.streams - 1, now);
        }
    }
}
