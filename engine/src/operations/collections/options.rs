//! A collection's options: what `create` and `collMod` may ask for, and what `listCollections` shows.

use super::time_series::{Bucketing, TIME_SERIES, TimeSeries};
use super::validator::Validation;
use crate::collation::store_in;
use crate::error::{Code, Error, Result};
use crate::operations::EvictionOptions;
use crate::operations::expiry_options::{ExpiryOptions, check_deliveries};
use crate::operations::indexes::series::{self, TTL};
use crate::operations::values::{narrowest, same_document};
use crate::storage::{Batch, CollectionDef, EXPIRE_INTO, Namespace};
use bson::{Document, RawDocumentBuf};
use ebbdb_index::Collation;

const MAX_CAPPED_BYTES: i64 = 1 << 50;

/// The options of a new collection, or a change to them. What is `None` stays as it is.
#[derive(Clone, Copy, Default)]
pub(crate) struct CollectionOptions<'a> {
    /// Only for a new collection.
    pub capped: bool,
    /// Only for a new collection.
    pub collation: Option<&'a Collation>,
    pub limits: CapLimits,
    pub expiry: ExpiryOptions<'a>,
    pub eviction: EvictionOptions,
    pub validation: Validation<'a>,
    /// Only for a new collection.
    pub series: Option<TimeSeries<'a>>,
    pub bucketing: Option<Bucketing<'a>>,
    /// The lifetime in a time series, or `Some(None)` to keep its documents for ever.
    pub expire_after_secs: Option<Option<i64>>,
}

fn invalid<T>(message: &str) -> Result<T> {
    Err(Error::refused(Code::INVALID_OPTIONS, message))
}

impl CollectionOptions<'_> {
    /// Whether it changes nothing that is stored as an option, which a lifetime is not.
    pub fn keeps_stored(self) -> bool {
        self.limits.is_empty()
            && self.expiry.is_empty()
            && self.eviction.is_empty()
            && self.validation.is_empty()
            && self.bucketing.is_none()
    }

    /// What a new collection stores.
    pub(super) fn to_stored(self, namespace: &Namespace) -> Result<Document> {
        let mut options = Document::new();
        if self.capped {
            options.insert("capped", true);
        }
        self.limits.write_into(&mut options)?;
        self.expiry.write_into(namespace, &mut options)?;
        self.eviction.write_into(&mut options)?;
        self.validation.write_into(&mut options)?;
        self.collation.map_or(Ok(()), |collation| store_in(&mut options, collation))?;
        if if self.capped { self.limits.bytes.is_none() } else { !self.limits.is_empty() } {
            return invalid("a capped collection needs both `capped: true` and a `size` in bytes");
        }
        if let Some(series) = self.series {
            self.check_suits_series()?;
            options.insert(TIME_SERIES, series.to_document(self.bucketing.unwrap_or_default())?);
        } else if self.expire_after_secs.is_some() {
            return invalid(
                "`expireAfterSeconds` is an option of an index, not of a collection that is no \
                 time series: leave it out here, and give it to `createIndex` with the field that \
                 holds the date",
            );
        }
        Ok(options)
    }

    fn check_suits_series(self) -> Result<()> {
        if self.capped || !self.validation.is_empty() {
            return invalid("a time series can neither be capped nor have options of validation");
        }
        Ok(())
    }

    /// Changes what `collection` stores.
    pub(in crate::operations) fn apply(
        self,
        batch: &mut Batch,
        collection: &CollectionDef,
    ) -> Result<()> {
        let Self { limits, expiry, eviction, validation, bucketing, .. } = self;
        if collection.cap.is_none() && !limits.is_empty() {
            return invalid("the collection is not capped, so it has no size or `max` to change");
        }
        if TimeSeries::of(collection).is_some() {
            self.check_suits_series()?;
        }
        let mut options = collection.options.clone();
        limits.write_into(&mut options)?;
        expiry.write_into(&collection.namespace, &mut options)?;
        eviction.write_into(&mut options)?;
        validation.write_into(&mut options)?;
        validation.write_defaults_into(&mut options);
        bucketing.map_or(Ok(()), |bucketing| bucketing.write_into(&mut options))?;
        // Documents are equal whatever the order of their fields, which matters in a validator.
        if options == collection.options && limits.is_empty() && validation.is_empty() {
            return Ok(());
        }
        let begins_to_deliver =
            collection.expire_into.is_none() && options.contains_key(EXPIRE_INTO);
        if begins_to_deliver && collection.expiring().any(|(index, _)| !index.is_ready()) {
            return Err(Error::refused(
                Code::BACKGROUND_OPERATION_IN_PROGRESS_FOR_NAMESPACE,
                "a TTL index is still being built: try again when it is ready",
            ));
        }
        if expiry.discard_undelivered {
            batch.abandon_deliveries(collection.id)?;
        }
        batch.set_options(collection.id, options)?;
        check_deliveries(batch, collection.namespace.database())
    }
}

/// The options as `listCollections` shows them.
pub(crate) fn listed_options(collection: &CollectionDef) -> Document {
    with_lifetime(&collection.options, series::lifetime_secs(collection))
}

pub(super) fn with_lifetime(stored: &Document, seconds: Option<i64>) -> Document {
    let mut options = Document::new();
    options.extend(seconds.map(|seconds| (TTL.to_owned(), seconds.into())));
    options.extend(stored.clone());
    options
}

/// Whether two collections' listed options are the same, in whatever order.
pub(super) fn same_options(a: &Document, b: &Document) -> Result<bool> {
    let normal = |options: &Document| {
        let mut options: Vec<_> = options.clone().into_iter().collect();
        options.retain(|(name, value)| name != "max" || value.as_i32() != Some(i32::MAX));
        options.sort_by(|(a, _), (b, _)| a.cmp(b));
        RawDocumentBuf::try_from(&Document::from_iter(options))
    };
    Ok(same_document(&normal(a)?, &normal(b)?))
}

/// The limits of a capped collection, or a change to them.
#[derive(Clone, Copy, Default)]
pub(crate) struct CapLimits {
    pub bytes: Option<i64>,
    /// Zero or less means no limit.
    pub documents: Option<i64>,
}

impl CapLimits {
    pub fn is_empty(self) -> bool {
        self.bytes.is_none() && self.documents.is_none()
    }

    /// Writes the limits into a collection's options, as `listCollections` shows them.
    fn write_into(self, options: &mut Document) -> Result<()> {
        let out_of_range = |message| Err(Error::refused(Code::BAD_VALUE, message));
        match self.bytes {
            Some(bytes @ 1..=MAX_CAPPED_BYTES) => {
                options.insert("size", narrowest(bytes.unsigned_abs()));
            }
            Some(_) => return out_of_range("a capped collection's size is 1 byte to 1 PiB"),
            None => {}
        }
        match self.documents.map(|max| if max <= 0 { Ok(i32::MAX) } else { i32::try_from(max) }) {
            Some(Ok(max)) => drop(options.insert("max", max)),
            Some(Err(_)) => return out_of_range("a capped collection's `max` is below 2147483648"),
            None => {}
        }
        Ok(())
    }
}
