//! Bringing documents into the processor's cache before they are read.
//!
//! Asked for together they arrive together, where reading them in turn would wait for each.

use super::Segment;
use ebbdb_index::Position;

/// How many documents are worth asking for together.
pub const MAX_WARMED: usize = 32;
const CACHE_LINE: usize = 64;
/// The processor fetches the rest of a longer document by itself.
const MAX_BYTES: usize = 8 * CACHE_LINE;

/// Reads a byte of each cache line of the first [`MAX_WARMED`] of `documents`, and checks nothing.
#[inline]
pub fn warm<'a>(documents: impl Iterator<Item = (&'a Segment, Position)>) {
    let (mut records, mut sum) = ([&[][..]; MAX_WARMED], 0);
    let count = records.iter_mut().zip(documents).map(|(r, (file, at))| *r = file.near(at)).count();
    for record in &records[..count] {
        let lines = record.iter().step_by(CACHE_LINE).chain(record.last());
        sum = lines.fold(sum, |sum, byte| sum ^ byte);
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
        &rest[..rest.len().min(self.usual_len).min(MAX_BYTES)]
    }
}
