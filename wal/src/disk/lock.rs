//! Keeping other processes out of a directory, and telling them who is in it.
//!
//! A writer locks both the lock file and the directory itself. Every release honours the file, and
//! every file system can lock one. The directory's lock still holds when someone removes the file.
//! While it has the lock, a writer keeps a *note* in the file, which names its process.
//!
//! A reader that *yields* shares only the directory's lock. A writer then gets the file's, writes its
//! note, and waits. The reader sees that the file has changed, and leaves. If it does not, as when it is
//! stopped, the writer goes on without it, and the reader finds the change when it runs again.

use super::file::DiskFile;
use crate::{LockHolder, LockMode, Uninherited, VfsFile};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

/// How long a writer waits for readers to yield. Until then it changes no other file.
pub const WAIT_FOR_READERS: Duration = Duration::from_secs(1);
const TRY_EVERY: Duration = Duration::from_millis(2);

/// Holds a directory until it is dropped.
#[derive(Debug)]
pub struct Lock {
    /// Windows and NFS cannot lock a directory. There the lock file does the job alone.
    directory: Option<Locked>,
    file: Option<Locked>,
    mode: LockMode,
}

#[derive(Debug)]
struct Locked(Uninherited<DiskFile>);

/// The state of a lock file, which each writer changes. `None` if it is missing.
pub type Stamp = Option<(u64, SystemTime)>;

pub fn stamp(file: &Path) -> Stamp {
    fs::metadata(file).and_then(|found| Ok((found.len(), found.modified()?))).ok()
}

fn is_conflict<T>(outcome: &io::Result<T>) -> bool {
    outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
}

impl Locked {
    /// A conflict is [`ErrorKind::WouldBlock`].
    fn take(open: impl FnOnce() -> io::Result<DiskFile>, mode: LockMode) -> io::Result<Self> {
        let opened = Uninherited::open(open)?;
        let locked = match mode {
            LockMode::Exclusive => fs2::FileExt::try_lock_exclusive(&opened.file),
            LockMode::Shared => fs2::FileExt::try_lock_shared(&opened.file),
        };
        match locked {
            Err(e) if e.raw_os_error() == fs2::lock_contended_error().raw_os_error() => {
                Err(ErrorKind::WouldBlock.into())
            }
            locked => locked.map(|()| Self(opened)),
        }
    }

    fn existing(path: &Path, mode: LockMode) -> io::Result<Self> {
        Self::take(|| Ok(DiskFile { file: File::open(path)?, path: path.to_owned() }), mode)
    }

    /// `None` if directories cannot be locked here.
    fn directory(dir: &Path, mode: LockMode) -> io::Result<Option<Self>> {
        let locked = Self::existing(dir, mode);
        if is_conflict(&locked) { locked.map(Some) } else { Ok(locked.ok()) }
    }

    /// Waits for the directory's readers to leave, and in the end shares it with those that have not.
    fn directory_after_readers(dir: &Path) -> io::Result<Option<Self>> {
        let began = Instant::now();
        loop {
            let mut locked = Self::directory(dir, LockMode::Exclusive);
            if is_conflict(&locked) && began.elapsed() >= WAIT_FOR_READERS {
                locked = Self::directory(dir, LockMode::Shared);
            }
            if !is_conflict(&locked) || began.elapsed() >= 2 * WAIT_FOR_READERS {
                return locked;
            }
            std::thread::sleep(TRY_EVERY);
        }
    }
}

impl Drop for Locked {
    fn drop(&mut self) {
        // Closing would not be enough while a program is being started, which has a copy for a moment.
        _ = fs2::FileExt::unlock(&self.0.file);
    }
}

impl Lock {
    pub fn for_writing(
        dir: &Path,
        open_file: impl FnOnce() -> io::Result<DiskFile>,
        takes_guests: bool,
    ) -> io::Result<Self> {
        // The directory first, so that a process which is turned away leaves no lock file behind.
        let directory = Locked::directory(dir, LockMode::Exclusive);
        if is_conflict(&directory) {
            // This succeeds only if the others are readers.
            Locked::directory(dir, LockMode::Shared)?;
        }
        let file = Some(Locked::take(open_file, LockMode::Exclusive)?);
        let mut lock = Self { directory: None, file, mode: LockMode::Exclusive };
        lock.write_note(takes_guests);
        lock.directory = directory.or_else(|_| Locked::directory_after_readers(dir))?;
        Ok(lock)
    }

    /// Also gives the lock file's state at a time when no writer had it.
    pub fn for_reading(dir: &Path, path: &Path, yields: bool) -> io::Result<(Self, Stamp)> {
        let directory = Locked::directory(dir, LockMode::Shared)?;
        let (file, stamp) = match Locked::existing(path, LockMode::Shared) {
            Err(e) if e.kind() == ErrorKind::NotFound => (None, None),
            locked => (Some(locked?), stamp(path)),
        };
        let file = file.filter(|_| !yields || directory.is_none());
        Ok((Self { directory, file, mode: LockMode::Shared }, stamp))
    }

    pub fn write_note(&self, takes_guests: bool) {
        let (Some(Locked(file)), LockMode::Exclusive) = (&self.file, self.mode) else { return };
        // Each note is as long as any other, so it covers the one that a crash has left.
        let kind = if takes_guests { "owner" } else { "alone" };
        if file.write_at(0, format!("{:10} {kind}\n", std::process::id()).as_bytes()).is_err() {
            // On a full disk this still changes the file's time, which readers go by.
            _ = file.truncate(0);
        }
    }

    /// The writer that has the lock file `path`, if one has and has left a note.
    pub fn holder(path: &Path) -> Option<LockHolder> {
        is_conflict(&Locked::existing(path, LockMode::Shared)).then_some(())?;
        let mut note = String::new();
        File::open(path).and_then(|file| file.take(64).read_to_string(&mut note)).ok()?;
        let (process, kind) = note.trim().split_once(' ')?;
        Some(LockHolder { process: process.parse().ok()?, takes_guests: kind == "owner" })
    }

    /// Whether the paths still lead to what was locked.
    pub fn is_in_place(&self) -> io::Result<bool> {
        let mut locked = self.directory.iter().chain(&self.file);
        locked.try_fold(true, |so_far, Locked(file)| Ok(so_far && file.is_in_place()?))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        if let (Some(Locked(file)), LockMode::Exclusive) = (&self.file, self.mode) {
            _ = file.truncate(0);
        }
    }
}
