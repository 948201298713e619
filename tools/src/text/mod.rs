//! Where text comes from. The parser pulls it piece by piece, so nothing is read twice and a
//! statement can run before the next one is written.

mod decoded;
mod pipe;

pub(crate) use decoded::Decoded;
pub(crate) use pipe::Pipe;

use crate::Result;

/// Why the parser wants more text, which decides how long a source waits for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Need {
    /// Nothing is begun.
    Start,
    /// What is begun is incomplete.
    Rest,
    /// A statement is complete, unless the next line goes on with `.sort(...)` or the like.
    Continuation { likely: bool },
}

pub(crate) trait Source {
    /// The next piece, never empty, or `None` if there is none for this need.
    fn read(&mut self, need: Need) -> Result<Option<String>>;
}
