//! Salvaging a damaged store into a new directory.

use super::target::outside;
use super::{Progress, Repair};
use crate::options::disk;
use crate::{Error, Options, Result, storage};
use std::path::Path;
use std::sync::Arc;

/// Copies all that can be read of the store in `dir` into `new`, which must be missing or empty
/// and lie outside `dir`. What has expired by the clock of `options` is left out, or set aside if
/// its lifetime is in doubt.
///
/// If it fails or is interrupted, `new` does not open as a store.
pub fn repair(
    dir: impl AsRef<Path>,
    new: impl AsRef<Path>,
    options: Options,
    mut progress: impl FnMut(Progress),
) -> Result<Repair> {
    let new = Arc::new(disk(&outside(dir.as_ref(), new.as_ref())?)?.copy_of(dir.as_ref()));
    storage::repair(options.on_disk(dir.as_ref())?, new, &mut progress).map_err(Error::with_advice)
}
