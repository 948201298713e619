//! Creating, listing, changing and dropping indexes, under the TTL rules.

mod alter;
mod conflict;
mod create;
mod preview;
mod spec;
mod undated;
mod unreadable;

pub(crate) use alter::{IndexChange, alter};
pub(crate) use create::create;
pub use preview::TtlPreview;
pub(crate) use preview::{preview_alter, preview_create};
pub(crate) use spec::{IndexSpec, UnknownOptions};
pub(crate) use unreadable::warn_of_unreadable;

use super::Target;
use super::collections::{existing, not_found};
use super::values::same_document;
use crate::error::{Code, Error, Result};
use crate::storage::{CollectionDef, IndexDef, IndexId};
use bson::{Document, RawDocument, RawDocumentBuf};

/// A way to name one index.
#[derive(Clone, Copy)]
pub(crate) enum IndexRef<'a> {
    Name(&'a str),
    Key(&'a RawDocument),
}

impl IndexRef<'_> {
    pub(super) fn names(self, index: &IndexDef) -> bool {
        match self {
            Self::Name(name) => index.name == name,
            Self::Key(key) => {
                RawDocumentBuf::try_from(index.key()).is_ok_and(|own| same_document(&own, key))
            }
        }
    }

    fn find(self, collection: &CollectionDef) -> Result<Option<&IndexDef>> {
        let mut named = collection.indexes.iter().filter(|index| self.names(index));
        match (named.next(), named.next()) {
            (Some(first), Some(second)) => Err(Error::refused(
                Code::AMBIGUOUS_INDEX_KEY_PATTERN,
                format!("{:?} and {:?} both have that key: give a name", first.name, second.name),
            )),
            (only, _) => Ok(only.map(|index| &**index)),
        }
    }
}

/// The specifications of the collection's indexes, `_id_` first.
pub(crate) fn list(target: Target) -> Result<Vec<Document>> {
    target.access.read(|snapshot| {
        let reader = snapshot.table(target.namespace).ok_or_else(|| not_found(target.namespace))?;
        Ok(reader.def().indexes.iter().map(|index| index.spec.clone()).collect())
    })
}

/// Drops the indexes named, or with `None` all but `_id_`, and gives how many there were before.
/// An index that does not exist is no error.
pub(crate) fn drop_indexes(target: Target, which: Option<&[IndexRef]>) -> Result<usize> {
    target.redefine(|batch| {
        let collection = existing(batch, target.namespace)?;
        let mut named = Vec::new();
        for index in which.unwrap_or_default() {
            named.extend(index.find(&collection)?.map(|index| index.id));
        }
        if named.contains(&IndexId::PRIMARY) {
            return Err(Error::refused(Code::INVALID_OPTIONS, "the `_id` index cannot be dropped"));
        }
        for index in collection.indexes.iter().filter(|index| index.id != IndexId::PRIMARY) {
            if which.is_none() || named.contains(&index.id) {
                batch.drop_index(collection.id, index.id)?;
            }
        }
        Ok(collection.indexes.len())
    })
}
