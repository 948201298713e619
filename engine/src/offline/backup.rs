//! Copying a store into a new directory.

use super::target::outside;
use super::{Backup, Progress, reader_of};
use crate::calls::Caller;
use crate::calls::store::BackUp;
use crate::options::disk;
use crate::sharing::{BackupTarget, here_or_there};
use crate::storage::{BackupDirectory, Directory, Engine};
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
    let plan = reader_of(dir.as_ref(), Options::default())?;
    let fill = |call, target: &mut dyn Caller| {
        here_or_there(&plan, &call, target, |config, target| {
            BackUp::fill(&Engine::open(config)?, target)
        })
    };
    // First, so that a mistyped name leaves no new directory behind.
    let source = Directory { vfs: Arc::new(disk(&plan.dir)?) };
    source
        .list()
        .and_then(|_| back_up(&plan.dir, new.as_ref(), progress, fill))
        .map_err(Error::with_advice)
}

/// Makes `new` ready for a copy of the store `dir`, and has `fill` write that.
pub(crate) fn back_up(
    dir: &Path,
    new: &Path,
    progress: impl FnMut(Progress),
    fill: impl FnOnce(BackUp, &mut dyn Caller) -> Result<Backup>,
) -> Result<Backup> {
    let new = outside(dir, new)?;
    let (existed, target) = (new.exists(), Arc::new(disk(&new)?.copy_of(dir)));
    let fill = |directory: &_| fill(BackUp {}, &mut BackupTarget { directory, progress });
    BackupDirectory::fill_with(target, fill).inspect_err(|_| {
        if !existed {
            // An empty directory would open as an empty store. This removes no other kind.
            let _ = std::fs::remove_dir(&new);
        }
    })
}
