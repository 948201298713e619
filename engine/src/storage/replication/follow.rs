//! Applying what the members have agreed on. The clock decides nothing here.

use crate::Result;
use crate::storage::catalog::{BuildState, CollectionDef};
use crate::storage::engine::Engine;
use crate::storage::system_collections::SystemCollection;
use crate::storage::valid_document::ValidDocument;
use crate::storage::write::Effect;
use crate::storage::write::proposal::commit_agreed;

/// Commits `effects` and `notes` as one.
pub fn apply(engine: &Engine, effects: &[u8], notes: Vec<ValidDocument>) -> Result<()> {
    engine.health.check_open()?;
    engine.maintenance.throttle.wait()?;
    for effect in Effect::all(effects).flatten() {
        if let Effect::Define { entry } = effect {
            prepare_for(engine, &CollectionDef::decode(entry, engine.config.compile)?)?;
        }
    }
    let mut workload = None;
    commit_agreed(&engine.committer, |batch| {
        batch.replay(effects)?;
        workload = batch.workload();
        notes.into_iter().try_for_each(|note| SystemCollection::Notes.put(batch, note))
    })?;
    engine.maintenance.throttle.pace(workload);
    Ok(())
}

/// Each member has segments of its own, which need their trees before an index is used.
fn prepare_for(engine: &Engine, next: &CollectionDef) -> Result<()> {
    let view = engine.timeline.view();
    let Some(table) = view.tables.get(&next.id) else { return Ok(()) };
    let building = table.def.indexes.iter().filter(|index| index.state == BuildState::Building);
    let ids: Vec<_> = building
        .map(|index| index.id)
        .filter(|&id| next.index(id).is_some_and(|index| index.state > BuildState::Building))
        .collect();
    drop(view);
    if !ids.is_empty() {
        engine.maintenance.flusher.flush()?;
        // The primary has found that no document is refused.
        while let Some(refusals) = engine.maintenance.compactor.add_trees(next.id, &ids)? {
            refusals
                .into_iter()
                .find(|(id, _)| ids.contains(id))
                .map_or(Ok(()), |(_, refusal)| Err(refusal))?;
        }
    }
    Ok(())
}

/// Gives one segment the tree of an index that is being built, and says whether there was one.
pub fn build_ahead(engine: &Engine) -> Result<bool> {
    for (collection, index) in
        engine.maintenance.index_builder.unfinished(|index| index.state == BuildState::Building)
    {
        if engine
            .maintenance
            .compactor
            .add_trees(collection, &[index])?
            .is_some_and(|refusals| refusals.is_empty())
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Drops every collection, to make way for another member's state.
pub fn clear(engine: &Engine) -> Result<()> {
    let collections: Vec<_> = engine.timeline.view().tables.keys().copied().collect();
    commit_agreed(&engine.committer, |batch| {
        collections.iter().try_for_each(|&id| batch.drop_collection(id))
    })?;
    // Their numbers will be used again, so no file and no rewrite of theirs may be left.
    engine.maintenance.flusher.flush()?;
    engine.maintenance.reclaim()
}
