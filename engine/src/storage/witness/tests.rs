use super::reckoning::{Reckoning, StepBack::Follow};
use crate::storage::boot_clock::{BootClock, BootId, SystemBootClock, Uptime};
use crate::storage::time::UnixMillis;
use std::time::Duration;

const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;
const YEAR: i64 = 365 * DAY;

/// A witness that began with both clocks at 0. All times are in seconds.
struct Witness(Reckoning);

fn uptime(boot: u128, seconds: i64) -> Uptime {
    Uptime { boot: BootId(boot), elapsed: Duration::from_secs(seconds as u64) }
}

impl Witness {
    fn new() -> Self {
        Self(Reckoning::agreeing(uptime(1, 0), UnixMillis(0)))
    }

    /// Gives the witnessed time, and how long the clock will stay in doubt.
    fn look(&mut self, boot: u128, elapsed: i64, clock: i64) -> (i64, Option<i64>) {
        let clock = UnixMillis(clock * 1000);
        self.0 = self.0.observe(uptime(boot, elapsed), clock, clock, Follow);
        (self.0.time.0 / 1000, self.0.doubt_ends_in(clock).map(|span| span.as_secs() as i64))
    }
}

#[test]
fn clocks_that_agree_are_believed_after_any_pause() {
    assert_eq!(Witness::new().look(1, YEAR, YEAR), (YEAR, None));
}

#[test]
fn doubt_begins_past_a_minute() {
    assert_eq!(Witness::new().look(1, 10, 70).1, None);
    assert_eq!(Witness::new().look(1, 10, 71), (10, Some(61)));
}

#[test]
fn a_doubt_lasts_as_long_as_the_jump_and_a_day_at_most() {
    for (jump, wait) in [(90, 90), (3 * HOUR, 3 * HOUR), (YEAR, DAY)] {
        let mut witness = Witness::new();
        assert_eq!(witness.look(1, 0, jump), (0, Some(wait)));
        assert_eq!(witness.look(1, wait - 1, jump + wait - 1), (wait - 1, Some(1)));
        assert_eq!(witness.look(1, wait, jump + wait), (jump + wait, None));
    }
}

#[test]
fn small_jumps_in_quick_succession_add_up() {
    let mut witness = Witness::new();
    assert_eq!(witness.look(1, 1, 51).1, None);
    assert_eq!(witness.look(1, 2, 102), (2, Some(49)));
}

#[test]
fn a_clock_that_returns_leaves_no_credit_for_its_next_jump() {
    let mut witness = Witness::new();
    witness.look(1, 0, YEAR);
    assert_eq!(witness.look(1, DAY - 1, DAY - 1), (DAY - 1, None));
    assert_eq!(witness.look(1, DAY, DAY + YEAR), (DAY, Some(DAY)));
}

#[test]
fn a_second_jump_is_not_believed_with_the_first() {
    let mut witness = Witness::new();
    witness.look(1, 0, 100);
    assert_eq!(witness.look(1, 99, 199 + YEAR), (99, Some(1 + DAY)));
    assert_eq!(witness.look(1, 100, 200 + YEAR), (200, Some(DAY)));
}

#[test]
fn a_smaller_jump_does_not_inherit_the_wait_of_a_larger_one() {
    let mut witness = Witness::new();
    witness.look(1, 0, YEAR);
    assert_eq!(witness.look(1, 5 * HOUR, 7 * HOUR), (5 * HOUR, Some(2 * HOUR)));
}

#[test]
fn a_jump_is_measured_from_where_a_step_back_led() {
    let mut witness = Witness::new();
    assert_eq!(witness.look(1, 1, -YEAR), (-YEAR, None));
    assert_eq!(witness.look(1, 2, 2), (1 - YEAR, Some(DAY)));
}

#[test]
fn after_a_reboot_ninety_days_are_believed() {
    assert_eq!(Witness::new().look(2, 5, 90 * DAY), (90 * DAY, None));
    assert_eq!(Witness::new().look(2, 5, 90 * DAY + 1), (0, Some(DAY)));
}

#[test]
fn a_doubt_is_counted_on_across_a_reboot() {
    let mut witness = Witness::new();
    witness.look(1, 0, 10 * DAY);
    witness.look(1, HOUR, 10 * DAY + HOUR);
    assert_eq!(witness.look(2, 5, 10 * DAY + 3 * HOUR), (3 * HOUR, Some(21 * HOUR)));
}

#[test]
fn a_reboot_that_corrects_the_clock_ends_the_doubt() {
    let mut witness = Witness::new();
    witness.look(1, 0, YEAR);
    assert_eq!(witness.look(2, 5, HOUR), (HOUR, None));
}

#[test]
fn the_extremes_of_time_overflow_nothing() {
    let times = [UnixMillis::MIN, UnixMillis(0), UnixMillis::NEVER];
    for (from, clock) in times.into_iter().flat_map(|from| times.map(|clock| (from, clock))) {
        let reckoning = Reckoning::agreeing(Uptime::UNKNOWN, from);
        let observed = reckoning.observe(uptime(1, 0), clock, clock, Follow);
        assert!(observed.observe(uptime(1, YEAR), clock, clock, Follow).time <= clock);
    }
}

#[test]
fn only_a_change_or_an_hour_outdates_the_side_file() {
    let outdates = |first_clock: i64, boot, elapsed, clock| {
        let mut witness = Witness::new();
        witness.look(1, 0, first_clock);
        let saved = witness.0;
        witness.look(boot, elapsed, clock);
        witness.0.outdates(saved)
    };
    assert!(!outdates(0, 1, HOUR - 1, HOUR - 1));
    assert!(!outdates(YEAR, 1, 100, YEAR + 100));
    assert!(outdates(0, 1, HOUR, HOUR));
    assert!(outdates(0, 2, 1, 1));
    assert!(outdates(0, 1, 1, YEAR));
    assert!(outdates(0, 1, 1, -5));
    assert!(outdates(YEAR, 1, 1, 1));
}

#[test]
fn the_systems_boot_clock_keeps_to_one_boot() {
    let first = SystemBootClock::default().now();
    assert!(SystemBootClock::default().now().since(first).is_some());
}
