//! `insert`, `update`, `delete`, `findAndModify` and `bulkWrite`.
//!
//! A statement of the wrong shape fails the whole command before anything is written. One whose
//! filter or update is wrong fails alone, in `writeErrors`. Without `ordered`, that list has every
//! statement that was not done.

mod bulk_write;

pub(super) use bulk_write::bulk_write;

use super::arguments::{Arguments, Shape};
use super::reply::Reply;
use super::session::Parts;
use super::{Request, Setting};
use crate::collation::COLLATION;
use crate::error::{Code, Error, Result};
use crate::operations::values::parse_projection;
use crate::operations::write::{self, Action, Change, DateGuard, Image, Report, Statement};
use crate::operations::{Selection, names};
use crate::query::{Context, Environment, Filter, Update};
use crate::storage::{Namespace, ValidDocument};
use bson::spec::ElementType;
use bson::{RawDocument, RawDocumentBuf};
use ebbdb_index::{Collation, Value, fields};

const MAX_STATEMENTS: usize = 100_000;

/// Past this size `writeErrors` gives only codes, so that 100,000 of them fit in one reply.
const DETAILED_ERROR_BYTES: usize = 1 << 20;
/// What one of its entries takes besides its message and keys.
const ENTRY_BYTES: usize = 39;

const UPDATE_SHAPE: Shape = Shape {
    takes: &["q", "u", "upsert", "multi", "arrayFilters", "hint", "sort", "c", COLLATION],
    refuses: &[],
};
const DELETE_SHAPE: Shape = Shape { takes: &["q", "limit", "hint", COLLATION], refuses: &[] };

/// A statement of the right shape. Compiled, it may take far more memory than its text.
struct Uncompiled<'a> {
    arguments: Arguments<'a>,
    filter: &'a RawDocument,
    /// `None` for a delete.
    modification: Option<Value<'a>>,
    /// Variables for this statement alone, whose values are not expressions.
    constants: Option<&'a RawDocument>,
    upsert: bool,
    many: bool,
}

type Parser = fn(&RawDocument) -> Result<Uncompiled<'_>>;

impl Uncompiled<'_> {
    /// `inherited` is the collation of its collection.
    fn compile(&self, request: &Request, inherited: &Collation) -> Result<Change> {
        let collation = self.arguments.collation()?.unwrap_or_else(|| inherited.clone());
        let environment = self.environment(request)?.with_collation(collation);
        let filter = Filter::parse_in(self.filter, &environment)?;
        let selection = request.selection_of(filter, self.arguments)?;
        let action = match self.modification {
            Some(modification) => {
                update_action(request, &environment, modification, self.arguments, self.upsert)?
            }
            None => Action::Delete,
        };
        Change::new(selection, action, self.many)
    }

    fn environment(&self, request: &Request) -> Result<Environment> {
        let Some(constants) = self.constants else { return Ok(request.environment.clone()) };
        if self.modification.is_none_or(|update| update.kind() != ElementType::Array) {
            let message = "only an update that is a pipeline has constants: leave them out";
            return Err(Error::refused(Code(51198), message));
        }
        let definitions = fields(constants).fold(Reply::new(), |all, (name, value)| {
            let literal = Reply::new().with_value("$literal", value).into_part();
            all.with(&String::from_utf8_lossy(name), literal)
        });
        request
            .environment
            .with_let(&definitions.into_part(), &Context { now: request.store.now() })
    }
}

fn guard(request: &Request) -> Result<DateGuard> {
    let bypasses = request.arguments.flag("bypassDocumentValidation")? == Some(true);
    let indexes_follow = request.arguments.flag("indexesFollow")? == Some(true);
    Ok(DateGuard { indexes_follow, ..DateGuard::default().bypassing_validator(bypasses) })
}

fn malformed(message: &str) -> Error {
    Error::refused(Code::FAILED_TO_PARSE, message)
}

fn statements<'a>(request: &Request<'a>, name: &str) -> Result<Vec<&'a RawDocument>> {
    let statements = request.arguments.required(name, Arguments::documents)?;
    if !(1..=MAX_STATEMENTS).contains(&statements.len()) {
        let message = format!("`{name}` holds 1 to {MAX_STATEMENTS}, not {}", statements.len());
        return Err(Error::refused(Code::INVALID_LENGTH, message));
    }
    Ok(statements)
}

fn run(
    request: &Request,
    statements: impl ExactSizeIterator<Item = Result<Statement>>,
) -> Result<Report> {
    let namespace = request.namespace()?;
    names::check_creatable(&namespace)?;
    run_across(request, statements.map(|statement| (&namespace, statement)))
}

fn run_across<'a>(
    request: &Request,
    statements: impl ExactSizeIterator<Item = (&'a Namespace, Result<Statement>)>,
) -> Result<Report> {
    let ordered = request.arguments.boolean("ordered")?.unwrap_or(true);
    let parts = match request.setting {
        Setting::InParts(id) => Some(Parts::new(request.store.engine(), id)),
        _ => None,
    };
    let (access, ledger) = (request.access_in_time(), parts.as_ref().map(|parts| parts as _));
    let report = write::bulk(access, statements, ordered, &request.time_limit, ledger)?;
    parts.as_ref().map_or(Ok(()), Parts::check_report)?;
    match report.failures.first() {
        // In `writeErrors` it would be easy to miss, and half of the work would be committed.
        Some((_, failure)) if request.is_in_transaction() => Err(failure.clone()),
        _ => Ok(report),
    }
}

fn run_changes(request: &Request, name: &str, parse: Parser) -> Result<Report> {
    let parsed = statements(request, name)?.into_iter().map(parse).collect::<Result<Vec<_>>>()?;
    let changes = parsed
        .iter()
        .map(|statement| statement.compile(request, request.environment.collation()).map(Box::new));
    run(request, changes.map(|change| change.map(Statement::Change)))
}

pub(super) fn insert(request: &Request) -> Result<Reply> {
    let (documents, guard) = (statements(request, "documents")?.into_iter(), guard(request)?);
    let stored =
        documents.map(|it| Ok(Statement::Insert(ValidDocument::new(it.to_owned())?, guard)));
    write_reply(run(request, stored)?)
}

pub(super) fn update(request: &Request) -> Result<Reply> {
    let report = run_changes(request, "updates", parse_update)?;
    let modified = report.modified();
    Ok(write_reply(report)?.with_count("nModified", modified))
}

pub(super) fn delete(request: &Request) -> Result<Reply> {
    write_reply(run_changes(request, "deletes", parse_delete)?)
}

fn parse_update(statement: &RawDocument) -> Result<Uncompiled<'_>> {
    let arguments = Arguments::nested("update.updates", &UPDATE_SHAPE, statement)?;
    let filter = arguments.required("q", Arguments::document)?;
    let modification = modification(arguments.required("u", Arguments::any)?)?;
    let upsert = arguments.boolean("upsert")?.unwrap_or(false);
    let multi = arguments.boolean("multi")?.unwrap_or(false);
    arguments.documents("arrayFilters")?;
    arguments.document(COLLATION)?;
    if multi && arguments.document("sort")?.is_some() {
        return Err(malformed("`sort` picks one document, and cannot go with `multi`"));
    }
    let (modification, constants) = (Some(modification), arguments.document("c")?);
    Ok(Uncompiled { arguments, filter, modification, constants, upsert, many: multi })
}

fn modification(update: Value) -> Result<Value> {
    match update.kind() {
        ElementType::EmbeddedDocument | ElementType::Array => Ok(update),
        _ => Err(malformed("an update is a document, or an array of stages")),
    }
}

fn update_action(
    request: &Request,
    environment: &Environment,
    modification: Value,
    arguments: Arguments,
    upsert: bool,
) -> Result<Action> {
    let update = Update::parse(modification, arguments.get("arrayFilters"), environment)?;
    Ok(Action::Update { update, upsert, guard: guard(request)? })
}

fn parse_delete(statement: &RawDocument) -> Result<Uncompiled<'_>> {
    let arguments = Arguments::nested("delete.deletes", &DELETE_SHAPE, statement)?;
    let filter = arguments.required("q", Arguments::document)?;
    arguments.document(COLLATION)?;
    // Truncating 0.5 to 0 would delete everything.
    let many = match (arguments.required("limit", Arguments::integer)?, arguments.flag("limit")?) {
        (0, Some(false)) => true,
        (1, _) => false,
        _ => return Err(malformed("a delete's `limit` is 1 for one document, or 0 for all")),
    };
    Ok(Uncompiled { arguments, filter, modification: None, constants: None, upsert: false, many })
}

fn only_selection(request: &Request, name: &str, parse: Parser) -> Result<Selection> {
    match statements(request, name)?[..] {
        [statement] => Ok(parse(statement)?
            .compile(request, request.environment.collation())?
            .into_selection()),
        _ => Err(Error::refused(Code::INVALID_LENGTH, "explain one statement at a time")),
    }
}

pub(super) fn update_selection(request: &Request) -> Result<Selection> {
    only_selection(request, "updates", parse_update)
}

pub(super) fn delete_selection(request: &Request) -> Result<Selection> {
    only_selection(request, "deletes", parse_delete)
}

fn write_reply(report: Report) -> Result<Reply> {
    let mut reply = Reply::new().with_count("n", report.affected());
    if !report.upserted.is_empty() {
        let entries = report.upserted.into_iter().map(|(position, id)| {
            Reply::new().with_count("index", position).with("_id", id).into_part()
        });
        reply = reply.with_array("upserted", entries);
    }
    if !report.failures.is_empty() {
        let mut budget = ErrorBudget::new();
        let entries = report.failures.iter().map(|(position, failure)| {
            budget
                .describe(Reply::new().with_count("index", *position), failure)
                .map(Reply::into_part)
        });
        reply = reply.with_array("writeErrors", entries.collect::<Result<Vec<_>>>()?);
    }
    Ok(reply)
}

/// The bytes that a reply has left for the messages and keys of its statements' failures.
struct ErrorBudget(usize);

impl ErrorBudget {
    fn new() -> Self {
        Self(DETAILED_ERROR_BYTES)
    }

    /// Adds the code of `failure` to `entry`, and as much else as there is room for.
    fn describe(&mut self, entry: Reply, failure: &Error) -> Result<Reply> {
        let room = self.0;
        let message = if room > 0 { failure.to_string() } else { String::new() };
        let shown = &message[..message.floor_char_boundary(room)];
        let mut entry = entry.with("code", failure.code().0).with("errmsg", shown);
        let mut bytes = ENTRY_BYTES + message.len();
        if let Error::DuplicateKey(duplicate) = failure
            && message.len() < room
        {
            for (name, key) in
                [("keyPattern", &duplicate.key_pattern), ("keyValue", &duplicate.key_value)]
            {
                let key = RawDocumentBuf::try_from(key)?;
                bytes += name.len() + 2 + key.as_bytes().len();
                entry = entry.with(name, key);
            }
        }
        self.0 = room.saturating_sub(bytes);
        Ok(entry)
    }
}

fn parse_find_and_modify(request: &Request) -> Result<(Change, Image)> {
    let arguments = request.arguments;
    let is_set = |name| arguments.flag(name).map(|flag| flag == Some(true));
    let (remove, upsert, after) = (is_set("remove")?, is_set("upsert")?, is_set("new")?);
    let action = match arguments.get("update") {
        Some(update) if !remove => {
            update_action(request, &request.environment, modification(update)?, arguments, upsert)?
        }
        None if remove && !upsert && !after && arguments.get("arrayFilters").is_none() => {
            Action::Delete
        }
        None if !remove => return Err(malformed("give an `update`, or `remove: true`")),
        _ => return Err(malformed("`remove` cannot go with update, upsert, new or arrayFilters")),
    };
    let projection = parse_projection(arguments.document("fields")?, &request.environment)?;
    let selection = request.selection(arguments.document_not_null("query")?, arguments)?;
    Ok((Change::new(selection, action, false)?, Image { after, projection }))
}

pub(super) fn find_and_modify_selection(request: &Request) -> Result<Selection> {
    Ok(parse_find_and_modify(request)?.0.into_selection())
}

pub(super) fn find_and_modify(request: &Request) -> Result<Reply> {
    let namespace = request.namespace()?;
    let (change, image) = parse_find_and_modify(request)?;
    let outcome = write::find_and_modify(request.target(&namespace), &change, &image)?;
    let affected = outcome.matched + u64::from(outcome.upserted_id.is_some());
    let mut summary = Reply::new().with_count("n", affected);
    if request.arguments.get("update").is_some() {
        summary = summary.with("updatedExisting", outcome.matched > 0);
    }
    if let Some(id) = outcome.upserted_id {
        summary = summary.with("upserted", id);
    }
    let value = outcome.image.as_deref().map_or(Value::NULL, Value::of_document);
    Ok(Reply::new().with("lastErrorObject", summary.into_part()).with_value("value", value))
}
