//! Adding indexes.

use super::IndexSpec;
use super::conflict::{check_field_is_free, check_is_same, check_not_capped};
use super::spec::check_bytes;
use super::undated::warn_of_undated;
use crate::error::{Code, Error, Result};
use crate::operations::Target;
use crate::operations::collections::existing_or_new;
use crate::operations::expiry_options::check_deliveries;
use crate::storage::{Batch, CollectionDef, CollectionId, IndexId, Namespace};

const MAX_INDEXES: usize = 64;

pub(crate) struct Created {
    pub indexes_before: usize,
    pub indexes_after: usize,
    pub made_collection: bool,
}

/// Builds all of `specs` or none, and returns when they are ready.
pub(crate) fn create(target: Target, specs: &[IndexSpec]) -> Result<Created> {
    if specs.is_empty() {
        return Err(Error::refused(Code::BAD_VALUE, "give at least one index to create"));
    }
    let (collection, unfinished, created) =
        target.redefine(|batch| begin(batch, target.namespace, specs))?;
    if !unfinished.is_empty() {
        target.access.engine.maintenance.index_builder.finish(collection, &unfinished)?;
        unfinished.into_iter().for_each(|index| warn_of_undated(target, index));
    }
    Ok(created)
}

struct Present {
    spec: IndexSpec,
    /// Its number, if an earlier call is still building it.
    unfinished: Option<IndexId>,
}

pub(super) enum Step<'a> {
    Build(&'a IndexSpec),
    /// Another caller is building it, and this one too must wait for the result.
    Await(IndexId),
}

fn begin(
    batch: &mut Batch,
    namespace: &Namespace,
    specs: &[IndexSpec],
) -> Result<(CollectionId, Vec<IndexId>, Created)> {
    let made_collection = batch.collection(namespace).is_none();
    let collection = existing_or_new(batch, namespace)?;
    let (mut unfinished, mut indexes_after) = (Vec::new(), collection.indexes.len());
    for step in check_all(&collection, specs)? {
        let id = match step {
            Step::Await(id) => id,
            Step::Build(spec) => {
                indexes_after += 1;
                batch.begin_index(collection.id, spec.to_document()?)?
            }
        };
        if !unfinished.contains(&id) {
            unfinished.push(id);
        }
    }
    if specs.iter().any(|spec| spec.unique) {
        check_deliveries(batch, namespace.database())?;
    }
    let indexes_before = collection.indexes.len();
    Ok((collection.id, unfinished, Created { indexes_before, indexes_after, made_collection }))
}

/// What it takes for the collection to have all of `specs`, unless one is refused.
pub(super) fn check_all<'a>(
    collection: &CollectionDef,
    specs: &'a [IndexSpec],
) -> Result<Vec<Step<'a>>> {
    let (mut present, mut steps) = (Vec::new(), Vec::new());
    for index in &collection.indexes {
        let unfinished = (!index.is_ready()).then_some(index.id);
        present.push(Present { spec: IndexSpec::of(index)?, unfinished });
    }
    for spec in specs.iter().filter(|spec| !spec.is_primary()) {
        match twin(collection, &present, spec)? {
            Some(twin) => steps.extend(twin.unfinished.map(Step::Await)),
            None => {
                check_room(collection, &present, spec)?;
                present.push(Present { spec: spec.clone(), unfinished: None });
                steps.push(Step::Build(spec));
            }
        }
    }
    Ok(steps)
}

/// The index that is `wanted` already. One that is only partly the same is a conflict.
fn twin<'a>(
    collection: &CollectionDef,
    present: &'a [Present],
    wanted: &IndexSpec,
) -> Result<Option<&'a Present>> {
    let namesake = present.iter().find(|index| index.spec.name == wanted.name);
    let equivalent = || present.iter().find(|index| index.spec.is_equivalent_to(wanted));
    let Some(rival) = namesake.or_else(equivalent) else { return Ok(None) };
    check_is_same(collection, &rival.spec, wanted).map(|()| Some(rival))
}

fn check_room(collection: &CollectionDef, present: &[Present], wanted: &IndexSpec) -> Result<()> {
    if present.len() >= MAX_INDEXES {
        let message = format!(
            "a collection has at most {MAX_INDEXES} indexes: drop one that is not unique, has no \
             TTL and is no longer needed"
        );
        return Err(Error::refused(Code::CANNOT_CREATE_INDEX, message));
    }
    let others = present.iter().map(|index| &index.spec);
    check_bytes(others.clone().chain([wanted]).map(IndexSpec::bytes).sum())?;
    if let Some(seconds) = wanted.expire_after_secs {
        check_not_capped(collection, Code::CANNOT_CREATE_INDEX)?;
        check_field_is_free(collection, wanted, seconds, others)?;
    }
    Ok(())
}
