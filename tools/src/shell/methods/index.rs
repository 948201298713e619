//! The methods of a collection that make, list, hide and drop indexes.

use super::WRITING;
use crate::literal::call::Arguments;
use crate::literal::number::as_integer;
use crate::render::plain_text;
use crate::shell::cursor::Cursor;
use crate::shell::handle::{Collection, joined, split_off};
use crate::shell::subject::Subject;
use crate::{Error, Result};
use bson::{Bson, Document, doc};

pub(super) fn create_one(collection: Collection, arguments: &mut Arguments) -> Result<Subject> {
    let keys = vec![arguments.document()?];
    Subject::value(create(&collection, keys, arguments)?.pop().unwrap_or(Bson::Null))
}

pub(super) fn create_many(collection: Collection, arguments: &mut Arguments) -> Result<Subject> {
    Subject::value(create(&collection, arguments.documents()?, arguments)?)
}

/// Gives the names. The store knows the options of an index, and refuses others by name.
fn create(
    collection: &Collection,
    keys: Vec<Document>,
    arguments: &mut Arguments,
) -> Result<Vec<Bson>> {
    keys.iter().try_for_each(refuse_misplaced_ttl)?;
    let mut options = arguments.document_or_empty()?;
    let mut fields = split_off(&mut options, WRITING);
    let given_name = options.remove("name");
    let names: Vec<_> =
        keys.iter().map(|key| given_name.clone().unwrap_or_else(|| usual_name(key))).collect();
    let specs = keys
        .iter()
        .zip(&names)
        .map(|(key, name)| joined(doc! { "key": key, "name": name }, options.clone()));
    fields.insert("indexes", specs.collect::<Result<Vec<_>>>()?);
    collection.run("createIndexes", fields)?;
    Ok(names)
}

/// The command would take the seconds for a direction, and build an index that expires nothing.
fn refuse_misplaced_ttl(key: &Document) -> Result<()> {
    match key.get("expireAfterSeconds") {
        Some(value) if !matches!(as_integer(value), Some(1 | -1)) => Err(Error::invalid(
            "`expireAfterSeconds` is an option, not a key: write \
             createIndex({ at: 1 }, { expireAfterSeconds: 60 })",
        )),
        _ => Ok(()),
    }
}

/// Like `user_1_at_-1`.
fn usual_name(key: &Document) -> Bson {
    let parts = key.iter().map(|(field, direction)| format!("{field}_{}", plain_text(direction)));
    parts.collect::<Vec<_>>().join("_").into()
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
    let index = match arguments.value() {
        Bson::String(name) => doc! { "name": name, "hidden": hidden },
        Bson::Document(keys) => doc! { "keyPattern": keys, "hidden": hidden },
        _ => return Err(arguments.wrong("an index's name or keys")),
    };
    Subject::value(collection.run("collMod", doc! { "index": index })?)
}
