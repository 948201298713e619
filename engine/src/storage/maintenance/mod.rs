//! The work that keeps a store small and its promises kept.
//!
//! Each job is a type in a file of its own, and uses only the jobs below it in this table.
//!
//! | Job | Does | Its lock |
//! | --- | --- | --- |
//! | [`IndexBuilder`] | gives segments a new tree, and checks a unique index | |
//! | [`Sweeper`] | makes expiry final, and delivers what `expireInto` asks for | `undeliverable` |
//! | [`Evictor`] | evicts what is over a size limit, if no write does | |
//! | [`Throttle`] | slows down a writer that outruns the flusher or the compactor | |
//! | [`Compactor`] | unlinks, erases and merges segments, as `policy` chooses | `rewriting` |
//! | [`Eraser`](eraser::Eraser) | blanks records in place, under the compactor's lock | |
//! | [`Flusher`] | turns memtables into segments | `flushing` |
//! | [`IdMapper`] | enters segments in the id maps | `mapping` |
//! | [`Watchdog`] | checks that the store's files are still there | `checked` |
//! | [`Rewriter`] | copies parts into new segments, under the compactor's or the flusher's lock | |
//! | [`Checkpointer`] | writes the manifest, and then removes files | `checkpointing` |
//! | [`ClockKeeper`] | saves the witness of the clock | |
//! | [`WatchKeeper`] | ends the watches that no change stream follows | |
//! | [`Failures`] | notes what goes wrong in work that has no caller | |
//!
//! A job is plain calls, and starts no thread. `workers.rs` has the threads, which call the jobs that
//! must run regularly. The others are called by those, or by a user's call. The simulation has no
//! threads, and makes the same calls one at a time.
//!
//! # Adding a job
//!
//! 1. Give it a file here, a field in [`Maintenance`] and a row above. It takes time from the store's
//!    clock, reaches files through the `Directory`, and reports damage as an error.
//! 2. To change what the store holds, it calls [`Committer::commit`] as `Caller::Maintenance`. To move
//!    parts around, it calls [`Committer::replace_view`].
//! 3. It writes files only inside [`StoreFiles::change`], which may run its closure twice. If it has a
//!    lock, enter that in the lock order in `storage/mod.rs`. If it writes segments or the manifest,
//!    add that lock to [`Maintenance::while_idle`], so that closing waits for it.
//! 4. Add a [`Work`](super::health::Work) for its failures, and list its name in `reports/stats.rs`. If
//!    closing the store should run it once more, call it from `tidy_and_seal` in `engine.rs`, and say so
//!    in `Work::is_repeated_by_closing`.
//! 5. Call it from a thread in `workers.rs`, inside [`Failures::attempt`], and enter it in the table of
//!    threads in `docs/architecture.md`. A quick job may share another's thread and `Work`.
//! 6. Add it to `Steps` in `engine/src/simulation.rs`. Then the crash simulation can run it, from a row
//!    in `tests/src/simulation/operations/mod.rs`, and so can a test in `tests/tests/promises/`.

mod checkpointer;
mod clock_keeper;
mod compactor;
mod destination;
mod eraser;
mod evictor;
mod failures;
mod flusher;
mod id_mapper;
mod index_builder;
mod metrics;
mod policy;
mod rewrite_job;
mod rewriter;
mod room;
mod schedule;
mod sizes;
mod sweeper;
mod throttle;
mod watch_keeper;
mod watchdog;

pub use destination::Destination;
pub use index_builder::Build;
pub use rewrite_job::RewriteJob;
pub use watch_keeper::Follower;

use super::config::Config;
use super::counters::Counters;
use super::health::Health;
use super::store_files::StoreFiles;
use super::view::Timeline;
use super::write::Committer;
use crate::reports::Progress;
use crate::{Error, Result};
use checkpointer::Checkpointer;
use clock_keeper::ClockKeeper;
use compactor::Compactor;
use evictor::Evictor;
use failures::Failures;
use flusher::Flusher;
use id_mapper::IdMapper;
use index_builder::IndexBuilder;
use rewriter::Rewriter;
use schedule::Schedule;
use std::sync::Arc;
use sweeper::{SweepOutcome, Sweeper};
use throttle::Throttle;
use watch_keeper::WatchKeeper;
use watchdog::Watchdog;

/// The owners below maintenance. Each job keeps those that it uses.
pub struct Dependencies<'a> {
    pub config: &'a Arc<Config>,
    pub health: &'a Arc<Health>,
    pub files: &'a Arc<StoreFiles>,
    pub timeline: &'a Arc<Timeline>,
    pub counters: &'a Arc<Counters>,
    pub committer: &'a Arc<Committer>,
}

/// All the jobs of one store, and the few sequences that take several of them.
pub struct Maintenance {
    pub index_builder: IndexBuilder,
    pub sweeper: Sweeper,
    pub watch_keeper: Arc<WatchKeeper>,
    pub evictor: Arc<Evictor>,
    pub throttle: Arc<Throttle>,
    pub compactor: Arc<Compactor>,
    pub flusher: Arc<Flusher>,
    pub id_mapper: IdMapper,
    pub watchdog: Watchdog,
    pub rewriter: Arc<Rewriter>,
    pub checkpointer: Arc<Checkpointer>,
    pub clock_keeper: Arc<ClockKeeper>,
    pub failures: Arc<Failures>,
    config: Arc<Config>,
    health: Arc<Health>,
    files: Arc<StoreFiles>,
}

impl Maintenance {
    pub fn new(below: &Dependencies<'_>) -> Self {
        let failures = Arc::new(Failures::new(below));
        let clock_keeper = Arc::new(ClockKeeper::new(below));
        let checkpointer = Arc::new(Checkpointer::new(below));
        let (rewriter, pressures) = (Arc::new(Rewriter::new(below)), Arc::default());
        let flusher = Arc::new(Flusher::new(below, &rewriter, &checkpointer));
        let compactor = Arc::new(Compactor::new(below, &rewriter, &checkpointer, &pressures));
        let throttle = Arc::new(Throttle::new(below, &flusher, &compactor, &pressures, &failures));
        let evictor = Arc::new(Evictor::new(below, &throttle));
        let watch_keeper = Arc::new(WatchKeeper::new(below));
        Self {
            index_builder: IndexBuilder::new(below, &flusher, &compactor, &throttle),
            sweeper: Sweeper::new(below, &clock_keeper, &watch_keeper, &evictor, &throttle),
            id_mapper: IdMapper::new(below),
            watchdog: Watchdog::new(below, &checkpointer),
            health: Arc::clone(below.health),
            files: Arc::clone(below.files),
            config: Arc::clone(below.config),
            watch_keeper,
            evictor,
            throttle,
            compactor,
            flusher,
            rewriter,
            checkpointer,
            clock_keeper,
            failures,
        }
    }

    pub fn schedule(&self) -> Schedule {
        Schedule::new(&self.config)
    }

    /// Makes the expiry of all that is due final, and then reclaims.
    pub fn sweep_and_reclaim(&self) -> Result<()> {
        self.sweep_and_reclaim_anyway()?.left_undone
    }

    /// Reclaims even if a delivery is stuck, since that may need the space which reclaiming frees.
    fn sweep_and_reclaim_anyway(&self) -> Result<SweepOutcome> {
        self.health.check_open()?;
        self.files.check_writable()?;
        let swept = self.sweeper.sweep_what_can_be()?;
        self.reclaim().map(|()| swept)
    }

    /// Flushes, unlinks, erases and merges until nothing more is due.
    pub fn reclaim(&self) -> Result<()> {
        // On a full disk, the flusher and the compactor may each need the space that the other frees.
        let flushed = self.flusher.flush_if_due();
        while self.compactor.compact_once()? {}
        match flushed {
            Err(Error::DiskFull { .. }) => self.flusher.flush_if_due()?,
            flushed => flushed?,
        }
        self.files.remove_obsolete()
    }

    /// As [`Maintenance::reclaim`], for a store that is closing. Nothing is erased while it is closed, so
    /// the log is emptied and the segments are blanked ahead of their time, as far as that is quick.
    pub fn reclaim_for_closing(&self) -> Result<()> {
        let flushed = self.flusher.flush();
        self.reclaim()?;
        flushed.or_else(|_| self.flusher.flush())?;
        self.compactor.erase_ahead(self.schedule().spare_bytes / 8)?;
        self.files.remove_obsolete()?;
        self.files.reserve().trim()
    }

    /// For after a size limit has been set. If that was exceeded, it also frees the space.
    pub fn shrink_to_limits(&self) -> Result<()> {
        if self.evictor.evict(usize::MAX)? {
            self.flusher.flush()?;
            self.reclaim()?;
        }
        Ok(())
    }

    /// Erases every version that is dead or expired by now, and the trees of dropped indexes.
    pub fn compact(&self, progress: impl FnMut(Progress)) -> Result<()> {
        let swept = self.sweep_and_reclaim_anyway()?;
        self.flusher.flush()?;
        self.compactor.erase_all_waste(progress)?;
        self.reclaim().and(swept.left_undone)
    }

    /// Runs `work` while no job is writing a segment.
    pub fn while_idle<T>(&self, work: impl FnOnce() -> T) -> T {
        self.compactor.while_idle(|| self.flusher.while_idle(work))
    }
}
