//! Fields that MongoDB knows, given to a command in which they would do nothing.

use crate::error::{Code, Error, Result};
use crate::operations::values::wrong_type;
use bson::RawDocument;
use bson::spec::ElementType;
use ebbdb_index::{Value, field};

pub(super) const TTL: &str = "expireAfterSeconds";

#[rustfmt::skip]
const ONLY_READ: &[&str] = &[
    "collStats", "count", "dbStats", "distinct", "find", "listCollections", "listIndexes", "ping",
];

/// These see the newest state, as the read concern `local` does, and can promise no other.
#[rustfmt::skip]
const ONLY_LOCAL: &[&str] = &[
    "collMod", "collStats", "create", "createIndexes", "dbStats", "delete", "drop", "dropIndexes",
    "findAndModify", "insert", "listCollections", "listIndexes", "ping", "update",
];

fn invalid(message: String) -> Result<()> {
    Err(Error::refused(Code::INVALID_OPTIONS, message))
}

/// Whether [`check`] has the last word on [`TTL`] in this command.
pub(super) fn judges_ttl(command: &str) -> bool {
    matches!(command, "create" | "collMod")
}

pub(super) fn check(command: &str, document: &RawDocument) -> Result<()> {
    if judges_ttl(command) {
        field(document, TTL).map_or(Ok(()), |seconds| refuse_ttl(command, seconds))?;
    }
    let concern = |name| field(document, name).and_then(Value::as_document);
    if ONLY_READ.contains(&command) && concern("writeConcern").is_some() {
        return invalid(format!("`{command}` writes nothing: leave out `writeConcern`"));
    }
    let level = concern("readConcern").and_then(|concern| field(concern, "level")?.as_str());
    match level.filter(|level| *level != "local" && ONLY_LOCAL.contains(&command)) {
        Some(level) => invalid(format!("`{command}` has no read concern {level:?}: leave it out")),
        None => Ok(()),
    }
}

/// MongoDB has the option there for time series and clustered collections alone.
fn refuse_ttl(command: &str, seconds: Value) -> Result<()> {
    let is_number = seconds.as_number().is_some();
    match command {
        "create" if seconds.kind() == ElementType::Null => Ok(()),
        "create" if is_number => invalid(format!(
            "`{TTL}` is an option of an index, not of a collection: leave it out here, and give \
             it to `createIndex` with the field that holds the date"
        )),
        "collMod" if is_number || seconds.as_str().is_some() => invalid(format!(
            "`{TTL}` is an option of an index, not of a collection: put it inside `index`, beside \
             the `name` of the index whose documents are to expire"
        )),
        _ => Err(wrong_type(&format!("{command}.{TTL}"), "a number", seconds)),
    }
}
