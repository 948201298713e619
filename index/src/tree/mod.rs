//! Trees from keys to the positions of documents: one that changes, and one that is read in place.

mod frozen;
mod mutable;

pub use frozen::FrozenTree;
pub use mutable::{Entry, MutableTree, TreeCursor};

/// The number of a document within its segment or memtable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position(pub u32);

impl Position {
    /// The position as an index into a slice.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}
