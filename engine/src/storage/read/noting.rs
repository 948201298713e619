//! How a reader in an open transaction adds to its [`ReadSet`](super::ReadSet). Any other reader
//! notes nothing.
//!
//! A lookup by `_id` and a count note themselves. Whoever scans must note what it looks for, and
//! what it finds.

use super::read_set::Reads;
use super::{Found, Reader};
use crate::storage::catalog::{IndexDef, Predicate};
use ebbdb_index::Value;
use std::sync::Arc;

impl Reader<'_> {
    #[inline]
    pub fn notes_reads(&self) -> bool {
        self.snapshot.reads.is_some()
    }

    /// The answer depends on all documents that `predicate` accepts, now or later. It takes so
    /// many `bytes` of memory. Each such document has the `required` values, each in the top-level field
    /// of that name or in an array there.
    pub fn note_search<'a>(
        &self,
        predicate: Arc<dyn Predicate>,
        required: impl Iterator<Item = (&'a str, Value<'a>)>,
        bytes: usize,
    ) {
        self.note(|reads| reads.note_predicate(predicate, required, bytes));
    }

    /// The answer depends on whether there is a document with this `_id`, and on what it holds.
    #[inline]
    pub fn note_id(&self, id_key: &[u8]) {
        self.note(|reads| reads.note_id(id_key));
    }

    /// The answer depends on no other document having this key in a unique index.
    pub(in crate::storage) fn note_free_key(&self, index: &Arc<IndexDef>, key: &[u8]) {
        self.note(|reads| reads.note_free_key(index, key));
    }

    /// The answer holds only until `found` expires.
    #[inline]
    pub fn note_deadline(&self, found: &Found<'_>) {
        if let Some(reads) = &self.snapshot.reads
            && !self.snapshot.shows_hidden
        {
            let (deadline, mut reads) = (self.def().deadline(&found.document), reads.lock());
            reads.earliest = reads.earliest.min(deadline);
        }
    }

    #[inline]
    pub(super) fn note(&self, note: impl FnOnce(&mut Reads)) {
        if let Some(reads) = &self.snapshot.reads {
            note(reads.lock().of(self.def().id, self.snapshot.seq));
        }
    }
}
