//! What files take on the disk, which is less than their length if they have holes.

use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::path::Path;

/// The space of the files in `dir` and in its folders. Links are not followed.
pub fn allocated_in(dir: &Path) -> io::Result<u64> {
    let size = |entry: fs::DirEntry| match entry.metadata()? {
        folder if folder.is_dir() => allocated_in(&entry.path()),
        file => Ok(allocated(&file)),
    };
    let sizes = fs::read_dir(dir)?.map(|entry| match size(entry?) {
        // A file may be removed meanwhile, and `lost+found` is closed to all but root.
        Err(e) if matches!(e.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => Ok(0),
        size => size,
    });
    sizes.sum()
}

#[cfg(unix)]
fn allocated(file: &Metadata) -> u64 {
    std::os::unix::fs::MetadataExt::blocks(file) * 512
}

#[cfg(not(unix))]
fn allocated(file: &Metadata) -> u64 {
    file.len()
}

#[cfg(unix)]
pub fn names_of(file: &Metadata) -> u64 {
    std::os::unix::fs::MetadataExt::nlink(file)
}

#[cfg(not(unix))]
pub fn names_of(_: &Metadata) -> u64 {
    1
}
