//! The background threads. There are several, so that a long merge delays no sweep, flush or sync.
//!
//! Real time only paces the threads. What is due is read from the store's clock.

use super::config::Config;
use super::engine::Engine;
use super::health::Work;
use super::inspect;
use super::signal::Signal;
use crate::{Error, Result};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// Half of the 100 ms that [`Durability::Buffered`] promises, which leaves the sync the rest.
const SYNC_EVERY: Duration = Duration::from_millis(50);
/// An expiry is told of within 100 ms, which leaves the commit and the reader the rest.
const NOTIFY_EVERY: Duration = Duration::from_millis(25);
/// A store has a second to notice that its directory has been taken from it.
const CHECK_DIRECTORY_EVERY: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Workers(Vec<Worker>);

struct Worker {
    thread: JoinHandle<()>,
    /// What it sleeps on.
    signal: Arc<Signal>,
}

/// A thread takes its next step after `period`, or sooner if `signal` wakes it.
struct Rhythm {
    period: fn(&Config) -> Duration,
    signal: Arc<Signal>,
}

impl Rhythm {
    fn every(period: fn(&Config) -> Duration) -> Self {
        Self { period, signal: Arc::default() }
    }

    fn or_at(self, signal: &Arc<Signal>) -> Self {
        Self { signal: Arc::clone(signal), ..self }
    }
}

impl Workers {
    /// Starts the threads, which run until the engine refuses callers or halts. The sweeper also
    /// does `chore` at each tick.
    pub fn start(
        &mut self,
        engine: &Arc<Engine>,
        chore: impl Fn(&Engine) + Send + 'static,
    ) -> Result<()> {
        if engine.is_read_only() {
            return Ok(());
        }
        engine.maintenance.throttle.turn_on();
        self.repeat(engine, "ebbdb-sweeper", Rhythm::every(Config::tick), move |engine| {
            engine.maintenance.failures.attempt(Work::Sweep, || {
                chore(engine);
                engine.maintenance.sweeper.sweep().and_then(|()| engine.files.vouch())
            });
            engine.committer.flush_signal().wake();
            engine.maintenance.rewriter.compact_signal().wake();
        })?;
        self.spawn(engine, "ebbdb-notifier", Arc::clone(&engine.committer.notify_signal), notify)?;
        let rhythm =
            Rhythm::every(|config| 2 * config.tick()).or_at(engine.committer.flush_signal());
        self.repeat(engine, "ebbdb-flusher", rhythm, |Engine { maintenance, .. }| {
            maintenance.failures.attempt(Work::Flush, || maintenance.flusher.flush_if_due());
        })?;
        let rhythm = Rhythm::every(|config| 2 * config.tick())
            .or_at(engine.maintenance.rewriter.compact_signal());
        self.repeat(engine, "ebbdb-compactor", rhythm, |engine| {
            engine.maintenance.failures.attempt(Work::Compaction, || compact_and_map_ids(engine));
        })?;
        self.spawn(engine, "ebbdb-syncer", Arc::clone(&engine.committer.sync_signal), sync)?;
        let rhythm = Rhythm::every(|_| CHECK_DIRECTORY_EVERY);
        self.repeat(engine, "ebbdb-watchdog", rhythm, |Engine { maintenance, .. }| {
            maintenance
                .failures
                .attempt(Work::DirectoryCheck, || maintenance.watchdog.check_directory());
        })?;
        let (rhythm, mut is_late) = (Rhythm::every(|config| config.erase_within.get() / 4), false);
        self.repeat(engine, "ebbdb-monitor", rhythm, move |engine| {
            engine.maintenance.failures.halt_on_panic(|| is_late = check_erasure(engine, is_late));
        })?;
        // In a replica set, builds are resumed by the member that becomes the primary.
        if engine.config.consensus.is_none()
            && !engine.maintenance.index_builder.background_builds().is_empty()
        {
            self.spawn(engine, "ebbdb-builder", Arc::default(), resume_builds)?;
        }
        Ok(())
    }

    /// Waits for the threads, once the engine refuses callers.
    pub fn join(&mut self, engine: &Engine) {
        self.wake();
        // The syncer is ending, and a rewrite may take long to end, so buffered commits are synced
        // now. Closing meets any failure again.
        if !self.0.is_empty() {
            let _ = engine.files.sync();
        }
        // Their panics have been caught and reported.
        self.0.drain(..).for_each(|worker| drop(worker.thread.join()));
    }

    /// Has each thread take a step now, and work out its next pause anew.
    pub fn wake(&self) {
        self.0.iter().for_each(|worker| worker.signal.wake());
    }

    fn repeat(
        &mut self,
        engine: &Arc<Engine>,
        name: &str,
        Rhythm { period, signal }: Rhythm,
        mut step: impl FnMut(&Engine) + Send + 'static,
    ) -> Result<()> {
        self.spawn(engine, name, signal, move |engine, signal| {
            loop {
                signal.wait(period(&engine.config));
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
        signal: Arc<Signal>,
        run: impl FnOnce(&Engine, &Signal) + Send + 'static,
    ) -> Result<()> {
        let shared = (Arc::clone(engine), Arc::clone(&signal));
        let thread =
            thread::Builder::new().name(name.to_owned()).spawn(move || run(&shared.0, &shared.1));
        let thread = thread.map_err(engine.files.dir().io("start a thread for", ""))?;
        self.0.push(Worker { thread, signal });
        Ok(())
    }
}

fn may_work(Engine { health, files, .. }: &Engine) -> bool {
    health.check_open().is_ok()
        && files.check_writable().inspect_err(|halt| health.note_halt(halt)).is_ok()
}

/// Syncs soon after each buffered commit, and sleeps while there is none.
fn sync(engine: &Engine, signal: &Signal) {
    while may_work(engine) {
        if !engine.committer.has_buffered() {
            signal.wait(engine.config.erase_within.get());
            continue;
        }
        // A commit during the last sync has left a wake-up. It must not cut the pause short, or a busy
        // store would sync without a break. A close may have left one too.
        signal.wait(Duration::ZERO);
        if may_work(engine) {
            signal.wait(SYNC_EVERY);
            engine.maintenance.failures.attempt(Work::Sync, || engine.committer.sync_buffered());
        }
    }
}

/// Tells of each expiry soon after its deadline, in the collections where somebody is told.
fn notify(engine: &Engine, signal: &Signal) {
    let (mut generation, mut collections) = (None, Vec::new());
    loop {
        // Finding them takes a look at every collection.
        let latest = Some(engine.timeline.view().generation);
        if std::mem::replace(&mut generation, latest) != latest {
            collections = engine.maintenance.sweeper.collections_to_tell_of();
        }
        let is_idle = collections.is_empty();
        signal.wait(if is_idle { engine.config.erase_within.get() } else { NOTIFY_EVERY });
        if !may_work(engine) {
            return;
        }
        let Engine { maintenance, .. } = engine;
        maintenance.failures.halt_on_panic(|| maintenance.sweeper.tell_of_expiry(&collections));
    }
}

fn compact_and_map_ids(Engine { health, files, maintenance, .. }: &Engine) -> Result<()> {
    // In turns, so that neither keeps the other waiting.
    while health.check_open().is_ok()
        && (maintenance.compactor.compact_once()? | maintenance.id_mapper.map_ids_once()?)
    {}
    files.remove_obsolete()
}

/// Finishes the builds that the last run left. A build that a caller begins runs on its thread.
fn resume_builds(engine: &Engine, signal: &Signal) {
    let builder = &engine.maintenance.index_builder;
    let builds = builder.background_builds();
    let mut pause = engine.config.tick();
    while may_work(engine) {
        let mut is_over = false;
        engine.maintenance.failures.attempt(Work::IndexBuild, || {
            let outcome = builder.resume(&builds).map(drop);
            is_over = matches!(outcome, Ok(()) | Err(Error::Damaged { .. }));
            outcome
        });
        if is_over {
            return;
        }
        // The pauses grow, because an attempt may rewrite a whole segment before it fails.
        signal.wait(pause);
        pause = (2 * pause).min(engine.config.erase_within.get() / 4);
    }
}

/// Logs when erasure falls behind `erase_within`, for whatever reason, and when it has caught up.
/// Gives whether it is behind.
fn check_erasure(engine: &Engine, was_late: bool) -> bool {
    // Damage is reported by the work that it holds up.
    let Ok(stats) = inspect::stats(engine, &mut |_| Ok(())) else { return was_late };
    let (lag, backlog) = (stats.total.erasure_lag, stats.total.backlog.count);
    let is_late = lag > engine.config.erase_within.get();
    if is_late && !was_late {
        tracing::warn!(
            lag_seconds = lag.as_secs(),
            backlog,
            "erasure is late: look for a failure in the background, a long transaction or a \
                 slow disk"
        );
    } else if was_late && !is_late {
        tracing::info!("erasure has caught up");
    }
    is_late
}
