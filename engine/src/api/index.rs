//! Describing an index to create.

use crate::error::{Code, Error, Result};
use crate::operations::values::encode_request;
use bson::{Bson, Document, RawDocumentBuf, doc};
use std::time::Duration;

/// An index for [`Collection::create_index`](super::Collection::create_index).
#[derive(Clone, Debug)]
#[must_use]
pub struct Index {
    /// As `createIndexes` takes it.
    spec: Document,
    lifetime: Option<Duration>,
}

impl Index {
    /// An index of the fields in `key`, each with 1 for ascending or -1 for descending.
    ///
    /// A text, geospatial, hashed or wildcard index is recorded and listed, but not built.
    ///
    /// It has the [`default_name`](Self::default_name) of that key.
    pub fn new(key: Document) -> Self {
        let name = Self::default_name(&key);
        Self { spec: doc! {}, lifetime: None }.with("key", key).with("name", name)
    }

    /// The name that MongoDB's drivers give an index of `key`.
    ///
    /// ```
    /// # use ebbdb::{Index, bson::doc};
    /// assert_eq!(Index::default_name(&doc! { "user": 1.0, "seen": -1 }), "user_1_seen_-1");
    /// ```
    pub fn default_name(key: &Document) -> String {
        let part = |(path, direction): (&String, &Bson)| match direction {
            Bson::Int32(_) | Bson::Int64(_) | Bson::Double(_) => format!("{path}_{direction}"),
            Bson::Decimal128(number) => format!("{path}_{number}"),
            Bson::String(kind) => format!("{path}_{kind}"),
            _ => path.clone(),
        };
        key.iter().map(part).collect::<Vec<_>>().join("_")
    }

    /// Makes it a TTL index: a document is gone `lifetime` after the date in the indexed field.
    ///
    /// The lifetime is whole seconds, and zero means "at that date". Of an array the earliest date
    /// counts, and a document with no BSON date in the field never expires. The index must have
    /// one field, not `_id`, in a collection that is not capped. Any other index of that field
    /// alone must have a different [`partial_filter`](Self::partial_filter).
    pub fn expire_after(self, lifetime: Duration) -> Self {
        Self { lifetime: Some(lifetime), ..self }
    }

    /// Names the index.
    pub fn name(self, name: &str) -> Self {
        self.with("name", name)
    }

    /// Refuses a write that would give two live documents the same key.
    pub fn unique(self, unique: bool) -> Self {
        self.with("unique", unique)
    }

    /// Leaves out documents that have none of the indexed fields.
    pub fn sparse(self, sparse: bool) -> Self {
        self.with("sparse", sparse)
    }

    /// Covers only the documents that match `filter`. Only those expire, or must be unique.
    ///
    /// Indexes with different filters may share a field, each with its own lifetime. The default
    /// name comes from the key alone, so give each of them a [`name`](Self::name).
    pub fn partial_filter(self, filter: Document) -> Self {
        self.with("partialFilterExpression", filter)
    }

    /// Orders and compares its strings, and those in its partial filter, by `collation`. The default
    /// is the collection's. It serves a query's strings only under the same collation. Any but
    /// `"simple"` needs the cargo feature `collation`.
    ///
    /// ```
    /// # use ebbdb::{Code, FindOptions, Index, Store, bson::{Document, doc}};
    /// # let dir = tempfile::tempdir()?;
    /// # let users = Store::open(&dir)?.database("app").collection::<Document>("users");
    /// let any_case = doc! { "locale": "en", "strength": 2 };
    /// users.create_index(Index::new(doc! { "name": 1 }).unique(true).collation(any_case.clone()))?;
    /// users.insert_one(doc! { "name": "ada" })?;
    /// assert_eq!(users.insert_one(doc! { "name": "ADA" }).unwrap_err().code(), Code::DUPLICATE_KEY);
    ///
    /// let options = FindOptions::default().collation(any_case);
    /// assert!(users.find_one_with(doc! { "name": "Ada" }, options)?.is_some());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn collation(self, collation: Document) -> Self {
        self.with("collation", collation)
    }

    /// Keeps the index from queries. It still expires documents and enforces uniqueness.
    pub fn hidden(self, hidden: bool) -> Self {
        self.with("hidden", hidden)
    }

    /// Lets expiry begin while the index is still being built, unless it is unique, and restarts
    /// a build that a crash interrupts. Either way a build blocks no reads or writes, and the call
    /// returns when it is complete.
    pub fn background(self, background: bool) -> Self {
        self.with("background", background)
    }

    fn with(mut self, option: &str, value: impl Into<Bson>) -> Self {
        self.spec.insert(option, value);
        self
    }

    pub(super) fn into_spec(mut self) -> Result<RawDocumentBuf> {
        if let Some(lifetime) = self.lifetime {
            self = self.with("expireAfterSeconds", whole_seconds(lifetime)?);
        }
        encode_request(self.spec)
    }
}

/// Rounding would make documents go earlier or later than the caller asked.
pub(super) fn whole_seconds(lifetime: Duration) -> Result<i32> {
    i32::try_from(lifetime.as_secs()).ok().filter(|_| lifetime.subsec_nanos() == 0).ok_or_else(|| {
        Error::refused(
            Code::CANNOT_CREATE_INDEX,
            format!(
                "a TTL is 0 to 2147483647 whole seconds, not {lifetime:?}. For other deadlines, \
                 store the deadline itself in a new field, and give that field a TTL of zero"
            ),
        )
    })
}
