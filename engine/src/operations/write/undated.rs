//! Logging the plain documents that will never expire because their TTL field holds no date.
//!
//! MongoDB stores them too, so the write succeeds and this line is all that its author gets. It comes
//! once in a process for each collection, field and type, and quotes nothing from the document.

use super::date_guard::{ttl_indexes, wrong_type};
use crate::operations::no_deadline::path_of;
use crate::storage::{CollectionDef, IndexDef};
use bson::RawDocument;
use bson::spec::ElementType;
use parking_lot::Mutex;
use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use tracing::Level;

/// Their hashes take about a megabyte.
const MAX_KINDS: usize = 65_536;

static LOGGED: Mutex<Kinds> = Mutex::new(Kinds(BTreeSet::new()));

struct Kinds(BTreeSet<u64>);

impl Kinds {
    /// Whether `kind` is to be logged. At the limit nothing more is.
    fn admit(&mut self, kind: impl Hash) -> bool {
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(kind);
        self.0.len() < MAX_KINDS && self.0.insert(hash)
    }
}

#[inline]
pub(super) fn warn_once(collection: &CollectionDef, document: &RawDocument) {
    // Without a listener the one line would be used up.
    if !tracing::enabled!(Level::WARN) {
        return;
    }
    for index in ttl_indexes(collection) {
        if let Some(holds) = in_place_of_date(collection, index, document) {
            warn(collection, path_of(index), holds);
        }
    }
}

/// In words, what `document` has where `index` wants a date, unless another index expires it.
#[inline]
pub(in crate::operations) fn in_place_of_date(
    collection: &CollectionDef,
    index: &IndexDef,
    document: &RawDocument,
) -> Option<&'static str> {
    let kind = wrong_type(index, document)?;
    ttl_indexes(collection).all(|any| any.date(document).is_none()).then(|| in_words(kind))
}

#[cold]
fn warn(collection: &CollectionDef, field: &str, holds: &str) {
    let mut logged = LOGGED.lock();
    let (is_new, is_full) =
        (logged.admit((&collection.namespace, field, holds)), logged.0.len() == MAX_KINDS);
    drop(logged);
    if is_new {
        tracing::warn!(
            collection = collection.namespace.to_string(),
            field,
            holds,
            "a document will never expire, because its TTL field holds no date: write a BSON \
             date. `ebb inspect DIR ttl` finds all such documents"
        );
    }
    if is_new && is_full {
        tracing::warn!("no more kinds of documents that never expire will be logged");
    }
}

fn in_words(kind: ElementType) -> &'static str {
    use ElementType::{Decimal128, Double, Int32, Int64};
    match kind {
        ElementType::String => "a string",
        Int32 | Int64 | Double | Decimal128 => "a number",
        ElementType::Timestamp => "a timestamp",
        ElementType::Array => "an array without a date",
        ElementType::EmbeddedDocument => "a subdocument",
        _ => "another type",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_is_admitted_once_up_to_the_limit() {
        let mut kinds = Kinds(BTreeSet::new());
        assert!(kinds.admit(0_usize) && !kinds.admit(0_usize));
        assert_eq!((1..MAX_KINDS + 9).filter(|kind| kinds.admit(kind)).count(), MAX_KINDS - 1);
        assert_eq!(kinds.0.len(), MAX_KINDS);
    }
}
