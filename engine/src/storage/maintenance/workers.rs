//! The background threads. Each has one job, so that a long merge delays no sweep, flush or sync.

use super::pace::{Pace, Signal};
use crate::storage::engine::Engine;
use crate::{Durability, Error, Result};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// Half of the 100 ms that [`Durability::Buffered`] promises, which leaves the sync the rest.
const SYNC_EVERY: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Workers(Vec<JoinHandle<()>>);

impl Workers {
    /// Starts the threads, which run until the engine refuses callers. The sweeper also does
    /// `chore` at each tick.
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
        self.repeat(
            engine,
            "ebbdb-sweeper",
            tick,
            |pace| &pace.sweeper,
            move |engine| {
                chore(engine);
                let swept = engine.expire().and_then(|()| engine.vouch());
                engine.maintenance.pace.flusher.wake();
                engine.maintenance.pace.compactor.wake();
                swept
            },
        )?;
        self.repeat(engine, "ebbdb-flusher", 2 * tick, |pace| &pace.flusher, Engine::flush_if_due)?;
        self.repeat(
            engine,
            "ebbdb-compactor",
            2 * tick,
            |pace| &pace.compactor,
            |engine| {
                // In turns, so that neither keeps the other waiting.
                while engine.check_open().is_ok()
                    && (engine.compact_once()? | engine.route_once()?)
                {}
                engine.remove_obsolete()
            },
        )?;
        if engine.config.durability == Durability::Buffered {
            self.repeat(engine, "ebbdb-syncer", SYNC_EVERY, |pace| &pace.syncer, Engine::sync)?;
        }
        if engine.config.consensus.is_none()
            && !engine.unfinished(|index| index.background).is_empty()
        {
            self.spawn(engine, "ebbdb-builder", |engine| {
                engine.run_reporting(|engine| {
                    loop {
                        match engine.resume_builds() {
                            Err(Error::DiskFull { .. }) => {
                                engine
                                    .maintenance
                                    .pace
                                    .builder
                                    .wait(engine.maintenance.schedule.tick);
                                engine.check_open()?;
                            }
                            outcome => return outcome,
                        }
                    }
                });
            })?;
        }
        Ok(())
    }

    /// Waits for the threads, once the engine refuses callers.
    pub fn join(&mut self, engine: &Engine) {
        let Pace { sweeper, flusher, compactor, syncer, builder, .. } = &engine.maintenance.pace;
        [sweeper, flusher, compactor, syncer, builder].into_iter().for_each(Signal::wake);
        // The syncer has gone, and a rewrite may take long to end. Closing meets any failure again.
        if !self.0.is_empty() {
            let _ = engine.sync();
        }
        // Their panics have been caught and reported.
        self.0.drain(..).for_each(|thread| drop(thread.join()));
    }

    fn repeat(
        &mut self,
        engine: &Arc<Engine>,
        name: &str,
        every: Duration,
        signal: fn(&Pace) -> &Signal,
        step: impl Fn(&Engine) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        self.spawn(engine, name, move |engine| {
            loop {
                // Real time only paces the thread. What is due is read from the store's clock.
                signal(&engine.maintenance.pace).wait(every);
                if engine.check_open().is_err() || engine.check_log().is_err() {
                    return;
                }
                engine.run_reporting(&step);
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

impl Engine {
    /// Runs a step that has no caller, keeping any failure for the next one.
    pub fn run_reporting(&self, step: impl FnOnce(&Self) -> Result<()>) {
        match catch_unwind(AssertUnwindSafe(|| step(self))) {
            Ok(Ok(()) | Err(Error::Closed)) => {}
            Ok(Err(error)) if error.is_handover() => {}
            // Reads go on, and writers find out for themselves.
            Ok(Err(error @ Error::DiskFull { .. })) => {
                tracing::warn!(%error, "background work waits")
            }
            Ok(Err(error)) => self.report(error),
            Err(_) => {
                let cause = "a background thread panicked, which is a bug in EbbDB".to_owned();
                self.halt(cause.clone());
                self.report(Error::Halted { cause });
            }
        }
    }
}
