//! Trees from keys to the positions of documents: a memtable's, and a segment's in format 1.

mod keyed;
mod mutable;

pub use keyed::KeyedTree;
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
