//! The seam through which every file is reached, so that tests can lose power.

use crate::Mapping;
use std::any::Any;
use std::fmt::Debug;
use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::time::SystemTime;

/// One flat directory. Names never hold a separator.
///
/// A file's bytes are durable after [`VfsFile::sync`]. Its name, and any rename or removal, is
/// durable after [`Vfs::sync_dir`]. A full disk is [`io::ErrorKind::StorageFull`].
pub trait Vfs: Debug + Send + Sync {
    /// Where `name` is, for messages. The empty name gives the directory.
    fn path(&self, name: &str) -> PathBuf;

    /// Creates the directory, durably and private to its owner, unless it exists.
    fn create_dir(&self) -> io::Result<()>;

    /// The names in the directory, in no particular order.
    fn list(&self) -> io::Result<Vec<String>>;

    /// The files and folders in a folder of the directory, whose path is empty or ends with `/`. So does
    /// the name of each folder in it. [`Vfs::read`] takes such paths too. Sockets and the like are left out.
    fn list_folder(&self, folder: &str) -> io::Result<Vec<String>>;

    /// Locks the directory through the file `name` until the result is dropped.
    ///
    /// A conflict is [`io::ErrorKind::WouldBlock`]. An exclusive lock creates the file. A shared
    /// lock changes nothing, and succeeds if the file is missing.
    fn lock(&self, name: &str, mode: LockMode) -> io::Result<Box<dyn Any + Send + Sync>>;

    /// The writer that holds the lock file `name`, if that is known.
    fn lock_holder(&self, _name: &str) -> Option<LockHolder> {
        None
    }

    /// Tells those who find the directory locked that this writer takes no guests after all.
    fn refuse_guests(&self) {}

    /// Whether a writer has asked for the directory since it was first locked for reading. It waits only
    /// for a while, and what is read after that may be wrong.
    fn has_writer_come(&self) -> bool {
        false
    }

    /// False if the lock is held, and the directory or the lock file has since been removed, moved
    /// or replaced. No file can then be created, opened for writing, renamed or removed.
    fn lock_is_in_place(&self) -> io::Result<bool>;

    /// Creates an empty file, emptying any file of that name. A new one is private, and belongs to
    /// the owner of the others.
    fn create(&self, name: &str) -> io::Result<Box<dyn VfsFile>>;

    /// Opens an existing file for writing.
    fn open(&self, name: &str) -> io::Result<Box<dyn VfsFile>>;

    /// Reads a whole file.
    fn read(&self, name: &str) -> io::Result<Vec<u8>>;

    /// Maps a file whose length will not change. The map shows the zeros that are later written
    /// over parts of it.
    fn map(&self, name: &str) -> io::Result<Mapping>;

    /// The length of a file in bytes.
    fn len(&self, name: &str) -> io::Result<u64>;

    /// The space that all files take on the disk, those in folders included. Holes take none.
    fn allocated_bytes(&self) -> io::Result<u64>;

    /// Whether a file has a second name, as in a copy that was made with `cp -al`. A change to it
    /// would then change that copy too.
    fn has_other_names(&self, name: &str) -> io::Result<bool>;

    /// When a file was last changed, if the disk keeps such times. For the empty name, when a name
    /// was last added or removed.
    fn modified(&self, name: &str) -> io::Result<SystemTime>;

    /// Renames a file atomically, replacing any file named `to`.
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;

    /// Removes a file. Some systems refuse while it is mapped.
    fn remove(&self, name: &str) -> io::Result<()>;

    /// Makes every creation, rename and removal so far durable.
    fn sync_dir(&self) -> io::Result<()>;
}

/// A file that is open for writing. One thread may sync it while another writes.
pub trait VfsFile: Send + Sync {
    /// Writes all of `bytes` at `offset`. After a failure, any part of them may have been written.
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;

    /// Cuts the file down to `len` bytes.
    fn truncate(&self, len: u64) -> io::Result<()>;

    /// Grows the file to at least `len` bytes that really occupy the disk.
    fn allocate(&self, len: u64) -> io::Result<()>;

    /// Makes the bytes in `range` zeros, and says whether the file system has taken their space
    /// back. Like a write, it is durable after a sync.
    fn punch_hole(&self, range: Range<u64>) -> io::Result<bool>;

    /// Makes the file's bytes and length durable.
    ///
    /// After a failure the unsynced bytes may be lost although reads still show them and a second
    /// sync succeeds, so callers never retry.
    fn sync(&self) -> io::Result<()>;

    /// Whether the name that it was opened by still leads to this file.
    fn is_in_place(&self) -> io::Result<bool>;
}

/// Who else may hold the directory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockMode {
    /// Other readers, but no writer.
    Shared,
    /// Nobody.
    Exclusive,
}

/// The process that has locked a directory for writing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LockHolder {
    /// Its id, as it knows it. In another container that is another number.
    pub process: u32,
    /// Whether it has a socket, or is about to.
    pub takes_guests: bool,
}
