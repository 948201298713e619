//! A B+tree that is written once and read in place.
//!
//! Since it never changes, every node is full and needs no pointers: a child's place follows from
//! its parent's. So entries have ranks, and the size of a range costs two searches.
//!
//! ```text
//! prefix    the bytes that all keys begin with
//! levels    u64 heads, lowest level first. A head is the 8 bytes of a key after the prefix.
//!           The lowest level has the head of every 8th entry, the next every 16th of those, ...
//! ends      u32 for each entry, where it ends; left out when all keys are equally long
//! entries   key, then position u32
//! ```
//!
//! Heads only narrow a search down. Keys of any length stay whole in the entries, which decide.

use super::Position;
use crate::{Checked, Damage, KeyRange, compare_keys};
use std::cmp::Ordering;
use std::ops::Range;

const LEAF_ENTRIES: usize = 8;
const FANOUT: usize = 16;
const MAX_LEVELS: usize = 8;
const SHORT_RANGE: usize = 3;

/// Where the parts of a frozen tree lie. Reading takes the bytes that it was written to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrozenTree {
    at: usize,
    len: usize,
    prefix_len: usize,
    /// The length of every entry, or 0 if they differ.
    width: usize,
    /// The offset and length of each level, lowest first.
    levels: [(usize, usize); MAX_LEVELS],
    height: usize,
    ends_at: usize,
    entries_at: usize,
}

fn head(suffix: &[u8]) -> u64 {
    match suffix.first_chunk() {
        Some(bytes) => u64::from_be_bytes(*bytes),
        None => suffix.iter().rfold(0, |rest, &byte| rest >> 8 | u64::from(byte) << 56),
    }
}

impl FrozenTree {
    /// Appends a tree to `out`. The entries come in key order, may repeat a key, and total less
    /// than 4 GiB.
    pub fn write<'k, I>(entries: I, out: &mut Vec<u8>) -> Self
    where
        I: ExactSizeIterator<Item = (&'k [u8], Position)> + DoubleEndedIterator + Clone,
    {
        let keys = || entries.clone().map(|(key, _)| key);
        let (first, last) = (keys().next().unwrap_or(&[]), keys().next_back().unwrap_or(&[]));
        let prefix_len = first.iter().zip(last).take_while(|(a, b)| a == b).count();
        let width = if keys().all(|key| key.len() == first.len()) { first.len() + 4 } else { 0 };
        let tree = Self::laid_out(out.len(), entries.len(), prefix_len, width);

        out.extend_from_slice(&first[..prefix_len]);
        out.resize(tree.levels[0].0, 0);
        let heads: Vec<u64> =
            keys().step_by(LEAF_ENTRIES).map(|key| head(&key[prefix_len..])).collect();
        for level in 0..tree.height {
            let heads = heads.iter().step_by(FANOUT.pow(level as u32));
            out.extend(heads.flat_map(|head| head.to_le_bytes()));
        }
        if width == 0 {
            let mut end = 0;
            for key in keys() {
                end += key.len() + 4;
                assert!(u32::try_from(end).is_ok(), "the caller limits the size of a tree");
                out.extend_from_slice(&(end as u32).to_le_bytes());
            }
        }
        for (key, position) in entries {
            out.extend_from_slice(key);
            out.extend_from_slice(&position.0.to_le_bytes());
        }
        tree
    }

    /// The numbers that [`FrozenTree::from_description`] needs.
    pub fn description(&self) -> [u64; 4] {
        [self.at, self.len, self.prefix_len, self.width].map(|number| number as u64)
    }

    /// The tree that was described so, unless the numbers are impossible.
    pub fn from_description([at, len, prefix_len, width]: [u64; 4]) -> Option<Self> {
        let small = |number: u64| u32::try_from(number).ok().map(|number| number as usize);
        let at = usize::try_from(at).ok().filter(|&at| at < usize::MAX / 2)?;
        small(len.checked_mul(width.max(4))?)?;
        Some(Self::laid_out(at, small(len)?, small(prefix_len)?, small(width)?))
    }

    fn laid_out(at: usize, len: usize, prefix_len: usize, width: usize) -> Self {
        let (mut levels, mut height) = ([(0, 0); MAX_LEVELS], 0);
        // Aligned, so that a node is two cache lines and not three.
        let mut next = (at + prefix_len).next_multiple_of(64);
        let mut heads = len.div_ceil(LEAF_ENTRIES);
        loop {
            levels[height] = (next, heads);
            (next, height) = (next + 8 * heads, height + 1);
            if heads <= FANOUT {
                break;
            }
            heads = heads.div_ceil(FANOUT);
        }
        let entries_at = if width == 0 { next + 4 * len } else { next };
        Self { at, len, prefix_len, width, levels, height, ends_at: next, entries_at }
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
    #[inline(always)]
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

    /// How many entries have a key below `key`.
    pub fn rank(&self, bytes: Checked<'_>, key: &[u8]) -> Result<usize, Damage> {
        let prefix = bytes.get(self.at, self.prefix_len)?;
        let (start, suffix) = key.split_at(key.len().min(prefix.len()));
        match compare_keys(start, prefix) {
            Ordering::Less => return Ok(0),
            Ordering::Greater => return Ok(self.len),
            Ordering::Equal => {}
        }
        let head = head(suffix);
        let below = self.leaves_below(bytes, head)?;
        let (lowest_at, leaves) = self.levels[0];
        let tied = below < leaves && bytes.get(lowest_at + 8 * below, 8)? == head.to_le_bytes();
        let not_above = match head.checked_add(1) {
            _ if !tied => below,
            Some(next) => self.leaves_below(bytes, next)?,
            None => leaves,
        };
        let mut low = below.checked_sub(1).map_or(0, |leaf| leaf * LEAF_ENTRIES + 1);
        let mut high = self.len.min(not_above * LEAF_ENTRIES);
        while low < high {
            let middle = low.midpoint(high);
            let is_below = compare_keys(self.entry(bytes, middle)?.0, key).is_lt();
            if is_below { low = middle + 1 } else { high = middle }
        }
        Ok(low)
    }

    /// The bytes that [`FrozenTree::rank`] is likely to end in, unread and unverified.
    #[inline]
    pub fn leaf_near<'a>(&self, bytes: Checked<'a>, key: &[u8]) -> Option<&'a [u8]> {
        let leaf = self.leaves_below(bytes, head(key.get(self.prefix_len..)?)).ok()?;
        let first = leaf.saturating_sub(1) * LEAF_ENTRIES;
        let start = match self.width {
            0 => bytes.u32(self.ends_at + 4 * first).ok()? as usize,
            width => first * width,
        };
        bytes.unverified(self.entries_at + start, LEAF_ENTRIES * self.width.max(key.len() + 4))
    }

    /// The ranks of the entries whose keys lie in `range`.
    pub fn ranks(&self, bytes: Checked<'_>, range: &KeyRange) -> Result<Range<usize>, Damage> {
        let start = self.rank(bytes, &range.start)?;
        let Some(end) = &range.end else { return Ok(start..self.len) };
        // Most ranges are those of one key, and end within the bytes that were just read.
        for rank in start..self.len.min(start + SHORT_RANGE) {
            if compare_keys(self.entry(bytes, rank)?.0, end).is_ge() {
                return Ok(start..rank);
            }
        }
        Ok(start..self.rank(bytes, end)?.max(start))
    }

    /// How many leaves begin with a head below `head`.
    #[inline]
    fn leaves_below(&self, bytes: Checked<'_>, head: u64) -> Result<usize, Damage> {
        let mut below = 1;
        for &(at, len) in self.levels[..self.height].iter().rev() {
            let first = (below - 1) * FANOUT;
            let (node, _) = bytes.get(at + 8 * first, 8 * FANOUT.min(len - first))?.as_chunks();
            below = first + node.iter().filter(|other| u64::from_le_bytes(**other) < head).count();
            if below == 0 {
                break;
            }
        }
        Ok(below)
    }
}
