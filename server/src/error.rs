//! Why a server, a member or a change to the file of users failed.

use ebbdb::Code;
use std::fmt;
use std::path::{Path, PathBuf};

/// The result of anything in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, worded for the operator. What a client is refused is an [`ebbdb::Error`] instead.
///
/// The message may quote a path or a name as it was given, so escape control characters before
/// printing it on a terminal.
#[derive(Debug)]
pub struct Error {
    message: String,
    code: Option<Code>,
    file: Option<PathBuf>,
}

impl Error {
    /// MongoDB's code, if it was the store that failed.
    pub fn code(&self) -> Option<Code> {
        self.code
    }

    /// A failure of the store, without any part of a document that its usual message may quote.
    /// A server's errors end up in its log, which outlives the documents.
    pub fn for_log(error: &ebbdb::Error) -> Self {
        Self { code: Some(error.code()), ..Self::new(error.for_log()) }
    }

    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), code: None, file: None }
    }

    /// Names the file or directory that the failure is about.
    pub(crate) fn in_file(self, file: &Path) -> Self {
        Self { file: Some(file.into()), ..self }
    }

    /// Adds a sentence that says what to do.
    pub(crate) fn with_advice(self, advice: &str) -> Self {
        Self { message: format!("{}. {advice}", self.message), ..self }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(file) = &self.file {
            write!(f, "{}: ", file.display())?;
        }
        f.write_str(&self.message)?;
        self.code.map_or(Ok(()), |code| write!(f, " ({}, code {})", code.name(), code.0))
    }
}

impl std::error::Error for Error {}

impl From<ebbdb::Error> for Error {
    fn from(error: ebbdb::Error) -> Self {
        Self { code: Some(error.code()), ..Self::new(error.to_string()) }
    }
}
