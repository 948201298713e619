//! Size limits: which are set, how far they are exceeded, and how the directory keeps to them.
//!
//! A limit is an option of its collection, and the store's is one of the system collection `Settings`. So
//! both are logged and replicated like any definition.

use super::{Table, View};
use crate::storage::catalog::CollectionDef;
use crate::storage::system_collections::SystemCollection;
use crate::storage::tuning::Tuning;

/// The size limits that are set.
#[derive(Clone, Copy, Default)]
pub struct Limits {
    pub store: Option<u64>,
    /// The sum of the collections' own.
    of_collections: u128,
    /// What the segments take whose documents the store's limit may not evict.
    unevictable: u64,
}

/// The shares of the *allowance*, which is what the directory may take beyond a limit: a quarter of it,
/// and a few megabytes.
///
/// Writers wait while twice `memtable_bytes` are unflushed, and a long write ends its commit at half of that.
/// So the logs take up to 2.5 times `memtable_bytes`, a flush's output as much, and the reserve 3.5 times.
/// A rewrite's output takes `segment_bytes`, and so does the reserve for it. Together that is 55% of the
/// allowance, and the rest is for waste.
#[derive(Clone, Copy)]
pub struct Budget {
    pub limit: u64,
    pub allowance: u64,
    /// The load at which the limited collections are flushed.
    pub memtable_bytes: u64,
    /// The most that one of their segments has, unless it has only one document.
    pub segment_bytes: u64,
}

impl Limits {
    pub(super) fn add(&mut self, def: &CollectionDef) {
        match SystemCollection::of(def) {
            Some(SystemCollection::Settings) => self.store = def.max_bytes,
            _ => self.of_collections += u128::from(def.max_bytes.unwrap_or(0)),
        }
    }

    pub(super) fn remove(&mut self, def: &CollectionDef) {
        match SystemCollection::of(def) {
            Some(SystemCollection::Settings) => self.store = None,
            _ => self.of_collections -= u128::from(def.max_bytes.unwrap_or(0)),
        }
    }

    /// These limits for a new view. What may not be evicted can outgrow the store's limit, and the budget must
    /// then grow with it, or there would be ever more small segments.
    pub fn measured(self, view: &View) -> Self {
        let tables = view.tables.values().take_while(|_| self.store.is_some());
        let kept = tables.filter(|it| !it.def.is_evictable && !SystemCollection::is(&it.def));
        let sizes = kept.flat_map(|table| table.segments()).map(|part| {
            let (count, bytes) = part.not_dead();
            bytes.max(part.share_of_disk(count, bytes))
        });
        Self { unevictable: sizes.sum(), ..self }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.store.is_none() && self.of_collections == 0
    }

    /// Whether a collection is limited.
    #[inline]
    pub fn cover(&self, def: &CollectionDef) -> bool {
        self.store.is_some() || def.max_bytes.is_some()
    }

    /// See [`Budget::segment_bytes`]. `None` if the usual size applies to the collection.
    pub fn segment_bytes(&self, def: &CollectionDef, tuning: &Tuning) -> Option<u64> {
        let budget = self.cover(def).then(|| self.budget(tuning))??;
        Some(budget.segment_bytes).filter(|&bytes| bytes < tuning.max_segment_bytes)
    }

    /// The budget of all limited collections together.
    pub fn budget(&self, tuning: &Tuning) -> Option<Budget> {
        let limit =
            self.store.unwrap_or(self.of_collections.min(1 << 60) as u64).max(self.unevictable);
        let allowance = limit / 4 + tuning.limit_allowance_bytes;
        (!self.is_empty()).then(|| Budget {
            limit,
            allowance,
            memtable_bytes: tuning.memtable_bytes.min(allowance / 20),
            segment_bytes: tuning.max_segment_bytes.min(allowance / 16),
        })
    }
}

/// How many bytes of documents `tables` must lose to be within `limit`. It is negative if so many more fit.
///
/// Their size is that of the documents as BSON. Small or much indexed ones take more than that on the disk,
/// and then the disk counts. A little of it is free, so that a small limit holds an exact number of documents.
pub fn excess<'a>(tables: impl Iterator<Item = &'a Table>, limit: u64, tuning: &Tuning) -> i64 {
    let (mut as_bson, mut on_disk) = (0, 0);
    for part in tables.flat_map(|table| &table.parts) {
        let (count, bytes) = part.not_dead();
        (as_bson, on_disk) = (as_bson + bytes, on_disk + part.share_of_disk(count, bytes));
    }
    let size = as_bson.max(on_disk.saturating_sub(tuning.limit_allowance_bytes / 16));
    let excess = size.cast_signed() - limit.cast_signed();
    if size > as_bson { (excess as f64 * as_bson as f64 / size as f64) as i64 } else { excess }
}
