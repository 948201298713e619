//! A blocked Bloom filter: whether a key may be in a tree, for one cache line.
//!
//! A key sets two bits in each of the four words of one 32-byte block. At 16 bits a key about one
//! absent key in 700 passes, which matters because a lookup asks dozens of filters.

use crate::{Checked, Damage};

const BLOCK_LEN: usize = 32;
const KEYS_PER_BLOCK: usize = 16;

/// A key's hash, worked out once for all the filters that will be asked.
#[derive(Clone, Copy, Debug)]
pub struct Probe {
    hash: u64,
    mask: [u64; 4],
}

impl Probe {
    /// The probe for `key`. The hash is XXH3, and part of the file format.
    #[inline]
    pub fn new(key: &[u8]) -> Self {
        Self::of_hash(twox_hash::XxHash3_64::oneshot(key))
    }

    /// The probe for the key whose [`Probe::hash`] this is.
    #[inline]
    pub fn of_hash(hash: u64) -> Self {
        // The high half picks the block, so it is stirred before it also picks bits.
        let bits = (hash ^ hash >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let bit = |n: usize| 1u64 << (bits >> (16 + 6 * n) & 63);
        Self { hash, mask: std::array::from_fn(|word| bit(2 * word) | bit(2 * word + 1)) }
    }

    /// The key's 64-bit hash.
    pub fn hash(&self) -> u64 {
        self.hash
    }

    /// The block that answers for the key, in the filter whose bytes, already verified, these are.
    #[inline]
    pub fn block<'a>(&self, filter: &'a [u8]) -> FilterBlock<'a> {
        let block = filter.get(self.block_offset((filter.len() / BLOCK_LEN) as u32)..);
        block.and_then(<[u8]>::first_chunk).map_or(FilterBlock::saying(true), FilterBlock)
    }

    /// Whether the key may be in the filter that has this block for it.
    #[inline]
    pub fn passes(&self, FilterBlock(block): FilterBlock<'_>) -> bool {
        let words = block.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
        words.zip(self.mask).fold(0, |lacking, (word, mask)| lacking | mask & !word) == 0
    }

    #[inline]
    fn block_offset(&self, blocks: u32) -> usize {
        (((self.hash >> 32) * u64::from(blocks)) >> 32) as usize * BLOCK_LEN
    }
}

/// A block of a filter that has been located and not yet read, so that many can be read together.
#[derive(Clone, Copy, Debug)]
pub struct FilterBlock<'a>(&'a [u8; BLOCK_LEN]);

impl FilterBlock<'_> {
    /// A block that every key passes, or none.
    #[inline]
    pub const fn saying(maybe: bool) -> Self {
        Self(if maybe { &[u8::MAX; BLOCK_LEN] } else { &[0; BLOCK_LEN] })
    }
}

/// Where a filter lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyFilter {
    /// Its offset.
    pub at: usize,
    /// Its length in blocks.
    pub blocks: u32,
}

impl KeyFilter {
    /// Appends a filter for the keys with these [hashes](Probe::hash) to `out`.
    pub fn write(hashes: impl ExactSizeIterator<Item = u64>, out: &mut Vec<u8>) -> Self {
        let blocks = hashes.len().div_ceil(KEYS_PER_BLOCK).max(1) as u32;
        let at = out.len().next_multiple_of(BLOCK_LEN);
        out.resize(at + blocks as usize * BLOCK_LEN, 0);
        for probe in hashes.map(Probe::of_hash) {
            let (words, _) = out[at + probe.block_offset(blocks)..][..BLOCK_LEN].as_chunks_mut();
            for (word, mask) in words.iter_mut().zip(probe.mask) {
                *word = (u64::from_le_bytes(*word) | mask).to_le_bytes();
            }
        }
        Self { at, blocks }
    }

    /// False only if the key was not among those written.
    #[inline]
    pub fn may_contain(&self, bytes: Checked<'_>, probe: &Probe) -> Result<bool, Damage> {
        let at = self.at.saturating_add(probe.block_offset(self.blocks));
        Ok(probe.passes(probe.block(bytes.get(at, BLOCK_LEN)?)))
    }

    /// Its length in bytes.
    pub fn byte_len(&self) -> usize {
        self.blocks as usize * BLOCK_LEN
    }
}
