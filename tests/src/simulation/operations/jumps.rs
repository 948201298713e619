//! Jumps of the wall clock that the boot clock does not share, and the three ways in which they end.
//!
//! During a jump everything else goes on, crashes and reboots included. Time only moves forward
//! then, and not so far that the jump is believed by accident.

use super::maintenance::succeeded;
use crate::at;
use crate::simulation::model::State;
use crate::simulation::tally::Event;
use crate::simulation::world::World;
use ebbdb::Store;

const MINUTE: i64 = 60_000;
pub const DAY: i64 = 24 * 60 * MINUTE;
const YEAR: i64 = 365 * DAY;

#[derive(Clone, Copy)]
pub struct Jump {
    /// How far the wall clock is ahead.
    pub lead: i64,
    /// How much time has passed since it jumped.
    age: i64,
    /// Whether the machine has rebooted before the side file told of the jump.
    pub has_rebooted_unsaved: bool,
    /// Whether the side file may have been written before the last reboot.
    pub is_saved_in_earlier_boot: bool,
}

impl Jump {
    /// How long the store is in doubt, from when it first sees the jump.
    fn duration(self) -> i64 {
        self.lead.min(DAY)
    }

    /// Lets `span` pass, unless that would end the doubt. Says whether it did.
    pub fn pass(&mut self, span: i64) -> bool {
        let may_pass = span >= 0 && self.age + span < self.duration();
        self.age += if may_pass { span } else { 0 };
        may_pass
    }
}

impl World {
    pub fn jump_ahead(&mut self) {
        if self.jump.is_some() || self.time < self.state().now {
            return;
        }
        // It makes the side file say exactly what the model knows.
        if !succeeded(self.call(Store::trust_clock)) {
            return;
        }
        let span = self.random_span();
        let lead = self.rng.pick(&[MINUTE + 1, MINUTE + span, MINUTE + 100 * span, YEAR]);
        self.say(format_args!("  by {lead}"));
        self.history.current.witnessed = Some(self.time);
        self.history.current.now += lead;
        self.time += lead;
        self.clock.set(at(self.time));
        let jump =
            Jump { lead, age: 0, has_rebooted_unsaved: false, is_saved_in_earlier_boot: false };
        (self.jump, self.witness_is_saved) = (Some(jump), false);
        self.set_time(self.time);
        self.check_doubt();
    }

    /// The clock returns, and with it all that it was hiding.
    pub fn correct_clock(&mut self) {
        let Some(Jump { lead, is_saved_in_earlier_boot, .. }) = self.jump.take() else { return };
        self.tally.note_many(Event::DocumentReturned, self.state().hidden());
        self.time -= lead;
        self.clock.set(at(self.time));
        (self.history.current.now, self.history.current.witnessed) = (self.time, None);
        self.witness_is_saved = false;
        self.check_contents();
        // The model does not follow a store that fails to start time again.
        if !self.try_expire() {
            self.disk.kill();
            // On a disk that stays full, so does the old side file. Its boot clock cannot tell whether the
            // clock has returned, or has kept its lead while less time passed, so a doubt may rightly go on.
            self.is_unpredictable = is_saved_in_earlier_boot && self.disk_is_small && lead < DAY;
        }
    }

    pub fn trust_clock(&mut self) {
        // After a failure the model would not know whether the next process is in doubt.
        if self.jump.is_none() || self.disk_is_small {
            return;
        }
        self.disk.heal();
        assert!(succeeded(self.call(Store::trust_clock)), "trusting the clock failed");
        self.believe_jump();
        self.witness_is_saved = true;
        self.check_doubt();
    }

    /// The clock keeps its lead for as long as it takes to be believed.
    pub fn outlast_doubt(&mut self) {
        let Some(jump) = self.jump.filter(|_| self.witness_is_saved) else { return };
        self.believe_jump();
        self.set_time(self.time + jump.duration());
        self.witness_is_saved = false;
        self.expire();
    }

    fn believe_jump(&mut self) {
        self.tally.note_many(Event::HiddenDocumentBelieved, self.state().hidden());
        (self.jump, self.history.current.witnessed) = (None, None);
    }

    /// After a power loss the machine boots anew, unless the side file may be out of date. It is
    /// the only witness then, and a jump of up to 90 days that it lacks passes for downtime.
    pub fn reboot_if_predictable(&mut self) {
        let is_beyond_belief = self.jump.is_some_and(|jump| jump.lead == YEAR && jump.age == 0);
        if self.witness_is_saved || is_beyond_belief {
            self.tally.note_many(Event::RebootInDoubt, usize::from(self.jump.is_some()));
            self.boot_clock.reboot();
            if let Some(jump) = &mut self.jump {
                jump.has_rebooted_unsaved = !self.witness_is_saved;
                jump.is_saved_in_earlier_boot = true;
            }
        }
    }

    /// The store is in doubt exactly when the model is, and counts the same documents as hidden.
    pub fn check_doubt(&self) {
        let doubt = self.store().stats().expect("statistics are taken").clock_doubt;
        let state: &State = self.state();
        assert_eq!(
            doubt.map(|doubt| (doubt.witnessed, doubt.hidden)),
            state.witnessed.map(|witnessed| (at(witnessed), state.hidden() as u64)),
            "the witnessed time and the number of hidden documents"
        );
    }
}
