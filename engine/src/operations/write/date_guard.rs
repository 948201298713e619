//! Refusing a serde value that would never expire because its date is not a BSON date, or does not
//! have the name that the TTL index knows it by.
//!
//! chrono writes a string, time an array of integers and `SystemTime` a subdocument, `rename_all`
//! changes every name, and each compiles and stores without complaint. Plain documents are not
//! refused: their writer chose the types and the names.

use super::undated;
use crate::error::{Code, Error, Result};
use crate::operations::collections::{TimeSeries, validate};
use crate::operations::expiry_options::{admit, check_deliverable};
use crate::operations::no_deadline::path_of;
use crate::operations::spelling::{self, Misspelling};
use crate::query::Context;
use crate::storage::{CollectionDef, IndexDef};
use bson::spec::ElementType;
use bson::{Bson, Document, RawDocument};
use ebbdb_index::{Value, field};

/// What a caller's documents are checked for, besides what their collection asks of all.
#[derive(Clone, Copy, Default)]
pub(crate) struct DateGuard {
    /// The Rust type that the documents were serialized from, if any.
    pub type_name: Option<&'static str>,
    pub bypasses_validator: bool,
    /// A restore makes the indexes after the documents, so `requireExpiry` waits for a TTL index.
    pub indexes_follow: bool,
}

impl DateGuard {
    pub fn for_type<T>() -> Self {
        Self { type_name: Some(std::any::type_name::<T>()), ..Self::default() }
    }

    /// MongoDB's `bypassDocumentValidation`. It lifts no other check.
    pub fn bypassing_validator(self, bypasses_validator: bool) -> Self {
        Self { bypasses_validator, ..self }
    }

    /// Also applies the collection's own options, so every version that a user writes passes here.
    /// `before` is the version that it replaces.
    #[inline]
    pub(in crate::operations) fn check(
        self,
        collection: &CollectionDef,
        document: &RawDocument,
        before: Option<&RawDocument>,
        context: &Context,
    ) -> Result<()> {
        if collection.has_schema {
            match TimeSeries::of(collection) {
                Some(series) => series.admit(document)?,
                None if self.bypasses_validator => {}
                None => validate(collection, document, before, context)?,
            }
        }
        if self.indexes_follow && ttl_indexes(collection).next().is_none() {
            return check_deliverable(collection, document);
        }
        let Some(type_name) = self.type_name else {
            return admit(collection, document).map(|()| undated::warn_once(collection, document));
        };
        for index in ttl_indexes(collection) {
            if let Some(kind) = wrong_type(index, document) {
                return Err(never_expires(type_name, path_of(index), &index.name, kind));
            }
            if let Some(misspelling) = wrong_name(collection, index, document) {
                return Err(misnamed(type_name, &index.name, &misspelling));
            }
        }
        admit(collection, document)
    }
}

pub(super) fn ttl_indexes(collection: &CollectionDef) -> impl Iterator<Item = &IndexDef> {
    collection.indexes.iter().map(|index| &**index).filter(|index| index.ttl.is_some())
}

/// What `document` has in place of the date that `index` wants of it.
#[inline]
pub(super) fn wrong_type(index: &IndexDef, document: &RawDocument) -> Option<ElementType> {
    misfit(Value::of_document(document), Some(path_of(index))).filter(|_| index.covers(document))
}

/// A name that keeps `index` from dating `document`: with the index's own spellings, the partial
/// filter would match and the field would hold something. Leaving the field out is no mistake.
fn wrong_name<'a>(
    collection: &CollectionDef,
    index: &'a IndexDef,
    document: &'a RawDocument,
) -> Option<Misspelling<'a>> {
    if index.date(document).is_some() {
        return None;
    }
    let mut paths = Paths::from_elem(path_of(index), 1);
    index.partial().into_iter().for_each(|filter| add_paths(filter, &mut paths));
    let misspelling = paths.iter().find_map(|path| Misspelling::find(document, path))?;
    // While names are being changed, each spelling may have an index of its own.
    let has_own_index = |other: &IndexDef| {
        path_of(other).split('.').any(|name| name == misspelling.found)
            && other.date(document).is_some()
    };
    if ttl_indexes(collection).any(has_own_index) {
        return None;
    }
    let mended = spelling::mend(document, &paths);
    (index.date(&mended).is_some() || wrong_type(index, &mended).is_some()).then_some(misspelling)
}

type Paths<'a> = smallvec::SmallVec<[&'a str; 4]>;

/// Adds the paths that a partial filter tests.
fn add_paths<'a>(filter: &'a Document, paths: &mut Paths<'a>) {
    for (name, test) in filter {
        if name.starts_with('$') {
            let clauses = test.as_array().into_iter().flatten().filter_map(Bson::as_document);
            clauses.for_each(|clause| add_paths(clause, paths));
        } else {
            paths.push(name);
        }
    }
}

/// The type of a value at `path` below `value` that is not a date, an array of dates or null.
fn misfit(value: Value, path: Option<&str>) -> Option<ElementType> {
    let fits = |value: Value| matches!(value.kind(), ElementType::DateTime | ElementType::Null);
    let Some(path) = path else {
        let all_fit = value.as_array().map_or(fits(value), |mut all| all.all(|(_, one)| fits(one)));
        return (!all_fit).then(|| value.kind());
    };
    let (name, rest) = path.split_once('.').map_or((path, None), |(name, rest)| (name, Some(rest)));
    if let Some(document) = value.as_document() {
        return misfit(field(document, name)?, rest);
    }
    value.as_array()?.find_map(|(position, element)| match element.as_document() {
        _ if position == name.as_bytes() => misfit(element, rest),
        Some(_) => misfit(element, Some(path)),
        None => None,
    })
}

fn misnamed(type_name: &str, index: &str, Misspelling { wanted, found }: &Misspelling) -> Error {
    Error::refused(
        Code::DOCUMENT_VALIDATION_FAILURE,
        format!(
            "this `{type_name}` would not expire: the TTL index {index:?} looks for {wanted:?}, \
             and that field serializes as {found:?}. Give it `#[serde(rename = {wanted:?}, alias = \
             {found:?})]`. `ebb inspect DIR ttl` finds the documents that are stored already"
        ),
    )
}

fn never_expires(type_name: &str, path: &str, index: &str, kind: ElementType) -> Error {
    Error::refused(
        Code::DOCUMENT_VALIDATION_FAILURE,
        format!(
            "this `{type_name}` would never expire: the TTL index {index:?} needs a BSON date in \
             {path:?}, and that field serializes as {kind:?}. Declare it as `bson::DateTime` \
             (`DateTime::from_system_time(value.into())` converts chrono, time and `SystemTime` \
             values), or serialize it with a converter from `bson::serde_helpers::datetime` (for \
             chrono and time, enable ebbdb's feature `chrono` or `time`)"
        ),
    )
}
