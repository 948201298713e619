//! A store as its owner has it: the engine with its threads, and what it keeps for its callers.

mod guests;
mod traffic;

pub(crate) use guests::Presence;
pub(crate) use traffic::{Operation, Traffic};

use crate::commands::{CursorRegistry, SessionTable};
use crate::operations::indexes::{rebuild_outdated, warn_of_unreadable};
use crate::operations::{Access, cursor};
use crate::stats::Stats;
use crate::storage::{Config, Engine, Workers, inspect};
use crate::{Durability, Result};
use bson::DateTime;
use guests::GuestList;
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// Tells one opening of a store from any other in this process.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Opening(u64);

impl Default for Opening {
    fn default() -> Self {
        static SO_FAR: AtomicU64 = AtomicU64::new(0);
        Self(SO_FAR.fetch_add(1, Relaxed))
    }
}

pub(crate) struct OpenStore {
    opening: Opening,
    engine: Arc<Engine>,
    workers: Mutex<Workers>,
    cursors: Arc<CursorRegistry>,
    sessions: Arc<SessionTable>,
    guests: Arc<GuestList>,
    traffic: Arc<Traffic>,
    is_frozen: bool,
}

impl OpenStore {
    /// Starts no thread.
    pub fn open(config: Config) -> Result<Self> {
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
        let guests = Arc::new(GuestList::new(&engine.config));
        let (opening, workers, cursors, sessions, traffic) = Default::default();
        Ok(Self { opening, engine, workers, cursors, sessions, guests, traffic, is_frozen: false })
    }

    /// The store's present state, read-only and with a clock that stands at `now`. It needs no closing.
    pub fn frozen(&self, now: DateTime) -> Result<Self> {
        let engine = Arc::new(self.engine.frozen(now)?);
        let (guests, traffic) = (Arc::clone(&self.guests), Arc::clone(&self.traffic));
        let (opening, workers, cursors, sessions) = Default::default();
        Ok(Self { opening, engine, workers, cursors, sessions, guests, traffic, is_frozen: true })
    }

    pub fn start_threads(&self) -> Result<()> {
        let (cursors, sessions) = (Arc::clone(&self.cursors), Arc::clone(&self.sessions));
        let guests = Arc::clone(&self.guests);
        let end_overdue = move |engine: &Engine| {
            cursors.close_idle(|| engine.timeline.steady_now());
            sessions.end_overdue(engine.timeline.steady_now().into());
            guests.forget_those_long_gone(engine.timeline.steady_now().into());
        };
        self.workers.lock().start(&self.engine, end_overdue)
    }

    /// Turns callers away, stops the threads and then calls `finish`, unless that has been done already.
    pub fn end(&self, finish: impl FnOnce(&Engine) -> Result<()>) -> Result<()> {
        let mut workers = self.workers.lock();
        if !self.engine.health.refuse_callers() {
            return Ok(());
        }
        workers.join(&self.engine);
        finish(&self.engine)
    }

    /// Counts a guest for as long as the result lasts, and erases as soon as it has asked.
    pub fn admit(&self, erase_within: Option<Duration>) -> Presence {
        let before = self.engine.config.erase_within.get();
        let presence = self.guests.add(erase_within, &self.engine.timeline);
        if self.engine.config.erase_within.get() < before {
            self.workers.lock().wake();
        }
        presence
    }

    /// Is called after a write. Those of its commits that went by the store's own setting may be buffered.
    #[inline]
    pub fn make_durable(&self, wanted: Durability) -> Result<()> {
        let config = &self.engine.config;
        // In a replica set, a commit is durable once it is agreed on.
        let needs_sync = (wanted, config.durability) == (Durability::Sync, Durability::Buffered)
            && config.consensus.is_none()
            && !config.read_only;
        if needs_sync { self.engine.files.sync() } else { Ok(()) }
    }

    pub fn check_health(&self) -> Result<()> {
        self.engine.health.check_open()?;
        if self.engine.is_read_only() { Ok(()) } else { self.engine.files.check_writable() }
    }

    pub fn stats(&self) -> Result<Stats> {
        let (operations, guests) = (self.traffic.report(), self.guests.count());
        Ok(Stats { operations, guests, ..inspect::stats(&self.engine, &mut Err)? })
    }

    #[inline]
    pub fn opening(&self) -> Opening {
        self.opening
    }

    pub fn is_frozen(&self) -> bool {
        self.is_frozen
    }

    #[inline]
    pub fn engine(&self) -> &Arc<Engine> {
        &self.engine
    }

    pub fn now(&self) -> DateTime {
        self.engine.clock().now()
    }

    /// The time that cursors' timeouts go by.
    pub fn steady_now(&self) -> DateTime {
        self.engine.timeline.steady_now()
    }

    pub fn cursors(&self) -> &CursorRegistry {
        &self.cursors
    }

    pub fn sessions(&self) -> &SessionTable {
        &self.sessions
    }

    #[inline]
    pub fn traffic(&self) -> &Traffic {
        &self.traffic
    }
}
