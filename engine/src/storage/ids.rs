//! The numbers that name things. None is ever reused within a store.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// A collection, whatever it is called at present.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CollectionId(pub u32);

/// An index of a collection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct IndexId(pub u32);

impl IndexId {
    /// The index `_id_`.
    pub const PRIMARY: Self = Self(0);
    /// A capped collection's insertion order. It can be scanned, and is not listed.
    pub const NATURAL: Self = Self(1);
}

/// The first number that collections and other indexes draw from their common counter.
pub const FIRST_CATALOG_ID: u32 = 2;

/// A segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SegmentId(pub u64);

/// A file of one or more segments. It has the number of the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileId(pub u64);

impl FileId {
    pub fn file_name(self) -> String {
        format!("{:08}.seg", self.0)
    }

    /// The file that is called `name`, if it is one of segments.
    pub fn of_file(name: &str) -> Option<Self> {
        let id = Self(name.strip_suffix(".seg")?.parse().ok()?);
        (id.file_name() == name).then_some(id)
    }
}

/// A document's insertion number in a capped collection. Where a size limit may evict it, each version gets
/// the store's next number. Otherwise it is 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Order(pub u64);

impl Order {
    /// Its key in [`IndexId::NATURAL`].
    pub fn key(self) -> [u8; 8] {
        self.0.to_be_bytes()
    }
}

/// The number of a commit since the store was opened. It is never stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Seq(pub u64);

impl Seq {
    /// Before every commit. An open transaction's own versions are born, and die, then.
    pub const ALWAYS: Self = Self(0);
    /// After every commit.
    pub const LATEST: Self = Self(u64::MAX - 1);
    /// Stands for the commit that killed a version, while none has.
    pub const NEVER: Self = Self(u64::MAX);

    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

/// A [`Seq`] that threads share.
#[derive(Debug, Default)]
pub struct SharedSeq(AtomicU64);

impl SharedSeq {
    pub fn new(seq: Seq) -> Self {
        Self(AtomicU64::new(seq.0))
    }

    pub fn get(&self) -> Seq {
        Seq(self.0.load(SeqCst))
    }

    pub fn set(&self, seq: Seq) {
        self.0.store(seq.0, SeqCst);
    }
}

impl Clone for SharedSeq {
    fn clone(&self) -> Self {
        Self::new(self.get())
    }
}
