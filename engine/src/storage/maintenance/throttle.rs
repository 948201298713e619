//! Slowing a writer down when maintenance cannot keep up with it.
//!
//! The *pressure* goes from 0, where all is well, to 1. After a commit, its writer sleeps for a time that
//! grows with the commit's size and with the pressure on its collection. So a writer that is too fast
//! settles at the rate that maintenance can keep, and others notice nothing.

use super::Dependencies;
use super::compactor::Compactor;
use super::failures::Failures;
use super::flusher::Flusher;
use super::room::Room;
use crate::Result;
use crate::storage::config::Config;
use crate::storage::health::Work;
use crate::storage::ids::CollectionId;
use crate::storage::view::Timeline;
use crate::storage::write::{Committer, Workload};
use arc_swap::ArcSwapOption;
use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// How often a writer that waits looks whether it may go on.
const POLL: Duration = Duration::from_millis(1);
/// About what a commit takes for each byte of its load. At a pressure of one half, a writer sleeps as long.
const NANOS_PER_BYTE: f64 = 4.0;
const MAX_PRESSURE: f64 = 0.995;
/// A collection with less than one part in this many of the memtables is not what fills them.
const SMALL_SHARE: u64 = 16;

/// After a limit has been lowered there may be much to rewrite, and no writer waits for all of that.
const MAX_ROUNDS_FOR_ROOM: usize = 32;

thread_local! {
    /// The load of this thread's commits that it has not slept for yet, because that would be too short.
    static UNPAID: Cell<u64> = const { Cell::new(0) };
}

/// The pressure on each collection that the compactor is behind with.
#[derive(Default)]
pub struct Pressures(ArcSwapOption<foldhash::HashMap<CollectionId, f64>>);

impl Pressures {
    pub fn set(&self, all: impl Iterator<Item = (CollectionId, f64)>) {
        let behind: foldhash::HashMap<_, _> = all.filter(|(_, pressure)| *pressure > 0.0).collect();
        self.0.store((!behind.is_empty()).then(|| behind.into()));
    }

    #[inline]
    fn on(&self, collection: CollectionId) -> f64 {
        self.0.load().as_ref().and_then(|all| all.get(&collection).copied()).unwrap_or(0.0)
    }
}

pub struct Throttle {
    config: Arc<Config>,
    timeline: Arc<Timeline>,
    committer: Arc<Committer>,
    flusher: Arc<Flusher>,
    compactor: Arc<Compactor>,
    pressures: Arc<Pressures>,
    failures: Arc<Failures>,
    /// The generation of the last view in which the limited collections had room.
    has_room_in: AtomicU64,
    /// A store without threads is not throttled, since its owner decides when maintenance runs.
    is_on: AtomicBool,
}

impl Throttle {
    pub fn new(
        below: &Dependencies<'_>,
        flusher: &Arc<Flusher>,
        compactor: &Arc<Compactor>,
        pressures: &Arc<Pressures>,
        failures: &Arc<Failures>,
    ) -> Self {
        Self {
            config: Arc::clone(below.config),
            timeline: Arc::clone(below.timeline),
            committer: Arc::clone(below.committer),
            flusher: Arc::clone(flusher),
            compactor: Arc::clone(compactor),
            pressures: Arc::clone(pressures),
            failures: Arc::clone(failures),
            has_room_in: u64::MAX.into(),
            is_on: false.into(),
        }
    }

    /// For when the background threads start.
    pub fn turn_on(&self) {
        self.is_on.store(true, Relaxed);
    }

    /// Before a commit: returns when the memtables are below twice their size. Without a size limit they get
    /// there only if a flush is stuck. The caller holds none of maintenance's locks, and not the writer lock.
    ///
    /// If no thread is flushing, the caller does. Without a flush there is no memory for its write, so a
    /// failure of that is the caller's too.
    #[inline]
    pub fn wait(&self) -> Result<()> {
        if !self.is_on.load(Relaxed) {
            return Ok(());
        }
        while self.committer.is_overfull() {
            self.flusher.flush_unless_busy(POLL, || self.committer.is_overfull())?;
        }
        Ok(())
    }

    /// Does the compactor's work while the limited collections' files are too long. Only a new view
    /// changes their lengths.
    fn make_room(&self) {
        for _ in 0..MAX_ROUNDS_FOR_ROOM {
            let view = self.timeline.view();
            let generation = view.generation;
            if self.has_room_in.load(Relaxed) == generation {
                return;
            }
            let room = Room::of(&view, &self.config.tuning);
            // The eraser would make copies for whoever holds it.
            drop(view);
            let mut has_worked = false;
            if room.is_some_and(|room| room.is_exhausted()) && self.committer.is_open_for_writing()
            {
                self.failures.attempt(Work::Compaction, || {
                    self.compactor.compact_once().map(|did| has_worked = did)
                });
            }
            if !has_worked {
                return self.has_room_in.store(generation, Relaxed);
            }
        }
    }

    /// After a commit, with no lock held: sleeps for its share of what maintenance is behind with. Under a size
    /// limit it also makes room.
    #[inline]
    pub fn pace(&self, workload: Option<Workload>) {
        let Some(Workload { collection, load, is_limited }) =
            workload.filter(|_| self.is_on.load(Relaxed))
        else {
            return;
        };
        if is_limited {
            self.make_room();
        }
        if self.pressure_on(collection) > 0.0 {
            self.sleep(collection, UNPAID.replace(0) + load);
        }
    }

    #[cold]
    fn sleep(&self, collection: CollectionId, load: u64) {
        // It is worked out again after each slice, so the wait ends as soon as the pressure falls.
        let owed = || {
            let pressure = self.pressure_on(collection).min(MAX_PRESSURE);
            Duration::from_nanos(
                (load as f64 * NANOS_PER_BYTE * pressure / (1.0 - pressure)) as u64,
            )
        };
        if owed() < POLL {
            return UNPAID.set(load);
        }
        let start = Instant::now();
        while start.elapsed() < owed() && self.committer.is_open_for_writing() {
            std::thread::sleep(POLL);
        }
    }

    #[inline]
    pub(in crate::storage) fn pressure_on(&self, collection: CollectionId) -> f64 {
        let (load, full) = (self.committer.charge(), self.config.tuning.memtable_bytes);
        let behind = self.pressures.on(collection);
        if load <= full {
            return behind;
        }
        // The memtables are full, and the last ones are still being flushed.
        let overflow = (load - full) as f64 / (full / 2) as f64;
        let own = self.timeline.view().tables.get(&collection).map_or(0, |it| it.memtable().load());
        behind.max(if own >= self.committer.load() / SMALL_SHARE {
            overflow
        } else {
            2.0 * (overflow - 1.0)
        })
    }
}
