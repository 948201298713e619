//! An open store: its owners, and the calls that take several of them.
//!
//! The engine has no state and no lock of its own. `recovery` opens one.

use super::config::Config;
use super::counters::Counters;
use super::fair_lock::Patience;
use super::health::Health;
use super::maintenance::Maintenance;
use super::read::Snapshot;
use super::store_files::{StoreFiles, despite_full_disk};
use super::view::Timeline;
use super::write::{Batch, Caller, Committer, OpenTransaction, Turn, transaction};
use crate::{Clock, Error, Result};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// No bell rings when a store closes, a collection is dropped or a primary steps down.
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(250);

/// What all handles and threads of one store share. Each field uses only those before it.
pub struct Engine {
    pub config: Arc<Config>,
    pub(super) counters: Arc<Counters>,
    pub health: Arc<Health>,
    pub files: Arc<StoreFiles>,
    pub timeline: Arc<Timeline>,
    pub(super) committer: Arc<Committer>,
    pub maintenance: Maintenance,
}

impl Engine {
    /// Runs `read` on the present state. See [`Snapshot::read`].
    #[inline]
    pub fn read<T>(&self, read: impl FnMut(&Snapshot) -> Result<T>) -> Result<T> {
        self.health.check_open()?;
        Snapshot::read(&self.timeline, read)
    }

    /// See [`Snapshot::ignoring_clock`].
    pub fn snapshot_ignoring_clock(&self) -> Result<Snapshot> {
        self.health.check_open()?;
        Ok(Snapshot::ignoring_clock(&self.timeline))
    }

    /// Makes one commit of what `plan` does, or none if it fails. See [`Committer::commit`].
    #[inline]
    pub fn write<T>(&self, plan: impl FnOnce(&mut Batch) -> Result<T>) -> Result<T> {
        self.write_within(None, plan)
    }

    /// As [`Engine::write`], and waits for other writers only as long as `patience` lasts.
    #[inline]
    pub fn write_within<T>(
        &self,
        patience: Patience<'_>,
        plan: impl FnOnce(&mut Batch) -> Result<T>,
    ) -> Result<T> {
        let (throttle, mut workload) = (&self.maintenance.throttle, None);
        let plan = |batch: &mut Batch| plan(batch).inspect(|_| workload = batch.workload());
        self.committer
            .commit(Caller::User(&|| throttle.wait(), patience), plan)
            .inspect(|_| throttle.pace(workload))
    }

    /// As [`Engine::write`], for code that may take long. See [`transaction`].
    pub fn transact<T, E: From<Error>>(
        &self,
        plan: impl FnOnce(&mut Batch) -> Result<T, E>,
    ) -> Result<T, E> {
        let (throttle, mut workload) = (&self.maintenance.throttle, None);
        let plan = |batch: &mut Batch| plan(batch).inspect(|_| workload = batch.workload());
        transaction::commit(&self.committer, &|| throttle.wait(), plan)
            .inspect(|_| throttle.pace(workload))
    }

    /// Begins a transaction that holds no lock. It is committed within an [`Engine::write`].
    pub fn begin_transaction(&self) -> Result<OpenTransaction> {
        self.health.check_open()?;
        Ok(OpenTransaction::begin(&self.committer))
    }

    /// For a write that searches without the writer lock. See `write/turns.rs`.
    pub fn turn_to_search(
        &self,
        is_foiled: bool,
        patience: Patience<'_>,
    ) -> Result<Option<Turn<'_>>> {
        self.committer.search_turns.take(is_foiled, patience)
    }

    /// Calls `look` until it gives something, for at most `patience` in real time. It is called again
    /// after each commit that adds to a capped collection or to the history of a watch.
    pub fn await_arrival<T>(
        &self,
        patience: Duration,
        mut look: impl FnMut() -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let began = Instant::now();
        loop {
            self.health.check_open()?;
            let listening = self.committer.arrivals.listen();
            let (found, left) = (look()?, patience.saturating_sub(began.elapsed()));
            if found.is_some() || left.is_zero() {
                return Ok(found);
            }
            listening.wait(left.min(LOOK_AGAIN_AFTER));
        }
    }

    pub fn clock(&self) -> &Arc<dyn Clock> {
        self.timeline.clock()
    }

    /// The store's directory.
    pub fn path(&self) -> PathBuf {
        self.files.dir().vfs.path("")
    }

    pub fn is_read_only(&self) -> bool {
        self.config.read_only
    }

    /// Leaves an empty log and nothing overdue, so that a program which opens the store only for
    /// moments still erases. Callers are refused by now, and the threads have ended. `last` is called
    /// while the directory is still locked.
    pub fn close(&self, last: impl FnOnce()) -> Result<()> {
        // A write that came in before callers were refused ends first.
        self.committer.while_idle(|| ());
        let closed = if self.is_read_only() { Ok(()) } else { self.tidy_and_seal() };
        last();
        self.release();
        tracing::debug!(dir = %self.path().display(), "closed the store");
        let remaining = self.maintenance.failures.remaining().into_iter().next();
        closed
            .and(remaining.map_or(Ok(()), |failed| Err(Error::Background(Box::new(failed.error)))))
    }

    fn tidy_and_seal(&self) -> Result<()> {
        let Self { files, maintenance, .. } = self;
        let checked = maintenance.watchdog.check_directory();
        let swept = maintenance.sweeper.sweep();
        let tidied = maintenance.reclaim_for_closing().and(swept);
        // If the log could not be emptied, a last record vouches for the others.
        let sealed = files.sync().and_then(|()| files.vouch()).and_then(|()| files.sync());
        if checked.is_ok() && tidied.is_ok() && sealed.is_ok() {
            self.health.note_clean_close();
        }
        checked.and(despite_full_disk(tidied)).and(sealed)
    }

    /// Stops all writing, and gives up the directory.
    pub fn release(&self) {
        self.files.halt(Error::Closed.to_string());
        // Steps that callers on other threads have begun see the halt and end. Until they have,
        // they may still touch files.
        self.maintenance.while_idle(|| self.committer.while_idle(|| self.files.unlock()));
    }
}
