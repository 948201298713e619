//! Building indexes while reads and writes go on.
//!
//! An index goes through three states, each entered by a commit:
//!
//! 1. `Building`. From now on every new segment gets its tree. The build flushes the memtables, and
//!    rewrites the older segments one at a time.
//! 2. `Checking`, for a unique index alone. From now on each write checks its own keys. The build
//!    looks up each key of the documents from before, in search of duplicates.
//! 3. `Ready`. Queries may use it.

use super::Dependencies;
use super::compactor::Compactor;
use super::flusher::Flusher;
use super::throttle::Throttle;
use crate::storage::catalog::{BuildState, IndexDef};
use crate::storage::config::Config;
use crate::storage::health::Health;
use crate::storage::ids::{CollectionId, IndexId};
use crate::storage::read::Snapshot;
use crate::storage::tuning::Pause;
use crate::storage::view::Timeline;
use crate::storage::write::{Batch, Caller, Committer, backlog, expiry};
use crate::{Code, Error, Result};
use std::sync::Arc;

/// An index that is not ready, and its collection.
pub type Build = (CollectionId, IndexId);

/// Builds that have all ended: each index is ready, or has been dropped.
pub struct Resumed {
    /// Why the first index that has been dropped refused one of the documents.
    #[cfg_attr(not(feature = "simulation"), expect(dead_code, reason = "it has been logged"))]
    pub refusal: Option<Error>,
}

pub struct IndexBuilder {
    config: Arc<Config>,
    health: Arc<Health>,
    timeline: Arc<Timeline>,
    committer: Arc<Committer>,
    flusher: Arc<Flusher>,
    compactor: Arc<Compactor>,
    throttle: Arc<Throttle>,
}

impl IndexBuilder {
    pub fn new(
        below: &Dependencies<'_>,
        flusher: &Arc<Flusher>,
        compactor: &Arc<Compactor>,
        throttle: &Arc<Throttle>,
    ) -> Self {
        Self {
            config: Arc::clone(below.config),
            health: Arc::clone(below.health),
            timeline: Arc::clone(below.timeline),
            committer: Arc::clone(below.committer),
            flusher: Arc::clone(flusher),
            compactor: Arc::clone(compactor),
            throttle: Arc::clone(throttle),
        }
    }

    /// Builds those of `indexes` that are not ready. All become ready, or all are dropped.
    pub fn finish(&self, collection: CollectionId, indexes: &[IndexId]) -> Result<()> {
        self.build(collection, indexes).inspect_err(|error| {
            // If closing has interrupted the build, or this fails, the next opening deals with it.
            if !matches!(error, Error::Closed) && !error.is_handover() {
                let _ = self.committer.commit(Caller::Maintenance, |batch| {
                    drop_unfinished(batch, collection, indexes)
                });
            }
        })
    }

    /// Finishes builds that have lost their caller. After a failure, another attempt may succeed.
    pub fn resume(&self, builds: &[Build]) -> Result<Resumed> {
        // Each is tried, even if an earlier one has failed.
        let outcomes: Vec<_> = builds.iter().map(|&build| self.resume_one(build)).collect();
        let refusals = outcomes.into_iter().collect::<Result<Vec<_>>>()?;
        Ok(Resumed { refusal: refusals.into_iter().flatten().next() })
    }

    /// Gives the reason if the index has been dropped because it refused a document.
    fn resume_one(&self, (collection, index): Build) -> Result<Option<Error>> {
        match self.build(collection, &[index]) {
            Ok(()) => Ok(None),
            Err(error) if error.code() == Code::INDEX_BUILD_ABORTED => Ok(None),
            Err(error) if error.is_handover() => Err(error),
            // Only a document can make a build fail for good.
            Err(refusal @ (Error::Refused { .. } | Error::DuplicateKey(_))) => {
                let def = self.timeline.view().table(collection).map(|t| Arc::clone(&t.def));
                self.abandon(&[(collection, index)])?;
                if let Ok(def) = &def
                    && let Some(dropped) = def.index(index)
                {
                    self.health.note_dropped_index(&def.namespace, &dropped.name, &refusal);
                }
                Ok(Some(refusal))
            }
            Err(error) => Err(error),
        }
    }

    /// The unfinished builds that go on when their caller is gone.
    pub fn background_builds(&self) -> Vec<Build> {
        self.unfinished(|index| index.background)
    }

    /// The unfinished builds that are abandoned when their caller is gone.
    pub fn foreground_builds(&self) -> Vec<Build> {
        self.unfinished(|index| !index.background)
    }

    /// Drops unfinished indexes. No caller was told that they exist.
    pub fn abandon(&self, builds: &[Build]) -> Result<()> {
        builds.iter().try_for_each(|&(collection, index)| {
            self.committer
                .commit(Caller::Maintenance, |batch| drop_unfinished(batch, collection, &[index]))
        })
    }

    pub fn unfinished(&self, wanted: impl Fn(&IndexDef) -> bool) -> Vec<Build> {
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
        if self.unready(collection, ids)?.is_empty() {
            return Ok(());
        }
        // Documents in the memtables were never checked against the new indexes.
        self.flusher.flush()?;
        loop {
            self.config.tuning.pause_at(Pause::Building);
            self.unready(collection, ids)?;
            // A document that has expired must not fail the build.
            backlog::deliver_all(&self.committer, collection, &|| self.throttle.wait())?;
            expiry::expire_in_place(&self.committer)?;
            let Some(refusals) = self.compactor.add_trees(collection, ids)? else { break };
            if let Some((_, refusal)) = refusals.into_iter().find(|(id, _)| ids.contains(id)) {
                return Err(refusal);
            }
        }
        let unique: Vec<_> =
            self.unready(collection, ids)?.into_iter().filter(|index| index.unique).collect();
        if !unique.is_empty() {
            self.advance(collection, unique.iter().map(|index| index.id), BuildState::Checking)?;
            self.config.tuning.pause_at(Pause::Validating);
            unique.iter().try_for_each(|index| self.check_unique(collection, index))?;
        }
        let built = self.unready(collection, ids)?;
        self.advance(collection, ids.iter().copied(), BuildState::Ready)?;
        if let Some(table) = self.timeline.view().tables.get(&collection) {
            let collection = &table.def.namespace;
            for index in built {
                tracing::info!(%collection, index = index.name, "built an index");
            }
        }
        Ok(())
    }

    fn unready(&self, collection: CollectionId, ids: &[IndexId]) -> Result<Vec<Arc<IndexDef>>> {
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
        self.committer.commit(Caller::Maintenance, |batch| {
            ids.try_for_each(|id| {
                if id == IndexId::PRIMARY {
                    Ok(())
                } else {
                    batch.advance_build(collection, id, state)
                }
            })
        })
    }

    fn check_unique(&self, collection: CollectionId, index: &IndexDef) -> Result<()> {
        // A document that is merely due could come back, so it still counts as holding its key.
        let snapshot = Snapshot::ignoring_clock(&self.timeline);
        // If the index has just been dropped, the newest segments have no tree for it.
        let reader =
            snapshot.table_by_id(collection).filter(|it| it.def().index(index.id).is_some());
        let reader = reader.ok_or_else(aborted)?;
        reader.each_duplicate(index, |holder, key| {
            Err(index.duplicate(&reader.def().namespace, &holder.record.document, key))
        })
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
