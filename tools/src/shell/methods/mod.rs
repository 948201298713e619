//! The methods of databases, collections and cursors. A new one is a row in a table and a function
//! that builds its command.

mod batch;
mod bulk;
mod collection;
pub(super) mod database;
mod failures;
mod index;
mod modify;
pub(super) mod query;
mod read;
mod watch;
mod write;

use super::handle::{Collection, Database};
use super::subject::Subject;
use crate::error::excerpt;
use crate::literal::call::{Arguments, Table, Usage, as_boolean, lookup};
use crate::literal::number::{as_integer, from_integer};
use crate::{Error, Result};
use bson::{Bson, Document};

pub(super) type Method<T> = fn(T, &mut Arguments) -> Result<Subject>;

pub(super) const COLLECTION: Table<Method<Collection>> = &[
    ("find(filter?, projection?, options?)", read::find),
    ("findOne(filter?, projection?, options?)", read::find_one),
    ("countDocuments(filter?, options?)", read::count),
    ("count(filter?, options?)", read::count),
    ("estimatedDocumentCount(options?)", read::count_all),
    ("distinct(field, filter?, options?)", read::distinct),
    ("aggregate(pipeline?, options...)", read::aggregate),
    ("explain(verbosity?)", read::explain),
    ("watch(pipeline?, options?)", watch::watch),
    ("insertOne(document, options?)", write::insert_one),
    ("insertMany(documents, options?)", write::insert_many),
    ("insert(documents, options?)", write::insert),
    ("updateOne(filter, update, options?)", write::update),
    ("updateMany(filter, update, options?)", write::update),
    ("replaceOne(filter, replacement, options?)", write::update),
    ("update(filter, update, options?, multi?)", write::old_update),
    ("save(document, options?)", write::save),
    ("deleteOne(filter, options?)", write::delete),
    ("deleteMany(filter, options?)", write::delete),
    ("remove(filter, options?)", write::remove),
    ("bulkWrite(operations, options?)", bulk::bulk_write),
    ("findOneAndUpdate(filter, update, options?)", modify::find_one_and_change),
    ("findOneAndReplace(filter, replacement, options?)", modify::find_one_and_change),
    ("findOneAndDelete(filter, options?)", modify::find_one_and_delete),
    ("findAndModify(options)", modify::find_and_modify),
    ("createIndex(keys, options?)", index::create_one),
    ("ensureIndex(keys, options?)", index::create_one),
    ("createIndexes(keys, options?)", index::create_many),
    ("previewIndex(keys, options?)", index::preview),
    ("previewExpireAfter(index, seconds)", index::preview_lifetime),
    ("stats(scale?)", collection::stats),
    ("getIndexes()", index::list),
    ("getIndices()", index::list),
    ("getIndexKeys()", index::list_keys),
    ("dropIndex(index)", index::drop_one),
    ("dropIndexes(indexes?)", index::drop_many),
    ("hideIndex(index)", |collection, arguments| index::set_hidden(&collection, arguments, true)),
    ("unhideIndex(index)", |collection, arguments| {
        index::set_hidden(&collection, arguments, false)
    }),
    ("drop(options?)", collection::drop),
    ("renameCollection(name, dropTarget?)", collection::rename),
    ("isCapped()", collection::is_capped),
    ("runCommand(name, fields?)", collection::run_command),
    ("getName()", |collection, _| Subject::value(collection.name)),
    ("getFullName()", |collection, _| Subject::value(collection.namespace())),
];

/// Options that every method with options takes, and hands to its command.
const GENERAL: &[&str] = &["comment", "maxTimeMS"];
const WRITING: &[&str] = &["writeConcern", "comment", "maxTimeMS"];
/// Those of the methods that insert, and of those that update or delete.
const INSERTING: &[&str] = &["bypassDocumentValidation", "writeConcern", "comment", "maxTimeMS"];
const CHANGING: &[&str] =
    &["let", "bypassDocumentValidation", "writeConcern", "comment", "maxTimeMS"];

/// Something that has methods.
pub(super) trait Owner {
    /// What messages call it.
    const NOUN: &str;
    /// An example of it.
    const EXAMPLE: &str;
}

impl Owner for Database {
    const NOUN: &str = "a database";
    const EXAMPLE: &str = "db";
}

impl Owner for Collection {
    const NOUN: &str = "a collection";
    const EXAMPLE: &str = "db.c";
}

impl Owner for query::Query {
    const NOUN: &str = "a cursor";
    const EXAMPLE: &str = "db.c.find()";
}

/// Whether the method gives something with methods of its own, rather than a finished result.
pub(super) fn leads_on(name: &str) -> bool {
    matches!(name, "find" | "aggregate" | "watch" | "explain" | "getCollection" | "getSiblingDB")
}

/// The mongo shell's methods for users and roles, with which most start-up scripts begin.
const FOR_USERS: &str = "addUser auth changeUserPassword createRole createUser dropAllRoles \
    dropAllUsers dropRole dropUser getRole getRoles getUser getUsers grantPrivilegesToRole \
    grantRolesToRole grantRolesToUser logout removeUser revokePrivilegesFromRole \
    revokeRolesFromRole revokeRolesFromUser updateRole updateUser";

pub(super) fn unknown<T: Owner>(table: Table<Method<T>>, name: &str) -> Error {
    if T::NOUN == Database::NOUN && FOR_USERS.split_whitespace().any(|method| method == name) {
        return Error::invalid(format!(
            "a store has no users or roles, so remove this `{name}`. A server's users are in a \
             file: add one with `ebb user add FILE NAME`, and start `ebb serve DIR --users FILE`"
        ));
    }
    let mut names = table.iter().map(|(usage, _)| Usage(usage).name());
    let advice = match names.find(|known| known.eq_ignore_ascii_case(name)) {
        Some(known) => format!("write `{known}`"),
        None => format!("`{}.help()` lists those there are", T::EXAMPLE),
    };
    Error::invalid(format!("{} has no method {}: {advice}", T::NOUN, excerpt(name)))
}

/// The error for a collection's name that is really a method without its brackets.
pub(super) fn uncalled(collection: &str) -> Option<Error> {
    let usage = match collection.rsplit_once('.') {
        Some((_, last)) => lookup(COLLECTION, last).map(|(usage, _)| usage),
        None => lookup(database::METHODS, collection).map(|(usage, _)| usage),
    }?;
    Some(Error::invalid(format!("`{}` is a method: call it, as in {}", usage.name(), usage.0)))
}

/// A count in a reply. One that is left out is 0.
fn count_in(reply: &Document, name: &str) -> i64 {
    reply.get(name).and_then(as_integer).unwrap_or(0)
}

/// A count as a plain number, whichever type the reply gave it.
fn count_result(reply: &Document) -> Result<Subject> {
    Subject::value(from_integer(count_in(reply, "n")))
}

fn take(reply: &mut Document, name: &str) -> Bson {
    reply.remove(name).unwrap_or(Bson::Null)
}

/// Takes an option that is true or false.
fn take_flag(options: &mut Document, name: &str) -> Result<Option<bool>> {
    let flag = |value| {
        as_boolean(&value).ok_or_else(|| Error::invalid(format!("`{name}` must be true or false")))
    };
    options.remove(name).map(flag).transpose()
}

/// The field of this name from each document.
fn pluck(documents: &[Bson], name: &str) -> Vec<Bson> {
    documents.iter().filter_map(|document| document.as_document()?.get(name).cloned()).collect()
}
