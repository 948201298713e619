//! Adding indexes.

use super::conflict::{check_field_is_free, check_is_same, check_not_capped};
use super::spec::{cannot_create, check_bytes};
use super::unbuilt::Kind;
use super::undated::warn_of_undated;
use super::{IndexSpec, built, listed, outdated, series};
use crate::error::{Code, Error, Result};
use crate::operations::Target;
use crate::operations::collections::{TimeSeries, existing_or_new};
use crate::operations::expiry_options::check_deliveries;
use crate::storage::{Batch, CollectionDef, CollectionId, IndexId, Namespace};

const MAX_INDEXES: usize = 64;

pub(crate) struct Created {
    pub indexes_before: usize,
    pub indexes_after: usize,
    pub made_collection: bool,
    /// The names and kinds of the new indexes that are only recorded.
    unbuilt: Vec<(String, Kind)>,
}

/// Builds all of `specs` or none, and returns when they are ready.
pub(crate) fn create(target: Target, specs: &[IndexSpec]) -> Result<Created> {
    if specs.is_empty() {
        return Err(Error::refused(Code::BAD_VALUE, "give at least one index to create"));
    }
    outdated::rebuild(target)?;
    let (collection, unfinished, created) =
        target.redefine(|batch| begin(batch, target.namespace, specs))?;
    if !unfinished.is_empty() {
        target.access.engine.maintenance.index_builder.finish(collection, &unfinished)?;
        unfinished.into_iter().for_each(|index| warn_of_undated(target, index));
    }
    for (index, kind) in &created.unbuilt {
        tracing::warn!(
            collection = target.namespace.to_string(),
            index,
            kind = kind.name(),
            "an index is recorded but not built, so a query that needs it will be refused"
        );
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
    Record(&'a IndexSpec, Kind),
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
    let specs = &inheriting(&collection, specs)?;
    let indexes_before = listed(&collection).count();
    let (mut unfinished, mut indexes_after) = (Vec::new(), indexes_before);
    let (mut recorded, mut unbuilt) = (collection.unbuilt.clone(), Vec::new());
    for step in check_all(&collection, specs)? {
        let id = match step {
            Step::Await(id) => id,
            Step::Record(spec, kind) => {
                indexes_after += 1;
                recorded.push(spec.to_document()?);
                unbuilt.push((spec.name.clone(), kind));
                continue;
            }
            Step::Build(spec) => {
                indexes_after += 1;
                batch.begin_index(collection.id, spec.to_document()?)?
            }
        };
        if !unfinished.contains(&id) {
            unfinished.push(id);
        }
    }
    if !unbuilt.is_empty() {
        batch.set_unbuilt(collection.id, recorded)?;
    }
    if specs.iter().any(|spec| spec.unique) {
        check_deliveries(batch, namespace.database())?;
    }
    Ok((
        collection.id,
        unfinished,
        Created { indexes_before, indexes_after, made_collection, unbuilt },
    ))
}

/// The specifications, with the collection's collation in those that name none.
pub(super) fn inheriting(
    collection: &CollectionDef,
    specs: &[IndexSpec],
) -> Result<Vec<IndexSpec>> {
    specs.iter().map(|spec| spec.inheriting(&collection.collation)).collect()
}

/// What it takes for the collection to have all of `specs`, unless one is refused.
pub(super) fn check_all<'a>(
    collection: &CollectionDef,
    specs: &'a [IndexSpec],
) -> Result<Vec<Step<'a>>> {
    let (mut present, mut steps) = (Vec::new(), Vec::new());
    for spec in listed(collection) {
        let unfinished = built(collection, spec).filter(|it| !it.is_ready()).map(|it| it.id);
        present.push(Present { spec: IndexSpec::of(spec)?, unfinished });
    }
    for spec in specs.iter().filter(|spec| !spec.is_primary()) {
        series::check_suits(collection, spec)?;
        match twin(collection, &present, spec)? {
            Some(twin) => steps.extend(twin.unfinished.map(Step::Await)),
            None => {
                check_room(collection, &present, spec)?;
                present.push(Present { spec: spec.clone(), unfinished: None });
                steps.push(spec.kind().map_or(Step::Build(spec), |kind| Step::Record(spec, kind)));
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
    // A time series has `_id_` and its lifetime, or room for that, without listing them.
    let unlisted = TimeSeries::of(collection).map_or(0, |_| 2);
    if present.len() + unlisted >= MAX_INDEXES {
        let message = format!(
            "a collection has at most {MAX_INDEXES} indexes: drop one that is not unique, has no \
             TTL and is no longer needed"
        );
        return Err(Error::refused(Code::CANNOT_CREATE_INDEX, message));
    }
    let others = present.iter().map(|index| &index.spec);
    let is_text = |index: &&IndexSpec| index.kind() == Some(Kind::Text);
    if let Some(IndexSpec { name, .. }) = others.clone().find(is_text).filter(|_| is_text(&wanted))
    {
        return Err(cannot_create(format!(
            "a collection has at most one text index, and this one has {name:?}: drop that first"
        )));
    }
    check_bytes(others.clone().chain([wanted]).map(IndexSpec::bytes).sum())?;
    if let Some(seconds) = wanted.expire_after_secs {
        check_not_capped(collection, Code::CANNOT_CREATE_INDEX)?;
        check_field_is_free(collection, wanted, seconds, others)?;
    }
    Ok(())
}
