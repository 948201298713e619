//! A segment: one collection's documents and their index entries, in a file that never changes.
//!
//! ```text
//! header | collection | records | offsets, locator, filters and trees | block checksums | footer
//! ```
//!
//! Opening reads the header and the footer. A record's CRC is checked at every read, and the
//! blocks of the index area when each is first used.

mod damaged;
mod dead_set;
mod filters;
mod footer;
mod lookup;
mod warm;
mod writer;

pub use damaged::{DamagedSegment, ListedSize, Piece};
pub use dead_set::{Dead, DeadSet};
pub use filters::segments_that_may_hold;
pub use footer::{Dates, Tree, heads_of};
pub use warm::{MAX_WARMED, warm, warm_leaves};
pub use writer::SegmentWriter;

use super::catalog::{CollectionDef, Compile};
use super::files::Directory;
use super::ids::{IndexId, Order, SegmentId};
use super::record::Record;
use crate::{Error, Result};
use ebbdb_index::{Blocks, Checked, Damage, KeyRange, Position};
use ebbdb_wal::{Header, Mapping};
use footer::Footer;
use std::ops::Range;

/// The most documents in one segment. It bounds the memory that writing one takes.
pub const MAX_DOCUMENTS: u32 = ebbdb_index::Locator::MAX_KEYS;

const MAGIC: [u8; 8] = *b"EBBDBSEG";
/// The low byte of the header's flags names a compression codec. Only 0, none, exists so far.
const CODEC_MASK: u32 = 0xff;
/// Records carry an insertion number.
const ORDERED: u32 = 1 << 8;
/// The length and the CRC that a footer ends with.
const FOOTER_END_BYTES: usize = 8;

pub struct Segment {
    pub id: SegmentId,
    map: Mapping,
    filters: filters::TreeFilters,
    blocks: Blocks,
    footer: Footer,
    ordered: bool,
    /// The mean length of its records.
    usual_len: usize,
    dir: Directory,
}

impl Segment {
    /// Maps the file, which should be `file_len` bytes long.
    pub fn open(dir: &Directory, id: SegmentId, file_len: u64) -> Result<Self> {
        let name = id.file_name();
        let map = dir.vfs.map(&name).map_err(dir.reading(&name))?;
        let bytes = map.bytes();
        let flags = check_header(dir, id, bytes)?;
        check_len(dir, id, bytes, file_len)?;
        let (footer, blocks) = footer_of(dir, id, bytes)?;
        Ok(Self {
            id,
            map,
            filters: filters::filters(&footer),
            usual_len: footer.index.start / footer.documents.max(1) as usize,
            blocks,
            footer,
            ordered: flags & ORDERED != 0,
            dir: dir.clone(),
        })
    }

    pub fn len(&self) -> u32 {
        self.footer.documents
    }

    pub fn file_len(&self) -> u64 {
        self.map.bytes().len() as u64
    }

    /// The size of all its documents.
    pub fn document_bytes(&self) -> u64 {
        self.footer.document_bytes
    }

    pub fn last_order(&self) -> Order {
        self.footer.last_order
    }

    pub fn trees(&self) -> &[Tree] {
        &self.footer.trees
    }

    /// Each index, and the size of its filter and tree.
    pub fn tree_sizes(&self) -> impl Iterator<Item = (IndexId, u64)> {
        let ends = self.trees()[1..].iter().map(|next| next.filter.at);
        let trees = self.trees().iter().zip(ends.chain([self.footer.index.len()]));
        trees.map(|(tree, end)| (tree.index, end.saturating_sub(tree.filter.at) as u64))
    }

    /// The collection as it was defined when the segment was written.
    pub fn collection(&self, compile: Compile) -> Result<CollectionDef> {
        collection_of(&self.dir, self.id, self.map.bytes(), compile)
    }

    /// The size of a document, from the records' offsets alone.
    pub fn document_len(&self, position: Position) -> Result<u64> {
        let offset = |at: usize| self.checked(|bytes| bytes.u32(4 * at)).map(u64::from);
        let frame = if self.ordered { 12 } else { 4 };
        let end = if position.0 + 1 < self.len() {
            offset(position.index() + 1)?
        } else {
            offset(0)? + self.document_bytes() + frame * u64::from(self.len())
        };
        Ok(end.saturating_sub(offset(position.index())? + frame))
    }

    /// `None` while the index is being built.
    #[inline]
    pub fn tree(&self, index: IndexId) -> Option<&Tree> {
        self.footer.trees.iter().find(|tree| tree.index == index)
    }

    /// The tree of an index that is past being built.
    pub fn built_tree(&self, index: IndexId) -> Result<&Tree> {
        self.tree(index).ok_or_else(|| self.damaged_index("it lacks the tree of an index"))
    }

    #[inline]
    pub fn record(&self, position: Position) -> Result<Record<'_>> {
        self.record_at(position, self.checked(|bytes| bytes.u32(4 * position.index()))?)
    }

    #[inline]
    fn record_at(&self, position: Position, offset: u32) -> Result<Record<'_>> {
        if position.0 >= self.len() {
            return Err(self.damaged_index("an index names no document"));
        }
        let at = offset as usize;
        let bytes = self.map.bytes().get(at..self.footer.index.start).unwrap_or_default();
        match Record::parse(bytes, self.ordered) {
            Some((record, _)) => Ok(record),
            None => Err(self.damaged(at, "a document fails its checksum")),
        }
    }

    /// The key and position that have `rank` entries before them in `tree`.
    #[inline(always)]
    pub fn entry(&self, tree: &Tree, rank: usize) -> Result<(&[u8], Position)> {
        self.checked(|bytes| tree.entries.entry(bytes, rank))
    }

    /// How many of `tree`'s entries have a key below `key`.
    pub fn rank(&self, tree: &Tree, key: &[u8]) -> Result<usize> {
        self.checked(|bytes| tree.entries.rank(bytes, key))
    }

    /// The ranks of `tree`'s entries in `range`.
    pub fn ranks(&self, tree: &Tree, range: &KeyRange) -> Result<Range<usize>> {
        if !self.may_overlap(tree.index, &heads_of(range)) {
            return Ok(0..0);
        }
        self.checked(|bytes| tree.entries.ranks(bytes, range))
    }

    #[inline(always)]
    fn checked<'a, T>(&'a self, read: impl FnOnce(Checked<'a>) -> Result<T, Damage>) -> Result<T> {
        read(self.blocks.over(self.map.bytes()))
            .map_err(|damage| self.damaged(damage.offset, "an index block fails its checksum"))
    }

    /// An index that passes its checksums and makes no sense.
    #[cold]
    pub fn damaged_index(&self, cause: &str) -> Error {
        self.damaged(self.footer.index.start, cause)
    }

    /// The error for the record at `position`.
    pub fn damaged_record(&self, position: Position, cause: &str) -> Error {
        match self.checked(|bytes| bytes.u32(4 * position.index())) {
            Ok(offset) => self.damaged(offset as usize, cause),
            Err(error) => error,
        }
    }

    /// The error for one of its trees.
    pub fn damaged_tree(&self, tree: &Tree, cause: &str) -> Error {
        self.damaged(self.footer.index.start.saturating_add(tree.filter.at), cause)
    }

    pub fn damaged_footer(&self, cause: &str) -> Error {
        self.damaged(self.map.bytes().len() - FOOTER_END_BYTES, cause)
    }

    #[cold]
    fn damaged(&self, offset: usize, cause: &str) -> Error {
        self.dir.damaged(&self.id.file_name(), offset, cause)
    }
}

/// Gives the header's flags.
fn check_header(dir: &Directory, id: SegmentId, bytes: &[u8]) -> Result<u32> {
    let name = id.file_name();
    let flags = Header::check(&name, bytes, MAGIC, id.0).map_err(|e| dir.explain(e))?;
    match flags & CODEC_MASK {
        0 => Ok(flags),
        codec => Err(Error::unsupported(format!("compression codec {codec}, which {name} uses"))),
    }
}

fn check_len(dir: &Directory, id: SegmentId, bytes: &[u8], file_len: u64) -> Result<()> {
    if bytes.len() as u64 == file_len {
        return Ok(());
    }
    let cause = format!("it is {} bytes long instead of {file_len}", bytes.len());
    Err(dir.damaged(&id.file_name(), bytes.len().min(file_len as usize), cause))
}

fn footer_of(dir: &Directory, id: SegmentId, bytes: &[u8]) -> Result<(Footer, Blocks)> {
    let offset = bytes.len().saturating_sub(FOOTER_END_BYTES);
    Footer::decode(bytes)
        .ok_or_else(|| dir.damaged(&id.file_name(), offset, "its footer fails its checksum"))
}

fn collection_of(
    dir: &Directory,
    id: SegmentId,
    bytes: &[u8],
    compile: Compile,
) -> Result<CollectionDef> {
    let entry = Record::parse(bytes.get(Header::LEN..).unwrap_or_default(), false);
    let def = entry.and_then(|(e, _)| CollectionDef::decode(e.document.as_bytes(), compile).ok());
    def.ok_or_else(|| {
        dir.damaged(&id.file_name(), Header::LEN, "its catalog entry fails its checksum")
    })
}
