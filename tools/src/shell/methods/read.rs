//! The methods of a collection that read.

use super::query::Query;
use super::{GENERAL, count_result, take};
use crate::Result;
use crate::literal::call::Arguments;
use crate::shell::handle::{Collection, joined};
use crate::shell::subject::Subject;
use bson::{Bson, Document, doc};

const FIND_OPTIONS: &[&str] =
    &["projection", "sort", "skip", "limit", "hint", "collation", "allowDiskUse", "let"];
const AGGREGATE_OPTIONS: &[&str] =
    &["hint", "collation", "allowDiskUse", "let", "bypassDocumentValidation"];

fn query(collection: Collection, arguments: &mut Arguments) -> Result<Query> {
    let mut fields = doc! { "filter": arguments.document_or_empty()? };
    let projection = arguments.document_or_empty()?;
    if !projection.is_empty() {
        fields.insert("projection", projection);
    }
    Ok(Query::find(collection, joined(fields, arguments.options(&[FIND_OPTIONS, GENERAL])?)?))
}

pub(super) fn find(collection: Collection, arguments: &mut Arguments) -> Result<Subject> {
    query(collection, arguments).map(Subject::Query)
}

pub(super) fn find_one(collection: Collection, arguments: &mut Arguments) -> Result<Subject> {
    Subject::value(query(collection, arguments)?.first()?.unwrap_or(Bson::Null))
}

pub(super) fn count(collection: Collection, arguments: &mut Arguments) -> Result<Subject> {
    let fields = doc! { "query": arguments.document_or_empty()? };
    let options = arguments.options(&[&["skip", "limit", "hint", "collation"], GENERAL])?;
    count_result(&collection.run("count", joined(fields, options)?)?)
}

pub(super) fn count_all(collection: Collection, arguments: &mut Arguments) -> Result<Subject> {
    count_result(&collection.run("count", arguments.options(&[GENERAL])?)?)
}

pub(super) fn distinct(collection: Collection, arguments: &mut Arguments) -> Result<Subject> {
    let fields = doc! { "key": arguments.string()?, "query": arguments.document_or_empty()? };
    let options = arguments.options(&[&["hint", "collation"], GENERAL])?;
    Subject::value(take(&mut collection.run("distinct", joined(fields, options)?)?, "values"))
}

/// Takes an array of stages and options, or, as the old shell did, one stage per argument.
pub(super) fn aggregate(collection: Collection, arguments: &mut Arguments) -> Result<Subject> {
    let (stages, options) =
        if matches!(arguments.peek(), Some(Bson::Array(_))) && arguments.remaining() <= 2 {
            (arguments.documents()?, arguments.options(&[AGGREGATE_OPTIONS, GENERAL])?)
        } else {
            let stages = (0..arguments.remaining()).map(|_| arguments.document());
            (stages.collect::<Result<_>>()?, Document::new())
        };
    Ok(Subject::Query(Query::aggregate(collection, stages, options)))
}

pub(super) fn explain(collection: Collection, arguments: &mut Arguments) -> Result<Subject> {
    Ok(Subject::Explainer(collection, verbosity(arguments)?))
}

pub(super) fn verbosity(arguments: &mut Arguments) -> Result<String> {
    Ok(match arguments.value() {
        Bson::Null | Bson::Boolean(false) => "queryPlanner".into(),
        Bson::Boolean(true) => "allPlansExecution".into(),
        Bson::String(verbosity) => verbosity,
        _ => return Err(arguments.wrong("a string such as \"executionStats\"")),
    })
}
