//! A hash table from keys to where their records lie, read in place.
//!
//! A search of a tree waits for memory five or six times, and this once. It holds no keys, only 12
//! bits of each one's hash, so whoever follows a slot compares the key with the record's.
//!
//! ```text
//! slot u64:  hash bits 12 | position 20 | offset 32        0 when empty
//! ```

use crate::{Checked, Damage, Position, Probe};

/// A key lies within this many slots of its home, or is left out. Keys that were chosen to collide
/// therefore cost a search of the tree, and never a long walk.
const MAX_WALK: usize = 32;
const POSITION_BITS: u32 = 20;

/// Where a table lies.
#[derive(Clone, Copy, Debug)]
pub struct Locator {
    at: usize,
    homes: usize,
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

impl Locator {
    /// Positions are below this.
    pub const MAX_KEYS: u32 = 1 << POSITION_BITS;

    /// The table for `keys` keys that was written when its buffer had `len` bytes.
    pub fn after(len: usize, keys: usize) -> Self {
        Self { at: len.next_multiple_of(8), homes: keys + keys / 3 + 1 }
    }

    /// Appends the table of the records with these hashes and offsets, in the order of their
    /// positions. No offset is 0.
    pub fn write(records: impl ExactSizeIterator<Item = (u64, u32)>, out: &mut Vec<u8>) {
        assert!(records.len() <= Self::MAX_KEYS as usize, "the caller limits the number of keys");
        let table = Self::after(out.len(), records.len());
        out.resize(table.at + 8 * (table.homes + table.walk()), 0);
        let (slots, _) = out[table.at..].as_chunks_mut();
        for (position, (hash, offset)) in (0..).zip(records) {
            let near = &mut slots[table.home(hash)..][..table.walk()];
            if let Some(free) = near.iter_mut().find(|slot| **slot == [0; 8]) {
                let high = fingerprint(hash) << POSITION_BITS | position;
                *free = (u64::from(high) << 32 | u64::from(offset)).to_le_bytes();
            }
        }
    }

    /// Offers `check` the position and offset of each record that may have the key, until it
    /// takes one.
    #[inline]
    pub fn find<T>(
        &self,
        bytes: Checked<'_>,
        probe: &Probe,
        mut check: impl FnMut(Position, u32) -> Option<T>,
    ) -> Result<Lookup<T>, Damage> {
        let hash = probe.hash();
        let (slots, _) = bytes.get(self.at + 8 * self.home(hash), 8 * self.walk())?.as_chunks();
        for slot in slots.iter().map(|slot| u64::from_le_bytes(*slot)) {
            let (high, offset) = ((slot >> 32) as u32, slot as u32);
            if slot == 0 {
                return Ok(Lookup::Absent);
            }
            if high >> POSITION_BITS == fingerprint(hash)
                && let Some(found) = check(Position(high % Self::MAX_KEYS), offset)
            {
                return Ok(Lookup::Found(found));
            }
        }
        Ok(Lookup::Unknown)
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
