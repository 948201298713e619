//! A timing wheel: the future, in cells that grow with their distance from the present.
//!
//! A cell of level 0 is one span, so a segment within it dies whole. Six cells make one of the
//! next level. Cells lie at fixed times, so segments that were cut at different times come due
//! together, and one rewrite both merges them and cuts them finer.

use crate::storage::time::UnixMillis;
use std::time::Duration;

/// More would mean fewer copies of each document, and more files.
pub const CELLS_PER_LEVEL: u32 = 6;
const RADIX: i128 = CELLS_PER_LEVEL as i128;

#[derive(Clone, Copy)]
pub struct Wheel {
    pub now: UnixMillis,
    pub span: Duration,
}

impl Wheel {
    /// The end of the widest cell that holds `deadline` and not the present, or of the present span.
    pub fn cell_end(self, deadline: UnixMillis) -> UnixMillis {
        let deadline = deadline.max(self.now);
        end_of(deadline, self.cell_width(deadline))
    }

    /// The width of that cell in milliseconds, which tells its level.
    pub fn cell_width(self, deadline: UnixMillis) -> i128 {
        let deadline = deadline.max(self.now);
        let holds_both = |width| cell_of(deadline, width) == cell_of(self.now, width);
        self.width_until(|width| holds_both(width * RADIX))
    }

    /// How far ahead it pays to cut at every cell, for documents that have waited since `written`.
    ///
    /// Work that is done once in some time can afford files that last a few times as long. What
    /// lies further ahead stays in one piece, and is cut when others like it have gathered.
    pub fn horizon(self, written: UnixMillis) -> UnixMillis {
        let age = self.now.since(written).as_millis() as i128;
        end_of(self.now, self.width_until(|width| 2 * width > 5 * age && width > self.span_ms()))
    }

    /// The narrowest width that is `enough`, or one that is wider than all time.
    fn width_until(self, enough: impl Fn(i128) -> bool) -> i128 {
        let mut width = self.span_ms();
        while !enough(width) && width <= u64::MAX.into() {
            width *= RADIX;
        }
        width
    }

    fn span_ms(self) -> i128 {
        self.span.as_millis().clamp(1, u64::MAX.into()) as i128
    }
}

fn cell_of(time: UnixMillis, width: i128) -> i128 {
    i128::from(time.0).div_euclid(width)
}

fn end_of(time: UnixMillis, width: i128) -> UnixMillis {
    ((cell_of(time, width) + 1) * width).try_into().map_or(UnixMillis::NEVER, UnixMillis)
}

#[cfg(test)]
mod tests {
    use super::*;

    const WHEEL: Wheel = Wheel { now: UnixMillis(2_175), span: Duration::from_millis(10) };

    #[test]
    fn cells_widen_with_distance_and_lie_at_fixed_times() {
        let ends = [0, 2_175, 2_180, 2_219, 2_220, 2_519, 2_520, 4_320].map(UnixMillis);
        let ends = ends.map(|deadline| WHEEL.cell_end(deadline).0);
        assert_eq!(ends, [2_180, 2_180, 2_190, 2_220, 2_280, 2_520, 2_880, 6_480]);
    }

    #[test]
    fn the_horizon_moves_out_a_level_for_documents_that_waited_a_level_longer() {
        let after = |age: i64| WHEEL.horizon(UnixMillis(WHEEL.now.0 - age)).0;
        assert_eq!([0, 10, 50, 70, 360].map(after), [2_220, 2_220, 2_520, 2_520, 4_320]);
    }

    #[test]
    fn the_ends_of_time_do_not_overflow() {
        assert_eq!(WHEEL.horizon(UnixMillis::MIN), UnixMillis::NEVER);
        assert_eq!(WHEEL.cell_end(UnixMillis::NEVER), UnixMillis::NEVER);
        let before_1970 = Wheel { now: UnixMillis(-15), ..WHEEL };
        assert_eq!(before_1970.cell_end(UnixMillis(-3)), UnixMillis(0));
        assert_eq!(before_1970.cell_end(UnixMillis(5)), UnixMillis::NEVER);
    }
}
