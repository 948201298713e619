//! Keeps the history of a watch while streams follow it, and for as long as one may yet resume.
//!
//! Only the list of watches is stored. Who follows them is known in memory alone, so an idle stream
//! writes nothing. After a restart or a failover, every stored watch counts as just left.

use super::Dependencies;
use crate::storage::config::Config;
use crate::storage::read::{History, Place, Snapshot};
use crate::storage::system_collections::SystemCollection;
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
    /// The latest time at which it has looked, since it last ended the histories.
    latest: Mutex<UnixMillis>,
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
            latest: Mutex::new(UnixMillis::MIN),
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
        self.follow_step_back()?;
        if self.unfollowed().is_empty() {
            return Ok(());
        }
        self.committer.commit(Caller::Maintenance, |batch| batch.end_watches(&self.unfollowed()))
    }

    /// After a step back of the clock, the entries' deadlines are later than they should be, and what
    /// they quote would be erased late. Unless the step is small, they all expire at once.
    fn follow_step_back(&self) -> Result<()> {
        let (view, now) = (self.timeline.view(), UnixMillis::from(self.timeline.steady_now()));
        let entries = view.names.get(&SystemCollection::Changes.namespace());
        let entries = entries.and_then(|id| view.tables.get(id));
        let last = entries.and_then(|table| {
            let (index, _) = table.def.expiring().next()?;
            table.parts.iter().filter_map(|part| part.last_unswept_date(index)).max()
        });
        drop(view);
        let last_written = last.map_or(now, |last| last.minus(self.config.history_lifetime()));
        let mut latest = (*self.latest.lock()).max(last_written).max(now);
        if latest.since(now) >= self.config.erase_within / 8 {
            let expire =
                |batch: &mut Batch| last.map_or(Ok(()), |last| batch.expire_histories(last));
            if last.is_some() {
                self.committer.commit(Caller::Maintenance, expire)?;
            }
            latest = now;
        }
        *self.latest.lock() = latest;
        Ok(())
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
