//! Slowing writers down when flushes or merges fall behind.

use super::Dependencies;
use super::compactor::Compactor;
use super::failures::Failures;
use super::flusher::Flusher;
use super::rewriter::Rewriter;
use crate::Result;
use crate::storage::config::Config;
use crate::storage::health::Work;
use crate::storage::write::Committer;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

/// How often a writer that waits for a flush or a merge looks whether it may go on.
const POLL: Duration = Duration::from_millis(1);

pub struct Throttle {
    config: Arc<Config>,
    committer: Arc<Committer>,
    flusher: Arc<Flusher>,
    compactor: Arc<Compactor>,
    rewriter: Arc<Rewriter>,
    failures: Arc<Failures>,
    /// A store without threads is not throttled, since its owner decides when maintenance runs.
    is_on: AtomicBool,
}

impl Throttle {
    pub fn new(
        below: &Dependencies<'_>,
        flusher: &Arc<Flusher>,
        compactor: &Arc<Compactor>,
        rewriter: &Arc<Rewriter>,
        failures: &Arc<Failures>,
    ) -> Self {
        Self {
            config: Arc::clone(below.config),
            committer: Arc::clone(below.committer),
            flusher: Arc::clone(flusher),
            compactor: Arc::clone(compactor),
            rewriter: Arc::clone(rewriter),
            failures: Arc::clone(failures),
            is_on: false.into(),
        }
    }

    /// For when the background threads start.
    pub fn turn_on(&self) {
        self.is_on.store(true, Relaxed);
    }

    /// Returns when neither memory nor the number of segments is over its limit. The caller holds
    /// none of maintenance's locks, and not the writer lock.
    ///
    /// If no thread is doing the flush or the merge, the caller does it. Without a flush there is no
    /// memory for its write, so a failure of that is the caller's too.
    #[inline]
    pub fn wait(&self) -> Result<()> {
        if !self.is_on.load(Relaxed) {
            return Ok(());
        }
        let overfull = || self.committer.load() >= self.config.tuning.memtable_bytes / 2 * 3;
        while overfull() {
            self.flusher.flush_unless_busy(POLL, overfull)?;
        }
        while self.rewriter.is_crowded() {
            self.help_merge();
        }
        Ok(())
    }

    /// A failure is not the writer's, whose commit does not depend on the merge.
    #[cold]
    fn help_merge(&self) {
        let mut may_improve = false;
        self.failures.halt_on_panic(|| match self.compactor.compact_unless_busy(POLL) {
            None => may_improve = true,
            Some(merged) => {
                self.failures.note(Work::Compaction, merged.map(|worked| may_improve = worked));
            }
        });
        if !may_improve {
            // Waiting would not help, and the write may be a delete that frees space.
            self.rewriter.overlook_crowding();
        }
    }
}
