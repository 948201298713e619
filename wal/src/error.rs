//! Failures, each with the file that it concerns.

use std::io::{self, ErrorKind};

/// The result of a call to the log.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a file could not be read or written. `file` is a name within the [`Vfs`](crate::Vfs).
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The system refused a call other than a sync.
    #[error("cannot {action} {file}: {cause}")]
    Io {
        /// What was tried, for the message alone.
        action: &'static str,
        /// The file.
        file: String,
        /// The system's answer.
        cause: io::Error,
    },
    /// A sync failed. The system may have dropped the pages, whatever reason it gives.
    #[error("cannot sync {file}: {cause}")]
    Sync {
        /// The file, or an empty name for the directory.
        file: String,
        /// The system's answer.
        cause: io::Error,
    },
    /// A file is missing, cut short or changed.
    #[error("{file} is damaged at byte {offset}: {cause}")]
    Damaged {
        /// The file.
        file: String,
        /// Where the damaged part begins.
        offset: u64,
        /// What is wrong there.
        cause: String,
    },
    /// A newer release wrote the file.
    #[error("{file} has format version {found}")]
    NewerFormat {
        /// The file.
        file: String,
        /// Its format version.
        found: u32,
    },
    /// A sync failed, so the log takes no more records.
    #[error("{0}")]
    Halted(String),
}

impl Error {
    /// Wraps the system's answer to `action` on `file`; for `map_err`.
    pub fn io(action: &'static str, file: &str) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action, file: file.to_owned(), cause }
    }

    /// Wraps the system's answer to a sync of `file`; for `map_err`.
    pub fn syncing(file: &str) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Sync { file: file.to_owned(), cause }
    }

    /// The file that could not grow, if the disk or a quota is full.
    pub fn full_file(&self) -> Option<&str> {
        let Self::Io { file, cause, .. } = self else { return None };
        let is_full = matches!(cause.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded);
        is_full.then_some(file)
    }

    /// As [`Error::io`], for a file that has to exist.
    pub fn reading(file: &str) -> impl FnOnce(io::Error) -> Self {
        move |cause| match cause.kind() {
            ErrorKind::NotFound => Self::damaged(file, 0, "the file is missing"),
            _ => Self::io("read", file)(cause),
        }
    }

    /// Damage in `file` from `offset` on.
    pub fn damaged(file: &str, offset: usize, cause: impl Into<String>) -> Self {
        Self::Damaged { file: file.to_owned(), offset: offset as u64, cause: cause.into() }
    }
}
