//! Copying a store into a new directory.

use super::Progress;
use super::target::outside;
use crate::options::disk;
use crate::stats::ClockDoubt;
use crate::storage::Engine;
use crate::{Error, Options, Result};
use bson::DateTime;
use serde::Serialize;
use std::path::Path;
use std::sync::Arc;

/// A finished backup.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Backup {
    /// It holds the documents that were live at this time.
    pub as_of: DateTime,
    /// If the clock was in doubt, `as_of` is the witnessed time, so that the copy has the documents
    /// which the clock was hiding.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clock_doubt: Option<ClockDoubt>,
    /// The number of collections.
    pub collections: u64,
    /// The number of documents.
    pub documents: u64,
    /// How many documents it leaves out because they were past their deadline at `as_of`, and no
    /// sweep had met them yet. A number that is too large tells of a wrong clock.
    pub expired: u64,
    /// The size of its segments and manifest.
    pub bytes: u64,
}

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
    engine.backup(Arc::new(disk(&new)?.copy_of(&engine.path())), progress).inspect_err(|_| {
        if !existed {
            // An empty directory would open as an empty store. This removes no other kind.
            let _ = std::fs::remove_dir(&new);
        }
    })
}
