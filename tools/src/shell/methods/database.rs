//! The methods of a database.

use super::batch::refuse_write_errors;
use super::{Method, pluck, read, watch};
use crate::Result;
use crate::literal::call::{Arguments, Table};
use crate::shell::cursor::Cursor;
use crate::shell::handle::Database;
use crate::shell::subject::Subject;
use bson::{Bson, Document, doc};

pub(in crate::shell) const METHODS: Table<Method<Database>> = &[
    ("getCollection(name)", |database, arguments| {
        Ok(Subject::Collection(database.collection(arguments.string()?)))
    }),
    ("getSiblingDB(name)", |database, arguments| {
        Ok(Subject::Database(database.sibling(&arguments.string()?)))
    }),
    ("getName()", |database, _| Subject::value(database.name)),
    ("createCollection(name, options?)", create_collection),
    ("getCollectionNames()", |database, _| Subject::value(collection_names(&database)?)),
    ("getCollectionInfos(filter?)", |database, arguments| {
        Subject::value(collection_infos(&database, arguments.document_or_empty()?)?)
    }),
    ("aggregate(pipeline?, options...)", |database, arguments| {
        read::aggregate(database.whole(), arguments)
    }),
    ("watch(pipeline?, options?)", |database, arguments| watch::watch(database.whole(), arguments)),
    ("runCommand(command)", run_command),
    ("adminCommand(command)", |database, arguments| run_command(database.admin(), arguments)),
    ("dropDatabase()", drop_database),
    ("stats(scale?)", |database, arguments| {
        reply_to(&database, doc! { "dbStats": 1, "scale": arguments.value() })
    }),
    ("serverStatus()", |database, _| reply_to(&database, doc! { "serverStatus": 1 })),
    ("version()", |_, _| Subject::value(env!("CARGO_PKG_VERSION"))),
];

/// The store knows the options of a collection, and refuses others by name.
fn create_collection(database: Database, arguments: &mut Arguments) -> Result<Subject> {
    let collection = database.collection(arguments.string()?);
    Subject::value(collection.run("create", arguments.document_or_empty()?)?)
}

fn run_command(database: Database, arguments: &mut Arguments) -> Result<Subject> {
    match arguments.value() {
        Bson::Document(command) => reply_to(&database, command),
        Bson::String(name) => reply_to(&database, doc! { name: 1 }),
        _ => Err(arguments.wrong("a document or a command's name")),
    }
}

pub(super) fn reply_to(database: &Database, command: Document) -> Result<Subject> {
    let reply = database.run(command)?;
    refuse_write_errors(&reply)?;
    Subject::value(reply)
}

fn drop_database(database: Database, _: &mut Arguments) -> Result<Subject> {
    database.run(doc! { "dropDatabase": 1 })?;
    Subject::value(doc! { "ok": 1, "dropped": database.name })
}

pub(in crate::shell) fn collection_infos(
    database: &Database,
    filter: Document,
) -> Result<Vec<Bson>> {
    Cursor::open(database, doc! { "listCollections": 1, "filter": filter })?.into_array()
}

pub(in crate::shell) fn collection_names(database: &Database) -> Result<Vec<Bson>> {
    let mut names = pluck(&collection_infos(database, Document::new())?, "name");
    names.sort_by(|a, b| a.as_str().cmp(&b.as_str()));
    Ok(names)
}

/// All the store's databases.
pub(in crate::shell) fn list(any: &Database) -> Result<Vec<Bson>> {
    let mut reply = any.admin().run(doc! { "listDatabases": 1 })?;
    Ok(std::mem::take(reply.get_array_mut("databases")?))
}
