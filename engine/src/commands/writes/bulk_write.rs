//! `bulkWrite`: inserts, updates and deletes in any collections, with a cursor of their results.

use super::{ErrorBudget, Uncompiled, guard, modification, run_across, statements};
use crate::collation::COLLATION;
use crate::commands::Request;
use crate::commands::arguments::{Arguments, Shape};
use crate::commands::cursors::{self, BatchSize};
use crate::commands::reply::Reply;
use crate::error::{Code, Error, Result};
use crate::operations::cursor::Results;
use crate::operations::names;
use crate::operations::write::{Counts, Report, Statement};
use crate::storage::{Namespace, ValidDocument};
use bson::{RawDocument, RawDocumentBuf};
use ebbdb_index::fields;

const PLACE: &str = "bulkWrite.ops";

const INSERT: Shape = Shape { takes: &["insert", "document"], refuses: &[] };
#[rustfmt::skip]
const UPDATE: Shape = Shape {
    takes: &["update", "filter", "updateMods", "upsert", "multi", "arrayFilters", "hint", "sort",
        "constants", COLLATION],
    refuses: &["upsertSupplied"],
};
const DELETE: Shape =
    Shape { takes: &["delete", "filter", "multi", "hint", COLLATION], refuses: &[] };
const NAMESPACE: Shape = Shape {
    takes: &["ns"],
    refuses: &["collectionUUID", "encryptionInformation", "isTimeseriesNamespace"],
};

enum Operation<'a> {
    Insert(&'a RawDocument),
    Update(Uncompiled<'a>),
    Delete(Uncompiled<'a>),
}

pub(in crate::commands) fn bulk_write(request: &Request) -> Result<Reply> {
    request.require_admin()?;
    let size = BatchSize::read_nested(request.arguments)?.unwrap_or(BatchSize::UNLIMITED);
    let errors_only = request.arguments.boolean("errorsOnly")?.unwrap_or(false);
    let namespaces = request.arguments.required("nsInfo", Arguments::documents)?;
    let namespaces = namespaces.into_iter().map(namespace).collect::<Result<Vec<_>>>()?;
    let operations = statements(request, "ops")?.into_iter().map(|it| parse(it, &namespaces));
    let (operations, guard) = (operations.collect::<Result<Vec<_>>>()?, guard(request)?);
    let compile = |namespace: &Namespace, operation: &Operation| match operation {
        Operation::Insert(document) => {
            Ok(Statement::Insert(ValidDocument::new((*document).to_owned())?, guard))
        }
        Operation::Update(change) | Operation::Delete(change) => {
            let inherited = request.target(namespace).collation()?;
            Ok(Statement::Change(Box::new(change.compile(request, &inherited)?)))
        }
    };
    let report = run_across(request, operations.iter().map(|(to, it)| (*to, compile(to, it))))?;
    let (results, totals) = results(&operations, report, errors_only)?;
    let reply = cursors::open(request, "admin.$cmd.bulkWrite", Results::listing(results), size)?;
    Ok(reply
        .with_count("nErrors", totals.errors)
        .with_count("nInserted", totals.inserted)
        .with_count("nMatched", totals.matched)
        .with_count("nModified", totals.modified)
        .with_count("nUpserted", totals.upserted)
        .with_count("nDeleted", totals.deleted))
}

fn namespace(entry: &RawDocument) -> Result<Namespace> {
    let entry = Arguments::nested("bulkWrite.nsInfo", &NAMESPACE, entry)?;
    let namespace = names::full_namespace(entry.required("ns", Arguments::string)?)?;
    names::check_creatable(&namespace).map(|()| namespace)
}

fn parse<'a>(
    given: &'a RawDocument,
    namespaces: &'a [Namespace],
) -> Result<(&'a Namespace, Operation<'a>)> {
    let (verb, shape) = match fields(given).next() {
        Some((b"insert", _)) => ("insert", &INSERT),
        Some((b"update", _)) => ("update", &UPDATE),
        Some((b"delete", _)) => ("delete", &DELETE),
        _ => {
            let message = "each of `ops` begins with `insert`, `update` or `delete`";
            return Err(Error::refused(Code::IDL_UNKNOWN_FIELD, message));
        }
    };
    let arguments = Arguments::nested(PLACE, shape, given)?;
    let position = usize::try_from(arguments.required(verb, Arguments::count)?).ok();
    let namespace = position.and_then(|position| namespaces.get(position)).ok_or_else(|| {
        let message = format!("`{verb}` in `ops` takes the position of an entry in `nsInfo`");
        Error::refused(Code::BAD_VALUE, message)
    })?;
    if verb == "insert" {
        return Ok((
            namespace,
            Operation::Insert(arguments.required("document", Arguments::document)?),
        ));
    }
    arguments.documents("arrayFilters")?;
    arguments.document(COLLATION)?;
    let change = Uncompiled {
        arguments,
        filter: arguments.required("filter", Arguments::document)?,
        modification: None,
        constants: arguments.document("constants")?,
        upsert: arguments.boolean("upsert")?.unwrap_or(false),
        many: arguments.boolean("multi")?.unwrap_or(false),
    };
    if verb == "delete" {
        return Ok((namespace, Operation::Delete(change)));
    }
    let modification = Some(modification(arguments.required("updateMods", Arguments::any)?)?);
    Ok((namespace, Operation::Update(Uncompiled { modification, ..change })))
}

#[derive(Default)]
struct Totals {
    errors: u64,
    inserted: u64,
    matched: u64,
    modified: u64,
    upserted: u64,
    deleted: u64,
}

/// An entry for each operation that was tried, in their order.
fn results(
    operations: &[(&Namespace, Operation)],
    report: Report,
    errors_only: bool,
) -> Result<(Vec<RawDocumentBuf>, Totals)> {
    let mut counts = report.counts.into_iter().peekable();
    let mut upserts = report.upserted.into_iter().peekable();
    let mut failures = report.failures.into_iter().peekable();
    let (mut entries, mut totals, mut budget) = (Vec::new(), Totals::default(), ErrorBudget::new());
    for (position, (_, operation)) in operations.iter().enumerate() {
        // One that failed partway has both.
        let done = counts.next_if(|(at, _)| *at == position).map(|(_, counts)| counts);
        let failure = failures.next_if(|(at, _)| *at == position).map(|(_, failure)| failure);
        let upserted = upserts.next_if(|(at, _)| *at == position).map(|(_, id)| id);
        if done.is_none() && failure.is_none() {
            break;
        }
        let Counts { matched, modified } = done.unwrap_or_default();
        *match operation {
            Operation::Insert(_) => &mut totals.inserted,
            Operation::Update(_) => &mut totals.matched,
            Operation::Delete(_) => &mut totals.deleted,
        } += matched;
        totals.modified += modified;
        totals.upserted += u64::from(upserted.is_some());
        totals.errors += u64::from(failure.is_some());
        let start = |ok: f64| Reply::new().with("ok", ok).with_count("idx", position);
        let mut entry = match &failure {
            Some(failure) => budget.describe(start(0.0), failure)?,
            None if errors_only => continue,
            None => start(1.0),
        }
        .with_count("n", matched + u64::from(upserted.is_some()));
        if let Operation::Update(_) = operation {
            entry = entry.with_count("nModified", modified);
        }
        if let Some(id) = upserted {
            entry = entry.with("upserted", Reply::new().with("_id", id).into_part());
        }
        entries.push(entry.into_part());
    }
    Ok((entries, totals))
}
