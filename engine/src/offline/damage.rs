//! A fault in a file, as the reports name it.

use crate::Error;
use serde::Serialize;
use std::fmt;

/// Something that is wrong with one of a store's files.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct Damage {
    /// The file's name within the store's directory.
    pub file: String,
    /// The byte at which the damaged part begins.
    pub offset: u64,
    /// What is wrong there.
    pub cause: String,
}

impl From<Error> for Damage {
    fn from(error: Error) -> Self {
        let (path, offset, cause) = match error {
            Error::Damaged { file, offset, cause } => (file, offset, cause),
            Error::Io { action, file, cause } => (file, 0, format!("cannot {action} it: {cause}")),
            Error::NewerFormat { file, found, supported } => {
                (file, 0, format!("its header gives format version {found}, not {supported}"))
            }
            other => (Default::default(), 0, other.to_string()),
        };
        let file = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Self { file, offset, cause }
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at byte {}: {}", self.file, self.offset, self.cause)
    }
}
