//! Durable bytes for EbbDB: the file-system seam and the write-ahead log.

mod disk;
mod vfs;

pub use disk::Disk;
pub use vfs::{LockMode, Mapping, Vfs, VfsFile};
