//! Checksums over a stretch of a file, each verified when its block is first read.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const BLOCK_LEN: usize = 4096;

/// Bytes that are not what was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("an index block at byte {offset} fails its checksum")]
pub struct Damage {
    /// Where the block begins in its file.
    pub offset: usize,
}

/// A stretch of a file that is followed by one CRC for each 4 KiB of it.
#[derive(Debug)]
pub struct Blocks {
    stretch: Range<usize>,
    verified: Box<[AtomicBool]>,
}

/// [`Blocks`] together with the file's bytes. Offsets count from the start of the stretch.
#[derive(Clone, Copy)]
pub struct Checked<'a> {
    file: &'a [u8],
    blocks: &'a Blocks,
}

impl Blocks {
    /// Appends the checksums of `stretch` to it.
    pub fn seal(stretch: &mut Vec<u8>) {
        let sums: Vec<u32> = stretch.chunks(BLOCK_LEN).map(crc32fast::hash).collect();
        stretch.extend(sums.iter().flat_map(|sum| sum.to_le_bytes()));
    }

    /// The blocks in `stretch`, unless they and their checksums overrun a file of `file_len` bytes.
    pub fn new(stretch: Range<usize>, file_len: usize) -> Option<Self> {
        let count = stretch.end.checked_sub(stretch.start)?.div_ceil(BLOCK_LEN);
        (stretch.end.checked_add(4 * count)? <= file_len)
            .then(|| Self { stretch, verified: (0..count).map(|_| false.into()).collect() })
    }

    /// Reads from `file`, which must be the same bytes on every call.
    #[inline]
    pub fn over<'a>(&'a self, file: &'a [u8]) -> Checked<'a> {
        Checked { file, blocks: self }
    }
}

impl<'a> Checked<'a> {
    /// `len` verified bytes at `at`.
    #[inline(always)]
    pub fn get(self, at: usize, len: usize) -> Result<&'a [u8], Damage> {
        let stretch = &self.file[self.blocks.stretch.clone()];
        let Some(bytes) = stretch.get(at..).and_then(|rest| rest.get(..len)) else {
            return Err(self.damage(0));
        };
        let first = at / BLOCK_LEN;
        let known = self.blocks.verified.get(first).is_some_and(|flag| flag.load(Relaxed));
        if !known || at % BLOCK_LEN + len > BLOCK_LEN {
            self.verify(first..(at + len).div_ceil(BLOCK_LEN))?;
        }
        Ok(bytes)
    }

    /// The little-endian number at `at`.
    #[inline]
    pub fn u32(self, at: usize) -> Result<u32, Damage> {
        let bytes = self.get(at, 4)?;
        Ok(u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]))
    }

    /// The damage in every block that has some.
    pub fn damaged_blocks(self) -> impl Iterator<Item = Damage> {
        (0..self.blocks.verified.len()).filter_map(move |block| self.verify(block..block + 1).err())
    }

    pub(crate) fn damage(self, at: usize) -> Damage {
        Damage { offset: self.blocks.stretch.start.saturating_add(at) }
    }

    #[inline(never)]
    fn verify(self, blocks: Range<usize>) -> Result<(), Damage> {
        let Blocks { stretch, verified } = self.blocks;
        for block in blocks.filter(|&block| !verified[block].load(Relaxed)) {
            let start = stretch.start + block * BLOCK_LEN;
            let sum = crc32fast::hash(&self.file[start..stretch.end.min(start + BLOCK_LEN)]);
            if self.file[stretch.end + 4 * block..][..4] != sum.to_le_bytes() {
                return Err(Damage { offset: start });
            }
            verified[block].store(true, Relaxed);
        }
        Ok(())
    }
}
