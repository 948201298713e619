//! What an open transaction has written to one collection, laid over what the store holds.

use super::{Body, Part, Table};
use crate::storage::memtable::Memtable;
use crate::storage::valid_document::{id_key, id_of};
use bson::RawDocument;
use parking_lot::RwLock;
use std::sync::Arc;

/// Only its transaction's own views have it.
#[derive(Default)]
pub struct Overlay {
    /// The transaction's versions. They are born, and die, before the first commit.
    pub memtable: Arc<Memtable>,
    /// The `_id`s that it has written or deleted. The store's versions of those are *shadowed*.
    pub written: RwLock<foldhash::HashSet<Box<[u8]>>>,
}

impl Overlay {
    /// Whether the version `document` in `part` is shadowed.
    #[cold]
    #[inline(never)]
    pub fn shadows(&self, part: &Part, document: &RawDocument) -> bool {
        !self.is(part) && self.written.read().contains(&*id_key(id_of(document)))
    }

    /// Whether `part` is the one that has the transaction's versions.
    pub fn is(&self, part: &Part) -> bool {
        matches!(&part.body, Body::Memory(memtable) if Arc::ptr_eq(memtable, &self.memtable))
    }
}

impl Table {
    /// This table with one more memtable, which is `overlay`'s. It can be read, and not edited.
    pub fn under(&self, overlay: &Arc<Overlay>) -> Self {
        let mut own = Part::memory();
        own.body = Body::Memory(Arc::clone(&overlay.memtable));
        own.refresh(&self.def);
        let mut table = self.clone();
        table.parts.push(own);
        table.overlay = Some(Arc::clone(overlay));
        table
    }
}
