//! A clock in doubt, in words.

use crate::render::report::{counted, instant, roughly};
use ebbdb::stats::ClockDoubt;

/// What is wrong with the clock, and what follows from it.
pub(crate) fn clock_doubt(doubt: &ClockDoubt) -> String {
    format!(
        "clock is in doubt: it is {} ahead of the witnessed time, {}, and hides {}",
        roughly(doubt.ahead_by),
        instant(doubt.witnessed),
        counted(doubt.hidden, "document")
    )
}

/// How the doubt ends.
pub(crate) fn end_of_doubt(doubt: &ClockDoubt) -> String {
    format!(
        "If the clock is wrong, set it right within {}: the hidden documents then come back, \
         except those that a write has deleted or replaced. If it is right, `ebb \
         compact DIR --trust-clock` erases what it hides.",
        roughly(doubt.ends_in)
    )
}
