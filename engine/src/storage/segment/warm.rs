//! Bringing records and locators into the processor's cache before they are read.
//!
//! Asked for together they arrive together, where reading them in turn would wait for each.

use super::{Segment, TreeReader};
use ebbdb_index::{Position, Probe};
use ebbdb_wal::Access;
use smallvec::SmallVec;

/// How many records are worth asking for together.
pub const MAX_WARMED: usize = 32;
const CACHE_LINE: usize = 64;
/// The processor fetches the rest of a longer record by itself.
const MAX_LINES: usize = 3;
const PAGE_BYTES: usize = 4096;

/// Fetches the first [`MAX_WARMED`] of `records`. It reads a byte of each cache line, and checks nothing.
#[inline]
pub fn warm<'a>(records: impl Iterator<Item = (&'a Segment, Position)>, access: Access) {
    let starts = records.take(MAX_WARMED).filter_map(|(segment, at)| segment.start_of(at, access));
    starts.collect::<SmallVec<[_; MAX_WARMED]>>().into_iter().for_each(fetch);
}

/// Fetches the place of one key in the locator of each of `trees`.
#[inline]
pub fn warm_locators<'a>(trees: impl Iterator<Item = TreeReader<'a>>, probe: &Probe) {
    let first_byte = |TreeReader { segment, tree, .. }| {
        let index_area = segment.bytes(Access::Lookup).get(segment.footer.index.clone())?;
        index_area.get(tree.locator()?.first_slot(probe)).copied()
    };
    std::hint::black_box(trees.filter_map(first_byte).fold(0, |sum, byte| sum ^ byte));
}

/// Fetches the record that `bytes` begin with. Unpacking would ask for its cache lines one by one.
#[inline(always)]
pub(super) fn fetch(bytes: &[u8]) {
    // The next page may not be needed, and not be in memory.
    let in_page = PAGE_BYTES - bytes.as_ptr().addr() % PAGE_BYTES;
    let bytes = &bytes[..bytes.len().min(in_page)];
    let lines = (0..MAX_LINES).filter_map(|line| bytes.get(line * CACHE_LINE));
    std::hint::black_box(lines.fold(0, |sum, byte| sum ^ byte));
}

impl Segment {
    /// The bytes from a record on.
    #[inline]
    fn start_of(&self, position: Position, access: Access) -> Option<&[u8]> {
        let offset = self.offset_of(position).ok().filter(|_| !self.is_blank(position))?;
        self.bytes(access).get(offset..)
    }
}
