//! Keeps the history of a watch while streams follow it, and for as long as one may yet resume.
//!
//! Who follows a watch is known in memory alone, so an idle stream writes nothing. The first sweep that
//! finds a watch without a stream stores the time. So it also ends in a store that is open only briefly.

use super::Dependencies;
use crate::storage::config::Config;
use crate::storage::read::{Head, History, Place, Snapshot, last_deadline_of_entries};
use crate::storage::time::UnixMillis;
use crate::storage::tuning::Pause;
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
    /// How many streams follow each watch. None has 0.
    streams: Mutex<BTreeMap<Watch, usize>>,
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
            streams: Mutex::default(),
        }
    }

    /// Follows `watch` from `place`, or else from now on.
    pub fn follow(self: &Arc<Self>, watch: Watch, place: Option<Place>) -> Result<Follower> {
        // A secondary may lag, and be the primary by the time of the commit.
        if !self.config.leads() {
            return Err(Error::not_primary());
        }
        // Noted before the commit, so that the stream gets the events of writes that overtake it.
        let asked_at = Head::of(&Snapshot::ignoring_clock(&self.timeline), &watch)?;
        self.config.tuning.pause_at(Pause::StreamAsked);
        // Even resuming takes a commit, so that the watch cannot be in the middle of being ended.
        self.committer.commit(Caller::User(&|| Ok(()), None), |batch| {
            let history = |of: &Batch| History::of(of.snapshot().as_of(UnixMillis::MIN), &watch);
            if let Some(place) = place {
                history(batch)?.entry_at(place)?;
            }
            batch.begin_watch(&watch)?;
            let place = match place {
                Some(place) => place,
                None => history(batch)?.start_of_stream(asked_at.map(|head| head.end))?,
            };
            *self.streams.lock().entry(watch.clone()).or_default() += 1;
            Ok(Follower { keeper: Arc::clone(self), watch, place })
        })
    }

    /// Ends the watches that no stream can resume any more, and the entries that would stay too long.
    pub fn tidy(&self) -> Result<()> {
        self.end_entries_from_the_future()?;
        let now = self.timeline.steady_now().into();
        if self.unfollowed(&Snapshot::ignoring_clock(&self.timeline), now)?.is_empty() {
            return Ok(());
        }
        self.committer.commit(Caller::Maintenance, |batch| {
            let (now, mut ended) = (batch.witnessed(), Vec::new());
            for (watch, head) in self.unfollowed(&batch.snapshot(), now)? {
                match head {
                    Some(head) if head.left.is_none_or(|left| now < left) => {
                        batch.set_left(&watch, head, Some(now))?
                    }
                    _ => ended.push(watch),
                }
            }
            batch.end_watches(&ended)
        })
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

    /// The watches without a stream, unless they are known to have been left less than a lifetime ago.
    fn unfollowed(
        &self,
        snapshot: &Snapshot,
        now: UnixMillis,
    ) -> Result<Vec<(Watch, Option<Head>)>> {
        let (view, _) = snapshot.view_and_seq();
        let mut unfollowed = Vec::new();
        for watch in view.watched.iter().flat_map(|all| &all.0) {
            if self.streams.lock().contains_key(watch) {
                continue;
            }
            let head = Head::of(snapshot, watch)?;
            let may_resume =
                |left: UnixMillis| (left..left.plus(self.config.history_lifetime())).contains(&now);
            if !head.as_ref().and_then(|head| head.left).is_some_and(may_resume) {
                unfollowed.push((watch.clone(), head));
            }
        }
        Ok(unfollowed)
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
        let mut streams = self.keeper.streams.lock();
        match streams.get_mut(&self.watch) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(streams.remove(&self.watch)),
        }
    }
}
