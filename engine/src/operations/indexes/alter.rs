//! `collMod`: changing an index's TTL or visibility, or a collection's options.

use super::conflict::{check_field_is_free, check_not_capped};
use super::undated::warn_of_undated;
use super::{IndexRef, IndexSpec};
use crate::error::{Code, Error, Result};
use crate::operations::collections::{CapLimits, change_options, existing};
use crate::operations::{ExpiryOptions, Target};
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
    limits: CapLimits,
    expiry: ExpiryOptions,
) -> Result<Document> {
    let (report, newly_expiring) = target.redefine(|batch| {
        let collection = existing(batch, target.namespace)?;
        if !limits.is_empty() || !expiry.is_empty() {
            change_options(batch, &collection, limits, expiry)?;
        }
        index.map_or(Ok(Default::default()), |change| alter_index(batch, &collection, change))
    })?;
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
    let (index, spec, report) = altered(collection, change)?;
    let gains_ttl = index.ttl.is_none() && spec.expire_after_secs.is_some();
    let spec = spec.to_document()?;
    if spec != index.spec {
        batch.alter_index(collection.id, index.id, spec)?;
    }
    Ok((report, gains_ttl.then_some(index.id)))
}

/// The index as it is, its specification after the change, and the report.
pub(super) fn altered<'a>(
    collection: &'a CollectionDef,
    change: IndexChange,
) -> Result<(&'a IndexDef, IndexSpec, Document)> {
    let index = change.index.find(collection)?.ok_or_else(|| {
        Error::refused(Code::INDEX_NOT_FOUND, "the collection has no index of that name or key")
    })?;
    if !index.is_ready() {
        return Err(Error::refused(
            Code::BACKGROUND_OPERATION_IN_PROGRESS_FOR_NAMESPACE,
            format!("the index {:?} is still being built: try again when it is ready", index.name),
        ));
    }
    let (mut spec, mut report) = (IndexSpec::of(index)?, Document::new());
    if let Some(seconds) = change.expire_after_secs {
        let seconds = seconds.clamp(i32::MIN.into(), i32::MAX.into()) as i32;
        check_may_expire(collection, index, &spec, seconds)?;
        if let Some(old) = spec.expire_after_secs.replace(seconds) {
            report.insert("expireAfterSeconds_old", i64::from(old));
        }
        report.insert("expireAfterSeconds_new", i64::from(seconds));
    }
    if let Some(hidden) = change.hidden.filter(|hidden| *hidden != spec.hidden) {
        if spec.is_primary() {
            return Err(Error::refused(Code::BAD_VALUE, "the `_id` index cannot be hidden"));
        }
        report.insert("hidden_old", std::mem::replace(&mut spec.hidden, hidden));
        report.insert("hidden_new", hidden);
    }
    Ok((index, spec, report))
}

fn check_may_expire(
    collection: &CollectionDef,
    index: &IndexDef,
    spec: &IndexSpec,
    seconds: i32,
) -> Result<()> {
    let invalid = |message| Err(Error::refused(Code::INVALID_OPTIONS, message));
    if seconds < 0 {
        return invalid("`expireAfterSeconds` cannot be negative");
    }
    if spec.is_primary() || spec.single_field().is_none() {
        return invalid("only an index of one field, other than `_id`, can have a TTL");
    }
    if spec.expire_after_secs.is_some() {
        return Ok(());
    }
    check_not_capped(collection, Code::INVALID_OPTIONS)?;
    let others = collection.indexes.iter().filter(|other| other.id != index.id);
    let others = others.map(|other| IndexSpec::of(other)).collect::<Result<Vec<_>>>()?;
    check_field_is_free(collection, spec, seconds, others.iter())
}
