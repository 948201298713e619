//! The clocks of a replica set's other members, as a witness of this one's.

use crate::storage::time::UnixMillis;
use parking_lot::Mutex;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::time::{Duration, Instant};

/// Members cannot tell a smaller difference of their clocks from the delay of their messages.
pub const NOTICEABLE_SKEW: Duration = Duration::from_secs(2);

pub(super) struct Members {
    /// No time up to this one is in doubt.
    ceiling: AtomicI64,
    /// The time that a majority had reached, and when. It goes on from there, if need be for ever.
    heard: Mutex<(UnixMillis, Instant)>,
    /// The time that a majority was not past at that moment.
    not_past: AtomicI64,
}

impl Members {
    /// Until they are heard, they bear out any time.
    pub fn new() -> Self {
        let heard = (UnixMillis::NEVER, Instant::now()).into();
        Self { ceiling: UnixMillis::NEVER.0.into(), heard, not_past: UnixMillis::MIN.0.into() }
    }

    pub fn hear(&self, agreed: UnixMillis, not_past: UnixMillis, at: Instant) {
        let mut heard = self.heard.lock();
        self.not_past.store(not_past.0, SeqCst);
        *heard = (agreed, at);
        self.ceiling.store(agreed.plus(NOTICEABLE_SKEW).0, SeqCst);
    }

    /// A member that leads has heard of it within the last seconds.
    pub fn latest(&self) -> UnixMillis {
        UnixMillis(self.not_past.load(SeqCst))
    }

    #[inline]
    pub fn is_beyond_doubt(&self, time: UnixMillis) -> bool {
        time.0 <= self.ceiling.load(SeqCst)
    }

    /// `time`, unless it is noticeably ahead of theirs, and then theirs.
    pub fn confirm(&self, time: UnixMillis) -> UnixMillis {
        let heard = self.heard.lock();
        let theirs = heard.0.plus(heard.1.elapsed());
        self.ceiling.store(theirs.plus(NOTICEABLE_SKEW).0, SeqCst);
        if self.is_beyond_doubt(time) { time } else { theirs }
    }
}
