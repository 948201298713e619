//! A fault in a file, as the reports name it, and how it is told from a refusal by the system.

use crate::Error;
use serde::Serialize;
use std::fmt;
use std::io::{self, ErrorKind};

/// The system's number for a medium that cannot be read: `ERROR_CRC` or `EIO`.
const BAD_MEDIUM: i32 = if cfg!(windows) { 23 } else { 5 };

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

impl Error {
    /// Whether a file is missing, has bad bytes, or lies on a medium that cannot be read.
    pub(crate) fn is_damage(&self) -> bool {
        match self {
            Self::Damaged { .. } | Self::NewerFormat { .. } => true,
            Self::Io { cause, .. } => cause.raw_os_error() == Some(BAD_MEDIUM),
            _ => false,
        }
    }

    /// Whether the system refused a call, as for want of a permission or of memory, or this build
    /// lacks a feature. The file may be sound, so a tool that went on without it would lose what a second try can read.
    pub(crate) fn is_hindrance(&self) -> bool {
        matches!(self, Self::Io { .. } | Self::DiskFull { .. } | Self::Unsupported { .. })
            && !self.is_damage()
    }

    /// Adds the next step to a hindrance.
    pub(crate) fn with_advice(self) -> Self {
        let is_hindrance = self.is_hindrance();
        match self {
            Self::Io { action, file, cause } if is_hindrance => {
                let step = match cause.kind() {
                    ErrorKind::PermissionDenied => "run this as the owner, or grant access",
                    ErrorKind::OutOfMemory => "free some memory or raise its limit, and try again",
                    _ => "remove that cause, and try again",
                };
                let advised = format!("{cause}. That is no sign of damage: {step}");
                Self::Io { action, file, cause: io::Error::new(cause.kind(), advised).into() }
            }
            other => other,
        }
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    fn reading(cause: io::Error) -> Error {
        Error::Io { action: "read", file: "manifest".into(), cause: cause.into() }
    }

    #[test]
    fn only_a_bad_medium_is_damage_and_the_rest_get_a_next_step() {
        assert!(reading(io::Error::from_raw_os_error(BAD_MEDIUM)).is_damage());
        for (kind, step) in [
            (ErrorKind::PermissionDenied, "as the owner"),
            (ErrorKind::OutOfMemory, "free some memory"),
            (ErrorKind::TimedOut, "try again"),
        ] {
            let error = reading(kind.into());
            assert!(error.is_hindrance() && !error.is_damage());
            assert!(error.with_advice().to_string().contains(step));
        }
    }
}
