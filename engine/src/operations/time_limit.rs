//! `maxTimeMS`: how long an operation may work before it gives up.

use crate::clock::Clock;
use crate::error::{Code, Error, Result};
use crate::query::WorkMark;
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

/// The clock is read once for this many rows, unless they are costly.
const ROWS_PER_CHECK: u64 = 64;

/// Clones share one allowance. The default never runs out, and never reads the clock.
#[derive(Clone, Default)]
pub(crate) struct TimeLimit(Option<Arc<Allowance>>);

struct Allowance {
    clock: Arc<dyn Clock>,
    ends_at_ms: AtomicI64,
    paused_at_ms: AtomicI64,
    last_check: Mutex<WorkMark>,
}

impl Allowance {
    fn now_ms(&self) -> i64 {
        self.clock.now().timestamp_millis()
    }

    fn has_worked_a_turn(&self) -> bool {
        let mut last_check = self.last_check.lock();
        let is_over = last_check.turn_is_over();
        if is_over {
            *last_check = WorkMark::now();
        }
        is_over
    }
}

impl TimeLimit {
    /// Zero means no limit, as in MongoDB.
    pub fn start(clock: &Arc<dyn Clock>, limit: Duration) -> Self {
        Self((!limit.is_zero()).then(|| {
            let now_ms = clock.now().timestamp_millis();
            let limit_ms = i64::try_from(limit.as_millis()).unwrap_or(i64::MAX);
            Arc::new(Allowance {
                clock: Arc::clone(clock),
                ends_at_ms: now_ms.saturating_add(limit_ms).into(),
                paused_at_ms: now_ms.into(),
                last_check: WorkMark::now().into(),
            })
        }))
    }

    pub fn is_set(&self) -> bool {
        self.0.is_some()
    }

    pub fn check(&self) -> Result<()> {
        match &self.0 {
            Some(time) if time.now_ms() > time.ends_at_ms.load(Relaxed) => Err(Error::refused(
                Code::MAX_TIME_MS_EXPIRED,
                "the operation exceeded its time limit: raise the limit, or add an index",
            )),
            _ => Ok(()),
        }
    }

    /// For each turn of a loop, which has `passed` so many rows. It seldom reads the clock.
    #[inline]
    pub fn check_at_row(&self, passed: u64) -> Result<()> {
        match self.0 {
            None => Ok(()),
            Some(_) if passed.is_multiple_of(ROWS_PER_CHECK) => self.check(),
            Some(_) => self.check_if_costly(),
        }
    }

    /// Reads the clock only if expressions have done much work since it last did.
    pub fn check_if_costly(&self) -> Result<()> {
        match &self.0 {
            Some(time) if time.has_worked_a_turn() => self.check(),
            _ => Ok(()),
        }
    }

    /// The time that a cursor waits for its reader, from here to `resume`, does not count.
    pub fn pause(&self) {
        if let Some(time) = &self.0 {
            time.paused_at_ms.store(time.now_ms(), Relaxed);
        }
    }

    pub fn resume(&self) {
        if let Some(time) = &self.0 {
            let waited_ms = time.now_ms().saturating_sub(time.paused_at_ms.load(Relaxed));
            time.ends_at_ms.store(time.ends_at_ms.load(Relaxed).saturating_add(waited_ms), Relaxed);
        }
    }
}
