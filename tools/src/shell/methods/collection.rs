//! The methods that act on a collection as a whole.

use super::write::options_or_flag;
use super::{WRITING, database, pluck};
use crate::Result;
use crate::literal::call::Arguments;
use crate::shell::handle::{Collection, joined};
use crate::shell::subject::Subject;
use bson::{Bson, doc};

pub(super) fn drop(collection: Collection, arguments: &mut Arguments) -> Result<Subject> {
    collection.run("drop", arguments.options(&[WRITING])?)?;
    Subject::value(true)
}

pub(super) fn rename(collection: Collection, arguments: &mut Arguments) -> Result<Subject> {
    let target = collection.database.collection(arguments.string()?);
    let command = doc! { "renameCollection": collection.namespace(), "to": target.namespace() };
    let options = options_or_flag(arguments, "dropTarget", &[&["dropTarget"], WRITING])?;
    Subject::value(collection.database.admin().run(joined(command, options)?)?)
}

pub(super) fn is_capped(collection: Collection, _: &mut Arguments) -> Result<Subject> {
    let infos = database::collection_infos(&collection.database, doc! { "name": collection.name })?;
    Subject::value(pluck(&pluck(&infos, "options"), "capped") == [Bson::Boolean(true)])
}

pub(super) fn run_command(collection: Collection, arguments: &mut Arguments) -> Result<Subject> {
    let command = collection.command(&arguments.string()?, arguments.document_or_empty()?)?;
    database::reply_to(&collection.database, command)
}

pub(super) fn stats(collection: Collection, arguments: &mut Arguments) -> Result<Subject> {
    Subject::value(collection.run("collStats", doc! { "scale": arguments.value() })?)
}
