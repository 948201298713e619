//! The collections that a member of a replica set keeps for itself. Users cannot make any with
//! such names.

use super::catalog::{CollectionDef, Namespace};
use super::ids::{CollectionId, Order};
use super::read::Snapshot;
use super::valid_document::{ValidDocument, id_key};
use super::write::Batch;
use crate::Result;
use bson::{Document, RawDocumentBuf, doc};
use ebbdb_index::Value;

pub const LOCAL_DATABASE: &str = "local";

#[derive(Clone, Copy, PartialEq)]
pub enum SystemCollection {
    /// How far the member has come, written by each member as it applies.
    Notes,
    /// Which writes were made, so that a retry makes none twice. They expire.
    Receipts,
}

impl SystemCollection {
    pub(super) fn namespace(self) -> Namespace {
        let name = if self == Self::Notes { "system.notes" } else { "system.receipts" };
        Namespace::new(LOCAL_DATABASE, name)
    }

    /// Whether `def` is one of them. A copy of a store leaves these out, and so belongs to no set.
    pub fn is(def: &CollectionDef) -> bool {
        def.namespace.database() == LOCAL_DATABASE
            && [Self::Notes, Self::Receipts]
                .iter()
                .any(|system| system.namespace() == def.namespace)
    }

    pub fn get(self, snapshot: &Snapshot, id: Value<'_>) -> Result<Option<RawDocumentBuf>> {
        let Some(reader) = snapshot.table(&self.namespace()) else { return Ok(None) };
        Ok(reader.get(&id_key(id))?.map(|found| found.document.into_owned()))
    }

    /// Stores a document in place of any other with its `_id`.
    pub fn put(self, batch: &mut Batch, entry: ValidDocument) -> Result<()> {
        // A delete has a receipt too, and must work on a full disk.
        batch.using_reserve(|batch| {
            let collection = match batch.collection(&self.namespace()) {
                Some(collection) => collection.id,
                None => self.create(batch)?,
            };
            match self {
                Self::Notes => batch.restore_note(collection, entry),
                Self::Receipts => batch.restore(collection, entry, Order::default()),
            }
        })
    }

    fn create(self, batch: &mut Batch) -> Result<CollectionId> {
        let collection = batch.create_collection(self.namespace(), Document::new())?.id;
        if self == Self::Receipts {
            let key = doc! { "until": 1 };
            let index = doc! { "v": 2, "key": key, "name": "until_1", "expireAfterSeconds": 0 };
            batch.begin_index(collection, index)?;
        }
        Ok(collection)
    }
}
