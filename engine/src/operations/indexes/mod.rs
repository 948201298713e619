//! Creating, listing, changing and dropping indexes, under the TTL rules.

mod alter;
mod conflict;
mod create;
mod outdated;
mod preview;
pub(super) mod series;
mod spec;
mod unbuilt;
mod undated;
mod unreadable;

pub(crate) use alter::{IndexChange, alter};
pub(crate) use create::create;
pub(crate) use outdated::rebuild_outdated;
pub use preview::TtlPreview;
pub(crate) use preview::{preview_alter, preview_create, preview_lifetime};
pub(crate) use spec::{IndexSpec, UnknownOptions};
pub(crate) use unreadable::warn_of_unreadable;

use super::Target;
use super::collections::{TimeSeries, existing, not_found};
use super::values::same_document;
use crate::error::{Code, Error, Result};
use crate::storage::{CollectionDef, IndexDef, PRIMARY_NAME};
use bson::{Document, RawDocument, RawDocumentBuf};
use std::collections::BTreeSet;

/// A way to name one index.
#[derive(Clone, Copy)]
pub(crate) enum IndexRef<'a> {
    Name(&'a str),
    Key(&'a RawDocument),
}

impl IndexRef<'_> {
    pub(super) fn names(self, index: &IndexDef) -> bool {
        self.names_spec(&index.spec) && !series::is_lifetime(index)
    }

    fn names_spec(self, spec: &Document) -> bool {
        match self {
            Self::Name(name) => name_of(spec) == name,
            Self::Key(key) => {
                let own = spec.get_document("key").and_then(RawDocumentBuf::try_from);
                own.is_ok_and(|own| same_document(&own, key))
            }
        }
    }

    /// The specification of the listed index that this names.
    fn find(self, collection: &CollectionDef) -> Result<Option<&Document>> {
        let mut named = listed(collection).filter(|spec| self.names_spec(spec));
        match (named.next(), named.next()) {
            (Some(first), Some(second)) => Err(Error::refused(
                Code::AMBIGUOUS_INDEX_KEY_PATTERN,
                format!(
                    "{:?} and {:?} both have that key: give a name",
                    name_of(first),
                    name_of(second)
                ),
            )),
            (only, _) => Ok(only),
        }
    }

    /// For a hint: refuses an index that is recorded and not built.
    pub(super) fn check_built(self, collection: &CollectionDef) -> Result<()> {
        let Some(spec) = collection.unbuilt.iter().find(|it| self.names_spec(it)) else {
            return Ok(());
        };
        let kind = IndexSpec::of(spec)?.kind().map_or("", unbuilt::Kind::name);
        let name = name_of(spec);
        Err(Error::unsupported(format!(
            "a hint of the `{kind}` index {name:?}, which it records but does not build"
        )))
    }
}

fn name_of(spec: &Document) -> &str {
    spec.get_str("name").unwrap_or_default()
}

/// The specifications of the indexes that users see: `_id_`, the others that are built, and those
/// that are not. As in MongoDB, a time series shows no `_id_`.
pub(crate) fn listed(collection: &CollectionDef) -> impl Iterator<Item = &Document> {
    let built = collection.named_indexes().skip(TimeSeries::of(collection).is_some().into());
    let built = built.filter(|index| !series::is_lifetime(index));
    built.map(|index| &index.spec).chain(&collection.unbuilt)
}

/// The index of a listed specification, unless it is only recorded.
fn built<'a>(collection: &'a CollectionDef, spec: &Document) -> Option<&'a IndexDef> {
    collection.named_indexes().map(|index| &**index).find(|index| index.name == name_of(spec))
}

pub(crate) fn list(target: Target) -> Result<Vec<Document>> {
    target.access.read(|snapshot| {
        let reader = snapshot.table(target.namespace).ok_or_else(|| not_found(target.namespace))?;
        Ok(listed(reader.def()).cloned().collect())
    })
}

/// Drops the indexes named, or with `None` all but `_id_`, and gives how many there were before.
/// An index that does not exist is no error.
pub(crate) fn drop_indexes(target: Target, which: Option<&[IndexRef]>) -> Result<usize> {
    target.redefine(|batch| {
        let collection = existing(batch, target.namespace)?;
        let mut named = BTreeSet::new();
        for index in which.unwrap_or_default() {
            named.extend(index.find(&collection)?.map(name_of));
        }
        let goes = |spec: &&Document| which.is_none() || named.contains(name_of(spec));
        for index in listed(&collection).filter(goes).filter_map(|spec| built(&collection, spec)) {
            if index.name != PRIMARY_NAME {
                batch.drop_index(collection.id, index.id)?;
            } else if which.is_some() {
                let message = "the `_id` index cannot be dropped";
                return Err(Error::refused(Code::INVALID_OPTIONS, message));
            }
        }
        let kept: Vec<_> = collection.unbuilt.iter().filter(|spec| !goes(spec)).cloned().collect();
        if kept.len() < collection.unbuilt.len() {
            batch.set_unbuilt(collection.id, kept)?;
        }
        Ok(listed(&collection).count())
    })
}
