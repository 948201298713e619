//! Waking the background threads, and slowing writers down when those fall behind.

use crate::storage::engine::Engine;
use crate::{Error, Result};
use parking_lot::{Condvar, Mutex};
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
}

/// Wakes one thread, now or at its next wait.
#[derive(Default)]
pub struct Signal(Mutex<bool>, Condvar);

impl Signal {
    pub fn wake(&self) {
        *self.0.lock() = true;
        self.1.notify_one();
    }

    pub fn wait(&self, at_most: Duration) {
        let mut woken = self.0.lock();
        self.1.wait_while_for(&mut woken, |woken| !*woken, at_most);
        *woken = false;
    }
}

impl Pace {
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
        let (moment, pace) = (self.timeline.moment(), &self.maintenance.pace);
        let policy = self.policy(&moment);
        pace.crowded
            .store(moment.view.tables.values().any(|table| policy.is_crowded(table)), Relaxed);
        pace.compactor.wake();
    }

    /// Holds a writer back while memory or the number of segments is over its limit.
    ///
    /// If no thread is on the job, the writer does it, and so learns why it fails if it does.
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
                match self.compact_holding(&mut rewriting) {
                    Ok(true) => {}
                    // Waiting would not help, and a delete may.
                    Ok(false) | Err(Error::DiskFull { .. }) => pace.crowded.store(false, Relaxed),
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(())
    }
}
