//! Moving the clock, and choosing dates around it.

use super::Watcher;
use super::jumps::DAY;
use crate::at;
use crate::simulation::world::{World, collection};

impl World {
    /// Mostly within the horizon, and sometimes past or far ahead.
    pub fn any_date(&mut self) -> i64 {
        let ahead = self.rng.below(self.mix.horizon) as i64;
        let present = self.history.current.witnessed.filter(|_| self.rng.one_in(2));
        present.unwrap_or(self.time) + ahead * self.rng.pick(&[-1, 1, 1, 1, 1, 1, 10, 100])
    }

    pub fn random_span(&mut self) -> i64 {
        let most = self.mix.horizon / self.rng.pick(&[1, 10, 10, 100]);
        1 + self.rng.below(most) as i64
    }

    pub fn advance_clock(&mut self) {
        let span = self.random_span();
        self.set_time(self.time + span);
    }

    pub fn step_clock_back(&mut self) {
        let span = self.random_span();
        self.set_time(self.time - span);
    }

    /// A wrong time that is corrected. From then on only the log keeps what expired under it gone.
    pub fn jump_ahead_and_back(&mut self) {
        let (right, span) = (self.time, self.random_span());
        self.set_time(right + 4 * span);
        self.set_time(right);
        self.expire();
    }

    /// Goes to the millisecond of the next deadline, or the one before, and looks.
    pub fn go_to_deadline(&mut self) {
        let state = &self.history.current;
        let deadlines = (state.tables.values())
            .flat_map(|table| table.live(state.now).filter_map(|live| table.deadline(live)));
        // A later one was written during a jump. After a reboot, so long a wait would be doubted.
        if let Some(next) = deadlines.min().filter(|&next| next < self.time + DAY) {
            let early = self.rng.pick(&[0, 0, 1]);
            self.set_time(next - early);
            self.query();
        }
    }

    /// Sets the clock, and has the store read it so that both know the highest time seen.
    pub fn set_time(&mut self, time: i64) {
        self.move_clocks(time);
        collection(self.store(), "none").get(0).expect("a read succeeds");
        let advance = (self.time - self.state().now).max(0);
        self.elapsed += advance;
        self.history.current.now += advance;
        self.history.current.witnessed.iter_mut().for_each(|witnessed| *witnessed += advance);
        self.update_cursors();
    }

    fn note_step_back(&mut self) {
        self.before_steps = self.before_steps.max(self.true_time());
        if self.has_stepped_far_back() {
            self.watcher.iter_mut().for_each(Watcher::excuse_loss);
        }
    }

    /// Steps back that add up to an eighth of the allowance end the histories.
    pub fn has_stepped_far_back(&self) -> bool {
        self.before_steps - self.true_time() >= self.mix.erase_within.as_millis() as i64 / 8
    }

    fn true_time(&self) -> i64 {
        self.time - self.jump.map_or(0, |jump| jump.lead)
    }

    /// A move forward is time that really passes, so the boot clock shares it. A jump that is under
    /// way may forbid the move.
    pub fn move_clocks(&mut self, time: i64) {
        let span = time - self.time;
        // Time also passes in other ways, so the present may be the highest yet.
        self.before_steps = self.before_steps.max(self.true_time());
        // From a side file that is out of date, the next process cannot always tell a move of the
        // clock from a jump or its end. It can for a jump that has just begun, until a reboot.
        let is_fresh_jump = self.jump.is_some_and(|jump| !jump.has_rebooted_unsaved);
        if !self.witness_is_saved && !is_fresh_jump {
            return;
        }
        if self.jump.as_mut().is_none_or(|jump| jump.pass(span)) {
            self.time = time;
            self.clock.set(at(time));
            self.watcher.iter_mut().for_each(|watcher| watcher.note_time(time));
            self.note_step_back();
            self.boot_clock.advance(span.max(0));
        }
    }
}
