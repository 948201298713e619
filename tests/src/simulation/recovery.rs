//! The end of one process and the start of the next.

use super::checks::Contents;
use super::model::{Stage, State};
use super::operations::Watcher;
use super::tally::Event;
use super::world::{Process, World, collection};
use ebbdb::simulation::{self, Steps};
use ebbdb::{Code, Durability, Error, Options};
use std::sync::Arc;

impl World {
    pub fn restart_if_ended(&mut self) {
        if !self.has_ended() {
            return;
        }
        if !self.is_dead() {
            self.check_halted();
        }
        self.crash();
        self.recover();
    }

    /// After a failed sync, reads go on and writes do not.
    fn check_halted(&mut self) {
        self.tally.note(Event::Halt);
        self.check_contents();
        let version = self.new_version();
        let written = collection(self.store(), "halted").insert_one(version.raw());
        assert!(written.is_err(), "a halted store took a write");
    }

    /// Kills the process, perhaps cuts the power, and finds out which state that leaves.
    fn crash(&mut self) {
        let loses_power = self.mix.loses_power.unwrap_or_else(|| !self.rng.one_in(3));
        self.say(format_args!("{}", if loses_power { "POWER LOSS" } else { "KILL" }));
        self.tally.note(if loses_power { Event::PowerLoss } else { Event::Kill });
        self.tally.note_many(Event::CrashInBlanking, self.process.is_blanking.into());
        match loses_power {
            true if self.rng.one_in(4) => self.disk.lose_unsynced(),
            true => self.disk.power_loss(self.rng.next_u64()),
            false => self.disk.kill(),
        }
        if let Some(store) = self.process.store.take() {
            store.abandon();
        }
        if loses_power {
            self.reboot_if_predictable();
        }
        self.find_state(loses_power);
    }

    /// Closes the store. What it leaves must be complete, durable and tidy.
    pub fn close(&mut self) {
        self.end_long_read();
        let store = self.process.store.take().expect("the store is open");
        let closed = match self.lend(|| store.close()) {
            Err(Error::Background(cause)) if cause.code() == Code::INDEX_BUILD_ABORTED => {
                assert!(self.process.has_dropped_index, "close reported a build: {cause}");
                Ok(())
            }
            closed => closed,
        };
        match closed {
            Ok(()) if self.disk_is_small || self.was_struck() => {
                self.history.synced();
            }
            Ok(()) => {
                self.commit(State::expire);
                self.history.synced();
                self.check_closed_files();
            }
            Err(error) => self.expect_cause(&error),
        }
        self.crash();
        self.recover();
    }

    /// Makes the state on the disk the current one. It has to be one that the history allows.
    fn find_state(&mut self, lost_power: bool) {
        if lost_power && !self.history.earlier.is_empty() {
            self.watcher.iter_mut().for_each(Watcher::forget_writes);
        }
        let found = Contents::on_disk(&self.disk, self.was_ever_opened);
        let history = &self.history;
        let earlier = if lost_power { &history.earlier[..] } else { &[] };
        let allowed = || earlier.iter().chain([&history.current]).chain(&history.doubtful);
        let mut fitting = allowed().filter(|state| found.difference_from(state).is_none());
        let Some(mut state) = fitting.next().cloned() else {
            let differences: Vec<_> = allowed().filter_map(|s| found.difference_from(s)).collect();
            panic!("the disk holds none of the states that it may: {differences:#?}");
        };
        // States that look alike may differ in what lingers in them.
        for alike in fitting {
            for (name, table) in &alike.tables {
                state.table(name).lingering.extend(table.lingering.iter().cloned());
            }
        }
        found.drop_expired_from(&mut state);
        state.assume_stage(Stage::Interrupted);

        let fits = |state: &State| found.difference_from(state).is_none();
        match (fits(&history.current), history.doubtful.iter().any(fits)) {
            (false, false) => self.tally.note(Event::LostCommits),
            (false, true) => self.tally.note(Event::DoubtKept),
            (true, false) if !history.doubtful.is_empty() => self.tally.note(Event::DoubtLost),
            (true, _) => {}
        }
        self.history.push(state);
        if lost_power {
            self.history.settle();
        }
    }

    /// Opens the store, through as many crashes as it takes, and checks all of it.
    pub fn recover(&mut self) {
        while !self.open() {
            self.tally.note(Event::CrashInRecovery);
            self.crash();
        }
        self.was_ever_opened = true;
        self.tally.note_many(Event::RecoveryOnFullDisk, usize::from(self.disk_is_small));
        self.check_contents();
        self.check_recovered_files();
    }

    pub fn options(&self) -> Options {
        Options::default().durability(self.process.durability).erase_within(self.mix.erase_within)
    }

    fn open(&mut self) -> bool {
        self.prepare_process();
        let (vfs, tuning) = (self.disk.mount(), self.tuning());
        let options = self.options().clock(self.clock.clone());
        let options = simulation::witnessed_by(options, Arc::new(self.boot_clock.clone()));
        let opened = self.lend(|| simulation::open(vfs, options, tuning));
        let was_struck = self.was_struck();
        let to_drop = self.state().unfinished().filter(|(_, index)| !index.background);
        match opened {
            Ok(store) => self.process.store = Some(store),
            Err(error) => {
                self.say(format_args!("  -> {error}"));
                let needs_space = matches!(error, Error::DiskFull { .. }) && self.was_ever_opened;
                assert!(was_struck || !needs_space, "a full disk kept the store from opening");
                self.expect_cause(&error);
            }
        }
        if self.has_ended() {
            if self.process.planned > 0 {
                self.doubt(|state| state.advance_build(None));
            }
            return false;
        }
        self.history.settle();
        if let Some((name, index)) = to_drop {
            if self.lists_index(name, index.field) {
                assert!(was_struck || self.disk_is_small, "a foreground build outlived a crash");
            } else {
                self.tally.note(Event::BuildAbandoned);
                self.commit(|state| state.advance_build(None));
            }
        }
        self.set_time(self.time);
        true
    }

    /// Chooses the next process's durability, clock and luck.
    fn prepare_process(&mut self) {
        let durability = self.rng.pick(self.mix.durabilities);
        self.tally.note_many(Event::BufferedLife, usize::from(durability == Durability::Buffered));
        self.process = Process::default();
        (self.process.durability, self.process.deaths_before) = (durability, self.disk.deaths());
        if self.rng.one_in(4) {
            let span = self.random_span() * self.rng.pick(&[-1, 1]);
            self.move_clocks(self.time + span);
        }
        self.history.current.witnessed = self.jump.map(|jump| self.time - jump.lead);
        self.history.current.now = self.time;
        self.say(format_args!("OPEN {durability:?}"));
        if self.mix.has_faults {
            self.disk.heal();
            if self.rng.one_in(4) {
                self.plan_fault_in_recovery();
            }
        }
    }
}
