//! Planning changes to the catalog: collections, their options and their indexes.

use super::batch::Batch;
use crate::storage::catalog::{BuildState, Cap, CollectionDef, EXPIRE_INTO, IndexDef, Namespace};
use crate::storage::ids::{CollectionId, IndexId};
use crate::{Code, Error, Result};
use bson::Document;
use std::sync::Arc;

impl Batch {
    pub fn collection(&self, namespace: &Namespace) -> Option<Arc<CollectionDef>> {
        Some(Arc::clone(&self.view.tables.get(self.view.names.get(namespace)?)?.def))
    }

    /// Creates a collection under a name that is free.
    pub fn create_collection(
        &mut self,
        namespace: Namespace,
        options: Document,
    ) -> Result<Arc<CollectionDef>> {
        self.check_free(&namespace)?;
        let id = CollectionId(self.fresh_id()?);
        self.define(CollectionDef::new(id, namespace, options)?)?;
        self.state.summary.created = Some(id);
        Ok(Arc::clone(&self.view.table(id)?.def))
    }

    /// Gives a collection a name that is free.
    pub fn rename_collection(
        &mut self,
        collection: CollectionId,
        namespace: Namespace,
    ) -> Result<()> {
        self.check_free(&namespace)?;
        self.redefine(collection, |def| def.namespace = namespace)
    }

    /// Replaces a collection's options. They cannot make it capped, or no longer capped.
    pub fn set_options(&mut self, collection: CollectionId, options: Document) -> Result<()> {
        self.redefine(collection, |def| {
            def.cap = def.cap.and(Cap::of(&options).or(def.cap));
            def.options = options;
        })
    }

    /// Replaces the indexes that are recorded and not built.
    pub fn set_unbuilt(&mut self, collection: CollectionId, specs: Vec<Document>) -> Result<()> {
        self.amend(collection, |def| def.unbuilt = specs)
    }

    /// Turns `expireInto` off, and lets what is due expire undelivered.
    pub fn abandon_deliveries(&mut self, collection: CollectionId) -> Result<()> {
        self.amend(collection, |def| drop(def.options.remove(EXPIRE_INTO)))?;
        self.expire_due(collection)
    }

    /// Drops a collection. What has expired in it is delivered first.
    pub fn drop_after_delivery(&mut self, collection: CollectionId) -> Result<()> {
        self.deliver_due(collection, self.witnessed())?;
        self.drop_collection(collection)
    }

    /// As [`Batch::drop_after_delivery`], for a collection whose name another is about to take. Its
    /// watchers hear of that instead.
    pub fn drop_for_rename(&mut self, collection: CollectionId) -> Result<()> {
        self.deliver_due(collection, self.witnessed())?;
        self.drop_unannounced(collection)
    }

    /// Adds an index, for `IndexBuilder::finish` to build once this commit is made.
    pub fn begin_index(&mut self, collection: CollectionId, mut spec: Document) -> Result<IndexId> {
        let empty = self.view.table(collection)?.parts.iter().all(|part| part.len() == 0);
        let empty =
            empty && (!self.state.is_replicated || self.state.summary.created == Some(collection));
        // A background build expires documents before the index has its trees. Where somebody must be
        // told of each, finding them would read whole segments while writers wait.
        let is_watched = self.view.watches(&self.view.table(collection)?.def);
        if self.delivers(collection) || (is_watched && spec.contains_key("expireAfterSeconds")) {
            spec.remove("background");
        }
        let state = if empty { BuildState::Ready } else { BuildState::Building };
        let id = IndexId(self.fresh_id()?);
        let index = Arc::new(IndexDef::new(id, spec, state, self.compile)?);
        self.redefine(collection, |def| def.indexes.push(index)).map(|()| id)
    }

    /// Changes an index's lifetime or whether it is hidden.
    pub fn alter_index(
        &mut self,
        collection: CollectionId,
        index: IndexId,
        spec: Document,
    ) -> Result<()> {
        let old = self.index(collection, index)?;
        let mut new = IndexDef::new(index, spec, old.state, self.compile)?;
        new.is_outdated = old.is_outdated;
        self.replace_index(collection, new)
    }

    pub fn drop_index(&mut self, collection: CollectionId, index: IndexId) -> Result<()> {
        let dropped = self.index(collection, index)?;
        let change = |def: &mut CollectionDef| def.indexes.retain(|other| other.id != index);
        // An index that has expired nothing can be dropped without delivering what is due. That
        // matters because opening a store drops unfinished indexes, and must work while deliveries
        // are stuck.
        if !dropped.is_ready() && !dropped.is_in_force() && self.delivers(collection) {
            return self.amend(collection, change);
        }
        self.redefine(collection, change)
    }

    /// Takes a build on to `state`, unless it has come further.
    pub(in crate::storage) fn advance_build(
        &mut self,
        collection: CollectionId,
        index: IndexId,
        state: BuildState,
    ) -> Result<()> {
        let mut index = self.index(collection, index)?.clone();
        if index.state >= state {
            return Ok(());
        }
        index.state = state;
        self.replace_index(collection, index)
    }

    fn redefine(
        &mut self,
        collection: CollectionId,
        change: impl FnOnce(&mut CollectionDef),
    ) -> Result<()> {
        self.attempt(|batch| {
            // An earlier change in this same commit may have made documents due. No reader has seen
            // those expire, so they need not be made final first. They may also be all of a large
            // collection, which is too much to deliver in this commit.
            let is_again = batch.state.summary.redefined.replace(collection) == Some(collection);
            if !(is_again && batch.delivers(collection)) {
                // What is due is made final before the change, or a longer lifetime or a dropped
                // index would bring it back.
                batch.expire_due(collection)?;
            }
            batch.amend(collection, change)
        })
    }

    /// For a change that cannot bring back what is due.
    fn amend(
        &mut self,
        collection: CollectionId,
        change: impl FnOnce(&mut CollectionDef),
    ) -> Result<()> {
        let mut def = CollectionDef::clone(&self.view.table(collection)?.def);
        change(&mut def);
        def.interpret_options();
        self.define(def)
    }

    fn delivers(&self, collection: CollectionId) -> bool {
        self.view.table(collection).is_ok_and(|table| table.def.expire_into.is_some())
    }

    fn replace_index(&mut self, collection: CollectionId, new: IndexDef) -> Result<()> {
        self.redefine(collection, |def| {
            if let Some(old) = def.indexes.iter_mut().find(|old| old.id == new.id) {
                *old = Arc::new(new);
            }
        })
    }

    fn index(&self, collection: CollectionId, id: IndexId) -> Result<&IndexDef> {
        let index =
            self.view.table(collection)?.def.secondary().iter().find(|index| index.id == id);
        let dropped = || Error::refused(Code::INDEX_NOT_FOUND, "the index has been dropped");
        index.map(|index| &**index).ok_or_else(dropped)
    }

    fn check_free(&self, namespace: &Namespace) -> Result<()> {
        if self.view.names.contains_key(namespace) {
            return Err(Error::refused(
                Code::NAMESPACE_EXISTS,
                format!("{namespace} exists already"),
            ));
        }
        Ok(())
    }

    fn fresh_id(&mut self) -> Result<u32> {
        self.state.summary.grows = true;
        let message = "the store has made 4 billion collections and indexes: dump it, and restore to a new one";
        let id = Some(self.view.next_catalog_id).filter(|&id| id < u32::MAX);
        id.ok_or_else(|| Error::refused(Code::OVERFLOW, message))
    }
}
