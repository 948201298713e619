//! Read and write concerns, as far as one copy of the data can meet them.

use super::arguments::Arguments;
use crate::error::{Code, Error, Result};
use crate::operations::values::{flag, integer};
use ebbdb_index::{Value, field};

/// Refuses a concern that cannot be met, and tells whether the reply must wait for a sync even
/// under `Durability::Buffered`.
pub(super) fn check(arguments: Arguments) -> Result<bool> {
    let level = arguments.document("readConcern")?.and_then(|concern| field(concern, "level"));
    match level.map(|level| (level, level.as_str())) {
        None | Some((_, Some("local" | "available" | "majority" | "linearizable"))) => {}
        Some((level, _)) => {
            return Err(Error::unsupported(format!("the read concern {}", level.to_bson())));
        }
    }
    let Some(concern) = arguments.document("writeConcern")? else { return Ok(false) };
    let met = |w: &Value| w.as_str() == Some("majority") || matches!(integer(*w), Some(0 | 1));
    if let Some(w) = field(concern, "w").filter(|w| !met(w)) {
        let message =
            format!("the write concern `w: {}` cannot be met: use 1 or \"majority\"", w.to_bson());
        return Err(Error::refused(Code::BAD_VALUE, message));
    }
    Ok(["j", "fsync"].iter().any(|name| field(concern, name).and_then(flag) == Some(true)))
}
