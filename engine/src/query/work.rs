//! Counts the work of expressions, which a few nested loops could otherwise make endless.
//!
//! Work is counted and not timed, so a query is refused on every machine or on none. The unit is
//! one byte walked or copied, which takes about a nanosecond.

use super::limits::MAX_EXPRESSION_STEPS;
use crate::{Code, Error, Result};
use bson::spec::ElementType;
use ebbdb_index::Value;
use std::cell::Cell;

/// Evaluating one term, apart from the bytes of its value.
const STEP: u64 = 32;

/// Decimal arithmetic is done in software.
const DECIMAL_STEP: u64 = 8 * STEP;

/// How many walks over some bytes take as long as harder work on them.
const PASSES: usize = 16;

/// As much as should be done before others get a turn: some milliseconds.
const TURN: u64 = 16 << 20;

/// The size of a compiled regular expression is not known, and may be megabytes.
const PATTERN: u64 = TURN / 16;

thread_local! {
    /// All that this thread has done. It lets a loop notice costly documents without every filter
    /// and update in between having to report on them.
    static DONE: Cell<u64> = const { Cell::new(0) };
}

fn record(work: u64) {
    DONE.set(DONE.get().wrapping_add(work));
}

pub(super) fn record_pattern() {
    record(PATTERN);
}

/// Counts an update of a document that has so many bytes. It may change nothing, and still take long.
pub(crate) fn record_update(bytes: usize) {
    record((PASSES * bytes) as u64);
}

/// A point in a thread's work.
#[derive(Clone, Copy)]
pub(crate) struct WorkMark(u64);

impl WorkMark {
    pub fn now() -> Self {
        Self(DONE.get())
    }

    /// Whether enough was done since the mark to look at the clock, or to let other writers in.
    /// On another thread than the mark's, it may say so early.
    pub fn turn_is_over(self) -> bool {
        DONE.get().wrapping_sub(self.0) >= TURN
    }
}

/// What the expressions of one filter, projection, update or stage may do for one document.
///
/// Each term pays for the size of its value. That covers the operator that takes the value, as long
/// as the operator is linear in its arguments; any other must pay the difference itself.
pub(super) struct Budget {
    spent: Cell<u64>,
    limit: u64,
}

impl Budget {
    pub fn new() -> Self {
        Self::of_steps(MAX_EXPRESSION_STEPS)
    }

    pub fn of_steps(steps: u64) -> Self {
        Self { spent: Cell::new(0), limit: steps * STEP }
    }

    /// Pays for one step that gives or takes `value`.
    #[inline]
    pub fn step(&self, value: Value) -> Result<()> {
        let step = if value.kind() == ElementType::Decimal128 { DECIMAL_STEP } else { STEP };
        self.spend(step + value.payload().len() as u64)
    }

    #[inline]
    pub fn steps(&self, steps: usize) -> Result<()> {
        self.spend(steps as u64 * STEP)
    }

    /// Pays for sorting or hashing so many bytes, or for running a regular expression over them.
    pub fn passes(&self, bytes: usize) -> Result<()> {
        self.bytes(PASSES * bytes)
    }

    /// Pays for the sort keys of the strings in `value`, about a step for each byte.
    pub fn collate(&self, value: Value) -> Result<()> {
        self.steps(value.payload().len())
    }

    /// Pays for compiling a regular expression.
    pub fn pattern(&self) -> Result<()> {
        self.spend(PATTERN)
    }

    #[inline]
    pub fn bytes(&self, bytes: usize) -> Result<()> {
        self.spend(bytes as u64)
    }

    #[inline]
    fn spend(&self, work: u64) -> Result<()> {
        self.spent.set(self.spent.get() + work);
        if self.spent.get() > self.limit { Err(self.exhausted()) } else { Ok(()) }
    }

    #[cold]
    fn exhausted(&self) -> Error {
        let message = format!(
            "the expressions need more than {} steps for one document, counting {STEP} bytes as a \
             step: nest fewer of $map, $filter and $reduce, and keep large values out of them",
            self.limit / STEP
        );
        Error::refused(Code::OPERATION_FAILED, message)
    }
}

impl Drop for Budget {
    fn drop(&mut self) {
        if self.spent.get() > 0 {
            record(self.spent.get());
        }
    }
}
