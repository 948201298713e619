//! The work that keeps a store small and its promises kept.
//!
//! | Step | File | Holds |
//! | --- | --- | --- |
//! | record what is due | `sweeper` | the writer lock, for one small commit |
//! | move what is due, for `expireInto` | `courier` | the writer lock, for each commit |
//! | memtables to segments | `flush` | `flushing` |
//! | unlink, erase, merge | `compactor`, by `policy` | `rewriting` |
//! | give segments a new tree | `build` | `rewriting`, one segment at a time |
//! | enter segments in a router | `route` | `routing` |
//! | write the manifest, remove files | `checkpoint` | `checkpointing` |
//! | check that the files are still there | `watchdog` | `checkpointing`, if it is free |
//! | copy the store elsewhere | `backup` | nothing |
//!
//! Each is a plain call. `workers` runs them on threads, and `failures` notes what goes wrong
//! there. Locks are taken in the order `rewriting`, `flushing`, `checkpointing`, writer.

mod accounts;
mod backup;
mod build;
mod checkpoint;
mod compactor;
mod courier;
mod cut;
mod failures;
mod flush;
mod lifecycle;
mod pace;
mod policy;
mod rewrite;
mod route;
mod schedule;
mod signal;
mod sweeper;
mod watchdog;
mod wheel;
mod workers;

pub use courier::Errand;
pub use workers::Workers;

use super::files::Digest;
use super::ids::{CollectionId, SegmentId};
use super::survey::Counters;
use super::time::UnixMillis;
use super::view::View;
use checkpoint::Files;
use pace::Pace;
use parking_lot::Mutex;
use schedule::Schedule;
use std::collections::BTreeSet;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

pub struct Maintenance {
    schedule: Schedule,
    flushing: Mutex<()>,
    /// Holds the segments that a rewrite found damaged, which are not tried again.
    rewriting: Mutex<BTreeSet<SegmentId>>,
    /// Holds the segments whose `_id`s could not be read.
    routing: Mutex<BTreeSet<SegmentId>>,
    /// The collections whose deliveries have met damage, which was reported.
    undeliverable: Mutex<BTreeSet<CollectionId>>,
    /// Holds what the manifest on disk should be, if that is known.
    checkpointing: Mutex<Option<Digest>>,
    removing: Mutex<()>,
    files: Mutex<Files>,
    checked: Mutex<watchdog::Checked>,
    next_segment: AtomicU64,
    pace: Pace,
    pub counters: Counters,
}

impl Maintenance {
    /// `view` is the manifest's, before the log is applied.
    pub fn new(view: &View, next_segment: SegmentId, erase_within: Duration) -> Self {
        Self {
            schedule: Schedule::new(erase_within),
            flushing: Mutex::default(),
            rewriting: Mutex::default(),
            routing: Mutex::default(),
            undeliverable: Mutex::default(),
            checkpointing: Mutex::default(),
            removing: Mutex::default(),
            files: Files::new(view).into(),
            checked: Mutex::default(),
            next_segment: next_segment.0.into(),
            pace: Pace::default(),
            counters: Counters::default(),
        }
    }

    /// Since when expired bytes have waited in files that are out of use and not yet removed.
    pub fn oldest_unremoved(&self) -> UnixMillis {
        self.files.lock().waiting.values().copied().min().unwrap_or(UnixMillis::NEVER)
    }

    /// The segments whose files must be kept.
    pub fn segment_ids(&self) -> BTreeSet<SegmentId> {
        self.files.lock().segments.keys().copied().collect()
    }
}
