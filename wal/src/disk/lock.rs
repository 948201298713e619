//! Keeping other processes out of a directory.
//!
//! Both the lock file and the directory itself are locked. Every release honours the file, and
//! every file system can lock one. The directory's lock still holds when someone removes the file.

use super::file::DiskFile;
use crate::{LockMode, VfsFile};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;

/// Holds a directory until it is dropped.
#[derive(Debug)]
pub struct Lock {
    locked: Vec<DiskFile>,
    /// The process that took the lock.
    process: u32,
}

impl Lock {
    /// Locks `dir` itself. A conflict is [`ErrorKind::WouldBlock`].
    pub fn of_directory(dir: &Path, mode: LockMode) -> io::Result<Self> {
        let mut lock = Self { locked: Vec::new(), process: std::process::id() };
        let opened = File::open(dir).map(|file| DiskFile { file, path: dir.to_owned() });
        match opened.and_then(|dir| lock.add(dir, mode)) {
            Err(conflict) if conflict.kind() == ErrorKind::WouldBlock => Err(conflict),
            // Windows and NFS cannot lock a directory. There the lock file does the job alone.
            _ => Ok(lock),
        }
    }

    /// Locks `file` as well. A conflict is [`ErrorKind::WouldBlock`].
    pub fn add(&mut self, file: DiskFile, mode: LockMode) -> io::Result<()> {
        let locked = match mode {
            LockMode::Exclusive => fs2::FileExt::try_lock_exclusive(&file.file),
            LockMode::Shared => fs2::FileExt::try_lock_shared(&file.file),
        };
        match locked {
            Err(e) if e.raw_os_error() == fs2::lock_contended_error().raw_os_error() => {
                Err(ErrorKind::WouldBlock.into())
            }
            locked => locked.map(|()| self.locked.push(file)),
        }
    }

    /// Whether the paths still lead to what was locked.
    pub fn is_in_place(&self) -> io::Result<bool> {
        self.locked.iter().try_fold(true, |so_far, file| Ok(so_far && file.is_in_place()?))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // A forked child shares the lock. The parent has to unlock, since closing its descriptors
        // would leave the lock with the child. The child must not, since that would end it for both.
        if self.process == std::process::id() {
            self.locked.iter().for_each(|locked| _ = fs2::FileExt::unlock(&locked.file));
        }
    }
}
