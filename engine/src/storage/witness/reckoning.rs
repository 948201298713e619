//! The rules by which the witnessed time follows the wall clock. Nothing here reads a clock.
//!
//! An example. At 12:00:00 both agree. A second later by the boot clock, the wall clock says
//! 15:00:01. The witnessed time is 12:00:01, and there is a gain of three hours. If the wall clock
//! keeps its lead for three hours, the gain is added to the witnessed time. If it returns sooner,
//! the gain is forgotten.

use crate::storage::boot_clock::Uptime;
use crate::storage::time::UnixMillis;
use std::time::Duration;

const HOUR: Duration = Duration::from_secs(3600);
/// The clock is in doubt when it is further ahead of the witnessed time than this.
pub const TOLERANCE: Duration = Duration::from_secs(60);
/// A smaller gain is drift, and is believed at once.
const DRIFT: Duration = Duration::from_secs(1);
/// No gain waits longer to be believed.
const LONGEST_WAIT: Duration = HOUR.saturating_mul(24);
/// A machine is believed to have been off for up to this long.
const LONGEST_DOWNTIME: Duration = HOUR.saturating_mul(24 * 90);

/// What the witness held at one reading of the boot clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reckoning {
    pub at: Uptime,
    /// The witnessed time: the latest that both clocks agree on.
    pub time: UnixMillis,
    pub gain: Option<Gain>,
}

/// A lead of the wall clock over the witnessed time that is not yet believed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gain {
    pub size: Duration,
    /// How long the wall clock has kept it.
    pub waited: Duration,
}

/// What the witness does about a wall clock that is far behind it. Either may be the wrong one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepBack {
    /// It goes back too, so that a return of the clock is a jump, and is doubted. That protects
    /// what has been written under the earlier time.
    Follow,
    /// It stays, so that a return is believed at once. For a store that has written nothing since.
    Ignore,
}

impl Gain {
    fn still_to_wait(self) -> Duration {
        self.size.min(LONGEST_WAIT).saturating_sub(self.waited)
    }
}

impl Reckoning {
    /// One that believes `time`.
    pub fn agreeing(at: Uptime, time: UnixMillis) -> Self {
        Self { at, time, gain: None }
    }

    /// The witnessed time at a later reading, going by the boot clock alone.
    pub fn time_at(self, at: Uptime) -> UnixMillis {
        self.time.plus(at.since(self.at).unwrap_or_default())
    }

    /// The reckoning after a look at both clocks. `highest` is the latest time that the store has
    /// shown anyone, which is later than `clock` after a step back.
    pub fn observe(
        self,
        at: Uptime,
        clock: UnixMillis,
        highest: UnixMillis,
        step_back: StepBack,
    ) -> Self {
        let (elapsed, gain) = match at.since(self.at) {
            Some(elapsed) => (elapsed, self.gain),
            None => self.across_reboot(clock),
        };
        let mut time = self.time.plus(elapsed);
        // A clock that has lost much of its lead has been set anew, and starts a new count.
        let gain = gain.filter(|gain| gain.size.saturating_sub(clock.since(time)) <= TOLERANCE);
        // Only what the clock has kept of a gain goes on waiting.
        let mut gain = gain.map(|Gain { size, waited }| Gain {
            size: size.min(clock.since(time)),
            waited: waited.saturating_add(elapsed),
        });
        if let Some(believed) = gain.take_if(|gain| gain.still_to_wait().is_zero()) {
            time = time.plus(believed.size);
        }
        // A second jump waits for the first, and then starts its own count.
        match clock.since(time) {
            lead if lead < DRIFT => (time, gain) = (time.plus(lead), None),
            lead => gain = gain.or(Some(Gain { size: lead, waited: Duration::ZERO })),
        }
        let shown = clock.max(highest);
        if step_back == StepBack::Follow || time.since(shown) <= TOLERANCE {
            time = time.min(shown);
        }
        Self { at, time, gain }
    }

    /// How long the machine is believed to have been off, and the gain that outlasts that.
    fn across_reboot(self, clock: UnixMillis) -> (Duration, Option<Gain>) {
        let with_gain = |gain: Gain| self.time.plus(gain.size);
        let kept = self.gain.filter(|&gain| clock.plus(TOLERANCE) >= with_gain(gain));
        let downtime = clock.since(kept.map_or(self.time, with_gain));
        (if downtime <= LONGEST_DOWNTIME { downtime } else { Duration::ZERO }, kept)
    }

    /// How long a clock that keeps its present lead stays in doubt. `None` if it is not in doubt.
    pub fn doubt_ends_in(self, clock: UnixMillis) -> Option<Duration> {
        let lead = Some(clock.since(self.time)).filter(|&lead| lead > TOLERANCE)?;
        let gain = self.gain?;
        let rest = Some(lead.saturating_sub(gain.size)).filter(|&rest| rest > TOLERANCE);
        Some(gain.still_to_wait() + rest.unwrap_or_default().min(LONGEST_WAIT))
    }

    /// Whether a later run would be misled if it found `saved` instead of this reckoning.
    pub fn outdates(self, saved: Self) -> bool {
        let Some(elapsed) = self.at.since(saved.at) else { return true };
        let expected = saved.time.plus(elapsed);
        let size = |gain: Option<Gain>| gain.map_or(Duration::ZERO, |gain| gain.size);
        let waited = |gain: Option<Gain>| gain.map(|gain| gain.waited);
        // Each hour, because the downtime of a reboot is counted from the saved time.
        elapsed >= HOUR
            || self.time.since(expected).max(expected.since(self.time)) >= DRIFT
            || size(self.gain).abs_diff(size(saved.gain)) >= DRIFT
            || waited(self.gain) != waited(saved.gain).map(|waited| waited.saturating_add(elapsed))
    }
}
