//! An open store's hold on its directory: the lock, the log, the reserve and the files in use.
//!
//! This is also where a store *halts*. From then on [`StoreFiles::check_writable`] fails, and nothing
//! more is written until the store is opened again.

mod live;

pub use live::{Holder, LiveFiles, Wipe};

use super::files::{Directory, DirectoryLock, Reserve};
use super::invariant;
use crate::{Error, Result};
use ebbdb_wal::{Log, LogPosition};
use parking_lot::Mutex;
use std::sync::Arc;

pub struct StoreFiles {
    dir: Directory,
    /// `None` once the store has given the directory up.
    lock: Mutex<Option<DirectoryLock>>,
    /// `None` when read-only.
    log: Option<Log>,
    reserve: Reserve,
    live: Arc<LiveFiles>,
}

/// Halts the store when it is dropped, if its thread has found an [`invariant`] broken meanwhile.
pub struct HaltGuard<'a> {
    files: &'a StoreFiles,
    broken_before: u64,
}

impl StoreFiles {
    pub fn new(dir: Directory, lock: DirectoryLock, log: Option<Log>, live: LiveFiles) -> Self {
        Self {
            reserve: Reserve::new(dir.clone()),
            lock: Some(lock).into(),
            dir,
            log,
            live: live.into(),
        }
    }

    /// The same files, without the lock and the log.
    pub fn for_reading(&self) -> Self {
        let (dir, live) = (self.dir.clone(), Arc::clone(&self.live));
        Self { reserve: Reserve::new(dir.clone()), lock: None.into(), dir, log: None, live }
    }

    pub fn dir(&self) -> &Directory {
        &self.dir
    }

    pub fn reserve(&self) -> &Reserve {
        &self.reserve
    }

    pub fn live(&self) -> &LiveFiles {
        &self.live
    }

    /// Fails if the store is read-only.
    pub fn log(&self) -> Result<&Log> {
        self.log.as_ref().ok_or(Error::ReadOnly)
    }

    /// Fails if the store is read-only or has halted.
    pub fn check_writable(&self) -> Result<()> {
        self.log()?.check().map_err(|error| self.dir.explain(error))
    }

    /// Makes every commit so far durable.
    pub fn sync(&self) -> Result<()> {
        self.sync_through(self.log()?.end())
    }

    /// Makes the log durable as far as `end`.
    pub fn sync_through(&self, end: LogPosition) -> Result<()> {
        self.log()?.sync(end).map_err(|error| self.dir.explain(error))
    }

    /// Appends an empty record which says that the last commit is durable, if it is. Without that,
    /// recovery would take damage to the last commit for a torn write.
    pub fn vouch(&self) -> Result<()> {
        despite_full_disk(self.log()?.vouch().map_err(|error| self.dir.explain(error)))
    }

    /// Runs `work`, which writes files other than the log. If the disk is full it runs again with
    /// the reserve's space. A failed sync or a broken invariant in it halts the store.
    pub fn change<T>(&self, work: impl FnMut() -> Result<T>) -> Result<T> {
        let _halt = self.halt_guard();
        self.halt_on_failed_sync(self.reserve.lend(work))
    }

    /// Removes the files that no manifest names any more.
    pub fn remove_obsolete(&self) -> Result<()> {
        let _halt = self.halt_guard();
        self.live.remove_obsolete(&self.dir, || self.halt_on_failed_sync(self.dir.sync()))
    }

    /// Stops all writing. `cause` goes into the error of each later write.
    pub fn halt(&self, cause: String) {
        self.log.iter().for_each(|log| log.halt(cause.clone()));
    }

    #[inline]
    pub fn halt_guard(&self) -> HaltGuard<'_> {
        HaltGuard { files: self, broken_before: invariant::broken_so_far() }
    }

    /// After a failed sync nobody knows what the disk holds.
    fn halt_on_failed_sync<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.inspect_err(|error| {
            if error.is_failed_sync() {
                self.halt(error.to_string());
            }
        })
    }

    /// Gives the directory up. The store has halted, and nothing is writing any more.
    pub fn unlock(&self) {
        self.lock.lock().take();
    }
}

impl HaltGuard<'_> {
    /// Does now what dropping it would.
    #[inline]
    pub fn halt_if_broken(&self) {
        if invariant::broken_so_far() != self.broken_before {
            self.files.halt("a check of its own state failed, which is a bug in EbbDB".into());
        }
    }
}

impl Drop for HaltGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        self.halt_if_broken();
    }
}

/// Takes a full disk for success, for work that can wait until there is room.
pub fn despite_full_disk(outcome: Result<()>) -> Result<()> {
    match outcome {
        Err(Error::DiskFull { .. }) => Ok(()),
        outcome => outcome,
    }
}
