//! A cache: values by key, each with a lifetime or none, in an ordinary collection.

mod claim;
mod entry;
mod key;
mod lock;

#[cfg(feature = "tokio")]
pub(crate) use claim::NextStep;
pub use key::Key;
pub(crate) use lock::Pauses;
pub use lock::{FencingToken, Lease, Lock};

use super::Collection;
use super::codec::encode_value;
use crate::calls::cache::{Increment, Put};
use crate::error::Result;
use crate::operations::cache::{DEADLINE, Until, whole_millis};
use crate::operations::values::integer;
use crate::{Durability, Store};
use bson::{Bson, Document, RawDocument, RawDocumentBuf, doc};
use ebbdb_index::{MAX_DOCUMENT_BYTES, OwnedValue};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::borrow::Borrow;
use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

impl Store {
    /// The cache of this name, whose values are read and written as `V`. The first write creates it.
    pub fn cache<V>(&self, name: &str) -> Cache<V> {
        Cache {
            entries: self.database("cache").collection(name),
            leases: self.database("cache_locks").collection(name),
            values: PhantomData,
        }
    }
}

/// Values by [`Key`], each with a lifetime or none.
///
/// `V` is any serde type. A `Vec<u8>` is stored as bytes, also inside a struct. Where a method takes a
/// `lifetime`, give a [`Duration`], or `None` for an entry that does not expire.
///
/// The entries are the documents `{_id: KEY, value, expiresAt}` of the collection `cache.NAME`, so every
/// promise of the store holds for them, and the tools and drivers see them. A handle keeps the store open, and
/// is cheap to clone and share.
///
/// ```
/// use std::time::Duration;
///
/// # let dir = tempfile::tempdir()?;
/// let pages = ebbdb::Store::open(&dir)?.cache::<String>("pages");
/// pages.set_max_bytes(100_000_000)?;
/// pages.set("/about", "<h1>About</h1>".to_owned(), Duration::from_secs(60))?;
/// assert_eq!(pages.get("/about")?.as_deref(), Some("<h1>About</h1>"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Cache<V> {
    entries: Collection<RawDocumentBuf>,
    leases: Collection<RawDocumentBuf>,
    values: PhantomData<fn() -> V>,
}

/// How long a cache's entry has left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ttl {
    /// It expires after this time, which is at least a millisecond.
    Left(Duration),
    /// It does not expire.
    Unlimited,
}

impl<V: Serialize + 'static> Cache<V> {
    /// Stores `value`, in the place of any other that `key` has.
    pub fn set(
        &self,
        key: impl Into<Key>,
        value: impl Borrow<V>,
        lifetime: impl Into<Option<Duration>>,
    ) -> Result<()> {
        self.put(&key.into(), value.borrow(), lifetime.into().into(), true).map(drop)
    }

    /// Stores `value` unless `key` has one, and says whether it did. Of several callers, one does.
    pub fn add(
        &self,
        key: impl Into<Key>,
        value: impl Borrow<V>,
        lifetime: impl Into<Option<Duration>>,
    ) -> Result<bool> {
        self.put(&key.into(), value.borrow(), lifetime.into().into(), false)
    }

    pub(crate) fn put(&self, key: &Key, value: &V, until: Until, replaces: bool) -> Result<bool> {
        self.put_until(&entry::encode(key, value)?, until, replaces)
    }
}

impl<V: DeserializeOwned + Send + 'static> Cache<V> {
    /// The value of `key`, unless it has expired or been evicted.
    pub fn get(&self, key: impl Into<Key>) -> Result<Option<V>> {
        self.entries.get(key.into().0)?.map(|entry| entry::decode(&entry)).transpose()
    }
}

impl<V> Cache<V> {
    /// Adds `by` to the integer that `key` has, atomically, and gives the sum.
    ///
    /// A missing entry begins at 0, and gets the `lifetime`. One that is there keeps its deadline. So this
    /// is a rate limit:
    ///
    /// ```
    /// # use std::time::Duration;
    /// # let dir = tempfile::tempdir()?;
    /// let hits = ebbdb::Store::open(&dir)?.cache::<i64>("hits");
    /// let is_allowed = hits.incr("ada", 1, Duration::from_secs(60))? <= 100;
    /// # assert!(is_allowed);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn incr(
        &self,
        key: impl Into<Key>,
        by: i64,
        lifetime: impl Into<Option<Duration>>,
    ) -> Result<i64> {
        let (key, start) = (encode_value(key.into().0)?, Some((0.into(), lifetime.into().into())));
        let sum =
            self.entries.call(Increment { key, by: by.into(), start, takes_floats: false })?;
        let sum = sum.and_then(|sum| integer(sum.as_value()));
        Ok(sum.unwrap_or_else(|| unreachable!("integers add up to an integer")))
    }

    /// Gives the entry of `key` a new `lifetime` from now on, and says whether there is one.
    pub fn touch(
        &self,
        key: impl Into<Key>,
        lifetime: impl Into<Option<Duration>>,
    ) -> Result<bool> {
        extend(&self.entries, doc! { "_id": key.into().0 }, lifetime.into())
    }

    /// How long the entry of `key` has left, if there is one.
    pub fn ttl(&self, key: impl Into<Key>) -> Result<Option<Ttl>> {
        // The clock is read first, so that an entry which is found has time left.
        let now = self.entries.scope.now();
        Ok(self.entries.get(key.into().0)?.map(|entry| match entry.get_datetime(DEADLINE) {
            Ok(deadline) => {
                Ttl::Left(deadline.saturating_duration_since(now).max(Duration::from_millis(1)))
            }
            Err(_) => Ttl::Unlimited,
        }))
    }

    /// Deletes the entry of `key`, and says whether there was one.
    pub fn remove(&self, key: impl Into<Key>) -> Result<bool> {
        Ok(self.entries.delete_one(doc! { "_id": key.into().0 })?.deleted_count > 0)
    }

    /// Deletes every entry, and gives their number. The locks and the size limit stay.
    pub fn clear(&self) -> Result<u64> {
        Ok(self.entries.delete_many(doc! {})?.deleted_count)
    }

    /// Limits the size of the entries, as [`Collection::set_max_bytes`] does. Without a limit, nothing is
    /// evicted.
    pub fn set_max_bytes(&self, max_bytes: impl Into<Option<u64>>) -> Result<()> {
        self.entries.set_max_bytes(max_bytes)
    }

    /// The same cache, with writes that are this durable. Its locks are always synced.
    #[must_use]
    pub fn with_durability(&self, durability: Durability) -> Self {
        Self { entries: self.entries.with_durability(durability), ..self.clone() }
    }

    /// The collection that has the entries, to count, query or [watch](Collection::watch) them.
    pub fn collection<T>(&self) -> Collection<T> {
        self.entries.clone_with_type()
    }

    /// The lock of this name. It has nothing to do with an entry that has the same key.
    pub fn lock(&self, name: impl Into<Key>) -> Lock {
        Lock::new(self.leases.with_durability(Durability::Sync), name.into().0)
    }

    /// For the Python package: `set` or `add` of an entry that is encoded, and may have further fields.
    #[doc(hidden)]
    pub fn put_entry(
        &self,
        entry: &RawDocument,
        lifetime: Option<Duration>,
        replaces: bool,
    ) -> Result<bool> {
        self.put_until(entry, lifetime.into(), replaces)
    }

    /// For the Python package: `incr` for floats too. Without a `start`, a missing entry stays missing.
    #[doc(hidden)]
    pub fn increment(
        &self,
        key: Key,
        by: Bson,
        start: Option<Bson>,
        lifetime: Option<Duration>,
    ) -> Result<Option<Bson>> {
        let start = start.map(encode_value).transpose()?.map(|start| (start, lifetime.into()));
        let sum = self.entries.call(Increment {
            key: encode_value(key.0)?,
            by: encode_value(by)?,
            start,
            takes_floats: true,
        })?;
        Ok(sum.as_ref().map(OwnedValue::as_value).map(|sum| sum.to_bson()))
    }

    fn put_until(&self, entry: &RawDocument, until: Until, replaces: bool) -> Result<bool> {
        if entry.as_bytes().len() > MAX_DOCUMENT_BYTES {
            return Err(entry::too_large(entry.as_bytes().len()));
        }
        self.entries.call(Put { entry: ebbdb_index::validate(entry.as_bytes())?, until, replaces })
    }
}

/// Gives the document that matches `filter` a new deadline, and says whether there is one.
fn extend(
    within: &Collection<RawDocumentBuf>,
    filter: Document,
    lifetime: Option<Duration>,
) -> Result<bool> {
    let stage = match lifetime.map(|lifetime| whole_millis(lifetime).as_millis() as i64) {
        Some(millis) => doc! { "$set": { DEADLINE: { "$add": ["$$NOW", millis] } } },
        None => doc! { "$unset": DEADLINE },
    };
    Ok(within.update_one(filter, [stage])?.matched_count > 0)
}

impl<V> Clone for Cache<V> {
    fn clone(&self) -> Self {
        Self { entries: self.entries.clone(), leases: self.leases.clone(), values: PhantomData }
    }
}

impl<V> fmt::Debug for Cache<V> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Cache").field(&self.entries.name()).finish()
    }
}
