//! The background threads. Each has one job, so that a long merge delays no sweep, flush or sync.

use super::pace::Pace;
use super::signal::Signal;
use crate::storage::engine::Engine;
use crate::storage::health::Work;
use crate::{Durability, Error, Result};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// Half of the 100 ms that [`Durability::Buffered`] promises, which leaves the sync the rest.
const SYNC_EVERY: Duration = Duration::from_millis(50);
/// A store has a second to notice that its directory has been taken from it.
const CHECK_DIRECTORY_EVERY: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Workers(Vec<JoinHandle<()>>);

/// When a thread takes its next step: after this long, or sooner if the signal wakes it. Real time
/// only paces the thread. What is due is read from the store's clock.
type Rhythm = (Duration, fn(&Pace) -> &Signal);

impl Workers {
    /// Starts the threads, which run until the engine refuses callers or halts. The sweeper also
    /// does `chore` at each tick.
    pub fn start(
        &mut self,
        engine: &Arc<Engine>,
        chore: impl Fn(&Engine) + Send + 'static,
    ) -> Result<()> {
        if engine.log.is_none() {
            return Ok(());
        }
        let tick = engine.maintenance.schedule.tick;
        engine.maintenance.pace.threaded.store(true, Relaxed);
        self.repeat(engine, "ebbdb-sweeper", (tick, |pace| &pace.sweeper), move |engine| {
            engine.attempt(Work::Sweep, |engine| {
                chore(engine);
                engine.expire().and_then(|()| engine.vouch())
            });
            engine.maintenance.pace.flusher.wake();
            engine.maintenance.pace.compactor.wake();
        })?;
        self.repeat(engine, "ebbdb-flusher", (2 * tick, |pace| &pace.flusher), |engine| {
            engine.attempt(Work::Flush, Engine::flush_if_due);
        })?;
        self.repeat(engine, "ebbdb-compactor", (2 * tick, |pace| &pace.compactor), |engine| {
            engine.attempt(Work::Compaction, compact_and_route);
        })?;
        if engine.config.durability == Durability::Buffered {
            self.repeat(engine, "ebbdb-syncer", (SYNC_EVERY, |pace| &pace.syncer), |engine| {
                engine.attempt(Work::Sync, Engine::sync);
            })?;
        }
        let rhythm: Rhythm = (CHECK_DIRECTORY_EVERY, |pace| &pace.watchdog);
        self.repeat(engine, "ebbdb-watchdog", rhythm, |engine| {
            engine.attempt(Work::DirectoryCheck, Engine::check_directory);
        })?;
        let (rhythm, mut is_late): (Rhythm, _) =
            ((engine.config.erase_within / 4, |pace| &pace.monitor), false);
        self.repeat(engine, "ebbdb-monitor", rhythm, move |engine| {
            engine.halt_on_panic(|| is_late = engine.check_erasure(is_late));
        })?;
        if engine.config.consensus.is_none() && !engine.background_builds().is_empty() {
            self.spawn(engine, "ebbdb-builder", resume_builds)?;
        }
        Ok(())
    }

    /// Waits for the threads, once the engine refuses callers.
    pub fn join(&mut self, engine: &Engine) {
        engine.maintenance.pace.wake_all();
        // The syncer has gone, and a rewrite may take long to end. Closing meets any failure again.
        if !self.0.is_empty() {
            let _ = engine.sync();
        }
        // Their panics have been caught and reported.
        self.0.drain(..).for_each(|thread| drop(thread.join()));
    }

    /// For a forked child, in which the threads do not exist and must not be joined or detached.
    pub fn forget(&mut self) {
        self.0.drain(..).for_each(std::mem::forget);
    }

    fn repeat(
        &mut self,
        engine: &Arc<Engine>,
        name: &str,
        (period, signal): Rhythm,
        mut step: impl FnMut(&Engine) + Send + 'static,
    ) -> Result<()> {
        self.spawn(engine, name, move |engine| {
            loop {
                signal(&engine.maintenance.pace).wait(period);
                if !may_work(engine) {
                    return;
                }
                step(engine);
            }
        })
    }

    fn spawn(
        &mut self,
        engine: &Arc<Engine>,
        name: &str,
        run: impl FnOnce(&Engine) + Send + 'static,
    ) -> Result<()> {
        let shared = Arc::clone(engine);
        let thread = thread::Builder::new().name(name.to_owned()).spawn(move || run(&shared));
        self.0.push(thread.map_err(engine.dir.io("start a thread for", ""))?);
        Ok(())
    }
}

fn may_work(engine: &Engine) -> bool {
    engine.check_open().is_ok()
        && engine.check_log().inspect_err(|halt| engine.health.note_halt(halt)).is_ok()
}

fn compact_and_route(engine: &Engine) -> Result<()> {
    // In turns, so that neither keeps the other waiting.
    while engine.check_open().is_ok() && (engine.compact_once()? | engine.route_once()?) {}
    engine.remove_obsolete()
}

/// Finishes the builds that the last run left. Those that the store's callers begin are theirs.
fn resume_builds(engine: &Engine) {
    let builds = engine.background_builds();
    let mut pause = engine.maintenance.schedule.tick;
    while may_work(engine) {
        let mut is_over = false;
        engine.attempt(Work::IndexBuild, |engine| {
            let outcome = engine.resume(&builds).map(drop);
            is_over = matches!(outcome, Ok(()) | Err(Error::Damaged { .. }));
            outcome
        });
        if is_over {
            return;
        }
        // An attempt may rewrite a whole segment before it fails.
        engine.maintenance.pace.builder.wait(pause);
        pause = (2 * pause).min(engine.config.erase_within / 4);
    }
}
