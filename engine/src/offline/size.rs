//! The size of a store.

use crate::Result;
use crate::options::disk;
use crate::storage::Directory;
use std::path::Path;
use std::sync::Arc;

/// The space that a store's directory takes on the disk. Erasing leaves holes, so this is less than the
/// lengths of its files. No lock is taken.
pub fn directory_bytes(dir: impl AsRef<Path>) -> Result<u64> {
    let dir = Directory { vfs: Arc::new(disk(dir.as_ref())?) };
    dir.vfs.allocated_bytes().map_err(dir.io("measure", ""))
}
