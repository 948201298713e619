//! `find`, `count`, `distinct` and `aggregate`.

use super::arguments::Arguments;
use super::cursors::{self, BatchSize};
use super::reply::Reply;
use super::{Request, explain, statistics, transaction};
use crate::error::{Code, Error, Result};
use crate::operations::cursor::{ChunkSize, Manner, Results, split_pipeline};
use crate::operations::values::{integer, parse_projection};
use crate::operations::write::DateGuard;
use crate::operations::{Selection, Verbosity, read};
use crate::query::{Filter, Pipeline, Projection};
use crate::storage::Namespace;
use ebbdb_index::field;

fn parse_find(request: &Request) -> Result<(Selection, Option<Projection>, BatchSize)> {
    let arguments = request.arguments;
    let size = BatchSize::read(arguments)?.unwrap_or(BatchSize::FIRST);
    let single_batch = arguments.boolean("singleBatch")?.unwrap_or(false);
    let mut selection = Selection {
        skip: arguments.count("skip")?.unwrap_or(0),
        limit: arguments.count("limit")?.filter(|limit| *limit > 0),
        ..request.selection(arguments.document_not_null("filter")?, arguments)?
    };
    if single_batch {
        selection.limit = Some(selection.limit.unwrap_or(u64::MAX).min(size.0.max(1) as u64));
    }
    Ok((
        selection,
        parse_projection(arguments.document("projection")?, &request.environment)?,
        size,
    ))
}

pub(super) fn find_selection(request: &Request) -> Result<Selection> {
    Ok(parse_find(request)?.0)
}

pub(super) fn find(request: &Request) -> Result<Reply> {
    let namespace = request.namespace()?;
    let (selection, projection, size) = parse_find(request)?;
    let results =
        Results::find(request.target(&namespace), selection, projection, manner(request, size)?)?;
    first_batch(request, namespace.full(), results, size)
}

fn manner(request: &Request, size: BatchSize) -> Result<Manner> {
    let bypasses = request.arguments.flag("bypassDocumentValidation")? == Some(true);
    Ok(Manner {
        first: ChunkSize::whole_batch(size.0),
        allows_disk: request.arguments.flag("allowDiskUse")?.unwrap_or(true),
        guard: DateGuard::default().bypassing_validator(bypasses),
    })
}

fn first_batch(
    request: &Request,
    namespace: &str,
    results: Results,
    size: BatchSize,
) -> Result<Reply> {
    if request.is_in_transaction() {
        return transaction::single_batch(request, namespace, results);
    }
    cursors::open(request, namespace, results, size)
}

pub(super) fn count_selection(request: &Request) -> Result<Selection> {
    let limit = request.arguments.integer("limit")?.map(i64::unsigned_abs);
    Ok(Selection {
        skip: request.arguments.count("skip")?.unwrap_or(0),
        limit: limit.filter(|limit| *limit > 0),
        ..request.selection(request.arguments.document("query")?, request.arguments)?
    })
}

pub(super) fn count(request: &Request) -> Result<Reply> {
    let count = read::count(request.target(&request.namespace()?), &count_selection(request)?)?;
    Ok(Reply::new().with_count("n", count))
}

fn parse_distinct<'a>(request: &Request<'a>) -> Result<(&'a str, Selection)> {
    let arguments = request.arguments;
    let path = arguments.required("key", Arguments::string)?;
    Ok((path, request.selection(arguments.document("query")?, arguments)?))
}

/// What a `distinct` searches for.
pub(super) fn query_selection(request: &Request) -> Result<Selection> {
    Ok(parse_distinct(request)?.1)
}

pub(super) fn distinct(request: &Request) -> Result<Reply> {
    let namespace = request.namespace()?;
    let (path, selection) = parse_distinct(request)?;
    let values = read::distinct(request.target(&namespace), path, &selection)?;
    Ok(Reply::new().with_array("values", values))
}

fn parse_aggregate(request: &Request) -> Result<(Selection, Pipeline)> {
    let stages = request.arguments.required("pipeline", Arguments::any)?;
    let (mut selection, rest) = split_pipeline(Pipeline::parse(stages, &request.environment)?);
    selection.set_order(None, request.arguments.get("hint"))?;
    selection.time_limit = request.time_limit.clone();
    Ok((selection, rest))
}

pub(super) fn aggregate_selection(request: &Request) -> Result<Selection> {
    Ok(parse_aggregate(request)?.0)
}

pub(super) fn aggregate(request: &Request) -> Result<Reply> {
    if request.arguments.boolean("explain")? == Some(true) {
        return explain::reply(request, Verbosity::Plan);
    }
    let stages = request.arguments.required("pipeline", Arguments::any)?;
    // Statistics describe the store, and not what a transaction sees of it.
    let statistics =
        if request.is_in_transaction() { None } else { statistics::run_stage(request, stages)? };
    let (selection, pipeline) = match statistics {
        Some(pipeline) => (
            Selection {
                time_limit: request.time_limit.clone(),
                ..Selection::new(Filter::default())
            },
            pipeline,
        ),
        None => parse_aggregate(request)?,
    };
    let has_own_documents =
        stages.as_array().and_then(|mut all| field(all.next()?.1.as_document()?, "$documents"));
    let namespace =
        if has_own_documents.is_some() { no_collection(request)? } else { request.namespace()? };
    if request.arguments.get("cursor").is_none() {
        return Err(Error::refused(Code::FAILED_TO_PARSE, "`aggregate` needs `cursor: {}`"));
    }
    let size = BatchSize::read_nested(request.arguments)?.unwrap_or(BatchSize::FIRST);
    let results = Results::aggregate(
        request.target(&namespace),
        selection,
        pipeline,
        manner(request, size)?,
    )?;
    first_batch(request, namespace.full(), results, size)
}

/// What stands for the collection in `{aggregate: 1}`.
fn no_collection(request: &Request) -> Result<Namespace> {
    if integer(request.subject) != Some(1) {
        let message = "$documents reads no collection: run it on the database, as `{aggregate: 1}`";
        return Err(Error::refused(Code::INVALID_NAMESPACE, message));
    }
    Ok(Namespace::new(request.database, "$cmd.aggregate"))
}
