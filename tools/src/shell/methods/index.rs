//! The methods of a collection that make, preview, list, hide and drop indexes.

use super::WRITING;
use crate::literal::call::Arguments;
use crate::literal::number::as_integer;
use crate::shell::cursor::Cursor;
use crate::shell::handle::{Collection, joined, split_off};
use crate::shell::subject::Subject;
use crate::{Error, Result};
use bson::{Bson, Document, doc};
use ebbdb::Index;

pub(super) fn create_one(collection: Collection, arguments: &mut Arguments) -> Result<Subject> {
    let keys = vec![arguments.document()?];
    Subject::value(create(&collection, keys, arguments)?.pop().unwrap_or(Bson::Null))
}

pub(super) fn create_many(collection: Collection, arguments: &mut Arguments) -> Result<Subject> {
    Subject::value(create(&collection, arguments.documents()?, arguments)?)
}

pub(super) fn preview(collection: Collection, arguments: &mut Arguments) -> Result<Subject> {
    let (_, fields) = request(vec![arguments.document()?], arguments)?;
    rehearse(&collection, "createIndexes", fields)
}

pub(super) fn preview_lifetime(
    collection: Collection,
    arguments: &mut Arguments,
) -> Result<Subject> {
    let mut index = named_index(arguments)?;
    index.insert("expireAfterSeconds", arguments.value());
    rehearse(&collection, "collMod", doc! { "index": index })
}

fn rehearse(collection: &Collection, verb: &str, mut fields: Document) -> Result<Subject> {
    fields.insert("dryRun", true);
    let mut preview = collection.run(verb, fields)?;
    preview.remove("ok");
    Subject::value(preview)
}

/// Gives the names.
fn create(
    collection: &Collection,
    keys: Vec<Document>,
    arguments: &mut Arguments,
) -> Result<Vec<Bson>> {
    let (names, fields) = request(keys, arguments)?;
    collection.run("createIndexes", fields).map(|_| names)
}

/// The names, and the fields of `createIndexes`. The store knows the options of an index, and
/// refuses others by name.
fn request(keys: Vec<Document>, arguments: &mut Arguments) -> Result<(Vec<Bson>, Document)> {
    keys.iter().try_for_each(refuse_misplaced_ttl)?;
    let mut options = arguments.document_or_empty()?;
    let mut fields = split_off(&mut options, WRITING);
    let given_name = options.remove("name");
    let name_of = |key| given_name.clone().unwrap_or_else(|| Index::default_name(key).into());
    let names: Vec<_> = keys.iter().map(name_of).collect();
    let specs = keys
        .iter()
        .zip(&names)
        .map(|(key, name)| joined(doc! { "key": key, "name": name }, options.clone()));
    fields.insert("indexes", specs.collect::<Result<Vec<_>>>()?);
    Ok((names, fields))
}

/// The command would take the seconds for a direction, and build an index that expires nothing.
fn refuse_misplaced_ttl(key: &Document) -> Result<()> {
    match key.get("expireAfterSeconds") {
        Some(value) if !matches!(as_integer(value), Some(1 | -1)) => Err(Error::invalid(
            "`expireAfterSeconds` is an option, not a key: write \
             createIndex({ FIELD: 1 }, { expireAfterSeconds: SECONDS })",
        )),
        _ => Ok(()),
    }
}

fn specs(collection: &Collection) -> Result<Vec<Bson>> {
    Cursor::open(&collection.database, doc! { "listIndexes": &collection.name })?.into_array()
}

pub(super) fn list(collection: Collection, _: &mut Arguments) -> Result<Subject> {
    Subject::value(specs(&collection)?)
}

pub(super) fn list_keys(collection: Collection, _: &mut Arguments) -> Result<Subject> {
    Subject::value(super::pluck(&specs(&collection)?, "key"))
}

pub(super) fn drop_one(collection: Collection, arguments: &mut Arguments) -> Result<Subject> {
    let index = arguments.value();
    if index.as_str().is_none_or(|name| name == "*") && index.as_document().is_none() {
        return Err(arguments.wrong("one index's name or keys; dropIndexes() drops all"));
    }
    Subject::value(collection.run("dropIndexes", doc! { "index": index })?)
}

pub(super) fn drop_many(collection: Collection, arguments: &mut Arguments) -> Result<Subject> {
    let indexes = if arguments.remaining() == 0 { "*".into() } else { arguments.value() };
    Subject::value(collection.run("dropIndexes", doc! { "index": indexes })?)
}

pub(super) fn set_hidden(
    collection: &Collection,
    arguments: &mut Arguments,
    hidden: bool,
) -> Result<Subject> {
    let mut index = named_index(arguments)?;
    index.insert("hidden", hidden);
    Subject::value(collection.run("collMod", doc! { "index": index })?)
}

/// The next argument, as `collMod` names an index.
fn named_index(arguments: &mut Arguments) -> Result<Document> {
    match arguments.value() {
        Bson::String(name) => Ok(doc! { "name": name }),
        Bson::Document(keys) => Ok(doc! { "keyPattern": keys }),
        _ => Err(arguments.wrong("an index's name or keys")),
    }
}
