//! Why a command or a statement failed, and where in its text.

use crate::render::printable;
use ebbdb::Code;
use std::fmt;
use std::io::{self, Write};

/// The result of anything in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A place in a text. Both numbers start at 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// The line.
    pub line: u64,
    /// The column, in characters.
    pub column: u64,
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}, column {}", self.line, self.column)
    }
}

/// A failure. Its message is safe to print: control characters are escaped.
#[derive(Debug)]
pub struct Error(Box<Details>);

#[derive(Debug)]
struct Details {
    cause: Cause,
    position: Option<Position>,
    file: Option<String>,
}

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}. This is not JavaScript: `help` lists what the shell takes")]
    NotJavaScript(String),
    #[error("{message} ({}, code {})", .code.name(), .code.0)]
    Store { code: Code, message: String },
    #[error("cannot write the output: {0}")]
    Output(io::Error),
    #[error("interrupted")]
    Interrupted,
}

impl Error {
    /// Where in the text the failure lies, if it lies in one.
    pub fn position(&self) -> Option<Position> {
        self.0.position
    }

    /// MongoDB's code, if it was the store that refused.
    pub fn code(&self) -> Option<Code> {
        match self.0.cause {
            Cause::Store { code, .. } => Some(code),
            _ => None,
        }
    }

    fn new(cause: Cause) -> Self {
        Self(Box::new(Details { cause, position: None, file: None }))
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(Cause::Invalid(message.into()))
    }

    pub(crate) fn not_javascript(what: impl fmt::Display) -> Self {
        Self::new(Cause::NotJavaScript(what.to_string()))
    }

    /// Leaves out what only a user of the shell can act on.
    pub(crate) fn in_data(mut self) -> Self {
        if let Cause::NotJavaScript(what) = &mut self.0.cause {
            self.0.cause = Cause::Invalid(std::mem::take(what));
        }
        self
    }

    pub(crate) fn store(code: Code, message: String) -> Self {
        Self::new(Cause::Store { code, message })
    }

    pub(crate) fn output(cause: io::Error) -> Self {
        Self::new(Cause::Output(cause))
    }

    pub(crate) fn interrupted() -> Self {
        Self::new(Cause::Interrupted)
    }

    /// The first position given is the most exact one, and stays.
    pub(crate) fn at(mut self, position: Position) -> Self {
        self.0.position.get_or_insert(position);
        self
    }

    pub(crate) fn in_file(mut self, file: impl fmt::Display) -> Self {
        self.0.file = Some(file.to_string());
        self
    }

    pub(crate) fn in_file_unless_named(self, file: impl fmt::Display) -> Self {
        if self.0.file.is_some() { self } else { self.in_file(file) }
    }

    /// Adds to the cause what became of the work around it.
    pub(crate) fn with_note(mut self, note: &str) -> Self {
        if let Some(message) = self.message() {
            *message = format!("{message}. {note}");
        }
        self
    }

    /// Puts before the cause what it concerns.
    pub(crate) fn with_lead(mut self, lead: &str) -> Self {
        if let Some(message) = self.message() {
            *message = format!("{lead}: {message}");
        }
        self
    }

    fn message(&mut self) -> Option<&mut String> {
        match &mut self.0.cause {
            Cause::Invalid(message)
            | Cause::NotJavaScript(message)
            | Cause::Store { message, .. } => Some(message),
            Cause::Output(_) | Cause::Interrupted => None,
        }
    }

    /// Prints the message on standard error.
    pub(crate) fn report(&self) {
        // With standard error closed too, only the exit status is left to tell.
        let _ = writeln!(io::stderr(), "error: {self}");
    }

    pub(crate) fn is_closed_pipe(&self) -> bool {
        matches!(&self.0.cause, Cause::Output(cause) if cause.kind() == io::ErrorKind::BrokenPipe)
    }

    pub(crate) fn is_interrupt(&self) -> bool {
        matches!(self.0.cause, Cause::Interrupted)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(file) = &self.0.file {
            write!(f, "{}: ", printable(file))?;
        }
        if let Some(position) = self.0.position {
            write!(f, "{position}: ")?;
        }
        f.write_str(&printable(&self.0.cause.to_string()))
    }
}

impl std::error::Error for Error {}

impl From<ebbdb::Error> for Error {
    fn from(error: ebbdb::Error) -> Self {
        Self::store(error.code(), error.to_string())
    }
}

#[cfg(feature = "server")]
impl From<ebbdb_server::Error> for Error {
    fn from(error: ebbdb_server::Error) -> Self {
        Self::invalid(error.to_string())
    }
}

impl From<bson::error::Error> for Error {
    fn from(error: bson::error::Error) -> Self {
        Self::invalid(error.to_string())
    }
}

/// A user's text in backquotes, cut short enough for a message.
pub(crate) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("`{}...`", &text[..end]),
        None => format!("`{text}`"),
    }
}
