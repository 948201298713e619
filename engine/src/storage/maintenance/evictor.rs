//! Evicting what no write has. Each write makes its own room, so there is work here only when a limit has
//! been lowered, or a flush has shown that the documents take more on the disk than as BSON.

use super::Dependencies;
use super::throttle::Throttle;
use crate::Result;
use crate::storage::config::Config;
use crate::storage::view::Timeline;
use crate::storage::write::{Caller, Committer, is_over_a_limit};
use std::sync::Arc;

pub struct Evictor {
    config: Arc<Config>,
    timeline: Arc<Timeline>,
    committer: Arc<Committer>,
    throttle: Arc<Throttle>,
}

impl Evictor {
    pub fn new(below: &Dependencies<'_>, throttle: &Arc<Throttle>) -> Self {
        Self {
            config: Arc::clone(below.config),
            timeline: Arc::clone(below.timeline),
            committer: Arc::clone(below.committer),
            throttle: Arc::clone(throttle),
        }
    }

    /// Evicts until every limit holds, or nothing more may be evicted, or it has made `max_commits`. Says
    /// whether it has made any.
    pub fn evict(&self, max_commits: usize) -> Result<bool> {
        for commits in 0..max_commits {
            if !self.committer.is_open_for_writing()
                || !is_over_a_limit(&self.timeline.view(), &self.config.tuning)
            {
                return Ok(commits > 0);
            }
            self.throttle.wait()?;
            let has_evicted = self.committer.commit(Caller::Maintenance, |batch| {
                batch.evict_everywhere(&self.config.tuning).map(|()| batch.bytes() > 0)
            })?;
            if !has_evicted {
                return Ok(commits > 0);
            }
        }
        Ok(true)
    }
}
