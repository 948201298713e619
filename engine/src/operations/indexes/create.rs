//! Adding indexes, and what conflicts with the ones a collection has.

use super::IndexSpec;
use crate::error::{Code, Error, Result};
use crate::operations::Target;
use crate::operations::collections::existing_or_new;
use crate::operations::expiry_options::check_deliveries;
use crate::storage::{Batch, CollectionDef, CollectionId, IndexId, Namespace};
use bson::doc;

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
        target.access.engine.finish_indexes(collection, &unfinished)?;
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
    let IndexSpec { name, expire_after_secs, hidden, .. } = &rival.spec;
    if !rival.spec.is_equivalent_to(wanted) {
        return Err(Error::refused(
            Code::INDEX_KEY_SPECS_CONFLICT,
            format!(
                "the name {name:?} belongs to a different index, {}: drop it, or choose another name",
                rival.spec.to_document()?
            ),
        ));
    }
    let change = |setting| coll_mod_advice(collection, name, setting);
    let conflict = match wanted.expire_after_secs {
        Some(seconds) if Some(seconds) != *expire_after_secs => format!(
            "the index {name:?} exists with {}. To change it, run {}",
            expire_after_secs.map_or("no TTL".into(), |old| format!("`expireAfterSeconds` {old}")),
            change(doc! { "expireAfterSeconds": seconds })
        ),
        None if expire_after_secs.is_some() => {
            format!("the index {name:?} exists with a TTL: to remove the TTL, drop the index first")
        }
        _ if *name != wanted.name => format!("this index exists already, named {name:?}"),
        _ if *hidden != wanted.hidden => format!(
            "the index {name:?} exists with `hidden: {hidden}`. To change it, run {}",
            change(doc! { "hidden": wanted.hidden })
        ),
        _ => return Ok(Some(rival)),
    };
    Err(Error::refused(Code::INDEX_OPTIONS_CONFLICT, conflict))
}

fn coll_mod_advice(collection: &CollectionDef, index: &str, setting: bson::Document) -> String {
    let setting: Vec<_> = setting.iter().map(|(name, value)| format!("{name}: {value}")).collect();
    format!(
        "db.runCommand({{collMod: {:?}, index: {{name: {index:?}, {}}}}})",
        collection.namespace.collection(),
        setting.join(", ")
    )
}

fn check_room(collection: &CollectionDef, present: &[Present], wanted: &IndexSpec) -> Result<()> {
    if present.len() >= MAX_INDEXES {
        let message = format!("a collection has at most {MAX_INDEXES} indexes: drop one first");
        return Err(Error::refused(Code::CANNOT_CREATE_INDEX, message));
    }
    if wanted.expire_after_secs.is_some() {
        check_not_capped(collection, Code::CANNOT_CREATE_INDEX)?;
        check_field_is_free(wanted, present.iter().map(|index| &index.spec))?;
    }
    Ok(())
}

pub(super) fn check_not_capped(collection: &CollectionDef, code: Code) -> Result<()> {
    if collection.cap.is_some() {
        return Err(Error::refused(
            code,
            "a capped collection cannot have a TTL index: use a collection that is not capped",
        ));
    }
    Ok(())
}

/// A field that gains a TTL may have no other index of its own.
pub(super) fn check_field_is_free<'a>(
    expiring: &IndexSpec,
    mut others: impl Iterator<Item = &'a IndexSpec>,
) -> Result<()> {
    match others.find(|other| other.single_field() == expiring.single_field()) {
        Some(other) => Err(Error::refused(
            Code::INDEX_OPTIONS_CONFLICT,
            format!(
                "the field has the index {:?} already: drop it, or give it the TTL with `collMod`",
                other.name
            ),
        )),
        None => Ok(()),
    }
}
