//! The collections that a member keeps for itself. Users cannot make any with such names.

use crate::storage::catalog::{CollectionDef, Namespace};
use crate::storage::engine::Engine;
use crate::storage::ids::Order;
use crate::storage::read::Snapshot;
use crate::storage::stored::{Stored, id_key};
use crate::storage::write::Batch;
use crate::{Code, Error, Result};
use bson::{Document, RawDocumentBuf, doc};
use ebbdb_index::Value;

pub const LOCAL_DATABASE: &str = "local";

#[derive(Clone, Copy, PartialEq)]
pub enum Ledger {
    /// How far the member has come, written by each member as it applies.
    Notes,
    /// Which writes were made, so that a retry makes none twice. They expire.
    Receipts,
}

impl Ledger {
    fn namespace(self) -> Namespace {
        let name = if self == Self::Notes { "system.notes" } else { "system.receipts" };
        Namespace::new(LOCAL_DATABASE, name)
    }

    /// A copy of a store leaves these out, and so belongs to no set.
    pub fn is(def: &CollectionDef) -> bool {
        [Self::Notes, Self::Receipts].iter().any(|ledger| ledger.namespace() == def.namespace)
    }
}

impl Batch {
    /// Stores a document in a ledger, in place of any other with its `_id`.
    pub fn enter(&mut self, ledger: Ledger, entry: Stored) -> Result<()> {
        // A delete has a receipt too, and must work on a full disk.
        self.as_bookkeeping(|batch| batch.enter_now(ledger, entry))
    }

    fn enter_now(&mut self, ledger: Ledger, entry: Stored) -> Result<()> {
        let collection = match self.collection(&ledger.namespace()) {
            Some(collection) => collection.id,
            None => {
                let collection = self.create_collection(ledger.namespace(), Document::new())?.id;
                if ledger == Ledger::Receipts {
                    let key = doc! { "until": 1 };
                    self.begin_index(
                        collection,
                        doc! { "v": 2, "key": key, "name": "until_1", "expireAfterSeconds": 0 },
                    )?;
                }
                collection
            }
        };
        self.restore(collection, entry, Order::default())
    }
}

impl Snapshot {
    pub fn entry(&self, ledger: Ledger, id: Value<'_>) -> Result<Option<RawDocumentBuf>> {
        let Some(reader) = self.table(&ledger.namespace()) else { return Ok(None) };
        Ok(reader.get(&id_key(id))?.map(|found| found.document.to_owned()))
    }
}

impl Engine {
    /// A member that was changed by itself would differ from the others for ever.
    pub(in crate::storage) fn refuse_if_member(&self) -> Result<()> {
        if !self.timeline.view().names.contains_key(&Ledger::Notes.namespace()) {
            return Ok(());
        }
        let message = format!(
            "{} is a member of a replica set: write to it through `ebb serve --replica-set`, open it \
             read-only, or make a store of its own with `ebb backup`",
            self.path().display()
        );
        Err(Error::refused(Code::NOT_WRITABLE_PRIMARY, message))
    }
}
