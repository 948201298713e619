//! Long runs of a tree's entries whose versions are all gone, remembered from one scan to the next.
//!
//! Without this, each pop of a queue would pass over all the jobs that were taken or have expired
//! before it.

use crate::storage::catalog::CollectionDef;
use crate::storage::ids::{IndexId, Seq};
use crate::storage::time::UnixMillis;
use parking_lot::Mutex;
use std::ops::Range;
use std::sync::Arc;

/// How many runs one segment remembers. Several queues may share a collection.
const MAX_RUNS: usize = 32;

/// A commit that cannot be undone, a settled time, and the lifetimes that applied. What is gone as of
/// these is also gone at any later commit and time, if the lifetimes are the same.
#[derive(Clone)]
pub struct GoneAsOf {
    pub committed: Seq,
    pub settled: UnixMillis,
    pub def: Arc<CollectionDef>,
}

impl GoneAsOf {
    pub fn holds_at(&self, later: &Self) -> bool {
        self.committed <= later.committed
            && self.settled <= later.settled
            && Arc::ptr_eq(&self.def, &later.def)
    }
}

/// The one that was noted last comes last.
#[derive(Default)]
pub struct GoneRuns(Mutex<Vec<(IndexId, Range<usize>, GoneAsOf)>>);

impl GoneRuns {
    /// The ranks around `rank` in `index`'s tree that are known to be gone at `now`.
    pub fn around(&self, index: IndexId, rank: usize, now: &GoneAsOf) -> Option<Range<usize>> {
        let runs = self.0.lock();
        let mut known =
            runs.iter().filter(|(other, _, as_of)| *other == index && as_of.holds_at(now));
        known.find(|(_, run, _)| run.contains(&rank)).map(|(_, run, _)| run.clone())
    }

    /// Remembers `run` in the place of those that it overlaps.
    pub fn note(&self, index: IndexId, run: Range<usize>, as_of: GoneAsOf) {
        let mut runs = self.0.lock();
        runs.retain(|(other, old, _)| {
            *other != index || old.end <= run.start || run.end <= old.start
        });
        if runs.len() == MAX_RUNS {
            runs.remove(0);
        }
        runs.push((index, run, as_of));
    }
}
