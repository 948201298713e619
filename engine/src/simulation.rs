//! The seams that crash tests need: another disk, no threads, and maintenance one step at a time.
//!
//! Only the feature `simulation` has this module, and it may change in any release.

pub use crate::storage::{BootClock, BootId, Pause, Tuning, Uptime};

use crate::offline::{Backup, Progress, Repair, Verification};
use crate::storage::Work;
use crate::{Options, Result, Store};
use ebbdb_wal::Vfs;
use std::sync::Arc;

/// Opens a store on `vfs` and starts no thread, so nothing happens but through [`Steps`].
pub fn open(vfs: Arc<dyn Vfs>, options: Options, tuning: Tuning) -> Result<Store> {
    Store::without_threads(options.into_config(vfs, tuning)?)
}

/// Gives the clock in `options` a witness, as the system's clock has. Call it after
/// [`Options::clock`].
pub fn witnessed_by(mut options: Options, boot_clock: Arc<dyn BootClock>) -> Options {
    options.boot_clock = Some(boot_clock);
    options
}

/// As [`offline::verify`](crate::offline::verify), on `vfs`.
pub fn verify(vfs: Arc<dyn Vfs>, options: Options) -> Result<Verification> {
    crate::storage::verify(options.into_config(vfs, Tuning::TINY)?, &mut drop)
}

/// As [`offline::repair`](crate::offline::repair), from `vfs` to `new`.
pub fn repair(
    vfs: Arc<dyn Vfs>,
    new: Arc<dyn Vfs>,
    options: Options,
    tuning: Tuning,
) -> Result<Repair> {
    crate::storage::repair(options.into_config(vfs, tuning)?, new, &mut drop)
}

/// What the background threads do.
pub trait Steps {
    /// Records what is due in the log, and reclaims nothing.
    fn expire(&self) -> Result<()>;
    /// Moves the memtables into segments, and removes the log behind them.
    fn flush(&self) -> Result<()>;
    /// Flushes, unlinks, erases and merges, as far as any of that is due.
    fn reclaim(&self) -> Result<()>;
    /// One round of the compactor, which never flushes. Says whether there was work.
    fn compact_once(&self) -> Result<bool>;
    /// One step of entering segments in id maps. Says whether there was one.
    fn map_ids_once(&self) -> Result<bool>;
    /// Records in the log that its last commit is durable, if it is.
    fn vouch(&self) -> Result<()>;
    /// Whether the store refuses all writes, as it does after a failed sync.
    fn is_halted(&self) -> bool;
    /// Makes buffered commits durable.
    fn sync(&self) -> Result<()>;
    /// Finishes the background index builds that were interrupted.
    fn resume_builds(&self) -> Result<()>;
    /// Reclaims as a background thread does: a failure goes to the log and to `stats`.
    fn reclaim_in_background(&self);
    /// Halts the store if one of its files has been removed or replaced.
    fn check_directory(&self) -> Result<()>;
    /// As [`Store::backup`], onto another disk. `progress` is called between its steps.
    fn backup_to(&self, vfs: Arc<dyn Vfs>, progress: impl FnMut(Progress)) -> Result<Backup>;
    /// Starts the real threads.
    fn start_threads(&self) -> Result<()>;
    /// Ends the store as the death of its process would: nothing more is written.
    fn abandon(self);
}

impl Steps for Store {
    fn expire(&self) -> Result<()> {
        self.engine().maintenance.sweeper.sweep()
    }

    fn flush(&self) -> Result<()> {
        self.engine().maintenance.flusher.flush()
    }

    fn reclaim(&self) -> Result<()> {
        self.engine().maintenance.reclaim()
    }

    fn compact_once(&self) -> Result<bool> {
        self.engine().maintenance.compactor.compact_once()
    }

    fn map_ids_once(&self) -> Result<bool> {
        self.engine().maintenance.id_mapper.map_ids_once()
    }

    fn vouch(&self) -> Result<()> {
        self.engine().files.vouch()
    }

    fn is_halted(&self) -> bool {
        self.engine().files.check_writable().is_err()
    }

    fn sync(&self) -> Result<()> {
        self.engine().files.sync()
    }

    fn resume_builds(&self) -> Result<()> {
        let builder = &self.engine().maintenance.index_builder;
        builder.resume(&builder.background_builds())?.refusal.map_or(Ok(()), Err)
    }

    fn reclaim_in_background(&self) {
        let maintenance = &self.engine().maintenance;
        maintenance.failures.attempt(Work::Compaction, || maintenance.reclaim());
    }

    fn check_directory(&self) -> Result<()> {
        self.engine().maintenance.watchdog.check_directory()
    }

    fn backup_to(&self, vfs: Arc<dyn Vfs>, progress: impl FnMut(Progress)) -> Result<Backup> {
        crate::storage::backup(self.engine(), vfs, progress)
    }

    fn start_threads(&self) -> Result<()> {
        Self::start_threads(self)
    }

    fn abandon(self) {
        let _ = self.end(|engine| {
            engine.release();
            Ok(())
        });
    }
}
