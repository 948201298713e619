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
    /// Expired documents that have since been erased or have died, so that no count of the usage finds them.
    /// Counting them as they expire would cost work for each.
    pub expired_and_gone: Counter,
    pub flushes: Counter,
    pub rewrites: Counter,
    pub unlinks: Counter,
    pub log_bytes: Counter,
    pub segment_bytes: Counter,
    most_expired: AtomicU64,
}

impl Counters {
    /// To be read before the count of the usage is taken, so that no document is in both.
    pub fn read(&self) -> Activity {
        Activity {
            documents_expired: self.expired_and_gone.get(),
            flushes: self.flushes.get(),
            rewrites: self.rewrites.get(),
            unlinks: self.unlinks.get(),
            log_bytes_written: self.log_bytes.get(),
            segment_bytes_written: self.segment_bytes.get(),
        }
    }

    /// A document is in neither for a moment, and the count must not fall meanwhile.
    pub fn expired_at_least(&self, documents: u64) -> u64 {
        self.most_expired.fetch_max(documents, SeqCst).max(documents)
    }
}
