//! A collection's methods that guard against mistakes with TTLs, and deliver what expires.

use super::codec::encode;
use super::index::whole_seconds;
use super::{Collection, Index};
use crate::calls::catalog::{Preview, Redefine};
use crate::calls::reads::ExpiryOf;
use crate::error::Result;
use crate::offline::NoDeadline;
use crate::operations::indexes::TtlPreview;
use bson::DateTime;
use serde::Serialize;
use std::borrow::Borrow;
use std::time::Duration;

/// When a document expires under a collection's TTL indexes.
#[derive(Clone, Debug)]
pub enum Expiry {
    /// At this deadline, which may have passed.
    At(DateTime),
    /// Never, for this reason.
    Never(Box<NoDeadline>),
    /// Never, since the collection has no TTL index.
    NoTtlIndex,
}

impl<T> Collection<T> {
    /// What [`create_index`](Self::create_index) would do to the documents that are live. It reads
    /// them all, and changes nothing.
    ///
    /// ```
    /// # use ebbdb::{Index, Store, bson::{DateTime, Document, doc}};
    /// # use std::time::Duration;
    /// # let dir = tempfile::tempdir()?;
    /// # let events = Store::open(&dir)?.database("app").collection::<Document>("events");
    /// let (old, new) = (DateTime::from_millis(0), DateTime::now());
    /// events.insert_many([doc! { "at": old }, doc! { "at": new }, doc! { "at": "yesterday" }])?;
    ///
    /// let a_day = Index::new(doc! { "at": 1 }).expire_after(Duration::from_secs(86_400));
    /// let preview = events.preview_index(a_day)?;
    /// assert_eq!((preview.live, preview.expiring_at_once, preview.never_expiring), (3, 1, 1));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn preview_index(&self, index: Index) -> Result<TtlPreview> {
        self.call(Preview::Index(index.into_spec()?))
    }

    /// The same for [`set_expire_after`](Self::set_expire_after).
    pub fn preview_expire_after(&self, index: &str, lifetime: Duration) -> Result<TtlPreview> {
        self.call(Preview::ExpireAfter { index, seconds: whole_seconds(lifetime)?.into() })
    }

    /// Refuses from now on every write whose result would never expire, or stops doing so. The
    /// documents that are there stay. It creates the collection if need be.
    pub fn set_require_expiry(&self, required: bool) -> Result<()> {
        self.call(Redefine::RequireExpiry(required))
    }

    /// Moves each document that expires from now on to the collection of this name in the same
    /// database, or with `None` stops doing so. It creates this collection if need be.
    ///
    /// A document arrives exactly once, as `{_id: <new ObjectId>, deadline, document}`, at the
    /// first sweep after its deadline. Deleted ones do not. Cycles are refused, and so is a
    /// collection that has a unique index.
    ///
    /// ```
    /// # use ebbdb::{Index, ManualClock, Options, Store, bson::{DateTime, Document, doc}};
    /// # use std::time::Duration;
    /// # let (dir, clock) = (tempfile::tempdir()?, ManualClock::new(DateTime::now()));
    /// # let store = Store::open_with(&dir, Options::default().clock(clock.clone()))?;
    /// let holds = store.database("shop").collection::<Document>("holds");
    /// holds.create_index(Index::new(doc! { "at": 1 }).expire_after(Duration::from_secs(900)))?;
    /// holds.set_expire_into(Some("lapsed"))?;
    /// holds.insert_one(doc! { "seat": "12F", "at": clock.now() })?;
    ///
    /// clock.advance(Duration::from_secs(900));
    /// store.sweep()?;
    /// let lapsed = store.database("shop").collection::<Document>("lapsed");
    /// let next = lapsed.find_one_and_delete(doc! {})?.ok_or("nothing has lapsed")?;
    /// assert_eq!(next.get_document("document")?.get_str("seat")?, "12F");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn set_expire_into(&self, collection: Option<&str>) -> Result<()> {
        self.call(Redefine::ExpireInto(collection))
    }
}

impl<T: Serialize + 'static> Collection<T> {
    /// When `document` would expire if it were stored here now, or why it never would.
    pub fn expiry_of(&self, document: impl Borrow<T>) -> Result<Expiry> {
        self.call(ExpiryOf { document: encode(document.borrow())? })
    }
}
