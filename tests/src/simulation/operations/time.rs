//! Moving the clock, and choosing dates around it.

use crate::at;
use crate::simulation::world::{World, collection};

impl World {
    /// Mostly within the horizon, and sometimes past or far ahead.
    pub fn any_date(&mut self) -> i64 {
        let ahead = self.rng.below(self.mix.horizon) as i64;
        self.time + ahead * self.rng.pick(&[-1, 1, 1, 1, 1, 1, 10, 100])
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
        if let Some(next) = deadlines.min() {
            let early = self.rng.pick(&[0, 0, 1]);
            self.set_time(next - early);
            self.query();
        }
    }

    /// Sets the clock, and has the store read it so that both know the highest time seen.
    pub fn set_time(&mut self, time: i64) {
        self.time = time;
        self.clock.set(at(time));
        collection(self.store(), "none").get(0).expect("a read succeeds");
        let advance = (time - self.state().now).max(0);
        self.elapsed += advance;
        self.history.current.now += advance;
        self.update_cursors();
    }
}
