//! What any command may demand: an API version, and the read and write concerns that one copy of
//! the data can meet.

use super::arguments::{Arguments, Shape};
use super::{Request, Setting};
use crate::error::{Code, Error, Result};
use crate::open_store::OpenStore;
use crate::operations::values::integer;
use ebbdb_index::Value;

const READ: Shape = Shape {
    takes: &["level", "provenance"],
    refuses: &["afterClusterTime", "afterOpTime", "atClusterTime"],
};
/// `wtimeout` limits the wait for other copies, and there is none.
const WRITE: Shape = Shape { takes: &["w", "j", "fsync", "wtimeout", "provenance"], refuses: &[] };

/// Refuses a demand that cannot be met, and tells whether the reply must wait for a sync even
/// under `Durability::Buffered`.
pub(super) fn check(request: &Request) -> Result<bool> {
    let arguments = request.arguments;
    if let Some(version) = arguments.string("apiVersion")?.filter(|version| *version != "1") {
        let message = format!("there is no `apiVersion` {version:?}: use \"1\"");
        return Err(Error::refused(Code::API_VERSION_ERROR, message));
    }
    if let Some(concern) = arguments.document("readConcern")? {
        check_read(Arguments::nested("readConcern", &READ, concern)?, request.setting)?;
    }
    let Some(concern) = arguments.document("writeConcern")? else { return Ok(false) };
    check_write(Arguments::nested("writeConcern", &WRITE, concern)?)
}

/// Makes durable what a command has written.
pub(super) fn sync(store: &OpenStore) -> Result<()> {
    if store.engine().is_read_only() { Ok(()) } else { store.engine().files.sync() }
}

fn check_read(concern: Arguments, setting: Setting) -> Result<()> {
    match concern.string("level")? {
        None | Some("local" | "available" | "majority" | "linearizable") => Ok(()),
        // A transaction is serializable, which is more.
        Some("snapshot") if setting.transaction().is_some() => Ok(()),
        Some(level) => Err(Error::unsupported(format!("the read concern {level:?}"))),
    }
}

fn check_write(concern: Arguments) -> Result<bool> {
    let met = |w: &Value| w.as_str() == Some("majority") || matches!(integer(*w), Some(0 | 1));
    if let Some(w) = concern.get("w").filter(|w| !met(w)) {
        let message =
            format!("the write concern `w: {}` cannot be met: use 1 or \"majority\"", w.to_bson());
        return Err(Error::refused(Code::BAD_VALUE, message));
    }
    Ok([concern.flag("j")?, concern.flag("fsync")?].contains(&Some(true)))
}
