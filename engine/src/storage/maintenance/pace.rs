//! Waking the background threads, and slowing writers down when those fall behind.

use super::signal::Signal;
use crate::Result;
use crate::storage::engine::Engine;
use crate::storage::health::Work;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

const POLL: Duration = Duration::from_millis(1);

#[derive(Default)]
pub struct Pace {
    /// Whether there are threads to wait for.
    pub threaded: AtomicBool,
    load: AtomicU64,
    crowded: AtomicBool,
    pub sweeper: Signal,
    pub flusher: Signal,
    pub compactor: Signal,
    pub syncer: Signal,
    pub builder: Signal,
    pub watchdog: Signal,
    pub monitor: Signal,
}

impl Pace {
    pub fn wake_all(&self) {
        let Self { sweeper, flusher, compactor, syncer, builder, watchdog, monitor, .. } = self;
        for signal in [sweeper, flusher, compactor, syncer, builder, watchdog, monitor] {
            signal.wake();
        }
    }

    /// The memory that the unfrozen memtables take.
    pub fn load(&self) -> u64 {
        self.load.load(Relaxed)
    }
}

impl Engine {
    /// Called under the writer lock whenever the memtables' load changes.
    #[inline]
    pub(in crate::storage) fn note_load(&self, load: u64) {
        let (pace, full) = (&self.maintenance.pace, self.config.tuning.memtable_bytes);
        if pace.load() < full && load >= full {
            pace.flusher.wake();
        }
        pace.load.store(load, Relaxed);
    }

    pub(super) fn note_crowding(&self) {
        let (moment, pace) = (self.witnessed_moment(), &self.maintenance.pace);
        let policy = self.policy(&moment);
        pace.crowded
            .store(moment.view.tables.values().any(|table| policy.is_crowded(table)), Relaxed);
        pace.compactor.wake();
    }

    /// Holds a writer back while memory or the number of segments is over its limit.
    ///
    /// If no thread is on the job, the writer does it. Without a flush there is no memory for its
    /// write, so it fails if that does.
    #[inline]
    pub(in crate::storage) fn keep_pace(&self) -> Result<()> {
        let (maintenance, pace) = (&self.maintenance, &self.maintenance.pace);
        if !pace.threaded.load(Relaxed) {
            return Ok(());
        }
        let overfull = || pace.load() >= self.config.tuning.memtable_bytes / 2 * 3;
        while overfull() {
            if let Some(flushing) = maintenance.flushing.try_lock_for(POLL).filter(|_| overfull()) {
                self.flush_holding(&flushing)?;
            }
        }
        while pace.crowded.load(Relaxed) {
            if let Some(mut rewriting) = maintenance.rewriting.try_lock_for(POLL) {
                // A failure is not this writer's, whose commit does not depend on the merge.
                let mut has_merged = false;
                self.attempt(Work::Compaction, |engine| {
                    engine.compact_holding(&mut rewriting).map(|worked| has_merged = worked)
                });
                if !has_merged {
                    // Waiting would not help, and a delete may.
                    pace.crowded.store(false, Relaxed);
                }
            }
        }
        Ok(())
    }
}
