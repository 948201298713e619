//! Times and lifetimes.

use bson::DateTime;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::time::Duration;

/// Milliseconds since the Unix epoch. Arithmetic saturates, so no date wraps into the past.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct UnixMillis(pub i64);

impl UnixMillis {
    /// The deadline of a document that does not expire.
    pub const NEVER: Self = Self(i64::MAX);
    /// The earliest time that there is. Every deadline is later.
    pub const MIN: Self = Self(i64::MIN);

    /// This time, `span` later.
    pub fn plus(self, span: Duration) -> Self {
        Self(self.0.saturating_add(i64::try_from(span.as_millis()).unwrap_or(i64::MAX)))
    }

    /// This time, `span` earlier.
    pub fn minus(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(i64::try_from(span.as_millis()).unwrap_or(i64::MAX)))
    }

    /// How long after `earlier` this is; zero if it is not after it.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(if self > earlier { self.0.abs_diff(earlier.0) } else { 0 })
    }
}

impl From<DateTime> for UnixMillis {
    fn from(date: DateTime) -> Self {
        Self(date.timestamp_millis())
    }
}

impl From<UnixMillis> for DateTime {
    fn from(time: UnixMillis) -> Self {
        Self::from_millis(time.0)
    }
}

/// A TTL index's `expireAfterSeconds`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lifetime(pub u32);

impl Lifetime {
    /// When a document with this date in its field expires.
    pub fn deadline(self, date: UnixMillis) -> UnixMillis {
        UnixMillis(date.0.saturating_add(i64::from(self.0) * 1000).max(UnixMillis::MIN.0 + 1))
    }

    /// The latest date that has expired at `now`.
    pub fn due_through(self, now: UnixMillis) -> UnixMillis {
        UnixMillis(now.0.saturating_sub(i64::from(self.0) * 1000))
    }
}

/// A time that threads share, and that only rises.
#[derive(Debug)]
pub struct RisingTime(AtomicI64);

impl RisingTime {
    pub fn new(time: UnixMillis) -> Self {
        Self(AtomicI64::new(time.0))
    }

    pub fn get(&self) -> UnixMillis {
        UnixMillis(self.0.load(SeqCst))
    }

    /// Raises it to `time` if it is lower, and gives the higher of the two.
    pub fn raise(&self, time: UnixMillis) -> UnixMillis {
        let seen = self.get();
        // Writing only on a change keeps the cache line shared among readers.
        if time > seen {
            self.0.fetch_max(time.0, SeqCst);
        }
        time.max(seen)
    }
}

impl Clone for RisingTime {
    fn clone(&self) -> Self {
        Self::new(self.get())
    }
}

/// The earliest of some times that threads report, if there has been one.
#[derive(Debug)]
pub struct FallingTime(AtomicI64);

impl Default for FallingTime {
    fn default() -> Self {
        Self(AtomicI64::new(UnixMillis::NEVER.0))
    }
}

impl FallingTime {
    pub fn get(&self) -> Option<UnixMillis> {
        Some(UnixMillis(self.0.load(SeqCst))).filter(|&time| time != UnixMillis::NEVER)
    }

    #[inline]
    pub fn lower(&self, time: UnixMillis) {
        if time.0 < self.0.load(SeqCst) {
            self.0.fetch_min(time.0, SeqCst);
        }
    }

    pub fn reset(&self) {
        self.0.store(UnixMillis::NEVER.0, SeqCst);
    }
}
