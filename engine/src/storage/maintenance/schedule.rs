//! How the allowance `erase_within` is spent.

use crate::storage::time::UnixMillis;
use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    /// The time between two sweeps.
    pub tick: Duration,
    /// How long expired bytes may wait when erasing them is quick: a flush, or an unlink.
    pub grace: Duration,
    /// How long they may wait when a segment has to be rewritten. It is half of `erase_within`,
    /// which leaves the other half for the rewrite.
    pub rewrite_after: Duration,
    /// If a segment's deadlines lie within this span, the last is swept before the first must be
    /// erased. The whole file can then be removed, and nothing has to be copied.
    pub span: Duration,
    /// How much work that could wait may be done ahead of an erasure, without making it late.
    pub spare_bytes: u64,
}

impl Schedule {
    pub fn new(erase_within: Duration) -> Self {
        let tick = (erase_within / 8).min(Duration::from_secs(1));
        let grace = erase_within / 4 * 3;
        // A sixtieth of what a slow disk writes in that time.
        let spare_bytes = erase_within.as_secs().clamp(1, 60) << 20;
        Self { spare_bytes, tick, grace, rewrite_after: erase_within / 2, span: grace - 2 * tick }
    }
}

/// Whether `wait` has passed since `since`. A start in the future means that the clock has stepped
/// back, and then nothing is waited for.
pub fn is_over(wait: Duration, since: UnixMillis, now: UnixMillis) -> bool {
    now < since || now >= since.plus(wait)
}
