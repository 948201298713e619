//! How the allowance `erase_within` is spent.

use crate::storage::catalog::CollectionDef;
use crate::storage::config::Config;
use crate::storage::system_collections::SystemCollection;
use crate::storage::time::UnixMillis;
use std::time::Duration;

/// What a slow disk writes in a second, while it also serves the log.
const BYTES_PER_SECOND: u64 = 64 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    pub erase_within: Duration,
    /// The time between two sweeps.
    pub tick: Duration,
    /// How long bytes that must be erased may wait. Meanwhile more of them gather, and a segment or a
    /// memtable may end as a whole. The rest of the allowance is for the work, and for what is in its way.
    pub grace: Duration,
    /// How much work that could wait may be begun ahead of an erasure, without making it late.
    pub spare_bytes: u64,
    history_lifetime: Duration,
}

impl Schedule {
    pub fn new(config: &Config) -> Self {
        let (erase_within, tick) = (config.erase_within.get(), config.tick());
        // A short allowance needs a larger share for the work, since syncs do not get faster with it.
        let margin = (erase_within / 4).max(Duration::from_secs(2)).min(erase_within / 8 * 5);
        let spare_bytes = erase_within.as_secs().clamp(1, 60) * BYTES_PER_SECOND / 8;
        let (grace, history_lifetime) = (erase_within - margin, config.history_lifetime());
        Self { erase_within, tick, grace, spare_bytes, history_lifetime }
    }

    /// How long a store keeps a reply for a retry, if that quotes a document. The document may be deleted
    /// at once, so this is a part of the allowance. Drivers look for a new primary for 30 s.
    pub fn quote_lifetime(&self) -> Duration {
        (self.erase_within / 2).min(Duration::from_mins(1))
    }

    /// How much of the allowance is used up by the time that a document of this collection expires.
    pub fn head_start(&self, def: &CollectionDef) -> Duration {
        match SystemCollection::of(def) {
            Some(SystemCollection::Receipts) => self.quote_lifetime(),
            Some(SystemCollection::Changes) => self.history_lifetime,
            _ => Duration::ZERO,
        }
    }

    /// How long an erasure may wait if so many bytes have to be written until it is done.
    pub fn grace_before_writing(&self, bytes: u64) -> Duration {
        let writing = Duration::from_millis(bytes / (BYTES_PER_SECOND / 1000));
        self.grace.saturating_sub(writing).max(self.grace / 3)
    }
}

/// Whether `wait` has passed since `since`. A start in the future means that the clock has stepped
/// back, and then nothing is waited for.
pub fn is_over(wait: Duration, since: UnixMillis, now: UnixMillis) -> bool {
    now < since || now >= since.plus(wait)
}
