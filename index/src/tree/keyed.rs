//! The entries of a tree in format 1, which stored its keys. Such a tree is only read.
//!
//! ```text
//! prefix    the bytes that all keys begin with
//! levels    u64s: one for every 8th entry, one for every 16th of those, ... They are passed over.
//! ends      u32 for each entry, where it ends; left out when all keys are equally long
//! entries   key, then position u32
//! ```

use super::Position;
use crate::{Checked, Damage};

const LEAF_ENTRIES: usize = 8;
const FANOUT: usize = 16;

/// Where the entries of a tree in format 1 lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyedTree {
    len: usize,
    /// The length of every entry, or 0 if they differ.
    width: usize,
    ends_at: usize,
    entries_at: usize,
}

impl KeyedTree {
    /// The tree that a footer describes so, unless the numbers are impossible.
    pub fn from_description([at, len, prefix_len, width]: [u64; 4]) -> Option<Self> {
        let small = |number: u64| u32::try_from(number).ok().map(|number| number as usize);
        let at = usize::try_from(at).ok().filter(|&at| at < usize::MAX / 2)?;
        small(len.checked_mul(width.max(4))?)?;
        let (len, width) = (small(len)?, small(width)?);
        let above = |&heads: &usize| (heads > FANOUT).then(|| heads.div_ceil(FANOUT));
        let heads: usize = std::iter::successors(Some(len.div_ceil(LEAF_ENTRIES)), above).sum();
        let ends_at = (at + small(prefix_len)?).next_multiple_of(64) + 8 * heads;
        let entries_at = if width == 0 { ends_at + 4 * len } else { ends_at };
        Some(Self { len, width, ends_at, entries_at })
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The entry that has `rank` entries before it.
    pub fn entry<'a>(
        &self,
        bytes: Checked<'a>,
        rank: usize,
    ) -> Result<(&'a [u8], Position), Damage> {
        let (start, len) = if self.width > 0 {
            (rank * self.width, self.width)
        } else {
            let start = if rank == 0 { 0 } else { bytes.u32(self.ends_at + 4 * (rank - 1))? };
            (start as usize, bytes.u32(self.ends_at + 4 * rank)?.saturating_sub(start) as usize)
        };
        let at = self.entries_at + start;
        let (key, position) = bytes.get(at, len)?.split_last_chunk().ok_or(bytes.damage(at))?;
        Ok((key, Position(u32::from_le_bytes(*position))))
    }
}
