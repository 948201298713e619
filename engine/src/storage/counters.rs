//! The counts of what has happened since a store was opened.

use crate::reports::stats::Activity;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

#[derive(Default)]
pub struct Counter(AtomicU64);

impl Counter {
    #[inline]
    pub fn add(&self, amount: u64) {
        if amount > 0 {
            self.0.fetch_add(amount, SeqCst);
        }
    }

    fn get(&self) -> u64 {
        self.0.load(SeqCst)
    }
}

#[derive(Default)]
pub struct Counters {
    /// The expired documents that are no longer in any part, because they have been erased or
    /// killed. `stats` adds those that are still there. Counting each document as it expires would
    /// make a sweep cost work for each.
    pub expired_and_gone: Counter,
    pub evicted: Counter,
    pub flushes: Counter,
    pub rewrites: Counter,
    pub unlinks: Counter,
    pub versions_blanked: Counter,
    pub zero_bytes: Counter,
    pub log_bytes: Counter,
    pub segment_bytes: Counter,
    most_expired: AtomicU64,
}

impl Counters {
    /// `stats` reads these before it looks at the parts. In the other order, a document that is
    /// erased in between would be counted twice.
    pub fn read(&self) -> Activity {
        Activity {
            documents_expired: self.expired_and_gone.get(),
            documents_evicted: self.evicted.get(),
            flushes: self.flushes.get(),
            rewrites: self.rewrites.get(),
            unlinks: self.unlinks.get(),
            versions_blanked: self.versions_blanked.get(),
            zero_bytes_written: self.zero_bytes.get(),
            log_bytes_written: self.log_bytes.get(),
            segment_bytes_written: self.segment_bytes.get(),
        }
    }

    /// Gives the highest count of expired documents so far. While a document is being erased,
    /// neither the parts nor the counters have it, and the count that users see must not fall.
    pub fn expired_at_least(&self, documents: u64) -> u64 {
        self.most_expired.fetch_max(documents, SeqCst).max(documents)
    }
}
