//! Bringing documents and leaves into the processor's cache before they are read.
//!
//! Asked for together they arrive together, where reading them in turn would wait for each.

use super::Segment;
use crate::storage::ids::IndexId;
use ebbdb_index::Position;
use smallvec::SmallVec;

/// How many documents are worth asking for together.
pub const MAX_WARMED: usize = 32;
const CACHE_LINE: usize = 64;
/// The processor fetches the rest of a longer document by itself.
const MAX_BYTES: usize = 8 * CACHE_LINE;

/// Fetches the first [`MAX_WARMED`] of `documents`.
#[inline]
pub fn warm<'a>(documents: impl Iterator<Item = (&'a Segment, Position)>) {
    fetch(documents.map(|(file, position)| file.near(position)));
}

/// Fetches the leaves of `index` that a search for `key` will end in.
#[inline]
pub fn warm_leaves<'a>(files: impl Iterator<Item = &'a Segment>, index: IndexId, key: &[u8]) {
    fetch(files.filter_map(|file| {
        file.tree(index)?.entries.leaf_near(file.blocks.over(file.map.bytes()), key)
    }));
}

/// Reads a byte of each cache line, and checks nothing.
#[inline]
fn fetch<'a>(stretches: impl Iterator<Item = &'a [u8]>) {
    let stretches: SmallVec<[_; MAX_WARMED]> = stretches.take(MAX_WARMED).collect();
    let mut sum = 0;
    for bytes in &stretches {
        let bytes = &bytes[..bytes.len().min(MAX_BYTES)];
        sum =
            bytes.iter().step_by(CACHE_LINE).chain(bytes.last()).fold(sum, |sum, byte| sum ^ byte);
    }
    std::hint::black_box(sum);
}

impl Segment {
    /// About the bytes of a record, if its offset is intact.
    #[inline]
    fn near(&self, position: Position) -> &[u8] {
        let file = self.map.bytes();
        let offset = self.blocks.over(file).u32(4 * position.index()).ok();
        let rest = offset.and_then(|offset| file.get(offset as usize..)).unwrap_or_default();
        &rest[..rest.len().min(self.usual_len)]
    }
}
