//! The names in a store's directory, who may have it, and errors that name its files.

use crate::storage::ids::FileId;
use crate::{Code, Error, Result};
use ebbdb_wal::{LockMode, LogNumber, Vfs};
use std::any::Any;
use std::io::{self, ErrorKind};
use std::sync::Arc;

/// The folder within the directory of a replica set's member that is left to its consensus.
pub const FOLDER: &str = "raft";
/// While this file is in [`FOLDER`], the store is being replaced by what it holds.
pub const SNAPSHOT: &str = "snapshot";

/// Holds a directory until it is dropped.
pub type DirectoryLock = Box<dyn Any + Send + Sync>;

/// What a name in the directory stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    Manifest,
    NextManifest,
    Lock,
    Socket,
    Reserve,
    /// The witness's side file, or its next version.
    Witness,
    Log(LogNumber),
    Segment(FileId),
    /// Dotfiles and `lost+found`, which systems put into directories unasked.
    Incidental,
    Foreign,
}

impl FileKind {
    fn of(name: &str) -> Self {
        match name {
            Directory::MANIFEST => Self::Manifest,
            Directory::NEXT_MANIFEST => Self::NextManifest,
            Directory::LOCK => Self::Lock,
            Directory::SOCKET => Self::Socket,
            super::Reserve::FILE => Self::Reserve,
            Directory::WITNESS | Directory::NEXT_WITNESS => Self::Witness,
            _ if name.starts_with('.') || name == "lost+found" => Self::Incidental,
            _ => (LogNumber::of_file(name).map(Self::Log))
                .or(FileId::of_file(name).map(Self::Segment))
                .unwrap_or(Self::Foreign),
        }
    }

    /// A directory that has no such file counts as empty.
    fn is_content(self) -> bool {
        !matches!(self, Self::Incidental | Self::Lock | Self::Socket | Self::Witness)
    }
}

#[derive(Clone)]
pub struct Directory {
    pub vfs: Arc<dyn Vfs>,
}

impl Directory {
    pub const LOCK: &str = "ebb.lock";
    pub const SOCKET: &str = "ebb.sock";
    pub const MANIFEST: &str = "manifest";
    /// A new manifest is written under this name, and then renamed.
    pub const NEXT_MANIFEST: &str = "manifest.next";
    pub const MANIFEST_MAGIC: [u8; 8] = *b"EBBDBMAN";
    /// The clock's side file. It begins with a dot, so that releases which do not know it ignore it.
    pub const WITNESS: &str = ".ebb.clock";
    pub const NEXT_WITNESS: &str = ".ebb.clock.next";
    /// The log file of a new store.
    pub const FIRST_LOG: LogNumber = LogNumber(1);
    /// An empty file that is there while a store is being copied into the directory.
    pub const UNFINISHED: &str = "ebb.unfinished";

    /// Every name and what it stands for, in the order of the names.
    pub fn list(&self) -> Result<Vec<(String, FileKind)>> {
        let mut names = self.vfs.list().map_err(|cause| match cause.kind() {
            ErrorKind::NotFound => self.not_a_store("it does not exist; check the path"),
            ErrorKind::NotADirectory => self.not_a_store("it is a file; name a directory"),
            _ => self.io("list", "")(cause),
        })?;
        names.sort();
        Ok(names.into_iter().map(|name| (FileKind::of(&name), name)).map(|(k, n)| (n, k)).collect())
    }

    /// True if there is a store here, false if one may be made, and otherwise an error.
    pub fn holds_store(&self) -> Result<bool> {
        let mut files = self.list()?;
        if files.iter().any(|(name, _)| name == Self::UNFINISHED) {
            let cause =
                "it is a copy that was never finished; make the copy again, into a new directory";
            return Err(self.not_a_store(cause));
        }
        files.retain(|(_, kind)| kind.is_content());
        let has = |wanted: fn(&FileKind) -> bool| files.iter().any(|(_, kind)| wanted(kind));
        let numbered = has(|kind| matches!(kind, FileKind::Log(_) | FileKind::Segment(_)));
        let read = |name: &str| self.vfs.read(name).map_err(self.io("read", name));
        if has(|kind| *kind == FileKind::Manifest)
            && (numbered || read(Directory::MANIFEST)?.starts_with(&Directory::MANIFEST_MAGIC))
        {
            return Ok(true);
        }
        let first_log = Self::FIRST_LOG.file_name();
        let unfinished = match &files[..] {
            [] => true,
            // All that a crash during the making of a store can leave.
            [(log, _)] | [(log, _), (_, FileKind::NextManifest)] if *log == first_log => {
                Self::FIRST_LOG.is_blank(&read(log)?)
            }
            _ => false,
        };
        let foreign = files.iter().find(|(_, kind)| !numbered || *kind == FileKind::Foreign);
        match foreign {
            _ if unfinished => Ok(false),
            Some((name, _)) if !has(|kind| matches!(kind, FileKind::Segment(_))) => {
                let cause = format!(
                    "it holds other files, such as {name:?}; name a new or empty directory"
                );
                Err(self.not_a_store(&cause))
            }
            _ => Err(self.damaged(Directory::MANIFEST, 0, "the file is missing")),
        }
    }

    /// The names in the folder of a replica set's member. Any other store has none.
    fn member_files(&self) -> Result<Vec<String>> {
        match self.vfs.list_folder(&format!("{FOLDER}/")) {
            Err(cause)
                if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                Ok(Vec::new())
            }
            names => names.map_err(self.io("list", FOLDER)),
        }
    }

    /// For a store without collections. A copy of a new member would pass for one of an empty set.
    pub fn refuse_unfilled_member(&self) -> Result<()> {
        if self.member_files()?.is_empty() {
            return Ok(());
        }
        Err(self.not_a_store(
            "it is a member of a replica set that has not been sent the set's documents yet; use another \
             member, or start it with `ebb serve --replica-set`",
        ))
    }

    /// Fails for a member of a replica set that was stopped while its documents were being replaced.
    pub fn refuse_half_installed(&self) -> Result<()> {
        if !self.member_files()?.iter().any(|name| name == SNAPSHOT) {
            return Ok(());
        }
        Err(self.not_a_store(
            "it is a member of a replica set that was stopped while it installed a snapshot, and has \
             only some of its documents; start it with `ebb serve --replica-set`, which finishes that",
        ))
    }

    /// Fails unless some file here has the name of one of a store's, whatever state that is in.
    pub fn check_has_store_files(&self) -> Result<()> {
        let is_own =
            |kind| matches!(kind, FileKind::Manifest | FileKind::Log(_) | FileKind::Segment(_));
        if self.list()?.into_iter().any(|(_, kind)| is_own(kind)) {
            return Ok(());
        }
        Err(self.not_a_store("it has no manifest, log or segment; check the path"))
    }

    /// Creates the directory for a copy of a store unless it is there and empty, and locks it.
    pub fn claim(&self) -> Result<DirectoryLock> {
        self.create()?;
        // This is checked twice. Before locking, since that would leave a lock file in a directory
        // that is not ours. And after it, since another process may have made a store there in
        // between.
        self.refuse_unless_empty()?;
        let lock = self.lock(LockMode::Exclusive)?;
        self.refuse_unless_empty().map(|()| lock)
    }

    /// Keeps the directory from being opened until [`Directory::end_copy`].
    pub fn begin_copy(&self) -> Result<()> {
        let marker = Self::UNFINISHED;
        let file = self.vfs.create(marker).map_err(self.io("create", marker))?;
        file.sync().map_err(self.syncing(marker))?;
        self.sync()
    }

    pub fn end_copy(&self) -> Result<()> {
        self.remove(Self::UNFINISHED)?;
        self.sync()
    }

    /// Fails if anything is here that would keep a new store from being made.
    pub fn refuse_unless_empty(&self) -> Result<()> {
        let Some((name, _)) = self.list()?.into_iter().find(|(_, kind)| kind.is_content()) else {
            return Ok(());
        };
        let dir = self.vfs.path("");
        let message = format!(
            "{} is not empty, but holds {name:?}: name a new or empty directory",
            dir.display()
        );
        Err(Error::refused(Code::INVALID_PATH, message))
    }

    /// Creates the directory unless it exists.
    pub fn create(&self) -> Result<()> {
        self.vfs.create_dir().map_err(|cause| match cause.kind() {
            ErrorKind::AlreadyExists | ErrorKind::NotADirectory => {
                self.not_a_store("a file is in the way; name a directory")
            }
            _ => self.io("create", "")(cause),
        })
    }

    /// Holds the directory until the result is dropped.
    pub fn lock(&self, mode: LockMode) -> Result<DirectoryLock> {
        self.vfs.lock(Self::LOCK, mode).map_err(|cause| match cause.kind() {
            ErrorKind::WouldBlock => self.in_use(),
            _ => self.io("lock", Self::LOCK)(cause),
        })
    }

    /// For long work under a shared lock. It fails if a writer wants the directory.
    pub fn yield_to_writer(&self) -> Result<()> {
        if self.vfs.has_writer_come() { Err(self.in_use()) } else { Ok(()) }
    }

    fn in_use(&self) -> Error {
        let process = self.vfs.lock_holder(Self::LOCK).map(|holder| holder.process);
        Error::InUse { dir: self.vfs.path(""), process }
    }

    pub fn sync(&self) -> Result<()> {
        self.vfs.sync_dir().map_err(self.syncing(""))
    }

    /// Replaces a file that has a second name with a copy, so that changing it changes no other store.
    pub fn make_own(&self, name: &str) -> Result<()> {
        if !self.vfs.has_other_names(name).map_err(self.io("examine", name))? {
            return Ok(());
        }
        // Opening removes what a crash has left under this name.
        let (bytes, next) = (self.vfs.read(name).map_err(self.reading(name))?, Self::NEXT_MANIFEST);
        self.remove(next)?;
        let copy = self.vfs.create(next).map_err(self.io("create", next))?;
        copy.write_at(0, &bytes).map_err(self.io("write", next))?;
        copy.sync().map_err(self.syncing(next))?;
        self.vfs.rename(next, name).map_err(self.io("rename", next))?;
        self.sync()
    }

    /// Removes a file unless it is gone already.
    pub fn remove(&self, name: &str) -> Result<()> {
        match self.vfs.remove(name) {
            Err(cause) if cause.kind() != ErrorKind::NotFound => {
                Err(self.io("remove", name)(cause))
            }
            _ => Ok(()),
        }
    }

    pub fn not_a_store(&self, cause: &str) -> Error {
        Error::NotAStore { dir: self.vfs.path(""), cause: cause.to_owned() }
    }

    pub fn damaged(&self, name: &str, offset: usize, cause: impl Into<String>) -> Error {
        self.explain(ebbdb_wal::Error::damaged(name, offset, cause))
    }

    /// Wraps the system's answer to `action` on the file `name`; for `map_err`.
    pub fn io(&self, action: &'static str, name: &str) -> impl FnOnce(io::Error) -> Error {
        move |cause| self.explain(ebbdb_wal::Error::io(action, name)(cause))
    }

    /// As [`Directory::io`], for a sync. The store must halt after that fails.
    pub fn syncing(&self, name: &str) -> impl FnOnce(io::Error) -> Error {
        move |cause| self.explain(ebbdb_wal::Error::syncing(name)(cause))
    }

    /// As [`Directory::io`], for a file that has to exist.
    pub fn reading(&self, name: &str) -> impl FnOnce(io::Error) -> Error {
        move |cause| self.explain(ebbdb_wal::Error::reading(name)(cause))
    }

    /// Gives an error the full path of its file.
    pub fn explain(&self, error: ebbdb_wal::Error) -> Error {
        use ebbdb_wal::Error as Wal;
        if let Some(file) = error.full_file() {
            return Error::DiskFull { file: self.vfs.path(file) };
        }
        match error {
            Wal::Io { action, file, cause } => {
                Error::Io { action, file: self.vfs.path(&file), cause: Arc::new(cause) }
            }
            Wal::Sync { file, cause } => Error::failed_sync(self.vfs.path(&file), cause),
            Wal::Damaged { file, offset, cause } => {
                Error::Damaged { file: self.vfs.path(&file), offset, cause }
            }
            Wal::NewerFormat { file, found } => {
                let supported = ebbdb_wal::FORMAT_VERSION;
                Error::NewerFormat { file: self.vfs.path(&file), found, supported }
            }
            Wal::Halted(cause) => Error::Halted { cause },
        }
    }
}
