//! Copying a store into a new directory.

use super::target::outside;
use super::{Backup, Progress};
use crate::options::disk;
use crate::storage::{self, Engine};
use crate::{Error, Options, Result};
use std::path::Path;
use std::sync::Arc;

/// As [`Store::backup`](crate::Store::backup), for the store in `dir`, which need not have been
/// closed cleanly.
pub fn backup(
    dir: impl AsRef<Path>,
    new: impl AsRef<Path>,
    progress: impl FnMut(Progress),
) -> Result<Backup> {
    Engine::open(Options::default().read_only(true).on_disk(dir.as_ref())?)
        .and_then(|engine| back_up(&engine, new.as_ref(), progress))
        .map_err(Error::with_advice)
}

pub(crate) fn back_up(
    engine: &Engine,
    new: &Path,
    progress: impl FnMut(Progress),
) -> Result<Backup> {
    let new = outside(&engine.path(), new)?;
    let existed = new.exists();
    storage::backup(engine, Arc::new(disk(&new)?.copy_of(&engine.path())), progress).inspect_err(
        |_| {
            if !existed {
                // An empty directory would open as an empty store. This removes no other kind.
                let _ = std::fs::remove_dir(&new);
            }
        },
    )
}
