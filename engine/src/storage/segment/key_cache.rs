//! The keys of documents that have many, for the length of one search.
//!
//! A tree has an entry for each element of an array, and reading the key of one means working out all
//! of that document's. Without this cache, looking up each element would take quadratic time.

use crate::storage::ids::{IndexId, SegmentId};
use ebbdb_index::{Keys, Position};

const MIN_KEYS: usize = 32;
/// The cache starts again when it has grown beyond this.
const MAX_BYTES: usize = 16 << 20;
/// What a key takes besides its own bytes.
const KEY_OVERHEAD_BYTES: usize = 8;

/// One version in one tree.
pub(super) type Owner = (SegmentId, IndexId, Position);

#[derive(Default)]
pub(super) struct KeyCache {
    /// It is made when it is first needed, which for most searches is never.
    by_owner: Option<foldhash::HashMap<Owner, Keys>>,
    bytes: usize,
}

impl KeyCache {
    #[inline]
    pub fn get(&self, owner: Owner) -> Option<&Keys> {
        self.by_owner.as_ref()?.get(&owner)
    }

    /// Takes `keys` if they are many.
    #[inline]
    pub fn offer(&mut self, owner: Owner, keys: &mut Keys) {
        if keys.len() >= MIN_KEYS {
            if self.bytes > MAX_BYTES {
                *self = Self::default();
            }
            self.bytes += keys.iter().map(|key| key.len() + KEY_OVERHEAD_BYTES).sum::<usize>();
            self.by_owner.get_or_insert_default().insert(owner, std::mem::take(keys));
        }
    }
}
