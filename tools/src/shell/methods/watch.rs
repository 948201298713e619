//! `watch`, which is an `aggregate` that begins with `$changeStream`.

use super::GENERAL;
use super::query::Query;
use crate::Result;
use crate::literal::call::Arguments;
use crate::shell::handle::{Collection, split_off};
use crate::shell::subject::Subject;
use bson::doc;

/// The store refuses by name those that it lacks.
const STREAM_OPTIONS: &[&str] = &[
    "allChangesForCluster",
    "fullDocument",
    "fullDocumentBeforeChange",
    "resumeAfter",
    "showExpandedEvents",
    "startAfter",
    "startAtOperationTime",
];

pub(super) fn watch(collection: Collection, arguments: &mut Arguments) -> Result<Subject> {
    let mut stages = arguments.optional(Arguments::documents)?.unwrap_or_default();
    let mut options = arguments.options(&[STREAM_OPTIONS, GENERAL])?;
    stages.insert(0, doc! { "$changeStream": split_off(&mut options, STREAM_OPTIONS) });
    Ok(Subject::Query(Query::aggregate(collection, stages, options)))
}
