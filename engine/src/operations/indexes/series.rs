//! The indexes of a time series.
//!
//! Its `expireAfterSeconds` is a TTL index on the time field, so that expiry has one mechanism. That
//! index is not listed and cannot be named, or a mapper that drops the indexes which its schema lacks
//! would drop the lifetime.

use super::IndexSpec;
use super::unbuilt::Kind;
use crate::collation::store_in;
use crate::error::{Code, Error, Result};
use crate::operations::collections::TimeSeries;
use crate::storage::{Batch, CollectionDef, IndexDef, IndexId};
use bson::{Bson, Document, doc};

pub(in crate::operations) const TTL: &str = "expireAfterSeconds";
const NAME: &str = "_time_";
/// In a specification. Users cannot give this option.
const MARK: &str = "timeseries";

fn invalid<T>(message: &str) -> Result<T> {
    Err(Error::refused(Code::INVALID_OPTIONS, message))
}

/// Whether `index` holds the lifetime of a time series.
pub(super) fn is_lifetime(index: &IndexDef) -> bool {
    index.spec.contains_key(MARK)
}

fn lifetime_index(collection: &CollectionDef) -> Option<&IndexDef> {
    collection.indexes.iter().map(|index| &**index).find(|index| is_lifetime(index))
}

/// The `expireAfterSeconds` of a time series, once it is in force.
pub(in crate::operations) fn lifetime_secs(collection: &CollectionDef) -> Option<i64> {
    let index = lifetime_index(collection).filter(|index| index.is_ready())?;
    index.spec.get_i32(TTL).ok().map(i64::from)
}

/// The index that gives the documents of `collection` this lifetime.
pub(super) fn lifetime_spec(collection: &CollectionDef, seconds: i64) -> Result<Document> {
    let key = doc! { series_of(collection)?.time_field: 1 };
    let Some(seconds) = i32::try_from(seconds).ok().filter(|seconds| *seconds >= 0) else {
        return invalid("`expireAfterSeconds` must be a number from 0 to 2147483647");
    };
    let mut spec = doc! { "v": 2, "key": key, "name": NAME, TTL: seconds, MARK: true };
    store_in(&mut spec, &collection.collation).map(|()| spec)
}

fn series_of(collection: &CollectionDef) -> Result<TimeSeries<'_>> {
    TimeSeries::of(collection).map_or_else(
        || {
            invalid(
                "`expireAfterSeconds` is an option of an index, not of a collection that is no \
                 time series: put it inside `index`, beside the `name` of the index whose \
                 documents are to expire",
            )
        },
        Ok,
    )
}

/// Changes the lifetime of a time series. Gives the index, if that must now be built.
pub(super) fn set_lifetime(
    batch: &mut Batch,
    collection: &CollectionDef,
    seconds: Option<i64>,
) -> Result<Option<IndexId>> {
    series_of(collection)?;
    let spec = seconds.map(|seconds| lifetime_spec(collection, seconds)).transpose()?;
    match (lifetime_index(collection), spec) {
        (None, None) => {}
        (None, Some(spec)) => return batch.begin_index(collection.id, spec).map(Some),
        (Some(index), None) => batch.drop_index(collection.id, index.id)?,
        (Some(index), Some(spec)) if spec == index.spec => {
            return Ok((!index.is_ready()).then_some(index.id));
        }
        (Some(index), Some(spec)) => {
            super::alter::check_ready(index)?;
            batch.alter_index(collection.id, index.id, spec)?;
        }
    }
    Ok(None)
}

/// Gives a time series that this commit has made its indexes. It is empty, so they are complete.
pub(in crate::operations) fn begin(
    batch: &mut Batch,
    collection: &CollectionDef,
    seconds: Option<i64>,
) -> Result<()> {
    if let TimeSeries { time_field, meta_field: Some(meta_field) } = series_of(collection)? {
        let key = doc! { meta_field: 1, time_field: 1 };
        let name = format!("{meta_field}_1_{time_field}_1");
        let mut spec = doc! { "v": 2, "key": key, "name": name };
        store_in(&mut spec, &collection.collation)?;
        batch.begin_index(collection.id, spec)?;
    }
    set_lifetime(batch, collection, seconds).map(drop)
}

/// Refuses an index that `collection` cannot have because it is a time series.
pub(super) fn check_suits(collection: &CollectionDef, index: &IndexSpec) -> Result<()> {
    let Some(TimeSeries { time_field, meta_field }) = TimeSeries::of(collection) else {
        return Ok(());
    };
    if index.unique || index.kind() == Some(Kind::Text) {
        return invalid("a time series can have neither a unique index nor a text index");
    }
    if index.name == NAME {
        return invalid("in a time series the index name `_time_` is reserved: choose another");
    }
    let filter = index.partial.as_ref().map(Document::try_from).transpose()?;
    let is_by_meta = filter.zip(meta_field).is_some_and(|(it, meta)| tests_only(&it, meta));
    if index.expire_after_secs.is_some()
        && !(is_by_meta && index.single_field() == Some(time_field.as_bytes()))
    {
        return invalid(
            "a TTL index of a time series is on its time field, and has a \
             `partialFilterExpression` on its `metaField`. To expire all its documents, give \
             `expireAfterSeconds` to `create` or `collMod`",
        );
    }
    Ok(())
}

fn tests_only(filter: &Document, field: &str) -> bool {
    !filter.is_empty()
        && filter.iter().all(|(path, test)| match test {
            Bson::Array(clauses) if path.starts_with('$') => {
                clauses.iter().filter_map(Bson::as_document).all(|it| tests_only(it, field))
            }
            _ => path.split('.').next() == Some(field),
        })
}
