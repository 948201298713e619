//! Building indexes while reads and writes go on.
//!
//! From the commit that adds an index, every new segment gets its tree. The build rewrites the
//! older ones, looks for duplicates across all of them, and then commits the index as ready.

use crate::storage::catalog::{BuildState, IndexDef};
use crate::storage::engine::Engine;
use crate::storage::ids::{CollectionId, IndexId};
use crate::storage::part::Part;
use crate::storage::tuning::Pause;
use crate::storage::view::Table;
use crate::storage::write::{Batch, Caller};
use crate::{Code, Error, Result};
use ebbdb_index::{Direction, KeyRange};
use std::sync::Arc;

impl Engine {
    /// Builds those of `indexes` that are not ready. All become ready, or all are dropped.
    pub fn finish_indexes(&self, collection: CollectionId, indexes: &[IndexId]) -> Result<()> {
        self.build(collection, indexes).inspect_err(|error| {
            // What this cannot drop, and what closing interrupts, the next opening sees to.
            if !matches!(error, Error::Closed) && !error.is_handover() {
                let _ = self.commit(Caller::Maintenance, |batch| {
                    drop_unfinished(batch, collection, indexes)
                });
            }
        })
    }

    /// Finishes builds that have lost their caller. The outer failure is worth another attempt. The
    /// inner one is an index's refusal of a document: that index has been dropped.
    pub fn resume(&self, builds: &[(CollectionId, IndexId)]) -> Result<Result<()>> {
        let outcomes: Vec<_> =
            builds.iter().map(|&(collection, index)| self.resume_one(collection, index)).collect();
        outcomes.into_iter().try_fold(Ok(()), |refused, outcome| Ok(refused.and(outcome?)))
    }

    fn resume_one(&self, collection: CollectionId, index: IndexId) -> Result<Result<()>> {
        match self.build(collection, &[index]) {
            Err(error) if error.code() == Code::INDEX_BUILD_ABORTED => Ok(Ok(())),
            Err(error) if error.is_handover() => Err(error),
            // Only the documents can doom it. After trouble with the disk it is tried again.
            Err(refusal @ (Error::Refused { .. } | Error::DuplicateKey(_))) => {
                let def = self.timeline.view().table(collection).map(|t| Arc::clone(&t.def));
                self.abandon(&[(collection, index)])?;
                if let Ok(def) = &def
                    && let Some(dropped) = def.index(index)
                {
                    self.health.note_dropped_index(&def.namespace, &dropped.name, &refusal);
                }
                Ok(Err(refusal))
            }
            outcome => outcome.map(Ok),
        }
    }

    pub fn background_builds(&self) -> Vec<(CollectionId, IndexId)> {
        self.unfinished(|index| index.background)
    }

    pub fn foreground_builds(&self) -> Vec<(CollectionId, IndexId)> {
        self.unfinished(|index| !index.background)
    }

    /// Drops unfinished indexes. No caller was told that they exist.
    pub(in crate::storage) fn abandon(&self, builds: &[(CollectionId, IndexId)]) -> Result<()> {
        builds.iter().try_for_each(|&(collection, index)| {
            self.commit(Caller::Maintenance, |batch| drop_unfinished(batch, collection, &[index]))
        })
    }

    pub(in crate::storage) fn unfinished(
        &self,
        wanted: impl Fn(&IndexDef) -> bool,
    ) -> Vec<(CollectionId, IndexId)> {
        let view = self.timeline.view();
        let indexes = view
            .tables
            .values()
            .flat_map(|table| table.def.indexes.iter().map(|i| (table.def.id, i)));
        indexes
            .filter(|(_, index)| !index.is_ready() && wanted(index))
            .map(|(id, index)| (id, index.id))
            .collect()
    }

    fn build(&self, collection: CollectionId, ids: &[IndexId]) -> Result<()> {
        if self.pending(collection, ids)?.is_empty() {
            return Ok(());
        }
        // Documents in the memtables were never checked against the new indexes.
        self.flush()?;
        loop {
            self.config.tuning.at(Pause::Building);
            self.pending(collection, ids)?;
            // A document that has expired must not fail the build.
            self.deliver_all(collection)?;
            self.expire_in_place()?;
            let Some(refusals) = self.add_trees(collection, ids)? else { break };
            if let Some((_, refusal)) = refusals.into_iter().find(|(id, _)| ids.contains(id)) {
                return Err(refusal);
            }
        }
        let unique: Vec<_> =
            self.pending(collection, ids)?.into_iter().filter(|index| index.unique).collect();
        if !unique.is_empty() {
            self.advance(collection, unique.iter().map(|index| index.id), BuildState::Checking)?;
            self.config.tuning.at(Pause::Validating);
            unique.iter().try_for_each(|index| self.check_unique(collection, index))?;
        }
        let built = self.pending(collection, ids)?;
        self.advance(collection, ids.iter().copied(), BuildState::Ready)?;
        if let Some(table) = self.timeline.view().tables.get(&collection) {
            let collection = &table.def.namespace;
            for index in built {
                tracing::info!(%collection, index = index.name, "built an index");
            }
        }
        Ok(())
    }

    /// Rewrites one segment that lacks a tree of these indexes, if there is one. Gives the indexes
    /// that refused one of its documents.
    pub(in crate::storage) fn add_trees(
        &self,
        collection: CollectionId,
        ids: &[IndexId],
    ) -> Result<Option<Vec<(IndexId, Error)>>> {
        self.rewrite_first(collection, |table: &Table, part: &Part, _| {
            let lacks = |&id: &IndexId| {
                table.def.index(id).is_some()
                    && part.as_segment().is_some_and(|f| f.tree(id).is_none())
            };
            Ok(ids.iter().any(lacks))
        })
    }

    fn pending(&self, collection: CollectionId, ids: &[IndexId]) -> Result<Vec<Arc<IndexDef>>> {
        let view = self.timeline.view();
        let indexes = ids.iter().map(|&id| view.tables.get(&collection)?.def.index(id).cloned());
        let mut indexes = indexes.collect::<Option<Vec<_>>>().ok_or_else(aborted)?;
        indexes.retain(|index| !index.is_ready());
        Ok(indexes)
    }

    fn advance(
        &self,
        collection: CollectionId,
        mut ids: impl Iterator<Item = IndexId>,
        state: BuildState,
    ) -> Result<()> {
        self.commit(Caller::Maintenance, |batch| {
            ids.try_for_each(|id| {
                if id == IndexId::PRIMARY {
                    Ok(())
                } else {
                    batch.advance_build(collection, id, state)
                }
            })
        })
    }

    /// Each tree is sorted by itself, so only their merge brings equal keys together.
    fn check_unique(&self, collection: CollectionId, index: &IndexDef) -> Result<()> {
        // Not by the clock: the index may rely only on expiries that the log holds.
        let snapshot = self.timeless();
        let reader = snapshot.table_by_id(collection).ok_or_else(aborted)?;
        let everything = [KeyRange::all()];
        let mut scan = reader.scan(index.id, &everything, Direction::Ascending, None)?;
        let mut last_key = Vec::new();
        while let Some(hit) = scan.next_entry()? {
            if reader.fate(hit.part, hit.position, hit.record).live().is_some() {
                if scan.key() == last_key {
                    return Err(index.duplicate(
                        &reader.def().namespace,
                        hit.record.document,
                        &last_key,
                    ));
                }
                scan.key().clone_into(&mut last_key);
            }
        }
        Ok(())
    }
}

fn drop_unfinished(batch: &mut Batch, collection: CollectionId, ids: &[IndexId]) -> Result<()> {
    let snapshot = batch.snapshot();
    let indexes =
        snapshot.table_by_id(collection).into_iter().flat_map(|reader| &reader.def().indexes);
    indexes
        .filter(|index| !index.is_ready() && ids.contains(&index.id))
        .try_for_each(|index| batch.drop_index(collection, index.id))
}

fn aborted() -> Error {
    Error::refused(
        Code::INDEX_BUILD_ABORTED,
        "the index or its collection was dropped during the build",
    )
}
