//! Read and write concerns, as far as one copy of the data can meet them.

use super::arguments::Arguments;
use crate::error::{Code, Error, Result};
use crate::operations::values::{flag, integer};
use ebbdb_index::{Value, field};

/// Refuses a concern that cannot be met, and tells whether the reply must wait for a sync even
/// under `Durability::Buffered`.
pub(super) fn check(arguments: Arguments) -> Result<bool> {
    let level = arguments.document("readConcern")?.and_then(|concern| field(concern, "level"));
    if level.and_then(Value::as_str) == Some("snapshot") {
        return Err(Error::unsupported("the read concern `snapshot`"));
    }
    let Some(concern) = arguments.document("writeConcern")? else { return Ok(false) };
    if field(concern, "w").and_then(integer).is_some_and(|copies| copies > 1) {
        let message = "the store has one copy of its data: use `w: 1` or `w: \"majority\"`";
        return Err(Error::refused(Code::BAD_VALUE, message));
    }
    Ok(["j", "fsync"].iter().any(|name| field(concern, name).and_then(flag) == Some(true)))
}
