//! Reads that give their whole answer from one snapshot.

use super::search::{Search, context_at};
use super::values::ELEMENT_OVERHEAD_BYTES;
use super::{Selection, Target};
use crate::error::{Code, Error, Result};
use crate::query::{Filter, Projection, ValueSet, distinct_values};
use crate::storage::{Found, Reader, Snapshot, id_key};
use bson::RawDocumentBuf;
use ebbdb_index::{MAX_DOCUMENT_BYTES, OwnedValue, Value, compare};

const DISTINCT_TOO_LARGE: Code = Code(17217);

/// The document with this `_id`.
pub(crate) fn get(target: Target, id: Value) -> Result<Option<RawDocumentBuf>> {
    let key = id_key(id);
    target.access.read(|snapshot| {
        let Some(reader) = snapshot.table(target.namespace) else { return Ok(None) };
        match reader.get(&key)? {
            Some(found) => Ok(Some(found.document.into_owned())),
            None if reader.def().collation.affects(id) => get_collated(reader, snapshot, id),
            None => Ok(None),
        }
    })
}

/// A collection's collation takes other spellings of the `_id` for equal.
#[cold]
#[inline(never)]
fn get_collated(reader: Reader, snapshot: &Snapshot, id: Value) -> Result<Option<RawDocumentBuf>> {
    let selection = Selection::new(Filter::of_id(id.to_owned(), &reader.def().collation));
    let search = Search::new(reader, &selection, context_at(snapshot.now()));
    search.first(|found| Ok(found.document.into_owned()))
}

pub(crate) fn find_one(
    target: Target,
    selection: &Selection,
    projection: Option<&Projection>,
) -> Result<Option<RawDocumentBuf>> {
    target.access.read(|snapshot| {
        let Some(reader) = snapshot.table(target.namespace) else { return Ok(None) };
        let context = context_at(snapshot.now());
        Search::new(reader, selection, context).first(|found| match projection {
            Some(shape) => shape.apply(&found.document, &selection.filter, &context),
            None => Ok(found.document.into_owned()),
        })
    })
}

pub(crate) fn count(target: Target, selection: &Selection) -> Result<u64> {
    let needed = selection.needed().unwrap_or(u64::MAX);
    let matches = target.access.read(|snapshot| {
        let Some(reader) = snapshot.table(target.namespace) else { return Ok(0) };
        // A hinted index may be sparse or partial, and then only its documents count.
        if selection.filter.is_empty() && selection.hint.is_none() {
            return reader.count();
        }
        let search = Search::new(reader, selection, context_at(snapshot.now()));
        let mut matches = 0;
        search.in_any_order(&search.plan()?.path, |_| {
            matches += 1;
            Ok(matches < needed)
        })?;
        Ok(matches)
    })?;
    Ok(matches.min(needed).saturating_sub(selection.skip))
}

/// The different values at `path`, in ascending order.
pub(crate) fn distinct(
    target: Target,
    path: &str,
    selection: &Selection,
) -> Result<Vec<OwnedValue>> {
    target.access.read(|snapshot| {
        let Some(reader) = snapshot.table(target.namespace) else { return Ok(Vec::new()) };
        let search = Search::new(reader, selection, context_at(snapshot.now()));
        let (mut values, mut seen, mut bytes) = (Vec::new(), ValueSet::default(), 0);
        let collation = selection.filter.collation();
        let collect = |found: Found| {
            distinct_values(&found.document, path, &mut |value| {
                if seen.insert(collation.apply(value).as_value()) {
                    bytes += value.payload().len() + ELEMENT_OVERHEAD_BYTES;
                    values.push(value.to_owned());
                }
            });
            if bytes > MAX_DOCUMENT_BYTES {
                return Err(Error::refused(
                    DISTINCT_TOO_LARGE,
                    "the distinct values take more than 16 MiB: narrow the filter, or use `$group`",
                ));
            }
            Ok(true)
        };
        if collation.is_simple() {
            search.in_any_order(&search.plan()?.path, collect)?;
            values.sort_unstable_by(|a, b| compare(a.as_value(), b.as_value()));
        } else {
            // The first of equal strings stands for all, which must not change with a compaction.
            search.each(collect)?;
            values.sort_by_cached_key(|value| collation.key(value.as_value()));
        }
        Ok(values)
    })
}
