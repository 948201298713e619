//! What can go wrong, and what to do about it.

mod code;

pub use code::Code;

use bson::Document;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

/// Programs know a failed sync as an [`Error::Io`] with this action. Only [`Error::failed_sync`] makes one.
const SYNC: &str = "sync";

/// It never reaches a user.
const LONG_WRITE: Code = Code(-1);

/// The result of any EbbDB call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. [`Error::code`] gives MongoDB's code for it.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A live document already has this `_id` or unique key.
    #[error(
        "E11000 duplicate key error collection: {} index: {} dup key: {}",
        .0.namespace, .0.index, .0.key_value
    )]
    DuplicateKey(Box<DuplicateKey>),

    /// The request is wrong, or cannot be applied to the data that it met.
    #[error("{message}")]
    Refused {
        /// MongoDB's code for the same mistake.
        code: Code,
        /// The cause.
        message: String,
    },

    /// The request uses a part of MongoDB that EbbDB does not have.
    #[error("EbbDB does not support {what}")]
    Unsupported {
        /// The operator, option or command.
        what: String,
    },

    /// Another process, or another [`Store`](crate::Store) in this one, has the directory open, and
    /// the two cannot share it. One is [exclusive](crate::Options::exclusive), has a
    /// [clock](crate::Options::clock) of its own, or is repairing the store.
    #[error(
        "{} is in use by {}: close the program or the Store that has it open",
        .dir.display(),
        .process.map_or("another process".into(), |id| format!("process {id}"))
    )]
    InUse {
        /// The store's directory.
        dir: PathBuf,
        /// The process that has it, if that is known.
        process: Option<u32>,
    },

    /// Another process owns the store, and has shown no sign of life for 10 s. Nothing was written.
    #[error(
        "the store's owner, process {process}, does not answer: if it is stopped, continue it or end it"
    )]
    Unresponsive {
        /// The owner.
        process: u32,
    },

    /// The process that owned the store died or stopped after a write was sent to it. The write is
    /// made in full or not at all, and it is not known which.
    #[error(
        "the store's owner, process {process}, ended or stopped before it answered, so the write \
         may or may not have been made: read what is stored before you try again"
    )]
    Unconfirmed {
        /// The owner.
        process: u32,
    },

    /// The directory holds no store, and one cannot be made there.
    #[error("{} is not an EbbDB store: {cause}", .dir.display())]
    NotAStore {
        /// The directory.
        dir: PathBuf,
        /// What is there instead, and what to do.
        cause: String,
    },

    /// A newer release wrote the file.
    #[error(
        "{} has format version {found}, and this release reads version {supported}: upgrade EbbDB",
        .file.display()
    )]
    NewerFormat {
        /// The file.
        file: PathBuf,
        /// Its format version.
        found: u32,
        /// The newest version that this release reads.
        supported: u32,
    },

    /// A file is missing, cut short or changed.
    #[error(
        "{} is damaged at byte {offset}: {cause}. Keep the directory, and salvage it with \
         `ebb repair DIR --to NEW` or restore a backup elsewhere",
        .file.display()
    )]
    Damaged {
        /// The file.
        file: PathBuf,
        /// Where the damaged part begins.
        offset: u64,
        /// What is wrong there.
        cause: String,
    },

    /// The disk is full. Nothing of the write was stored, and the store stays usable.
    #[error(
        "no space is left for {}: writes resume once documents expire or space is freed",
        .file.display()
    )]
    DiskFull {
        /// The file that could not grow.
        file: PathBuf,
    },

    /// The operating system refused a call.
    #[error("cannot {action} {}: {cause}", .file.display())]
    Io {
        /// What was tried.
        action: &'static str,
        /// The file or directory.
        file: PathBuf,
        /// The system's answer.
        cause: Arc<io::Error>,
    },

    /// The store was opened read-only.
    #[error(
        "the store is open read-only: reopen it without `read_only` to write, which also erases what has expired"
    )]
    ReadOnly,

    /// [`Store::close`](crate::Store::close) has been called.
    #[error("the store is closed: open it again to use it")]
    Closed,

    /// This process is a child that was forked inside a transaction, which stays with the parent.
    #[error(
        "the transaction belongs to the process that this one was forked from: fork outside it"
    )]
    Forked,

    /// The store no longer knows what the disk holds, and takes no more writes. A sync has failed,
    /// or one of its files has been removed or replaced.
    #[error("the store takes no more writes until it is reopened: {cause}")]
    Halted {
        /// The first failure.
        cause: String,
    },

    /// From [`Store::close`](crate::Store::close) alone: work in the background has failed, and has
    /// not succeeded since. The store is closed all the same.
    #[error("background work failed: {0}")]
    Background(Box<Error>),
}

/// The collision behind [`Error::DuplicateKey`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DuplicateKey {
    /// The collection, as `database.collection`.
    pub namespace: String,
    /// The name of the unique index.
    pub index: String,
    /// The index's fields and directions.
    pub key_pattern: Document,
    /// The values that are taken.
    pub key_value: Document,
}

impl Error {
    /// Whether the work has passed to another member of a replica set.
    pub(crate) fn is_handover(&self) -> bool {
        [Code::NOT_WRITABLE_PRIMARY, Code::PRIMARY_STEPPED_DOWN].contains(&self.code())
    }

    /// The code that MongoDB gives for the same failure.
    pub fn code(&self) -> Code {
        match self {
            Self::DuplicateKey(_) => Code::DUPLICATE_KEY,
            Self::Refused { code, .. } => *code,
            Self::Unsupported { .. } => Code::NOT_IMPLEMENTED,
            Self::InUse { .. } => Code::DB_PATH_IN_USE,
            Self::Unresponsive { .. } => Code::NETWORK_TIMEOUT,
            Self::Unconfirmed { .. } => Code::PRIMARY_STEPPED_DOWN,
            Self::NotAStore { .. } => Code::INVALID_PATH,
            Self::NewerFormat { .. } => Code::UNSUPPORTED_FORMAT,
            Self::Damaged { .. } => Code::DATA_CORRUPTION_DETECTED,
            Self::DiskFull { .. } => Code::OUT_OF_DISK_SPACE,
            Self::Io { .. } | Self::Halted { .. } => Code::INTERNAL_ERROR,
            Self::ReadOnly | Self::Closed | Self::Forked => Code::ILLEGAL_OPERATION,
            Self::Background(cause) => cause.code(),
        }
    }

    /// A write would hold the writer lock for too long, and must be made in another way: its search
    /// without the lock, or its statements in several commits.
    pub(crate) fn long_write() -> Self {
        Self::refused(LONG_WRITE, "the write is too long for one turn under the writer lock")
    }

    pub(crate) fn is_long_write(&self) -> bool {
        self.code() == LONG_WRITE
    }

    pub(crate) fn not_primary() -> Self {
        let message = "this member is not the primary: write to the one that is";
        Self::refused(Code::NOT_WRITABLE_PRIMARY, message)
    }

    /// A cursor or a feed has ended with the process that owned the store.
    pub(crate) fn state_lost() -> Self {
        let message = "the store has changed hands, and the cursor ended with that: query again";
        Self::refused(Code::CURSOR_NOT_FOUND, message)
    }

    pub(crate) fn is_state_lost(&self) -> bool {
        self.code() == Code::CURSOR_NOT_FOUND
    }

    pub(crate) fn transaction_lost() -> Self {
        let message = "the store has changed hands during the transaction, so nothing was stored: \
                       run it again";
        Self::refused(Code::WRITE_CONFLICT, message)
    }

    pub(crate) fn failed_sync(file: PathBuf, cause: io::Error) -> Self {
        Self::Io { action: SYNC, file, cause: cause.into() }
    }

    /// Whether a sync has failed, after which nobody knows what the disk holds.
    pub(crate) fn is_failed_sync(&self) -> bool {
        matches!(self, Self::Io { action: SYNC, .. })
    }

    /// The message without anything from a document, which a log would keep past its deadline.
    pub fn for_log(&self) -> String {
        match self {
            Self::DuplicateKey(key) => {
                format!("{} has a duplicate key in the index {}", key.namespace, key.index)
            }
            // These name an index and its collection, and no more.
            Self::Refused { code: Code::INDEX_BUILD_ABORTED, message } => message.clone(),
            Self::Refused { code, .. } => code.name().to_string(),
            Self::Background(cause) => cause.for_log(),
            other => other.to_string(),
        }
    }

    /// An [`Error::Refused`].
    pub fn refused(code: Code, message: impl Into<String>) -> Self {
        Self::Refused { code, message: message.into() }
    }

    pub(crate) fn unsupported(what: impl Into<String>) -> Self {
        Self::Unsupported { what: what.into() }
    }
}

impl From<bson::error::Error> for Error {
    fn from(error: bson::error::Error) -> Self {
        Self::refused(Code::INVALID_BSON, error.to_string())
    }
}
