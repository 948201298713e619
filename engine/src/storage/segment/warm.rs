//! Bringing records into the processor's cache before they are read.
//!
//! Asked for together they arrive together, where reading them in turn would wait for each.

use super::Segment;
use ebbdb_index::Position;
use ebbdb_wal::Access;
use smallvec::SmallVec;

/// How many records are worth asking for together.
pub const MAX_WARMED: usize = 32;
const CACHE_LINE: usize = 64;
/// The processor fetches the rest of a longer record by itself.
const MAX_BYTES: usize = 3 * CACHE_LINE;
const PAGE_BYTES: usize = 4096;

/// Fetches the first [`MAX_WARMED`] of `records`. It reads a byte of each cache line, and checks nothing.
#[inline]
pub fn warm<'a>(records: impl Iterator<Item = (&'a Segment, Position)>, access: Access) {
    let starts = records.take(MAX_WARMED).filter_map(|(segment, at)| segment.start_of(at, access));
    let mut sum = 0;
    for bytes in starts.collect::<SmallVec<[_; MAX_WARMED]>>() {
        sum = bytes.iter().step_by(CACHE_LINE).fold(sum, |sum, byte| sum ^ byte);
    }
    std::hint::black_box(sum);
}

impl Segment {
    /// The first bytes of a record. They stay within its page, since the next may be a hole, and
    /// reading one takes space on tmpfs.
    #[inline]
    fn start_of(&self, position: Position, access: Access) -> Option<&[u8]> {
        let offset = self.offset_of(position).ok().filter(|_| !self.is_blank(position))?;
        let at = self.in_file(offset..offset).start;
        self.file().bytes(access).get(at..)?.get(..MAX_BYTES.min(PAGE_BYTES - at % PAGE_BYTES))
    }
}
