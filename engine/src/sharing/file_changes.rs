//! A backup's files, on their way from the owner to the guest that has asked for it.
//!
//! The guest writes them itself. The owner may be another user, or see other directories.

use super::channel::{Response, Sender};
use super::socket::Stream;
use crate::Result;
use crate::calls::Caller;
use crate::calls::message::{garbled, message};
use crate::reports::Progress;
use crate::storage::{BackupDirectory, Directory};
use ebbdb_wal::{LockMode, Mapping, Vfs, VfsFile};
use std::any::Any;
use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

pub(super) enum FileChange<'a> {
    Create(&'a str),
    Write(&'a str, u64, &'a [u8]),
    Sync(&'a str),
    Close(&'a str),
    Rename(&'a str, &'a str),
    Remove(&'a str),
    SyncDirectory,
}

message!(enum FileChange<'a> {
    0 => Create(name), 1 => Write(name, offset, bytes), 2 => Sync(name), 3 => Close(name),
    4 => Rename(from, to), 5 => Remove(name), 6 => SyncDirectory
});

/// The caller of a backup, in either role.
pub(crate) struct BackupTarget<'a, F> {
    pub directory: &'a BackupDirectory,
    pub progress: F,
}

impl<F: FnMut(Progress)> Caller for BackupTarget<'_, F> {
    fn start_over(&mut self) -> Result<()> {
        self.directory.start_over()
    }

    fn progress(&mut self, progress: Progress) {
        (self.progress)(progress);
    }

    fn target(&mut self) -> Option<Arc<dyn Vfs>> {
        Some(self.directory.vfs())
    }
}

/// The guest's side: the files that are being written.
#[derive(Default)]
pub(super) struct Arriving(BTreeMap<String, Box<dyn VfsFile>>);

impl Arriving {
    pub fn apply(&mut self, change: FileChange, caller: &mut dyn Caller) -> Result<()> {
        let dir =
            Directory { vfs: caller.target().ok_or_else(|| garbled("no backup was asked for"))? };
        let open = |name| self.0.get(name).ok_or_else(|| garbled("a file is not open"));
        match change {
            FileChange::Create(name) => {
                let file = dir.vfs.create(plain(name)?).map_err(dir.io("create", name))?;
                self.0.insert(name.to_owned(), file);
            }
            FileChange::Write(name, offset, bytes) => {
                open(name)?.write_at(offset, bytes).map_err(dir.io("write", name))?;
            }
            FileChange::Sync(name) => open(name)?.sync().map_err(dir.syncing(name))?,
            FileChange::Close(name) => drop(self.0.remove(name)),
            FileChange::Rename(from, to) => {
                dir.vfs.rename(plain(from)?, plain(to)?).map_err(dir.io("rename", from))?;
            }
            FileChange::Remove(name) => dir.remove(plain(name)?)?,
            FileChange::SyncDirectory => dir.sync()?,
        }
        Ok(())
    }
}

/// The owner must not be able to have a guest write outside the backup.
fn plain(name: &str) -> Result<&str> {
    let is_plain = Path::new(name).file_name().is_some_and(|last| last == name);
    is_plain.then_some(name).ok_or_else(|| garbled("a file's name is a path"))
}

/// The owner's side: a directory that can only be written to. A guest that fails to write hangs up.
#[derive(Clone)]
pub(super) struct Departing(pub Stream);

struct DepartingFile(Departing, String);

impl Departing {
    fn send(&self, change: FileChange) -> io::Result<()> {
        let mut sender = Sender::new(self.0.clone());
        sender.prepare(&Response::File(change), &());
        // The guest's disk may be slow, and a backup holds up nobody. A close ends the connection.
        sender.send(&mut || Ok(()))
    }
}

impl std::fmt::Debug for Departing {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("Departing")
    }
}

/// Methods that writing a backup has no use for.
macro_rules! unsupported {
    ($($name:ident($($argument:ty),*) -> $outcome:ty;)*) => {$(
        fn $name(&self, $(_: $argument),*) -> io::Result<$outcome> {
            Err(ErrorKind::Unsupported.into())
        }
    )*};
}

impl Vfs for Departing {
    fn path(&self, name: &str) -> PathBuf {
        name.into()
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn VfsFile>> {
        self.send(FileChange::Create(name))?;
        Ok(Box::new(DepartingFile(self.clone(), name.to_owned())))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.send(FileChange::Rename(from, to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.send(FileChange::Remove(name))
    }

    fn sync_dir(&self) -> io::Result<()> {
        self.send(FileChange::SyncDirectory)
    }

    unsupported! {
        create_dir() -> ();
        list() -> Vec<String>;
        list_folder(&str) -> Vec<String>;
        lock(&str, LockMode) -> Box<dyn Any + Send + Sync>;
        lock_is_in_place() -> bool;
        open(&str) -> Box<dyn VfsFile>;
        read(&str) -> Vec<u8>;
        map(&str) -> Mapping;
        len(&str) -> u64;
        allocated_bytes() -> u64;
        has_other_names(&str) -> bool;
        modified(&str) -> SystemTime;
    }
}

impl VfsFile for DepartingFile {
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.0.send(FileChange::Write(&self.1, offset, bytes))
    }

    fn sync(&self) -> io::Result<()> {
        self.0.send(FileChange::Sync(&self.1))
    }

    unsupported! {
        truncate(u64) -> ();
        allocate(u64) -> ();
        punch_hole(Range<u64>) -> bool;
        is_in_place() -> bool;
    }
}

impl Drop for DepartingFile {
    fn drop(&mut self) {
        _ = self.0.send(FileChange::Close(&self.1));
    }
}
