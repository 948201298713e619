//! Building again the indexes whose trees were ordered by another version of the collator.
//!
//! Until then no query uses such an index, and a unique one refuses writes.

use crate::error::Result;
use crate::operations::{Access, Target};
use crate::storage::{CollectionDef, Engine, IndexDef};
use std::sync::Arc;

/// Gives each outdated index of the collection a successor, and then drops it.
pub(super) fn rebuild(target: Target) -> Result<()> {
    while let Some(old) = target.access.read(|snapshot| {
        let reader = snapshot.table(target.namespace);
        Ok(reader
            .and_then(|it| outdated(it.def()).next().map(|old| (it.def().id, Arc::clone(old)))))
    })? {
        let (collection, old) = old;
        // An earlier attempt may have been cut off, or may still be under way.
        let successor = target.redefine(|batch| {
            let def = batch.collection(target.namespace);
            let mut indexes = def.iter().flat_map(|def| def.indexes.iter());
            match indexes.find(|new| new.id > old.id && new.name == old.name && !new.is_outdated) {
                Some(new) => Ok(new.id),
                None => batch.begin_index(collection, old.spec.clone()),
            }
        })?;
        target.access.engine.maintenance.index_builder.finish(collection, &[successor])?;
        target.redefine(|batch| {
            let is_there =
                batch.collection(target.namespace).is_some_and(|it| it.index(old.id).is_some());
            if is_there { batch.drop_index(collection, old.id) } else { Ok(()) }
        })?;
    }
    Ok(())
}

fn outdated(collection: &CollectionDef) -> impl Iterator<Item = &Arc<IndexDef>> {
    collection.indexes.iter().filter(|index| index.is_outdated)
}

/// For when the store has been opened. A member of a replica set changes nothing by itself.
pub(crate) fn rebuild_outdated(engine: &Arc<Engine>) {
    let defs: Vec<_> =
        engine.timeline.view().tables.values().map(|it| Arc::clone(&it.def)).collect();
    let may_write = !engine.is_read_only() && engine.config.consensus.is_none();
    for collection in defs.iter().filter(|def| outdated(def).next().is_some()) {
        let target = Target { access: Access::direct(engine), namespace: &collection.namespace };
        let failure = match may_write.then(|| rebuild(target)) {
            Some(Ok(())) => continue,
            Some(Err(failure)) => Some(failure.for_log()),
            None => None,
        };
        tracing::warn!(
            collection = collection.namespace.to_string(),
            failure,
            "indexes were built with another version of their collation, so no query uses them, and \
             a unique one refuses writes. Any `createIndexes` on the collection builds them again"
        );
    }
}
