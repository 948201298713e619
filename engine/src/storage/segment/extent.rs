//! A segment's bytes in its file, and what stays the same however many of its records are blanked.

use super::file::SegmentFile;
use super::footer::{Dates, Footer, Layout, Tree};
use super::gone_runs::GoneRuns;
use super::kept::Generation;
use super::owed::Owed;
use super::warm::fetch;
use super::{ALIGNMENT, MAGIC, format_1};
use crate::storage::catalog::{CollectionDef, Compile};
use crate::storage::files::Decoder;
use crate::storage::ids::{IndexId, Order, SegmentId};
use crate::storage::packing::{unchecked_order, unpack};
use crate::{Error, Result};
use ebbdb_index::{Blocks, Checked, Column, Damage, MAX_DOCUMENT_BYTES, Position};
use ebbdb_wal::{Access, Header};
use parking_lot::Mutex;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

/// The length and the CRC that a footer ends with.
const FOOTER_END_BYTES: usize = 8;

/// Which segment lies where in a file.
#[derive(Clone, Debug)]
pub struct Place {
    pub id: SegmentId,
    pub range: Range<usize>,
}

/// Offsets within it count from its own first byte.
pub struct Extent {
    pub id: SegmentId,
    file: Arc<SegmentFile>,
    range: Range<usize>,
    pub(super) footer: Footer,
    pub(super) blocks: Blocks,
    pub owed: Owed,
    pub gone_runs: GoneRuns,
    /// The length of the holes that blanking has made.
    freed: AtomicU64,
    /// Alive as long as anybody holds the segment, with whatever blanks.
    newest: Mutex<Weak<Generation>>,
}

impl Extent {
    pub fn open(file: &Arc<SegmentFile>, place: &Place) -> Result<Self> {
        let Some(bytes) = file.bytes(Access::Lookup).get(place.range.clone()) else {
            return Err(file.damaged(file.len(), "it ends before one of its segments"));
        };
        let ordered = check_header(file, place)?;
        let (mut footer, blocks) = footer_of(file, place.range.start, bytes)?;
        match (&mut footer.layout, ordered) {
            (Layout::Format1 { ordered: unknown }, Some(ordered)) => *unknown = ordered,
            (Layout::Packed(packed), None)
                if packed.id == place.id && packed.len == bytes.len() => {}
            _ => return Err(file.damaged(place.range.start, "its footer is another segment's")),
        }
        Ok(Self::new(file, place, footer, blocks))
    }

    pub(super) fn new(
        file: &Arc<SegmentFile>,
        place: &Place,
        footer: Footer,
        blocks: Blocks,
    ) -> Self {
        Self {
            id: place.id,
            file: Arc::clone(file),
            range: place.range.clone(),
            owed: Owed::none(footer.documents),
            gone_runs: GoneRuns::default(),
            freed: 0.into(),
            newest: Mutex::default(),
            footer,
            blocks,
        }
    }

    /// The number of versions, blank or not.
    #[inline]
    pub fn len(&self) -> u32 {
        self.footer.documents
    }

    pub fn file(&self) -> &Arc<SegmentFile> {
        &self.file
    }

    pub fn place(&self) -> Place {
        Place { id: self.id, range: self.range.clone() }
    }

    pub fn shares_file(&self) -> bool {
        self.range.len() < self.file.len()
    }

    /// The space that it takes: its length, less the holes.
    pub fn disk_bytes(&self) -> u64 {
        (self.range.len() as u64).saturating_sub(self.freed())
    }

    pub fn freed(&self) -> u64 {
        self.freed.load(Relaxed)
    }

    pub fn note_freed(&self, bytes: u64) {
        self.freed.fetch_add(bytes, Relaxed);
    }

    /// The length of its records, and that of all the rest.
    pub fn record_and_index_bytes(&self) -> (u64, u64) {
        let records = self.footer.records.len();
        (records as u64, (self.range.len() - records) as u64)
    }

    /// The size of all its documents, blank or not.
    pub fn document_bytes(&self) -> u64 {
        self.footer.document_bytes
    }

    pub fn last_order(&self) -> Order {
        self.footer.last_order
    }

    /// Whether it has keys in its trees, so that it cannot be erased in place.
    pub fn is_format_1(&self) -> bool {
        self.footer.is_format_1()
    }

    /// That of `_id_` comes first.
    pub fn trees(&self) -> &[Tree] {
        &self.footer.trees
    }

    /// `None` while the index is being built.
    #[inline]
    pub fn tree(&self, index: IndexId) -> Option<&Tree> {
        self.footer.trees.iter().find(|tree| tree.index == index)
    }

    /// The range of an index's dates, if it had a TTL when the segment was written.
    #[inline]
    pub fn dates(&self, index: IndexId) -> Option<Dates> {
        self.tree(index)?.dates
    }

    /// The collection as it was defined when the segment was written.
    pub fn collection(&self, compile: Compile) -> Result<CollectionDef> {
        collection_of(&self.file, &self.range, compile).map(|(def, _)| def)
    }

    /// The size of a document, without reading it.
    #[inline]
    pub fn document_len(&self, position: Position) -> Result<u64> {
        let len = match &self.footer.layout {
            Layout::Packed(packed) => self.number(&packed.lengths, position.index())?,
            Layout::Format1 { ordered } => format_1::document_len(self, position, *ordered)?,
        };
        if len > MAX_DOCUMENT_BYTES as u64 {
            return Err(self.damaged_index("it lists a document that is too long to be one"));
        }
        Ok(len)
    }

    /// The size of all these documents.
    pub fn bytes_of(&self, positions: impl Iterator<Item = Position>) -> Result<u64> {
        positions.map(|position| self.document_len(position)).sum()
    }

    #[inline]
    pub(super) fn offset_of(&self, position: Position) -> Result<usize> {
        if position.0 >= self.len() {
            return Err(self.damaged_index("an index names no document"));
        }
        self.number(&self.footer.offsets, position.index()).map(|offset| offset as usize)
    }

    /// Replaces `out` with the document of the record at `offset`, if that is intact.
    #[inline]
    pub(super) fn unpack(&self, offset: usize, access: Access, out: &mut Vec<u8>) -> Option<Order> {
        let records = self.records(access);
        if access == Access::Lookup {
            fetch(records.get(offset..)?);
        }
        match self.footer.layout {
            Layout::Packed(_) => unpack(records, offset, out).map(|unpacked| unpacked.order),
            Layout::Format1 { ordered } => {
                let (record, _) = format_1::record(records.get(offset..)?, ordered)?;
                record.document.as_bytes().clone_into(out);
                Some(record.order)
            }
        }
    }

    /// What the record at `position` claims as its insertion number. `None` in format 1.
    pub fn unchecked_order(&self, position: Position) -> Option<Order> {
        let offset = self.offset_of(position).ok().filter(|_| !self.is_format_1())?;
        unchecked_order(self.records(Access::Scan), offset)
    }

    /// Its bytes up to the end of the last record.
    #[inline]
    pub(super) fn records(&self, access: Access) -> &[u8] {
        &self.bytes(access)[..self.footer.records.end]
    }

    #[inline]
    pub(super) fn bytes(&self, access: Access) -> &[u8] {
        &self.file.bytes(access)[self.range.clone()]
    }

    /// Where `range` lies in the file.
    pub(super) fn in_file(&self, range: Range<usize>) -> Range<usize> {
        self.range.start.saturating_add(range.start)..self.range.start.saturating_add(range.end)
    }

    #[inline(always)]
    pub(super) fn number(&self, column: &Column, n: usize) -> Result<u64> {
        // Through `checked`, the reading would be a closure, which is not inlined.
        let bytes = self.blocks.over(self.bytes(Access::Lookup));
        column.get(bytes, n).map_err(|damage| self.damaged_block(damage))
    }

    /// The position at `n` in a column of them.
    #[inline(always)]
    pub(super) fn position(&self, column: &Column, n: usize) -> Result<Position> {
        match self.number(column, n)? {
            position if position < self.len().into() => Ok(Position(position as u32)),
            _ => Err(self.damaged_index("an index names no document")),
        }
    }

    #[inline(always)]
    pub(super) fn checked<'a, T>(
        &'a self,
        read: impl FnOnce(Checked<'a>) -> Result<T, Damage>,
    ) -> Result<T> {
        read(self.blocks.over(self.bytes(Access::Lookup)))
            .map_err(|damage| self.damaged_block(damage))
    }

    pub(super) fn note_newest(&self, generation: &Arc<Generation>) {
        *self.newest.lock() = Arc::downgrade(generation);
    }

    /// Whether anybody may still read it.
    pub fn is_held(&self) -> bool {
        self.newest.lock().strong_count() > 0
    }

    pub(super) fn newest(&self) -> Option<Arc<Generation>> {
        self.newest.lock().upgrade()
    }
}

/// Errors that name a place in the segment.
impl Extent {
    /// An index that passes its checksums and makes no sense.
    #[cold]
    pub fn damaged_index(&self, cause: &str) -> Error {
        self.damaged(self.footer.index.start, cause)
    }

    #[cold]
    fn damaged_block(&self, damage: Damage) -> Error {
        self.damaged(damage.offset, "an index block fails its checksum")
    }

    pub fn lacks_tree(&self) -> Error {
        self.damaged_index("it lacks the tree of an index")
    }

    /// The error for the record at `position`.
    pub fn damaged_record(&self, position: Position, cause: &str) -> Error {
        self.offset_of(position).map_or_else(|error| error, |offset| self.damaged(offset, cause))
    }

    /// The error for one of its trees.
    pub fn damaged_tree(&self, tree: &Tree, cause: &str) -> Error {
        self.damaged(self.footer.index.start.saturating_add(tree.span.start), cause)
    }

    pub fn damaged_footer(&self, cause: &str) -> Error {
        self.damaged(self.range.len() - FOOTER_END_BYTES, cause)
    }

    /// Whether `error` is about damage in this segment.
    pub fn holds(&self, error: &Error) -> bool {
        let Error::Damaged { file, offset, .. } = error else { return false };
        file.ends_with(self.file.name()) && self.range.contains(&(*offset as usize))
    }

    #[cold]
    pub(super) fn failed_checksum(&self, offset: usize) -> Error {
        self.damaged(offset, "a document fails its checksum")
    }

    #[cold]
    pub(super) fn damaged(&self, offset: usize, cause: &str) -> Error {
        self.file.damaged(self.range.start + offset.min(self.range.len() - 1), cause)
    }
}

/// The header of the segment `id`, which begins at the offset `start` of its file. It has that offset
/// in its flags, so that a segment which is stored inside a document is not taken for one.
pub(super) fn header(id: SegmentId, start: usize) -> Header {
    Header { magic: MAGIC, flags: (start / ALIGNMENT) as u32, number: id.0 }
}

/// For a segment of format 1, gives whether its records have insertion numbers.
pub(super) fn check_header(file: &SegmentFile, place: &Place) -> Result<Option<bool>> {
    let start = place.range.start;
    let bytes = file.bytes(Access::Lookup).get(start..).unwrap_or_default();
    if bytes.starts_with(&header(place.id, start).encode()) {
        return Ok(None);
    }
    if start == 0 {
        let flags = Header::check(&file.name(), bytes, MAGIC, place.id.0);
        let flags = flags.map_err(|error| file.dir().explain(error))?;
        if Header::version(bytes) == Some(1) {
            return format_1::is_ordered(flags, &file.name()).map(Some);
        }
    }
    Err(file.damaged(start, "the header is not this segment's"))
}

/// The footer of the segment that begins at `start` and has these `bytes`.
pub(super) fn footer_of(
    file: &SegmentFile,
    start: usize,
    bytes: &[u8],
) -> Result<(Footer, Blocks)> {
    let offset = start + bytes.len().saturating_sub(FOOTER_END_BYTES);
    Footer::decode(bytes).ok_or_else(|| file.damaged(offset, "its footer fails its checksum"))
}

/// The catalog entry of the segment in `range`, and where it ends within that.
pub(super) fn collection_of(
    file: &SegmentFile,
    range: &Range<usize>,
    compile: Compile,
) -> Result<(CollectionDef, usize)> {
    let at = range.start + Header::LEN;
    let mut from = Decoder(file.bytes(Access::Lookup).get(at..).unwrap_or_default());
    let entry =
        from.u32().zip(from.document()).filter(|(sum, entry)| crc32fast::hash(entry) == *sum);
    let def = entry.and_then(|(_, entry)| {
        Some((
            CollectionDef::decode(entry, compile).ok()?,
            Header::LEN + size_of::<u32>() + entry.len(),
        ))
    });
    def.ok_or_else(|| file.damaged(at, "its catalog entry fails its checksum"))
}
