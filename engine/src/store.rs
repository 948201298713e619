//! The handle to an open store.

use crate::commands::{CursorRegistry, SessionTable};
use crate::offline::{Backup, Progress, back_up};
use crate::operations::indexes::{rebuild_outdated, warn_of_unreadable};
use crate::operations::{Access, cursor, refuse_inside_transaction};
use crate::stats::Stats;
use crate::storage::{Config, Engine, Workers, inspect};
use crate::{Error, Options, Result};
use bson::DateTime;
use parking_lot::Mutex;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

/// An open store: one directory of databases.
///
/// Clones share the store and may be used from any thread. Background threads sweep, flush and
/// compact until it is closed, which dropping the last clone or collection also does.
///
/// It belongs to the process that opened it. In a forked child every call fails with
/// [`Error::Forked`], and dropping it changes nothing.
#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    engine: Arc<Engine>,
    workers: Mutex<Workers>,
    cursors: Arc<CursorRegistry>,
    sessions: Arc<SessionTable>,
}

impl Store {
    /// Opens the store in `dir`, or makes one if `dir` is missing or empty.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(dir, Options::default())
    }

    /// As [`Store::open`], with other options than the default ones.
    pub fn open_with(dir: impl AsRef<Path>, options: Options) -> Result<Self> {
        let store = Self::without_threads(options.on_disk(dir.as_ref())?)?;
        store.start_threads()?;
        Ok(store)
    }

    pub(crate) fn without_threads(config: Config) -> Result<Self> {
        let engine = Arc::new(Engine::open(config)?);
        warn_of_unreadable(&engine);
        rebuild_outdated(&engine);
        if !engine.is_read_only()
            && engine.config.consensus.is_none()
            && let Err(error) = cursor::drop_abandoned(Access::direct(&engine))
        {
            tracing::warn!(
                error = error.for_log(),
                "an interrupted $out could not be cleared away"
            );
        }
        let (workers, cursors, sessions) = Default::default();
        Ok(Self(Arc::new(Shared { engine, workers, cursors, sessions })))
    }

    pub(crate) fn start_threads(&self) -> Result<()> {
        let (cursors, sessions) = (Arc::clone(&self.0.cursors), Arc::clone(&self.0.sessions));
        let close_idle = move |engine: &Engine| {
            cursors.close_idle(|| engine.timeline.steady_now());
            sessions.end_overdue(engine.timeline.steady_now().into());
        };
        self.0.workers.lock().start(&self.0.engine, close_idle)
    }

    /// The time on the store's clock.
    pub fn now(&self) -> DateTime {
        self.engine().clock().now()
    }

    /// Runs one sweep and the reclaiming after it now, instead of within the next second.
    ///
    /// Expired documents are hidden without this. It serves tests that move a
    /// [`ManualClock`](crate::ManualClock) and then look at the files.
    pub fn sweep(&self) -> Result<()> {
        refuse_inside_transaction(self.engine())?;
        self.engine().maintenance.sweep_and_reclaim()
    }

    /// Erases every expired, deleted and overwritten version now, in place where that writes less. A
    /// segment is copied if that frees a quarter of its space, or removes a dropped index.
    ///
    /// Reads and writes go on meanwhile.
    pub fn compact(&self) -> Result<()> {
        self.compact_with_progress(|_| {})
    }

    /// As [`Store::compact`], calling `progress` after each segment that it rewrites.
    pub fn compact_with_progress(&self, progress: impl FnMut(Progress)) -> Result<()> {
        refuse_inside_transaction(self.engine())?;
        self.engine().maintenance.compact(progress)
    }

    /// Believes a clock that is [in doubt](crate::stats::ClockDoubt), which otherwise takes up to a
    /// day. The documents that it hides are then erased, and cannot come back.
    pub fn trust_clock(&self) -> Result<()> {
        refuse_inside_transaction(self.engine())?;
        self.engine().maintenance.clock_keeper.trust()
    }

    /// Fails if the store has been closed, or has [halted](crate::Error::Halted) and takes no more
    /// writes. It touches no file, so it suits a health check.
    pub fn check_health(&self) -> Result<()> {
        let engine = self.engine();
        engine.health.check_open()?;
        if engine.is_read_only() { Ok(()) } else { engine.files.check_writable() }
    }

    /// Counts what the store holds, how far erasure is behind, and what maintenance has done.
    ///
    /// It works from footers and TTL trees and waits for no writer, so it may be polled.
    pub fn stats(&self) -> Result<Stats> {
        inspect::stats(self.engine(), &mut Err)
    }

    /// Copies the documents that are live now, with their indexes, into a new store in `dir`.
    ///
    /// Reads and writes go on meanwhile, and the copy has each commit in full or not at all. `dir`
    /// must be missing or empty, and outside the store. When this returns the copy is durable; an
    /// interrupted one refuses to open. It holds nothing that was deleted or had expired, unless
    /// `expireInto` had yet to move it. What expires later stays in its files until it is opened
    /// for writing.
    pub fn backup(&self, dir: impl AsRef<Path>) -> Result<Backup> {
        refuse_inside_transaction(self.engine())?;
        back_up(self.engine(), dir.as_ref(), |_| {})
    }

    /// Closes the store for all its clones, and frees the directory for others.
    ///
    /// No commit depends on closing. Unlike dropping, it tells of a failure: its own, or one in
    /// the background that is [not over](Stats::failures).
    pub fn close(self) -> Result<()> {
        refuse_inside_transaction(self.engine())?;
        self.0.end(Engine::close)
    }

    pub(crate) fn engine(&self) -> &Arc<Engine> {
        &self.0.engine
    }

    /// The time that cursors' timeouts go by.
    pub(crate) fn steady_now(&self) -> DateTime {
        self.engine().timeline.steady_now()
    }

    pub(crate) fn cursors(&self) -> &CursorRegistry {
        &self.0.cursors
    }

    pub(crate) fn sessions(&self) -> &SessionTable {
        &self.0.sessions
    }

    /// Stops the threads and then calls `finish`, unless the store has ended already.
    #[cfg(feature = "simulation")]
    pub(crate) fn end(&self, finish: fn(&Engine) -> Result<()>) -> Result<()> {
        self.0.end(finish)
    }
}

impl Shared {
    fn end(&self, finish: fn(&Engine) -> Result<()>) -> Result<()> {
        self.engine.health.check_process().inspect_err(|_| self.engine.files.disown())?;
        let mut workers = self.workers.lock();
        if !self.engine.health.refuse_callers() {
            return Ok(());
        }
        workers.join(&self.engine);
        finish(&self.engine)
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        match self.end(Engine::close) {
            // A failure in the background was logged when it happened.
            Ok(()) | Err(Error::Background(_)) => {}
            Err(Error::Forked) => self.workers.get_mut().forget(),
            Err(error) => tracing::error!(error = error.for_log(), "closing the store failed"),
        }
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").finish_non_exhaustive()
    }
}
