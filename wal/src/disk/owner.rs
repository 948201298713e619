//! Giving new files to the user who owns the others.
//!
//! Files are private to their owner. If root ran a tool on a service's store and kept the files
//! that it made, the service could no longer read them.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;

/// The user whom the files of a directory belong to.
#[derive(Debug)]
pub struct Owner(Metadata);

impl Owner {
    /// The owner of the first file in `dir` by name, or of `dir` itself if it holds none.
    pub fn of(dir: &Path) -> io::Result<Self> {
        let mut entries = fs::read_dir(dir)?.collect::<io::Result<Vec<_>>>()?;
        // Systems put dotfiles into directories unasked.
        entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
        entries.sort_by_cached_key(fs::DirEntry::file_name);
        let first =
            entries.iter().filter_map(|entry| entry.metadata().ok()).find(Metadata::is_file);
        first.map_or_else(|| fs::metadata(dir), Ok).map(Self)
    }

    /// Hands over a directory that this process has just created, if it may. Its files will follow.
    pub fn take_directory(&self, dir: &Path) -> io::Result<()> {
        let (Self(model), dir) = (self, File::open(dir)?);
        if dir.metadata()?.uid() == model.uid() {
            return Ok(());
        }
        match fchown(&dir, Some(model.uid()), Some(model.gid())) {
            Err(e) if is_refusal(&e) => Ok(()),
            outcome => outcome,
        }
    }

    /// Hands over a file that this process has just created.
    pub fn take(&self, file: &File) -> io::Result<()> {
        let Self(model) = self;
        if file.metadata()?.uid() == model.uid() {
            return Ok(());
        }
        match fchown(file, Some(model.uid()), Some(model.gid())) {
            // Only root may give a file away. Anyone else got in through the group or the mode of
            // the other files, and the same ones let the owner into this file.
            Err(e) if is_refusal(&e) && model.is_file() => {
                let _ = fchown(file, None, Some(model.gid()));
                file.set_permissions(model.permissions())
            }
            // The first file in a directory that is open to others, such as /tmp, stays its maker's.
            Err(e) if is_refusal(&e) => Ok(()),
            outcome => outcome,
        }
    }
}

/// In a container the owner may have no number, which is `InvalidInput`.
fn is_refusal(error: &io::Error) -> bool {
    use ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    matches!(error.kind(), PermissionDenied | InvalidInput | Unsupported)
}
