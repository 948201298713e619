//! Planning writes of documents: unique keys and expired rivals.

use super::batch::Batch;
use super::events::Happened;
use super::private::Action;
use crate::Result;
use crate::storage::catalog::{BuildState, IndexDef};
use crate::storage::ids::{CollectionId, Order, Seq};
use crate::storage::read::{Found, Reader, Snapshot};
use crate::storage::segment::Scratch;
use crate::storage::valid_document::{ValidDocument, id_key, id_of};
use crate::storage::view::{Located, Table, View};
use bson::{RawDocument, RawDocumentBuf};
use ebbdb_index::{Keys, Value};

/// From this many documents on, an insert asks each segment's filter about all of their `_id`s in
/// turn, which is faster than asking all filters about each.
const MANY_DOCUMENTS: usize = 16;

impl Batch {
    /// Adds a document. If that fails, the batch is as it was.
    pub fn insert(&mut self, collection: CollectionId, valid: ValidDocument) -> Result<()> {
        self.insert_looking(collection, valid, true)
    }

    /// Adds documents in turn, up to the first that fails.
    pub fn insert_all(
        &mut self,
        collection: CollectionId,
        documents: Vec<ValidDocument>,
    ) -> Result<()> {
        if documents.len() < MANY_DOCUMENTS {
            return documents.into_iter().try_for_each(|valid| self.insert(collection, valid));
        }
        let sought: Vec<_> = documents.iter().map(ValidDocument::hashed_id).collect();
        let in_segments = self.view.table(collection)?.in_segments(&sought);
        let mut documents = documents.into_iter().zip(in_segments);
        documents.try_for_each(|(valid, in_segments)| {
            self.insert_looking(collection, valid, in_segments)
        })
    }

    #[inline]
    fn insert_looking(
        &mut self,
        collection: CollectionId,
        valid: ValidDocument,
        in_segments: bool,
    ) -> Result<()> {
        if self.is_private() {
            return self.write_privately(collection, Action::Insert(valid));
        }
        let namespace = || self.view.table(collection).map(|table| &table.def.namespace);
        let event = match self.view.watched {
            None => None,
            Some(_) => self.event(namespace()?, Happened::Inserted, valid.document()),
        };
        self.add(collection, valid, in_segments).map(|()| self.announce(event))
    }

    #[inline]
    fn add(
        &mut self,
        collection: CollectionId,
        valid: ValidDocument,
        in_segments: bool,
    ) -> Result<()> {
        let table = self.view.table(collection)?;
        let locate = if in_segments { Table::locate } else { Table::locate_in_memory };
        let is_new = locate(table, &valid.hashed_id(), Seq::LATEST)?.is_none();
        if is_new && !is_constrained(&self.view, table, &valid) {
            return self.state.put(table, valid, Order::default(), None);
        }
        let snapshot = self.snapshot();
        let reader = reader(&snapshot, collection)?;
        let old =
            if is_new { None } else { reader.table.locate(&valid.hashed_id(), Seq::LATEST)? };
        if old.as_ref().is_some_and(|old| reader.live(old.borrowed()).is_some()) {
            let def = reader.def();
            return Err(def.indexes[0].duplicate(&def.namespace, valid.document(), &valid.id_key));
        }
        self.attempt(|batch| {
            // The old document has ended. As a mere earlier version it would linger until its deadline,
            // which a step back of the clock can put into the future again.
            old.iter().try_for_each(|old| batch.remove_expired(reader, old))?;
            batch.write(reader, valid, None)
        })
    }

    /// Replaces `old`, which has the same `_id`. If that fails, the batch is as it was.
    ///
    /// `reader` is of this batch's snapshot, and has found `old` since the batch last wrote.
    pub fn replace(
        &mut self,
        reader: Reader<'_>,
        old: &Found<'_>,
        valid: ValidDocument,
    ) -> Result<()> {
        self.overwrite(reader, old, valid, None)
    }

    /// As [`Batch::replace`], for a change to some of its fields. If a watcher may hear of it,
    /// `describe` is given the new version, and makes MongoDB's `updateDescription`.
    #[inline]
    pub fn update(
        &mut self,
        reader: Reader<'_>,
        old: &Found<'_>,
        valid: ValidDocument,
        describe: impl FnOnce(&RawDocument) -> RawDocumentBuf,
    ) -> Result<()> {
        let may_be_heard = self.is_private() || self.view.watches(reader.def());
        let description = may_be_heard.then(|| describe(valid.document()));
        self.overwrite(reader, old, valid, description)
    }

    /// `description` says which fields have changed, unless the document was replaced as a whole.
    pub(super) fn overwrite(
        &mut self,
        reader: Reader<'_>,
        old: &Found<'_>,
        valid: ValidDocument,
        description: Option<RawDocumentBuf>,
    ) -> Result<()> {
        if self.is_private() {
            return self.write_privately(reader.def().id, Action::Replace(valid, description));
        }
        let happened = description.as_deref().map_or(Happened::Replaced, Happened::Updated);
        let event = self.event(&reader.def().namespace, happened, valid.document());
        if self.revokes_by_clock(reader.def(), &valid) {
            return self.replace_and_end(reader, old, valid, event);
        }
        if is_constrained(&self.view, reader.table, &valid) {
            self.attempt(|batch| batch.write(reader, valid, Some(&old.located())))?;
        } else {
            self.state.put(reader.table, valid, Order::default(), Some(&old.located()))?;
        }
        self.announce(event);
        Ok(())
    }

    /// Deletes `old`, which was found as for [`Batch::replace`].
    pub fn remove(&mut self, reader: Reader<'_>, old: &Found<'_>) -> Result<()> {
        if self.is_private() {
            let id = id_key(id_of(&old.document));
            return self.write_privately(reader.def().id, Action::Delete(id));
        }
        self.state.delete(reader.table, &old.located())?;
        self.announce(self.event(&reader.def().namespace, Happened::Deleted, &old.document));
        Ok(())
    }

    /// Deletes the live document with this `_id`, and says whether there was one.
    pub fn delete(&mut self, collection: CollectionId, id: Value<'_>) -> Result<bool> {
        let snapshot = self.snapshot();
        let reader = reader(&snapshot, collection)?;
        let Some(old) = reader.get(&id_key(id))? else { return Ok(false) };
        self.remove(reader, &old).map(|()| true)
    }

    /// Stores a version in the place of `old`, if its keys allow that.
    pub(super) fn write(
        &mut self,
        reader: Reader<'_>,
        valid: ValidDocument,
        old: Option<&Located<'_>>,
    ) -> Result<()> {
        let (table, def) = (reader.table, reader.def());
        let mut keys = std::mem::take(&mut self.state.keys);
        for index in def.secondary().iter().filter(|index| constrains(index, &valid)) {
            index.keys(valid.document(), &mut keys)?;
            if index.unique && index.state >= BuildState::Checking {
                self.claim(reader, index, &keys, &valid, old)?;
            }
        }
        self.state.keys = keys;

        let order = match (def.cap, old) {
            (None, _) => self.number(def, &valid)?,
            (Some(_), Some(old)) => old.record.order,
            (Some(_), None) => {
                self.evict_for(reader, valid.document().as_bytes().len() as u64)?;
                table.next_order()
            }
        };
        self.state.put(table, valid, order, old)
    }

    /// Makes sure that no document but `own` holds any of `keys`.
    fn claim(
        &mut self,
        reader: Reader<'_>,
        index: &IndexDef,
        keys: &Keys,
        valid: &ValidDocument,
        own: Option<&Located<'_>>,
    ) -> Result<()> {
        index.check_current()?;
        let (own, scratch) = (own.map(|own| (own.part, own.position)), &mut Scratch::default());
        for key in keys.iter() {
            reader.each_holder(index, key, own, scratch, |holder| {
                if reader.live(holder.borrowed()).is_some() {
                    return Err(index.duplicate(&reader.def().namespace, valid.document(), key));
                }
                // The key is free only because its holder has expired, so this commit also deletes the
                // holder. Otherwise a crash and an earlier clock would leave two live documents with
                // the key.
                self.remove_expired(reader, &holder).map(|()| true)
            })?;
        }
        Ok(())
    }
}

pub(super) fn reader(snapshot: &Snapshot, collection: CollectionId) -> Result<Reader<'_>> {
    snapshot.table_by_id(collection).ok_or_else(crate::storage::view::dropped)
}

/// Whether a write has to look at a document's keys for this index.
pub(super) fn constrains(index: &IndexDef, valid: &ValidDocument) -> bool {
    index.unique || index.might_refuse(valid.document())
}

#[inline]
fn is_constrained(view: &View, table: &Table, valid: &ValidDocument) -> bool {
    table.def.cap.is_some()
        || view.limits.cover(&table.def)
        || table.def.secondary().iter().any(|index| constrains(index, valid))
}
