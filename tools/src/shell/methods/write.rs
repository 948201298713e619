//! The methods of a collection that insert, update and delete, under their old and new names.

use super::batch::{Write, execute};
use super::{CHANGING, INSERTING, take_flag};
use crate::literal::call::Arguments;
use crate::shell::handle::{Collection, joined, split_off};
use crate::shell::subject::Subject;
use crate::{Error, Result};
use bson::{Bson, Document, doc};

pub(super) const UPDATE_OPTIONS: &[&str] = &["upsert", "arrayFilters", "hint", "sort", "collation"];
pub(super) const DELETE_OPTIONS: &[&str] = &["hint", "collation"];

pub(super) fn insert_one(collection: Collection, arguments: &mut Arguments) -> Result<Subject> {
    let write = Write::insert(arguments.document()?)?;
    Subject::value(
        execute(&collection, &[write], arguments.options(&[INSERTING])?)?.insert_one_result(),
    )
}

pub(super) fn insert_many(collection: Collection, arguments: &mut Arguments) -> Result<Subject> {
    insert_all(&collection, arguments.documents()?, arguments)
}

pub(super) fn insert(collection: Collection, arguments: &mut Arguments) -> Result<Subject> {
    match arguments.peek() {
        Some(Bson::Array(_)) => insert_many(collection, arguments),
        _ => insert_all(&collection, vec![arguments.document()?], arguments),
    }
}

fn insert_all(
    collection: &Collection,
    documents: Vec<Document>,
    arguments: &mut Arguments,
) -> Result<Subject> {
    let writes: Vec<_> = documents.into_iter().map(Write::insert).collect::<Result<_>>()?;
    let options = arguments.options(&[&["ordered"], INSERTING])?;
    Subject::value(execute(collection, &writes, options)?.insert_many_result())
}

/// Refuses a replacement where `method` promises an update, and the reverse. The command would take
/// either, and a forgotten `$set` would wipe the document's other fields, its date among them.
pub(super) fn check_change(method: &str, change: &Bson) -> Result<()> {
    let is_update = match change {
        Bson::Document(fields) => fields.keys().next().is_some_and(|name| name.starts_with('$')),
        Bson::Array(_) => true,
        _ => {
            return Err(Error::invalid(format!(
                "{method} needs a document that says what to write"
            )));
        }
    };
    match (method.to_ascii_lowercase().contains("replace"), is_update) {
        (true, true) => Err(Error::invalid(format!(
            "{method} takes a whole document: for operators or a pipeline, use updateOne"
        ))),
        (false, false) => Err(Error::invalid(format!(
            "{method} takes operators, as in {{ $set: {{ ... }} }}, which keeps the other fields. \
             replaceOne would remove them"
        ))),
        _ => Ok(()),
    }
}

/// The write of `updateOne`, `updateMany` or `replaceOne`.
pub(super) fn update_write(
    method: &str,
    filter: Document,
    change: Bson,
    options: Document,
) -> Result<Write> {
    check_change(method, &change)?;
    any_update(filter, change, method == "updateMany", options)
}

fn any_update(filter: Document, change: Bson, multi: bool, mut options: Document) -> Result<Write> {
    let upsert = take_flag(&mut options, "upsert")?.unwrap_or(false);
    Write::update(&joined(
        doc! { "q": filter, "u": change, "multi": multi, "upsert": upsert },
        options,
    )?)
}

pub(super) fn update(collection: Collection, arguments: &mut Arguments) -> Result<Subject> {
    let (filter, change) = (arguments.document()?, arguments.value());
    let mut options = arguments.options(&[UPDATE_OPTIONS, CHANGING])?;
    let write =
        update_write(arguments.name(), filter, change, split_off(&mut options, UPDATE_OPTIONS))?;
    Subject::value(execute(&collection, &[write], options)?.update_result())
}

/// Takes options, or the older `update(filter, update, upsert, multi)`.
pub(super) fn old_update(collection: Collection, arguments: &mut Arguments) -> Result<Subject> {
    let (filter, change) = (arguments.document()?, arguments.value());
    let mut options =
        options_or_flag(arguments, "upsert", &[&["multi"], UPDATE_OPTIONS, CHANGING])?;
    if let Some(multi) = arguments.optional(Arguments::boolean)? {
        options = joined(doc! { "multi": multi }, options)?;
    }
    let multi = take_flag(&mut options, "multi")?.unwrap_or(false);
    let write = any_update(filter, change, multi, split_off(&mut options, UPDATE_OPTIONS))?;
    Subject::value(execute(&collection, &[write], options)?.update_result())
}

/// Older methods take their main option as a bare `true` or `false` too.
pub(super) fn options_or_flag(
    arguments: &mut Arguments,
    flag: &str,
    known: &[&[&str]],
) -> Result<Document> {
    match arguments.peek() {
        Some(Bson::Boolean(_) | Bson::Int32(_)) => Ok(doc! { flag: arguments.boolean()? }),
        _ => arguments.options(known),
    }
}

/// Inserts the document, or replaces the one with its `_id`.
pub(super) fn save(collection: Collection, arguments: &mut Arguments) -> Result<Subject> {
    let Some(id) =
        arguments.peek().and_then(Bson::as_document).and_then(|document| document.get("_id"))
    else {
        return insert_one(collection, arguments);
    };
    let filter = doc! { "_id": { "$eq": id } };
    let write = update_write("replaceOne", filter, arguments.value(), doc! { "upsert": true })?;
    Subject::value(
        execute(&collection, &[write], arguments.options(&[INSERTING])?)?.update_result(),
    )
}

pub(super) fn delete_write(filter: Document, just_one: bool, options: Document) -> Result<Write> {
    Write::delete(&joined(doc! { "q": filter, "limit": i32::from(just_one) }, options)?)
}

pub(super) fn delete(collection: Collection, arguments: &mut Arguments) -> Result<Subject> {
    let (filter, options) =
        (arguments.document()?, arguments.options(&[DELETE_OPTIONS, CHANGING])?);
    run_delete(&collection, filter, arguments.name() == "deleteOne", options)
}

pub(super) fn remove(collection: Collection, arguments: &mut Arguments) -> Result<Subject> {
    let filter = arguments.document()?;
    let mut options =
        options_or_flag(arguments, "justOne", &[&["justOne"], DELETE_OPTIONS, CHANGING])?;
    run_delete(&collection, filter, take_flag(&mut options, "justOne")?.unwrap_or(false), options)
}

fn run_delete(
    collection: &Collection,
    filter: Document,
    just_one: bool,
    mut options: Document,
) -> Result<Subject> {
    let write = delete_write(filter, just_one, split_off(&mut options, DELETE_OPTIONS))?;
    Subject::value(execute(collection, &[write], options)?.delete_result())
}
