//! MongoDB's rules for the names of databases and collections.

use crate::error::{Code, Error, Result};
use crate::storage::{Namespace, SystemCollection};

const MAX_DATABASE_BYTES: usize = 63;
const MAX_NAMESPACE_BYTES: usize = 255;

fn invalid(message: String) -> Error {
    Error::refused(Code::INVALID_NAMESPACE, message)
}

pub(crate) fn check_database(name: &str) -> Result<()> {
    if !(1..=MAX_DATABASE_BYTES).contains(&name.len()) {
        let bytes = name.len();
        return Err(invalid(format!(
            "a database name has 1 to {MAX_DATABASE_BYTES} bytes, and this one has {bytes}"
        )));
    }
    match name.chars().find(|c| matches!(c, '/' | '\\' | '.' | ' ' | '"' | '$' | '\0')) {
        Some(c) => Err(invalid(format!("the database name {name:?} may not contain {c:?}"))),
        None => Ok(()),
    }
}

pub(crate) fn namespace(database: &str, collection: &str) -> Result<Namespace> {
    check_database(database)?;
    let bytes = database.len() + 1 + collection.len();
    if bytes > MAX_NAMESPACE_BYTES {
        return Err(invalid(format!(
            "`database.collection` may have {MAX_NAMESPACE_BYTES} bytes, and this one has {bytes}"
        )));
    }
    if collection.is_empty() || collection.starts_with('.') || collection.contains(['$', '\0']) {
        return Err(invalid(format!(
            "{collection:?} cannot name a collection: a name is not empty, does not begin with \
             '.', and contains neither '$' nor NUL"
        )));
    }
    let namespace = Namespace::new(database, collection);
    if SystemCollection::named(&namespace).is_some() {
        return Err(invalid(format!("{namespace} is the store's own: choose another name")));
    }
    Ok(namespace)
}

/// Parses `database.collection`.
pub(crate) fn full_namespace(name: &str) -> Result<Namespace> {
    let (database, collection) = name
        .split_once('.')
        .ok_or_else(|| invalid(format!("{name:?} is not of the form `database.collection`")))?;
    namespace(database, collection)
}

/// MongoDB's own collections can be read, and are empty, but cannot be made.
pub(crate) fn check_creatable(namespace: &Namespace) -> Result<()> {
    let name = namespace.collection();
    if name.starts_with("system.") {
        return Err(invalid(format!(
            "{name:?} is reserved: choose a name that does not begin with `system.`"
        )));
    }
    Ok(())
}
