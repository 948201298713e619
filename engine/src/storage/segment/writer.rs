//! Writing one segment. Documents stream out a group at a time; their keys wait in memory.

use super::extent::{Extent, Place, header};
use super::file::SegmentFile;
use super::file_writer::{FileWriter, WRITE_BYTES};
use super::footer::{Footer, Layout, Packed};
use super::tree_builder::TreeBuilder;
use super::{ALIGNMENT, Blanks, MAX_DOCUMENTS, Segment};
use crate::storage::catalog::CollectionDef;
use crate::storage::files::Encoder;
use crate::storage::ids::{FileId, IndexId, Order, SegmentId};
use crate::storage::invariant;
use crate::storage::packing::Packer;
use crate::storage::record::{IdHash, Record};
use crate::{Error, Result};
use ebbdb_index::{Blocks, Column, Keys, Position, Probe};
use std::ops::RangeInclusive;
use std::sync::Arc;

/// From this length on, a segment's index area begins with a page, so that reading one of its blocks
/// reads one page.
const PAGE_ALIGNED_FROM_BYTES: usize = 256 << 10;
const PAGE_BYTES: usize = 4096;

pub struct SegmentWriter<'a, 'd> {
    file: &'a mut FileWriter<'d>,
    id: SegmentId,
    /// Where it begins in the file.
    start: usize,
    first_record: usize,
    packer: Packer,
    columns: Columns,
    document_bytes: u64,
    last_order: Order,
    /// That of `_id_` comes first.
    trees: Vec<TreeBuilder<'a>>,
    keys: Keys,
    /// Why the indexes that get no tree get none. Only one that is being built can refuse a
    /// stored document, and that must fail the build but not a flush.
    pub refusals: Vec<(IndexId, Error)>,
}

#[derive(Default)]
struct Columns {
    offsets: Vec<u32>,
    lengths: Vec<u32>,
    group_firsts: Vec<u32>,
    group_starts: Vec<u32>,
}

/// A segment that is complete, in a file that may not be.
pub struct Written {
    pub file: FileId,
    pub place: Place,
    pub documents: u32,
    /// The first and last key head of each tree, which no file has.
    heads: Vec<RangeInclusive<u128>>,
}

impl<'a, 'd> SegmentWriter<'a, 'd> {
    /// Begins a segment at the end of `file`.
    pub fn begin(
        file: &'a mut FileWriter<'d>,
        id: SegmentId,
        def: &'a CollectionDef,
        compresses: bool,
    ) -> Result<Self> {
        let start = file.len();
        file.buffer.bytes(&header(id, start).encode());
        // Only a repair reads this, to learn whose documents these are when the manifest is lost.
        let collection = def.encode()?;
        file.buffer.u32(crc32fast::hash(collection.as_bytes()));
        file.buffer.bytes(collection.as_bytes());
        let implied = [IndexId::PRIMARY].into_iter().chain(def.cap.map(|_| IndexId::NATURAL));
        let secondary = def.secondary().iter().map(|index| TreeBuilder::new(index.id, Some(index)));
        Ok(Self {
            first_record: file.len() - start,
            file,
            id,
            start,
            packer: Packer::new(compresses),
            columns: Columns::default(),
            document_bytes: 0,
            last_order: Order::default(),
            trees: implied.map(|id| TreeBuilder::new(id, None)).chain(secondary).collect(),
            keys: Keys::default(),
            refusals: Vec::new(),
        })
    }

    /// Whether its documents, or their keys in memory, have come to `max_bytes`.
    pub fn is_full(&self, max_bytes: u64) -> bool {
        self.columns.lengths.len() + 1 == MAX_DOCUMENTS as usize
            || self.document_bytes >= max_bytes
            || self.trees.iter().map(TreeBuilder::memory).sum::<u64>() >= max_bytes
    }

    pub fn add(&mut self, record: &Record<'_>) -> Result<()> {
        let position = Position(self.columns.lengths.len() as u32);
        self.columns.lengths.push(record.bytes() as u32);
        self.document_bytes += record.bytes() as u64;
        self.last_order = self.last_order.max(record.order);
        self.trees.retain_mut(|tree| {
            let added = tree.add(position, record, &mut self.keys);
            added.map_err(|error| self.refusals.push((tree.id, error))).is_ok()
        });
        self.packer.add(&record.document, record.order);
        if self.packer.is_full() { self.write_group() } else { Ok(()) }
    }

    fn write_group(&mut self) -> Result<()> {
        let (Columns { offsets, group_firsts, group_starts, .. }, file) =
            (&mut self.columns, &mut *self.file);
        let (written, start) = (file.written, self.start);
        let offset_of = |in_buffer: usize| match u32::try_from(written + in_buffer - start) {
            Ok(offset) => offset,
            Err(_) => invariant::broken("a segment is ended before an offset exceeds 32 bits"),
        };
        group_firsts.push(offsets.len() as u32);
        group_starts.push(offset_of(file.buffer.len()));
        self.packer.write(&mut file.buffer, |at| offsets.push(offset_of(at)));
        file.write_pieces()
    }

    /// Appends the index area and the footer.
    pub fn finish(mut self) -> Result<Written> {
        if !self.packer.is_empty() {
            self.write_group()?;
        }
        let records = self.first_record..self.file.len() - self.start;
        let alignment = if records.end < PAGE_ALIGNED_FROM_BYTES { ALIGNMENT } else { PAGE_BYTES };
        self.file.pad_to(self.file.len().next_multiple_of(alignment));

        let (area, columns) = (&mut Vec::new(), &self.columns);
        let mut column = |numbers: &[u32]| Column::write(numbers.iter().map(|&n| n.into()), area);
        let hashes = self.trees[0].hashes();
        let id_hashes: Vec<_> =
            hashes.iter().map(|&it| IdHash::of(&Probe::of_hash(it)).0).collect();
        let offsets = column(&columns.offsets);
        let packed = Packed {
            id: self.id,
            len: 0,
            lengths: column(&columns.lengths),
            id_hashes: column(&id_hashes),
            group_firsts: column(&columns.group_firsts),
            group_starts: column(&columns.group_starts),
        };
        let (mut trees, mut heads, mut id_ranks) = (Vec::new(), Vec::new(), Vec::new());
        for mut tree in self.trees {
            tree.sort(&id_ranks);
            heads.push(tree.heads());
            if tree.id == IndexId::PRIMARY {
                id_ranks = tree.ranks_by_position(columns.offsets.len());
                trees.push(tree.write_primary(&hashes, &columns.offsets, area));
            } else {
                trees.push(tree.write(area));
            }
        }

        let (documents, index_start) = (columns.offsets.len() as u32, self.file.len() - self.start);
        let mut footer = Footer {
            documents,
            document_bytes: self.document_bytes,
            last_order: self.last_order,
            records,
            index: index_start..index_start + area.len(),
            offsets,
            layout: Layout::Packed(packed),
            trees: trees.into(),
        };
        Blocks::seal(area);
        let footer_len = footer.encode().len();
        let len = (index_start + area.len() + footer_len).next_multiple_of(ALIGNMENT);
        if let Layout::Packed(packed) = &mut footer.layout {
            packed.len = len;
        }
        area.resize(len - footer_len - index_start, 0);
        area.extend(footer.encode());
        for piece in area.chunks(WRITE_BYTES) {
            self.file.buffer.bytes(piece);
            self.file.write_pieces()?;
        }
        let place = Place { id: self.id, range: self.start..self.start + len };
        Ok(Written { file: self.file.id, place, documents, heads })
    }
}

impl Written {
    /// Opens the segment, now that its `file` is complete.
    pub fn open(&self, file: &Arc<SegmentFile>) -> Result<Segment> {
        let segment = Segment::new(Extent::open(file, &self.place)?, Blanks::none(self.documents));
        for (filter, heads) in segment.filters.iter().zip(&self.heads) {
            filter.heads.get_or_init(|| heads.clone());
        }
        Ok(segment)
    }
}
