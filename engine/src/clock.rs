//! The seam through which all time is read.

use bson::DateTime;
use std::fmt::Debug;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

/// The wall clock that deadlines are compared with.
pub trait Clock: Debug + Send + Sync + 'static {
    /// The present time. It may step in either direction.
    fn now(&self) -> DateTime;

    /// Itself, if it is a clock that the command `testClock` may move.
    #[doc(hidden)]
    fn as_manual(&self) -> Option<&ManualClock> {
        None
    }
}

#[derive(Debug)]
pub(crate) struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> DateTime {
        DateTime::now()
    }
}

/// A clock that moves only when told to, for testing expiry without sleeping.
///
/// Clones share one time: give one to [`Options::clock`](crate::Options::clock) and keep another. Drivers
/// and the shell move it with the command `testClock`.
#[derive(Clone, Debug)]
pub struct ManualClock(Arc<AtomicI64>);

impl ManualClock {
    /// A clock that stands at `start`.
    pub fn new(start: DateTime) -> Self {
        Self(Arc::new(AtomicI64::new(start.timestamp_millis())))
    }

    /// The time that the clock stands at.
    pub fn now(&self) -> DateTime {
        DateTime::from_millis(self.0.load(Ordering::SeqCst))
    }

    /// Moves the clock forward.
    pub fn advance(&self, by: Duration) {
        let by = i64::try_from(by.as_millis()).unwrap_or(i64::MAX);
        self.0.update(Ordering::SeqCst, Ordering::SeqCst, |now| now.saturating_add(by));
    }

    /// Moves the clock to `time`, which may be earlier.
    pub fn set(&self, time: DateTime) {
        self.0.store(time.timestamp_millis(), Ordering::SeqCst);
    }
}

impl Clock for ManualClock {
    fn now(&self) -> DateTime {
        Self::now(self)
    }

    fn as_manual(&self) -> Option<&ManualClock> {
        Some(self)
    }
}
