//! A hash table from keys to two numbers that say where each lies, read in place.
//!
//! A search of a tree waits for memory many times, and this once. It holds no keys, only 12 bits of
//! each one's hash, so whoever follows a slot compares the key with the document's.
//!
//! ```text
//! slot u64:  hash bits 12 | small number 20 | large number 32        0 when empty
//! ```

use crate::{Checked, Damage, Probe};

/// A key lies within this many slots of its home, or is left out. Keys that were chosen to collide
/// therefore cost a search of the tree, and never a long walk.
const MAX_WALK: usize = 32;
const SMALL_BITS: u32 = 20;

/// Where a table lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Locator {
    at: usize,
    homes: usize,
}

/// What a table holds for one key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    /// Below [`Slot::SMALL_LIMIT`].
    pub small: u32,
    /// Never 0.
    pub large: u32,
}

/// What a table knows of a key.
#[derive(Debug, PartialEq, Eq)]
pub enum Lookup<T> {
    /// The caller's answer for its slot.
    Found(T),
    /// It is not among the keys.
    Absent,
    /// It may have been left out.
    Unknown,
}

impl Slot {
    /// The small number is below this.
    pub const SMALL_LIMIT: u32 = 1 << SMALL_BITS;
}

impl Locator {
    /// The table for `keys` keys that was written when its buffer had `len` bytes.
    pub fn after(len: usize, keys: usize) -> Self {
        Self { at: len.next_multiple_of(8), homes: keys + keys / 3 + 1 }
    }

    /// Appends the table of the keys with these [hashes](Probe::hash).
    pub fn write(keys: impl ExactSizeIterator<Item = (u64, Slot)>, out: &mut Vec<u8>) {
        let table = Self::after(out.len(), keys.len());
        out.resize(table.at + 8 * (table.homes + table.walk()), 0);
        let (slots, _) = out[table.at..].as_chunks_mut();
        for (hash, Slot { small, large }) in keys {
            assert!(small < Slot::SMALL_LIMIT && large > 0, "the caller limits the numbers");
            let near = &mut slots[table.home(hash)..][..table.walk()];
            if let Some(free) = near.iter_mut().find(|slot| **slot == [0; 8]) {
                let high = fingerprint(hash) << SMALL_BITS | small;
                *free = (u64::from(high) << 32 | u64::from(large)).to_le_bytes();
            }
        }
    }

    /// Offers `check` each slot that may be the key's, until it takes one.
    #[inline]
    pub fn find<T>(
        &self,
        bytes: Checked<'_>,
        probe: &Probe,
        mut check: impl FnMut(Slot) -> Option<T>,
    ) -> Result<Lookup<T>, Damage> {
        let hash = probe.hash();
        let (slots, _) = bytes.get(self.first_slot(probe), 8 * self.walk())?.as_chunks();
        for slot in slots.iter().map(|slot| u64::from_le_bytes(*slot)) {
            let (high, large) = ((slot >> 32) as u32, slot as u32);
            if slot == 0 {
                return Ok(Lookup::Absent);
            }
            if high >> SMALL_BITS == fingerprint(hash)
                && let Some(found) = check(Slot { small: high % Slot::SMALL_LIMIT, large })
            {
                return Ok(Lookup::Found(found));
            }
        }
        Ok(Lookup::Unknown)
    }

    /// The offset of the first slot that [`Locator::find`] reads.
    #[inline]
    pub fn first_slot(&self, probe: &Probe) -> usize {
        self.at + 8 * self.home(probe.hash())
    }

    fn walk(&self) -> usize {
        MAX_WALK.min(self.homes)
    }

    /// By the low half of the hash, since the filter that is asked first goes by the high half.
    #[inline]
    fn home(&self, hash: u64) -> usize {
        ((u64::from(hash as u32) * self.homes as u64) >> 32) as usize
    }
}

#[inline]
fn fingerprint(hash: u64) -> u32 {
    (hash >> 32) as u32 & 0xfff
}
