//! The size limits of a collection and of the store.

use super::Collection;
use crate::Store;
use crate::calls::Silent;
use crate::calls::catalog::Redefine;
use crate::error::Result;

fn signed(max_bytes: impl Into<Option<u64>>) -> Option<i64> {
    max_bytes.into().map(|bytes| bytes.try_into().unwrap_or(i64::MAX))
}

impl<T> Collection<T> {
    /// Limits the size of the documents, or with `None` lifts the limit. It is stored as the option
    /// `maxBytes`, and the collection is created if need be. When this returns, the limit holds.
    ///
    /// A write that passes the limit *evicts* other documents in the same commit: those nearest their
    /// deadline first, and then those that were written longest ago. They are erased and told to watchers as
    /// deleted ones are. A document that is larger than the limit is refused.
    ///
    /// The size is that of the documents as BSON, or what they take on the disk with their index entries if
    /// that is more.
    ///
    /// ```
    /// # use ebbdb::{Store, bson::{Document, doc}};
    /// # let dir = tempfile::tempdir()?;
    /// let pages = Store::open(&dir)?.database("app").collection::<Document>("pages");
    /// pages.set_max_bytes(2500)?;
    /// for path in ["/a", "/b", "/c"] {
    ///     pages.insert_one(doc! { "_id": path, "html": "x".repeat(1000) })?;
    /// }
    /// assert_eq!(pages.distinct("_id", doc! {})?, ["/b".into(), "/c".into()]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn set_max_bytes(&self, max_bytes: impl Into<Option<u64>>) -> Result<()> {
        self.call(Redefine::MaxBytes(signed(max_bytes)))
    }

    /// Keeps the [store's limit](Store::set_max_bytes) from evicting documents here, or stops doing so.
    /// They still count towards it. It creates the collection if need be.
    pub fn set_never_evict(&self, is_spared: bool) -> Result<()> {
        self.call(Redefine::NeverEvict(is_spared))
    }
}

impl Store {
    /// As [`Collection::set_max_bytes`], for all collections together. The limit is stored, so it applies to
    /// every process. The directory then stays within 1.25 times the limit plus 8 MB.
    ///
    /// **It evicts from every collection,** except capped ones and those with
    /// [`set_never_evict`](Collection::set_never_evict).
    pub fn set_max_bytes(&self, max_bytes: impl Into<Option<u64>>) -> Result<()> {
        self.call(Redefine::StoreMaxBytes(signed(max_bytes)), &mut Silent)
    }
}
