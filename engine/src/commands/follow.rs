//! The forms of `find` and `aggregate` whose cursors have no end: tailable ones, and `$changeStream`.

use super::arguments::{Arguments, Shape};
use super::cursors::{self, BatchSize, Source};
use super::reply::Reply;
use super::{Request, reads};
use crate::error::{Code, Error, Result};
use crate::operations::cursor::Results;
use crate::operations::follow::{ChangeOptions, Changes, FullDocument, Start, Tail, Watched};
use crate::operations::values::{integer, parse_projection, wrong_type};
use bson::RawDocument;
use ebbdb_index::{Value, field, only_field};

const CHANGE_STREAM: Shape = Shape {
    takes: &[
        "allChangesForCluster",
        "fullDocument",
        "fullDocumentBeforeChange",
        "resumeAfter",
        "showExpandedEvents",
        "startAfter",
    ],
    refuses: &["startAtOperationTime"],
};

fn refuse<T>(code: Code, message: &str) -> Result<T> {
    Err(Error::refused(code, message))
}

pub(super) fn find(request: &Request) -> Result<Reply> {
    let arguments = request.arguments;
    let is_set = |name| arguments.boolean(name).map(|flag| flag == Some(true));
    let awaits = is_set("awaitData")?;
    match (is_set("tailable")?, awaits) {
        (false, false) => return reads::find(request),
        (false, true) => return refuse(Code::FAILED_TO_PARSE, "`awaitData` needs `tailable`"),
        (true, _) if is_set("singleBatch")? => {
            return refuse(Code::BAD_VALUE, "`tailable` cannot go with `singleBatch`");
        }
        (true, _) => {}
    }
    let is_forward = |order: &RawDocument| {
        order.is_empty() || field(order, "$natural").and_then(integer) == Some(1)
    };
    if !arguments.document("sort")?.is_none_or(is_forward) {
        return refuse(Code::BAD_VALUE, "a tailable cursor has only the order `{$natural: 1}`");
    }
    if !arguments.get("hint").is_none_or(|hint| hint.as_document().is_some_and(is_forward)) {
        return Err(Error::unsupported("a `hint` for a tailable cursor"));
    }
    let (namespace, selection) = (request.namespace()?, reads::find_selection(request)?);
    let projection = parse_projection(arguments.document("projection")?, &request.environment)?;
    let size = BatchSize::read(arguments)?.unwrap_or(BatchSize::FIRST);
    let name = namespace.to_string();
    let Some(mut tail) = Tail::open(request.target(&namespace), selection, projection)? else {
        return cursors::open(request, &name, Results::listing(Vec::new()), size);
    };
    let first = cursors::arrivals(request, &mut tail, size, Default::default())?;
    // As in MongoDB, the cursor of an empty collection is dead, and the client asks again.
    let is_dead = size.0 > 0 && !tail.has_begun();
    let source = (!is_dead).then(|| Source::Endless { cursor: Box::new(tail), awaits });
    cursors::keep(request, &name, source, first)
}

fn stages(command: &RawDocument) -> impl Iterator<Item = Value<'_>> {
    let stages = field(command, "pipeline").and_then(Value::as_array);
    stages.unwrap_or_default().map(|(_, stage)| stage)
}

/// The operand of the `$changeStream` with which the pipeline of `command` begins.
pub(super) fn stream_options(command: &RawDocument) -> Option<Value<'_>> {
    only_field(stages(command).next()?.as_document()?, "$changeStream")
}

pub(super) fn aggregate(request: &Request) -> Result<Reply> {
    let Some(options) = stream_options(request.document) else { return reads::aggregate(request) };
    let options =
        options.as_document().ok_or_else(|| wrong_type("$changeStream", "a document", options))?;
    let options = Arguments::nested("$changeStream", &CHANGE_STREAM, options)?;
    if request.access.transaction.is_some() {
        let message = "a transaction sees no later writes: open the change stream outside it";
        return refuse(Code::OPERATION_NOT_SUPPORTED_IN_TRANSACTION, message);
    }
    if request.arguments.boolean("explain")? == Some(true)
        || request.arguments.get("hint").is_some()
    {
        return Err(Error::unsupported("`explain` or `hint` for a change stream"));
    }
    let namespace =
        (integer(request.subject) != Some(1)).then(|| request.namespace()).transpose()?;
    let watched = match (&namespace, options.boolean("allChangesForCluster")? == Some(true)) {
        (None, true) if request.database == "admin" => Watched::Store,
        (_, true) => {
            let message = "`allChangesForCluster` goes with `aggregate: 1` on the database `admin`";
            return refuse(Code::INVALID_OPTIONS, message);
        }
        (None, false) => Watched::Database(request.database),
        (Some(namespace), false) => Watched::Collection(namespace),
    };
    let size = BatchSize::read_nested(request.arguments)?.unwrap_or(BatchSize::FIRST);
    let options = change_options(request, options)?;
    let stages = stages(request.document).skip(1);
    let mut changes = Changes::open(request.store.engine(), watched, stages, options)?;
    let first = cursors::arrivals(request, &mut changes, size, Default::default())?;
    let whole_database = || format!("{}.$cmd.aggregate", request.database);
    let name = namespace.map_or_else(whole_database, |namespace| namespace.to_string());
    let source = Source::Endless { cursor: Box::new(changes), awaits: true };
    cursors::keep(request, &name, Some(source), first)
}

fn change_options<'a>(request: &Request, options: Arguments<'a>) -> Result<ChangeOptions<'a>> {
    // An earlier version of a document is never kept, since it must be erased.
    let no_images = |name, value| match value {
        "whenAvailable" | "required" => Error::unsupported(format!("`{name}: {value:?}`")),
        _ => Error::refused(Code::BAD_VALUE, format!("`{name}` cannot be {value:?}")),
    };
    let full_document = match options.string("fullDocument")? {
        None | Some("default") => FullDocument::Nothing,
        Some("updateLookup") => FullDocument::Lookup,
        Some(other) => return Err(no_images("fullDocument", other)),
    };
    if let Some(other) = options.string("fullDocumentBeforeChange")?.filter(|it| *it != "off") {
        return Err(no_images("fullDocumentBeforeChange", other));
    }
    if options.boolean("showExpandedEvents")? == Some(true) {
        return Err(Error::unsupported("`showExpandedEvents`"));
    }
    let start = match (options.document("resumeAfter")?, options.document("startAfter")?) {
        (None, None) => Start::Now,
        (Some(token), None) => Start::ResumeAfter(token),
        (None, Some(token)) => Start::After(token),
        (Some(_), Some(_)) => {
            return refuse(Code(50865), "give `resumeAfter` or `startAfter`, not both");
        }
    };
    // Events are not the collection's documents, and do not inherit its collation.
    let collation = request.arguments.collation()?.unwrap_or_default();
    let environment = request.environment.clone().with_collation(collation);
    Ok(ChangeOptions { start, full_document, environment })
}
