//! `find`, `count`, `distinct` and `aggregate`.

use super::arguments::Arguments;
use super::cursors::{self, BatchSize};
use super::reply::Reply;
use super::{Request, explain, statistics};
use crate::error::{Code, Error, Result};
use crate::operations::cursor::{Results, split_pipeline};
use crate::operations::values::parse_projection;
use crate::operations::{Selection, Verbosity, read};
use crate::query::Pipeline;

pub(super) fn find_selection(request: &Request) -> Result<Selection> {
    let arguments = request.arguments;
    Ok(Selection {
        skip: arguments.count("skip")?.unwrap_or(0),
        limit: arguments.count("limit")?.filter(|limit| *limit > 0),
        ..request.selection(arguments.document_not_null("filter")?, arguments)?
    })
}

pub(super) fn find(request: &Request) -> Result<Reply> {
    let namespace = request.namespace()?;
    let size = BatchSize::read(request.arguments)?.unwrap_or(BatchSize::FIRST);
    let single_batch = request.arguments.boolean("singleBatch")?.unwrap_or(false);
    let mut selection = find_selection(request)?;
    if single_batch {
        selection.limit = Some(selection.limit.unwrap_or(u64::MAX).min(size.0.max(1) as u64));
    }
    let projection = parse_projection(request.arguments.document("projection")?)?;
    let results = Results::find(request.target(&namespace), selection, projection, size.0)?;
    cursors::open(request, &namespace.to_string(), results, size)
}

pub(super) fn query_selection(request: &Request) -> Result<Selection> {
    request.selection(request.arguments.document("query")?, request.arguments)
}

pub(super) fn count_selection(request: &Request) -> Result<Selection> {
    let limit = request.arguments.integer("limit")?.map(i64::unsigned_abs);
    Ok(Selection {
        skip: request.arguments.count("skip")?.unwrap_or(0),
        limit: limit.filter(|limit| *limit > 0),
        ..query_selection(request)?
    })
}

pub(super) fn count(request: &Request) -> Result<Reply> {
    let count = read::count(request.target(&request.namespace()?), &count_selection(request)?)?;
    Ok(Reply::new().with_count("n", count))
}

pub(super) fn distinct(request: &Request) -> Result<Reply> {
    let namespace = request.namespace()?;
    let path = request.arguments.required("key", Arguments::string)?;
    let values = read::distinct(request.target(&namespace), path, &query_selection(request)?)?;
    Ok(Reply::new().with_array("values", values))
}

fn parse_aggregate(request: &Request) -> Result<(Selection, Pipeline)> {
    let stages = request.arguments.required("pipeline", Arguments::any)?;
    let (mut selection, rest) = split_pipeline(Pipeline::parse(stages)?);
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
    let statistics = statistics::run_stage(request, stages)?;
    let parsed = statistics.is_none().then(|| parse_aggregate(request)).transpose()?;
    let namespace = request.namespace()?;
    if request.arguments.get("cursor").is_none() {
        return Err(Error::refused(Code::FAILED_TO_PARSE, "`aggregate` needs `cursor: {}`"));
    }
    let size = BatchSize::read_nested(request.arguments)?.unwrap_or(BatchSize::FIRST);
    let results = match parsed {
        Some((selection, rest)) => Results::aggregate(request.target(&namespace), selection, rest)?,
        None => Results::listing(statistics.unwrap_or_default()),
    };
    cursors::open(request, &namespace.to_string(), results, size)
}
