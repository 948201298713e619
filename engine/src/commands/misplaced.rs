//! Fields that MongoDB knows, given to a command in which they would do nothing.

use super::arguments::Arguments;
use crate::error::{Code, Error, Result};
use ebbdb_index::{Value, field};

#[rustfmt::skip]
const ONLY_READ: &[&str] = &[
    "collStats", "count", "dbStats", "distinct", "find", "listCollections", "listIndexes", "ping",
];

/// These see the newest state, as the read concern `local` does, and can promise no other.
#[rustfmt::skip]
const ONLY_LOCAL: &[&str] = &[
    "bulkWrite", "collMod", "collStats", "create", "createIndexes", "dbStats", "delete", "drop",
    "dropIndexes", "findAndModify", "insert", "listCollections", "listIndexes", "ping", "update",
];

fn invalid(message: String) -> Result<()> {
    Err(Error::refused(Code::INVALID_OPTIONS, message))
}

pub(super) fn check(command: &str, arguments: Arguments) -> Result<()> {
    let concern = |name| arguments.given(name).and_then(Value::as_document);
    if concern("writeConcern").is_some() && ONLY_READ.contains(&command) {
        return invalid(format!("`{command}` writes nothing: leave out `writeConcern`"));
    }
    let level = concern("readConcern").and_then(|concern| field(concern, "level")?.as_str());
    // In a transaction it is that of the whole, whatever the first command is.
    let level = level.filter(|_| arguments.given("autocommit").is_none());
    match level.filter(|level| *level != "local" && ONLY_LOCAL.contains(&command)) {
        Some(level) => invalid(format!("`{command}` has no read concern {level:?}: leave it out")),
        None => Ok(()),
    }
}
