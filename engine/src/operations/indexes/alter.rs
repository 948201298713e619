//! `collMod`: changing an index's TTL or visibility, or a collection's options.

use super::conflict::{check_field_is_free, check_not_capped};
use super::undated::warn_of_undated;
use super::{IndexRef, IndexSpec, built, listed, name_of, series};
use crate::error::{Code, Error, Result};
use crate::operations::Target;
use crate::operations::collections::{CollectionOptions, existing};
use crate::storage::{Batch, CollectionDef, IndexDef, IndexId};
use bson::Document;

#[derive(Clone, Copy)]
pub(crate) struct IndexChange<'a> {
    pub index: IndexRef<'a>,
    /// More than 2147483647 is taken as that.
    pub expire_after_secs: Option<i64>,
    pub hidden: Option<bool>,
}

/// Makes the changes in one commit, and gives the old and new values as `collMod` reports them.
pub(crate) fn alter(
    target: Target,
    index: Option<IndexChange>,
    options: CollectionOptions,
) -> Result<Document> {
    let (collection, unfinished, (report, newly_expiring)) = target.redefine(|batch| {
        let collection = existing(batch, target.namespace)?;
        if !options.keeps_stored() {
            options.apply(batch, &collection)?;
        }
        let unfinished = match options.expire_after_secs {
            Some(seconds) => series::set_lifetime(batch, &collection, seconds)?,
            None => None,
        };
        let altered = index.map(|change| alter_index(batch, &collection, change)).transpose()?;
        Ok((collection.id, unfinished, altered.unwrap_or_default()))
    })?;
    while !options.limits.is_empty()
        && target.access.write(|batch| batch.evict_surplus(collection))?
    {}
    options.eviction.enforce(target.access)?;
    if let Some(index) = unfinished {
        target.access.engine.maintenance.index_builder.finish(collection, &[index])?;
    }
    if let Some(index) = newly_expiring {
        warn_of_undated(target, index);
    }
    Ok(report)
}

/// Gives the report, and the index if it has gained a TTL.
fn alter_index(
    batch: &mut Batch,
    collection: &CollectionDef,
    change: IndexChange,
) -> Result<(Document, Option<IndexId>)> {
    let (spec, report) = altered(collection, change)?;
    let (has_ttl, spec) = (spec.expire_after_secs.is_some(), spec.to_document()?);
    let Some(index) = built(collection, &spec) else {
        let current = |old| if name_of(old) == name_of(&spec) { &spec } else { old };
        batch.set_unbuilt(
            collection.id,
            collection.unbuilt.iter().map(current).cloned().collect(),
        )?;
        return Ok((report, None));
    };
    if spec != index.spec {
        batch.alter_index(collection.id, index.id, spec)?;
    }
    Ok((report, (has_ttl && index.ttl.is_none()).then_some(index.id)))
}

pub(super) fn check_ready(index: &IndexDef) -> Result<()> {
    if !index.is_ready() {
        return Err(Error::refused(
            Code::BACKGROUND_OPERATION_IN_PROGRESS_FOR_NAMESPACE,
            format!("the index {:?} is still being built: try again when it is ready", index.name),
        ));
    }
    Ok(())
}

/// The index's specification after the change, and the report.
pub(super) fn altered(
    collection: &CollectionDef,
    change: IndexChange,
) -> Result<(IndexSpec, Document)> {
    let stored = change.index.find(collection)?.ok_or_else(|| {
        Error::refused(Code::INDEX_NOT_FOUND, "the collection has no index of that name or key")
    })?;
    built(collection, stored).map_or(Ok(()), check_ready)?;
    let (mut spec, mut report) = (IndexSpec::of(stored)?, Document::new());
    if let Some(seconds) = change.expire_after_secs {
        let seconds = seconds.clamp(i32::MIN.into(), i32::MAX.into()) as i32;
        check_may_expire(collection, &spec, seconds)?;
        if let Some(old) = spec.expire_after_secs.replace(seconds) {
            report.insert("expireAfterSeconds_old", i64::from(old));
        }
        report.insert("expireAfterSeconds_new", i64::from(seconds));
        series::check_suits(collection, &spec)?;
    }
    if let Some(hidden) = change.hidden.filter(|hidden| *hidden != spec.hidden) {
        if spec.is_primary() {
            return Err(Error::refused(Code::BAD_VALUE, "the `_id` index cannot be hidden"));
        }
        report.insert("hidden_old", std::mem::replace(&mut spec.hidden, hidden));
        report.insert("hidden_new", hidden);
    }
    Ok((spec, report))
}

fn check_may_expire(collection: &CollectionDef, spec: &IndexSpec, seconds: i32) -> Result<()> {
    let invalid = |message| Err(Error::refused(Code::INVALID_OPTIONS, message));
    if seconds < 0 {
        return invalid("`expireAfterSeconds` cannot be negative");
    }
    if spec.is_primary() || spec.single_field().is_none() {
        return invalid("only an ordered index of one field, other than `_id`, can have a TTL");
    }
    if spec.expire_after_secs.is_some() {
        return Ok(());
    }
    check_not_capped(collection, Code::INVALID_OPTIONS)?;
    let others = listed(collection).filter(|other| name_of(other) != spec.name);
    let others = others.map(IndexSpec::of).collect::<Result<Vec<_>>>()?;
    check_field_is_free(collection, spec, seconds, others.iter())
}
