//! A collection's definition as it is stored.

use super::{BuildState, CollectionDef, Compile, IndexDef, Namespace, malformed, whole_number};
use crate::Result;
use crate::storage::ids::{CollectionId, FIRST_CATALOG_ID, IndexId};
use bson::{Bson, Document, RawDocument, RawDocumentBuf, doc};
use std::mem::take;
use std::sync::Arc;

/// In the entry of an index with a collation: the version of the sort keys that order its trees.
const KEYS_VERSION: &str = "keysVersion";
/// Stands for the version once the trees may have been written with several.
const MIXED_VERSIONS: &str = "mixed";

/// The most levels in an encoded [`CollectionDef`]. Format 1 has index specifications as deep as a
/// request may be, 110 levels, and they lie three levels down.
const MAX_ENTRY_DEPTH: usize = ebbdb_index::MAX_DEPTH + 13;

/// The one check of an entry's bytes, made both before they are written and when they are read.
fn readable(entry: &[u8]) -> Result<&RawDocument> {
    Ok(ebbdb_index::validate_within(entry, usize::MAX, MAX_ENTRY_DEPTH)?)
}

impl CollectionDef {
    /// The form that the log, the manifest and segments hold.
    ///
    /// It refuses what [`CollectionDef::decode`] would, since one such entry keeps the whole store
    /// from opening. Beyond [`readable`], decoding only repeats the constructors that made `self`.
    pub(in crate::storage) fn encode(&self) -> Result<RawDocumentBuf> {
        let indexes = self.secondary().iter().map(|index| {
            let mut entry = doc! { "id": i64::from(index.id.0), "state": index.state as i32, "spec": &index.spec };
            if let Some(version) = index.keys_version() {
                entry.insert(KEYS_VERSION, if index.is_outdated { MIXED_VERSIONS } else { &version });
            }
            entry
        });
        let mut entry = doc! {
            "id": i64::from(self.id.0),
            "database": self.namespace.database(),
            "collection": self.namespace.collection(),
            "options": &self.options,
            "indexes": indexes.collect::<Vec<_>>(),
        };
        if !self.unbuilt.is_empty() {
            entry.insert("unbuilt", &self.unbuilt);
        }
        let entry = RawDocumentBuf::try_from(&entry)?;
        readable(entry.as_bytes())?;
        Ok(entry)
    }

    pub(in crate::storage) fn decode(bytes: &[u8], compile: Compile) -> Result<Self> {
        // The options and specifications are taken out of it, which is much quicker than cloning them.
        let mut entry = Document::try_from(readable(bytes)?)?;
        let id = |entry: &Document| {
            let id = whole_number(entry.get("id")).and_then(|id| u32::try_from(id).ok());
            id.filter(|&id| id >= FIRST_CATALOG_ID).ok_or_else(|| malformed("id"))
        };
        let namespace = Namespace::new(entry.get_str("database")?, entry.get_str("collection")?);
        let options = take(entry.get_document_mut("options")?);
        let mut def = Self::new(CollectionId(id(&entry)?), namespace, options)?;
        for index in entry.get_array_mut("indexes")? {
            let index = index.as_document_mut().ok_or_else(|| malformed("index"))?;
            let states = [BuildState::Building, BuildState::Checking, BuildState::Ready];
            let state = whole_number(index.get("state")).and_then(|n| states.get(n as usize));
            let state = *state.ok_or_else(|| malformed("build state"))?;
            let spec = take(index.get_document_mut("spec")?);
            let mut decoded = IndexDef::new(IndexId(id(index)?), spec, state, compile)?;
            let stored_version = index.get(KEYS_VERSION).and_then(Bson::as_str);
            decoded.is_outdated = decoded.keys_version().as_deref() != stored_version;
            def.indexes.push(Arc::new(decoded));
        }
        for spec in entry.get("unbuilt").and_then(Bson::as_array).into_iter().flatten() {
            def.unbuilt.push(spec.as_document().ok_or_else(|| malformed("index"))?.clone());
        }
        Ok(def)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Code, Error};

    #[test]
    fn a_definition_is_encoded_only_if_it_can_be_decoded() {
        let round_trip = |levels| {
            let options = (1..levels).fold(doc! {}, |inner, _| doc! { "a": inner });
            let id = CollectionId(FIRST_CATALOG_ID);
            let entry =
                CollectionDef::new(id, Namespace::new("d", "c"), options.clone())?.encode()?;
            let decoded = CollectionDef::decode(entry.as_bytes(), |_, _| Err(malformed("filter")));
            assert_eq!(decoded.unwrap().options, options);
            Ok::<_, Error>(())
        };
        round_trip(MAX_ENTRY_DEPTH - 1).unwrap();
        assert_eq!(round_trip(MAX_ENTRY_DEPTH).unwrap_err().code(), Code::OVERFLOW);
    }
}
