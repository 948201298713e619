//! Reading and writing the collections that a store keeps for itself.

use super::batch::Batch;
use crate::Result;
use crate::storage::ids::{CollectionId, Order};
use crate::storage::read::Snapshot;
use crate::storage::system_collections::SystemCollection;
use crate::storage::valid_document::{ValidDocument, id_key};
use bson::{Document, RawDocumentBuf, doc};
use ebbdb_index::Value;

impl SystemCollection {
    pub fn get(self, snapshot: &Snapshot, id: Value<'_>) -> Result<Option<RawDocumentBuf>> {
        let Some(reader) = snapshot.table(&self.namespace()) else { return Ok(None) };
        Ok(reader.get(&id_key(id))?.map(|found| found.document.into_owned()))
    }

    /// Stores a document in place of any other with its `_id`.
    pub fn put(self, batch: &mut Batch, entry: ValidDocument) -> Result<()> {
        // A delete has a receipt and an event too, and must work on a full disk.
        batch.using_reserve(|batch| {
            let collection = self.existing_or_new(batch)?;
            batch.restore(collection, entry, Order::default())
        })
    }

    pub(super) fn existing_or_new(self, batch: &mut Batch) -> Result<CollectionId> {
        if let Some(collection) = batch.collection(&self.namespace()) {
            return Ok(collection.id);
        }
        let collection = batch.create_collection(self.namespace(), Document::new())?.id;
        if self.quotes() {
            let key = doc! { "until": 1 };
            let index = doc! { "v": 2, "key": key, "name": "until_1", "expireAfterSeconds": 0 };
            batch.begin_index(collection, index)?;
        }
        Ok(collection)
    }
}
