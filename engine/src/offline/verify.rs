//! Checking a store.

use super::{Damage, Progress};
use crate::{Error, Options, Result, storage};
use serde::Serialize;
use std::path::Path;

/// What [`verify`] found.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Verification {
    /// How many segments were checked.
    pub segments: u64,
    /// The intact versions of documents in them, dead and expired ones included.
    pub versions: u64,
    /// The intact commits in the log.
    pub commits: u64,
    /// All that is wrong, in the order of file and offset. A sound store has none.
    pub damage: Vec<Damage>,
    /// Remarks on what is no damage, such as a torn tail or a file that a crash left over.
    pub notes: Vec<String>,
}

/// Checks every checksum of the store in `dir`, its indexes against its documents, and that no
/// `_id` or unique key is taken twice.
///
/// Damage is in the report. An error means that `dir` is no store, is in use or has a newer format,
/// or that the system refused a call, as for want of a permission.
pub fn verify(
    dir: impl AsRef<Path>,
    options: Options,
    mut progress: impl FnMut(Progress),
) -> Result<Verification> {
    storage::verify(options.on_disk(dir.as_ref())?, &mut progress).map_err(Error::with_advice)
}
