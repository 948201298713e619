//! A segment: some documents of one collection, with their index entries.
//!
//! ```text
//! header | collection | records | index area | block checksums | footer
//! ```
//!
//! A document's bytes lie in its record, and in the values that it shares with its neighbours. The
//! trees hold positions and no keys. So a version is erased by *blanking* its record, which is the only
//! change that a segment ever sees.
//!
//! | File | Job |
//! | --- | --- |
//! | `file`, `extent`, `footer` | a mapped file, one segment's bytes in it, and where their parts are |
//! | `filters`, `lookup`, `search`, `dates` | finding documents: by `_id`, by key, and by date |
//! | `samples`, `blank_ranks`, `key_cache`, `warm` | making searches and reads quick |
//! | `dead_set`, `owed`, `gone_runs` | which versions have ended, and which of those must be blanked |
//! | `blanking`, `kept` | writing the zeros, and copies for those who still read what they replace |
//! | `writer`, `tree_builder`, `file_writer` | making a segment |
//! | `damaged`, `places` | reading a file of which any part may be damaged |
//! | `format_1` | what differs in a segment of the first format |
//!
//! Opening reads the header and the footer. A record's CRC is checked at every read, and the blocks of
//! the index area when each is first used.

mod blank_ranks;
mod blanking;
mod damaged;
mod dates;
mod dead_set;
mod extent;
mod file;
mod file_writer;
mod filters;
mod footer;
mod format_1;
mod gone_runs;
mod kept;
mod key_cache;
mod lookup;
mod owed;
mod places;
mod samples;
mod search;
mod tree_builder;
mod warm;
mod writer;

pub use blanking::Blanker;
pub use damaged::{Content, DamagedSegment, Listed, Piece};
pub use dates::Dated;
pub use dead_set::{Dead, DeadSet};
pub use extent::{Extent, Place};
pub use file::SegmentFile;
pub use file_writer::FileWriter;
pub use filters::segments_that_may_hold;
pub use footer::Dates;
pub use gone_runs::GoneAsOf;
pub use kept::Spool;
pub use search::{Scratch, TreeReader, heads_of};
pub use tree_builder::TreeBuilder;
pub use warm::{MAX_WARMED, warm, warm_locators};
pub use writer::{SegmentWriter, Written};

use super::bitmap::Bitmap;
use super::ids::{Order, SegmentId};
use super::record::Record;
use crate::Result;
use ebbdb_index::Position;
use ebbdb_wal::Access;
use kept::Generation;
use std::ops::Deref;
use std::sync::{Arc, Weak};

/// The most documents in one segment. It bounds the memory that writing one takes.
pub const MAX_DOCUMENTS: u32 = ebbdb_index::Slot::SMALL_LIMIT;

const MAGIC: [u8; 8] = *b"EBBDBSEG";
/// Segments, and their index areas, begin at a multiple of this.
const ALIGNMENT: usize = 64;

/// A segment with one set of blanks. Blanking more records makes a new value, so for whoever holds
/// this one, every record outside its set can be read for good.
pub struct Segment {
    pub id: SegmentId,
    extent: Arc<Extent>,
    filters: filters::TreeFilters,
    searches: Box<[search::SearchCache]>,
    blanks: Blanks,
    generation: Arc<Generation>,
}

/// The records of a segment that are zeros, or may become zeros at any moment. All of them are dead.
#[derive(Clone)]
pub struct Blanks {
    pub positions: Bitmap,
    /// The size of those documents.
    pub bytes: u64,
}

/// Tells whether anybody still holds a segment as it was before its latest blanks.
pub struct Predecessor(Weak<Generation>);

impl Blanks {
    pub fn none(len: u32) -> Self {
        Self { positions: Bitmap::empty(len), bytes: 0 }
    }
}

impl Segment {
    pub fn new(extent: Extent, blanks: Blanks) -> Self {
        let (trees, generation) = (extent.trees(), Arc::default());
        extent.note_newest(&generation);
        Self {
            id: extent.id,
            filters: filters::filters(&extent),
            searches: trees.iter().map(|_| Default::default()).collect(),
            extent: Arc::new(extent),
            blanks,
            generation,
        }
    }

    /// The same segment with more blanks. Their zeros may be written once it has been published.
    pub fn with_blanks(&self, blanks: Blanks) -> (Self, Predecessor) {
        let generation = self.generation.successor();
        self.extent.note_newest(&generation);
        let next = Self {
            id: self.id,
            extent: Arc::clone(&self.extent),
            filters: self.filters.clone(),
            searches: self.searches.clone(),
            blanks,
            generation,
        };
        (next, Predecessor(Arc::downgrade(&self.generation)))
    }

    pub fn extent(&self) -> &Arc<Extent> {
        &self.extent
    }

    pub fn blanks(&self) -> &Blanks {
        &self.blanks
    }

    #[inline]
    pub fn is_blank(&self, position: Position) -> bool {
        self.blanks.bytes > 0 && self.blanks.positions.contains(position)
    }

    /// The version at a position that is not blank.
    #[inline(always)]
    pub fn record(&self, position: Position, access: Access) -> Result<Record<'static>> {
        self.record_at(position, self.offset_of(position)?, access)
    }

    /// As [`Segment::record`], into a `buffer` that the caller uses again.
    #[inline]
    pub fn record_in<'b>(
        &self,
        position: Position,
        access: Access,
        buffer: &'b mut Vec<u8>,
    ) -> Result<Record<'b>> {
        let offset = self.offset_of(position)?;
        let order = self.read(position, offset, access, buffer)?;
        Record::borrowing(buffer, order).ok_or_else(|| self.failed_checksum(offset))
    }

    #[inline(always)]
    fn record_at(
        &self,
        position: Position,
        offset: usize,
        access: Access,
    ) -> Result<Record<'static>> {
        let mut document = Vec::new();
        let order = self.read(position, offset, access, &mut document)?;
        Record::owning(document, order).ok_or_else(|| self.failed_checksum(offset))
    }

    /// A record that is blanked while this value is held has been copied before. The copies are asked
    /// twice, because that may happen in the middle of this call.
    #[inline]
    fn read(
        &self,
        position: Position,
        offset: usize,
        access: Access,
        out: &mut Vec<u8>,
    ) -> Result<Order> {
        if !self.generation.has_copy_of(position)
            && let Some(order) = self.extent.unpack(offset, access, out)
        {
            return Ok(order);
        }
        let copy = self.generation.read_copy(position, out);
        let copy = copy.map_err(self.file().dir().io("read an unnamed file in", ""))?;
        copy.ok_or_else(|| self.failed_checksum(offset))
    }
}

impl Deref for Segment {
    type Target = Extent;

    #[inline]
    fn deref(&self) -> &Extent {
        &self.extent
    }
}
