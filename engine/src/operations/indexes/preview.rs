//! What a new TTL index or another lifetime would do to the documents that are live now.

use super::alter::altered;
use super::create::{check_all, inheriting};
use super::{IndexChange, IndexSpec, name_of, series};
use crate::error::Result;
use crate::operations::Target;
use crate::operations::collections::not_found;
use crate::storage::{Engine, IndexDef, Reader, Snapshot, UnixMillis};
use bson::Document;

/// What a change of TTLs would do, if it were made now.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TtlPreview {
    /// How many documents are live. That includes those which only a clock in doubt hides.
    pub live: u64,
    /// How many of those would be past their deadline, and so gone at once and for good.
    pub expiring_at_once: u64,
    /// How many would have no deadline.
    pub never_expiring: u64,
}

/// Refuses those that conflict with the collection's indexes.
pub(crate) fn preview_create(target: Target, specs: &[IndexSpec]) -> Result<TtlPreview> {
    target.access.read(|snapshot| {
        let Some(reader) = snapshot.table(target.namespace) else {
            return Ok(TtlPreview::default());
        };
        let specs = &inheriting(reader.def(), specs)?;
        check_all(reader.def(), specs)?;
        let built = specs.iter().filter(|spec| spec.kind().is_none());
        let built = built.map(IndexSpec::to_document).collect::<Result<Vec<_>>>()?;
        count(target.access.engine, snapshot, reader, &built)
    })
}

pub(crate) fn preview_alter(target: Target, change: IndexChange) -> Result<TtlPreview> {
    target.access.read(|snapshot| {
        let reader = snapshot.table(target.namespace).ok_or_else(|| not_found(target.namespace))?;
        let (spec, _) = altered(reader.def(), change)?;
        count(target.access.engine, snapshot, reader, &[spec.to_document()?])
    })
}

/// For another lifetime in a time series.
pub(crate) fn preview_lifetime(target: Target, seconds: i64) -> Result<TtlPreview> {
    target.access.read(|snapshot| {
        let reader = snapshot.table(target.namespace).ok_or_else(|| not_found(target.namespace))?;
        let spec = series::lifetime_spec(reader.def(), seconds)?;
        count(target.access.engine, snapshot, reader, &[spec])
    })
}

/// Reads every document. Each of `specs` takes the place of any index with its name.
fn count(
    engine: &Engine,
    snapshot: &Snapshot,
    reader: Reader,
    specs: &[Document],
) -> Result<TtlPreview> {
    let drafts = specs.iter().map(|spec| IndexDef::draft(spec.clone(), engine.config.compile));
    let mut indexes = drafts.collect::<Result<Vec<_>>>()?;
    let kept =
        reader.def().indexes.iter().filter(|old| specs.iter().all(|s| name_of(s) != old.name));
    indexes.extend(kept.map(|old| IndexDef::clone(old)));
    let mut preview = TtlPreview::default();
    // A document that a clock in doubt hides would come back, unless the change expires it by the
    // witnessed time too.
    let with_hidden = snapshot.as_of(engine.timeline.witness().confirm(snapshot.now()));
    with_hidden.table_by_id(reader.def().id).unwrap_or(reader).for_each(|found| {
        let is_hidden = reader.def().deadline(&found.document) <= snapshot.now();
        let now = if is_hidden { with_hidden.now() } else { snapshot.now() };
        let deadline = |index: &IndexDef| Some(index.ttl?.deadline(index.date(&found.document)?));
        let deadline = indexes.iter().filter_map(deadline).min().unwrap_or(UnixMillis::NEVER);
        preview.live += 1;
        preview.never_expiring += u64::from(deadline == UnixMillis::NEVER);
        preview.expiring_at_once += u64::from(deadline != UnixMillis::NEVER && deadline <= now);
        Ok(true)
    })?;
    Ok(preview)
}
