//! Checking a store.

use super::{Progress, Verification};
use crate::{Error, Options, Result, storage};
use std::path::Path;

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
