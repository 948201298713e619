//! Where a copy of a store may go.

use crate::options::disk;
use crate::storage::Directory;
use crate::{Code, Error, Result};
use std::path::{self, Component, Path, PathBuf};
use std::sync::Arc;

/// Makes the directory `new` ready for a copy of the store `dir`, and gives its path without links.
///
/// It must lie outside `dir`. Like that of a new store, it may be missing with its parents, or hold
/// only what systems put there unasked: `lost+found`, and names that begin with a dot.
pub fn prepare_target(dir: &Path, new: &Path) -> Result<PathBuf> {
    let path = outside(dir, new)?;
    let target = Directory { vfs: Arc::new(disk(&path)?) };
    target.create()?;
    target.refuse_unless_empty().map(|()| path)
}

/// The place that `new` names, unless a file is in the way or it lies within the store `dir`.
pub fn outside(dir: &Path, new: &Path) -> Result<PathBuf> {
    let target = resolve(new)?;
    if target.starts_with(resolve(dir)?) {
        let (new, dir) = (new.display(), dir.display());
        let message = format!("{new} lies within the store {dir}: name a directory outside it");
        return Err(Error::refused(Code::INVALID_PATH, message));
    }
    if target.ancestors().any(Path::is_file) {
        let new = new.display();
        let message =
            format!("no copy can go to {new}: a file is in the way; name a new or empty directory");
        return Err(Error::refused(Code::INVALID_PATH, message));
    }
    Ok(target)
}

/// The path without links and `..`. Unlike `canonicalize`, this takes one that does not exist yet.
fn resolve(path: &Path) -> Result<PathBuf> {
    let absolute = path::absolute(path).map_err(|cause| Error::Io {
        action: "find",
        file: path.into(),
        cause: cause.into(),
    })?;
    Ok(absolute.components().fold(PathBuf::new(), |mut resolved, component| {
        match component {
            Component::ParentDir => drop(resolved.pop()),
            other => resolved.push(other),
        }
        resolved.canonicalize().unwrap_or(resolved)
    }))
}
