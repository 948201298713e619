//! Where a run of documents in deadline order is cut into segments.

use super::wheel::{CELLS_PER_LEVEL, Wheel};
use crate::storage::time::UnixMillis;

/// A piece that covers many spans will be copied again however it is cut, so it may be this many
/// times as large as others.
const WIDE_SIZE_FACTOR: u64 = 4;

#[derive(Clone, Copy)]
pub struct SplitRule {
    pub(super) wheel: Wheel,
    /// A piece this large ends as soon as it could no longer die whole.
    pub(super) enough_bytes: u64,
    pub(super) max_bytes: u64,
    /// Until then, a piece ends with its cell of the wheel.
    pub(super) horizon: UnixMillis,
    /// A smaller output is cut only for its size, since each file has a cost of its own.
    pub(super) by_time_from_bytes: u64,
    /// What the outputs' [`Part::written`](crate::storage::view::Part::written) will be.
    pub written: UnixMillis,
}

/// The segment that is being filled.
pub struct Piece {
    split_rule: SplitRule,
    by_time: bool,
    first: UnixMillis,
    last: UnixMillis,
    cell_end: UnixMillis,
    bytes: u64,
}

impl SplitRule {
    /// A piece that begins at deadline `first`, of an output of `total` bytes.
    pub fn begin(self, first: UnixMillis, total: u64) -> Piece {
        let cell_end =
            if first < self.horizon { self.wheel.cell_end(first) } else { UnixMillis::NEVER };
        let by_time = total >= self.by_time_from_bytes;
        Piece { split_rule: self, by_time, first, last: first, cell_end, bytes: 0 }
    }
}

impl Piece {
    pub fn add(&mut self, deadline: UnixMillis, bytes: u64) {
        (self.last, self.bytes) = (deadline, self.bytes + bytes);
    }

    /// Whether a document with deadline `next` belongs in another piece.
    pub fn ends_before(&self, next: UnixMillis) -> bool {
        let SplitRule { wheel: Wheel { now, span }, enough_bytes, max_bytes, .. } = self.split_rule;
        let width = next.since(self.first);
        let is_wide = width > span.saturating_mul(CELLS_PER_LEVEL);
        let enough = enough_bytes.saturating_mul(if is_wide { WIDE_SIZE_FACTOR } else { 1 });
        let leaves_cell = next >= self.cell_end && next > self.first;
        let follows_gap = || {
            width > span && next.since(now) > self.last.since(now).saturating_mul(CELLS_PER_LEVEL)
        };
        self.bytes >= max_bytes
            || (width > span && self.bytes >= enough)
            || (self.by_time && (leaves_cell || follows_gap()))
    }
}
