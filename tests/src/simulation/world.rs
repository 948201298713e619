//! A store, its disk and clock, and the model, kept in step through every call.

use super::checks::Erasure;
use super::model::{History, Name, Stage, State};
use super::operations::{Busy, Interleaved, Jump, LongRead, Mix, OpenCursor, Watcher};
use super::tally::{Event, Tally};
use crate::disk::SimDisk;
use crate::{ManualBootClock, Rng, at};
use bson::RawDocumentBuf;
use ebbdb::simulation::{Pause, Steps, Tuning};
use ebbdb::{Collection, Durability, Error, Feed, ManualClock, Store};
use parking_lot::Mutex;
use std::fmt;
use std::sync::Arc;

pub const DATABASE: &str = "db";
/// Where every collection with `expireInto` delivers.
pub const QUEUE: Name = "queue";

pub struct World {
    pub rng: Rng,
    pub mix: Mix,
    pub disk: SimDisk,
    /// Whether the disk has a limit, so that any call may find it full.
    pub disk_is_small: bool,
    pub clock: ManualClock,
    /// What `clock` shows.
    pub time: i64,
    pub boot_clock: ManualBootClock,
    /// While the clock is in doubt.
    pub jump: Option<Jump>,
    /// Whether the side file is sure to know of the last jump, or of its end.
    pub witness_is_saved: bool,
    /// Whether the store has come to a state that the model cannot predict, so that its run ends.
    pub is_unpredictable: bool,
    /// How far the store has seen time advance, whatever steps back there were.
    pub elapsed: i64,
    pub history: History,
    pub process: Process,
    pub watcher: Option<Watcher>,
    /// The highest time that has really come.
    pub before_steps: i64,
    pub was_ever_opened: bool,
    pub last_marker: u32,
    pub tally: Tally,
    pub trace: bool,
    /// Where the world waits during a call, for the store's pauses to find it.
    lent: Arc<Mutex<Option<World>>>,
}

/// What ends with a crash.
#[derive(Default)]
pub struct Process {
    /// `None` while it opens or closes.
    pub store: Option<Store>,
    pub durability: Durability,
    pub deaths_before: u64,
    pub cursors: Vec<OpenCursor>,
    pub transactions: Vec<Interleaved>,
    pub stream: Option<Feed>,
    pub long_read: Option<LongRead>,
    /// Whether the eraser has begun on a file, and written no manifest since.
    pub is_blanking: bool,
    pub erasure: Erasure,
    /// The steps of maintenance that are under way.
    pub busy: Busy,
    /// How many calls are interrupted by the one that is running.
    pub depth: usize,
    /// How many faults had struck when the outermost of those calls began.
    struck_before: u64,
    /// Whether the disk has had a limit at any time since then.
    pub disk_was_small: bool,
    pub interruptions: u64,
    /// How many commits have come as far as the log.
    pub planned: u64,
    /// The same, of those that only move expired documents.
    pub moved: u64,
    /// Whether the last unique build had duplicates to find.
    pub build_met_duplicates: bool,
    /// Whether a build without a caller has dropped its index, which `close` then reports.
    pub has_dropped_index: bool,
    /// Whether the next commit keeps to the highest time seen.
    time_is_held: bool,
    opening: Option<Opening>,
}

/// The commit that a long call begins with. The call's going on shows that it was made.
struct Opening {
    change: Box<dyn FnOnce(&mut State) + Send>,
    is_planned: bool,
}

/// How a call ended.
pub enum Outcome<T> {
    Done(T),
    /// The store turned it down, for a reason that the model must agree with.
    Refused(Error),
    /// The disk failed it, and its last commit is not there.
    Failed,
    /// A crash or a failed sync cut it off, and its last commit is wholly there or not at all.
    CutOff,
}

impl World {
    pub fn new(seed: u64, mix: Mix) -> Self {
        Self {
            rng: Rng::new(seed),
            mix,
            disk: SimDisk::new(seed),
            disk_is_small: false,
            clock: ManualClock::new(at(0)),
            time: 0,
            boot_clock: ManualBootClock::default(),
            jump: None,
            witness_is_saved: true,
            is_unpredictable: false,
            elapsed: 0,
            history: History::default(),
            process: Process::default(),
            watcher: None,
            before_steps: 0,
            was_ever_opened: false,
            last_marker: 0,
            tally: Tally::default(),
            trace: false,
            lent: Arc::default(),
        }
    }

    pub fn random(seed: u64, trace: bool) -> Self {
        let mut world = Self { trace, ..Self::new(seed, Mix::default()) };
        world.mix = Mix::random(&mut world.rng, seed.is_multiple_of(2));
        world.history.current.may_be_watched = world.mix.has("watch");
        if world.rng.one_in(2) {
            world.disk.refuse_to_remove_mapped_files();
        }
        world
    }

    pub fn state(&self) -> &State {
        &self.history.current
    }

    pub fn store(&self) -> &Store {
        self.process.store.as_ref().expect("operations run on an open store")
    }

    pub fn say(&self, step: fmt::Arguments) {
        if self.trace {
            eprintln!("{:>8} {}{step}", self.time, "    ".repeat(self.process.depth));
        }
    }

    pub fn is_dead(&self) -> bool {
        self.disk.deaths() > self.process.deaths_before
    }

    /// Whether the process can do no more: it is dead, or its store is closed or has halted.
    pub fn has_ended(&self) -> bool {
        self.is_dead() || self.process.store.as_ref().is_none_or(Store::is_halted)
    }

    /// The store's sizes, with pauses that call back into the world that is lent.
    pub fn tuning(&self) -> Tuning {
        let lent = Arc::clone(&self.lent);
        let pause = move |pause| {
            let Some(mut world) = lent.lock().take() else { return };
            world.reach(pause);
            *lent.lock() = Some(world);
        };
        Tuning {
            delivery_id_seed: Some(self.tally.crashes() << 20),
            pause: Some(Arc::new(pause)),
            ..self.mix.tuning.clone()
        }
    }

    /// Runs `work`, during which the store's pauses have the world.
    pub fn lend<T>(&mut self, work: impl FnOnce() -> T) -> T {
        if self.process.depth == 0 {
            self.process.struck_before = self.disk.faults_struck();
            self.process.disk_was_small = self.disk_is_small;
        }
        let lent = Arc::clone(&self.lent);
        *lent.lock() = Some(std::mem::replace(self, Self::new(0, Mix::default())));
        let result = work();
        *self = lent.lock().take().expect("a pause gives the world back");
        result
    }

    /// Makes a call that may write. It may fail only in ways that the disk gives cause for.
    pub fn call<T>(&mut self, call: impl FnOnce(&Store) -> ebbdb::Result<T>) -> Outcome<T> {
        let (store, planned) = (self.store().clone(), self.process.planned);
        let result = self.lend(|| call(&store));
        if self.was_struck() && !self.is_dead() || self.process.disk_was_small {
            self.watcher.iter_mut().for_each(Watcher::excuse_loss);
        }
        let error = match result {
            Ok(value) => return Outcome::Done(value),
            Err(error) => error,
        };
        self.say(format_args!("  -> {error}"));
        if matches!(error, Error::DuplicateKey(_) | Error::Refused { .. }) {
            return Outcome::Refused(error);
        }
        self.expect_cause(&error);
        let may_be_logged = self.process.planned > planned && self.has_ended();
        match error {
            Error::DiskFull { .. } => Outcome::Failed,
            _ if may_be_logged => Outcome::CutOff,
            _ => Outcome::Failed,
        }
    }

    /// Makes a call that begins by committing `change`, and goes on to other work.
    pub fn call_after<T>(
        &mut self,
        change: impl FnOnce(&mut State) + Send + 'static,
        call: impl FnOnce(&Store) -> ebbdb::Result<T>,
    ) -> Outcome<T> {
        self.process.opening = Some(Opening { change: Box::new(change), is_planned: false });
        let outcome = self.call(call);
        if let Some(opening) = self.process.opening.take() {
            self.follow(&outcome, opening.change);
        }
        outcome
    }

    /// Whether a fault has struck the last call, or one that it interrupts.
    pub fn was_struck(&self) -> bool {
        self.disk.faults_struck() > self.process.struck_before || self.is_dead()
    }

    pub fn expect_cause(&mut self, error: &Error) {
        let was_struck = self.was_struck();
        match error {
            Error::DiskFull { .. } if was_struck || self.process.disk_was_small => {
                self.tally.note(Event::DiskFull);
            }
            Error::Io { .. } | Error::Halted { .. } if was_struck => {
                self.tally.note_many(Event::IoError, usize::from(!self.is_dead()));
            }
            _ => panic!("a call failed without cause: {error}"),
        }
    }

    /// Applies to the model the commit of a call that ended with `outcome`.
    pub fn follow<T>(&mut self, outcome: &Outcome<T>, change: impl FnOnce(&mut State)) {
        match outcome {
            Outcome::Done(_) => self.commit(change),
            Outcome::CutOff => self.doubt(change),
            Outcome::Refused(_) | Outcome::Failed => {}
        }
    }

    pub fn commit(&mut self, change: impl FnOnce(&mut State)) {
        if self.process.durability == Durability::Buffered {
            self.history.earlier.push(self.state().clone());
        }
        change(&mut self.history.current);
        self.update_cursors();
    }

    pub fn doubt(&mut self, change: impl FnOnce(&mut State)) {
        let mut state = self.state().clone();
        change(&mut state);
        self.history.doubtful.push(state);
    }

    /// Learns what a pause tells of the store's progress, and may do something in the middle.
    fn reach(&mut self, pause: Pause) {
        self.say(format_args!("  at {pause:?}"));
        // The model takes any delivery that is due as made or not, so this is no commit to it.
        if pause == Pause::Moved {
            self.process.moved += 1;
            return self.tally.note(Event::DeliveryCommit);
        }
        // The model has one stream, and opens it in one step.
        if pause == Pause::StreamAsked {
            return;
        }
        if pause == Pause::TimeHeld {
            assert!(
                self.state().may_be_watched
                    || self.state().tables.values().any(|table| table.delivers),
                "time is held for nothing"
            );
            return self.process.time_is_held = true;
        }
        match self.process.opening.take() {
            Some(opening) if pause == Pause::Planned && !opening.is_planned => {
                self.process.opening = Some(Opening { is_planned: true, ..opening });
            }
            Some(opening) => self.commit(opening.change),
            None => {}
        }
        match pause {
            Pause::Planned => self.reach_commit(),
            Pause::Frozen => self.tally.note(Event::Flush),
            Pause::Moved | Pause::TimeHeld | Pause::StreamAsked => {}
            Pause::Written | Pause::Mapped | Pause::Prepared => {}
            Pause::Blanking => {
                self.tally.note(Event::Blanking);
                self.process.is_blanking = true;
            }
            Pause::Published => self.tally.note(Event::Publication),
            Pause::Checkpointed => {
                self.tally.note(Event::Manifest);
                self.process.is_blanking = false;
                self.history.synced();
            }
            Pause::Building => self.tally.note(Event::BuildStep),
            Pause::Validating => {
                self.commit(|state| state.advance_build(Some(Stage::Checking)));
                let state = self.state();
                self.process.build_met_duplicates =
                    (state.unfinished()).is_some_and(|(name, index)| {
                        state.tables[name].has_duplicates(&index, state.final_through())
                    });
            }
        }
        self.interrupt(pause);
    }

    /// The first commit after a step back has logged what had expired, and believes the clock.
    fn reach_commit(&mut self) {
        self.process.planned += 1;
        let time = self.time;
        if !std::mem::take(&mut self.process.time_is_held) && time < self.state().now {
            self.tally.note(Event::TimeRestart);
            self.commit(|state| {
                state.expire();
                state.now = time;
            });
        }
    }
}

pub fn collection(store: &Store, name: Name) -> Collection<RawDocumentBuf> {
    store.database(DATABASE).collection(name)
}
