//! Reading a segment of which any part may be damaged.
//!
//! Each record has a checksum of its own, so it can be read without the header, the footer or the
//! column of offsets. What may be lost with those is its position, by which the manifest says whether
//! it is dead.

use super::blanking::{Group, is_zeros};
use super::extent::{Extent, Place, check_header, collection_of, footer_of};
use super::file::SegmentFile;
use super::footer::Footer;
use super::{MAGIC, format_1};
use crate::storage::bitmap::Bitmap;
use crate::storage::catalog::{CollectionDef, Compile};
use crate::storage::ids::IndexId;
use crate::storage::packing::{self, Frame};
use crate::storage::record::Record;
use crate::{Error, Result};
use ebbdb_index::{Blocks, Position};
use ebbdb_wal::{Access, Header};
use std::ops::Range;
use std::sync::Arc;

pub struct DamagedSegment {
    /// The collection as it was when the segment was written.
    pub def: Option<CollectionDef>,
    /// What is wrong with the header, the collection and the footer.
    pub faults: Vec<Error>,
    file: Arc<SegmentFile>,
    place: Place,
    listed: Option<Listed>,
    footer: Option<(Footer, Blocks)>,
    first_record: Option<usize>,
    /// `None` if the header and the footer are both damaged.
    is_format_1: Option<bool>,
}

/// What the manifest says of a segment's records.
pub struct Listed {
    pub documents: u32,
    /// Those that may be whole, zeros, or anything in between.
    pub to_blank: Bitmap,
    pub blanked: Bitmap,
}

impl Listed {
    /// Whether zeros are blanks if they come before the position `next`, or at an unknown one.
    fn expects_zeros(&self, next: Option<usize>) -> bool {
        let is_blank = |at| self.blanked.contains(at) || self.to_blank.contains(at);
        !self.blanked.is_empty() && next.is_none_or(|next| is_blank(Position(next as u32)))
    }
}

/// What lies at one place among the records.
pub struct Piece {
    /// `None` after damage that hides how many records it took.
    pub position: Option<Position>,
    pub content: Content,
}

pub enum Content {
    Intact(Record<'static>),
    /// Zeros, and no manifest to tell whether they were meant.
    ErasedOrLost,
    Damaged,
}

impl DamagedSegment {
    /// Fails only if none of it is of use.
    pub fn open(
        file: &Arc<SegmentFile>,
        place: Place,
        listed: Option<Listed>,
        compile: Compile,
    ) -> Result<Self> {
        let (bytes, start) = (file.bytes(Access::Scan), place.range.start);
        let own = bytes.get(start..).unwrap_or_default();
        let mut faults = Vec::new();
        let header = match check_header(file, &place) {
            // The header is as it was written, but for another segment or codec.
            Err(error) if own.starts_with(&MAGIC) && Header::passes_checksum(own) => {
                return Err(error);
            }
            header => header.map_err(|error| faults.push(error)).ok(),
        };
        let footer = bytes.get(place.range.clone()).map(|whole| footer_of(file, start, whole));
        let footer = footer.and_then(|footer| footer.map_err(|error| faults.push(error)).ok());
        let (def, first_record) =
            collection_of(file, &place.range, compile).map_err(|e| faults.push(e)).ok().unzip();
        if let Some(((footer, _), listed)) = footer.as_ref().zip(listed.as_ref())
            && footer.documents != listed.documents
        {
            return Err(file.damaged(start, "it is not the manifest's segment"));
        }
        let by_footer = footer.as_ref().map(|(footer, _)| footer.is_format_1());
        let is_format_1 = header.map(|ordered| ordered.is_some()).or(by_footer);
        let file = Arc::clone(file);
        Ok(Self { def, faults, file, place, listed, footer, first_record, is_format_1 })
    }

    /// The indexes that it has trees for, if the footer is left to tell.
    pub fn indexes(&self) -> impl Iterator<Item = IndexId> {
        self.footer.iter().flat_map(|(footer, _)| &footer.trees).map(|tree| tree.index)
    }

    /// How many documents it had, if the manifest or the footer tells.
    pub fn documents(&self) -> Option<u32> {
        let counted = self.footer.as_ref().map(|(footer, _)| footer.documents);
        self.listed.as_ref().map(|listed| listed.documents).or(counted)
    }

    /// Gives `each` the records that the manifest does not have as blank, and the damage between them,
    /// from front to back. Tells `fault` of each run of damage, and of each damaged block of the index
    /// area.
    pub fn walk(
        &self,
        mut fault: impl FnMut(Error),
        mut each: impl FnMut(Piece) -> Result<()>,
    ) -> Result<()> {
        match self.with_offsets() {
            Some(extent) => self.walk_by_offsets(&extent, &mut fault, &mut each)?,
            None => self.walk_by_frames(&mut fault, &mut each)?,
        }
        self.check_after_records(fault);
        Ok(())
    }

    /// As [`DamagedSegment::walk`], only counting the intact records.
    pub fn count_intact(&self, fault: impl FnMut(Error)) -> Result<u64> {
        let mut intact = 0;
        self.walk(fault, |piece| {
            intact += u64::from(matches!(piece.content, Content::Intact(_)));
            Ok(())
        })?;
        Ok(intact)
    }

    /// All that lies where records may, whatever the manifest says. The ranges are those in the file.
    /// Without the footer, the last frame may be the index area.
    pub fn frames(&self) -> impl Iterator<Item = (Range<usize>, Frame)> {
        let bytes = self.bytes();
        let records =
            self.footer.as_ref().map_or(bytes, |(footer, _)| &bytes[..footer.records.end]);
        let packed = self.footer.as_ref().filter(|(footer, _)| !footer.is_format_1());
        let first = packed.map(|(footer, _)| footer.records.start).or(self.first_record);
        let first = first.unwrap_or(Header::LEN);
        let has_none_packed =
            || !packing::frames(records, first).any(|(_, frame)| matches!(frame, Frame::Record(_)));
        let frames: Box<dyn Iterator<Item = _>> =
            match self.is_format_1.unwrap_or_else(has_none_packed) {
                true => Box::new(format_1::frames(records, first)),
                false => Box::new(packing::frames(records, first)),
            };
        let start = self.place.range.start;
        frames.map(move |(range, frame)| (start + range.start..start + range.end, frame))
    }

    /// Calls `each` with the intact records that its offsets have within these ascending `ranges` of the
    /// file. What is left of a record that is half blanked can seem to reach over its neighbours.
    pub fn records_within(
        &self,
        ranges: &[Range<usize>],
        mut each: impl FnMut(Range<usize>, Record<'_>),
    ) {
        let Some(extent) = ranges.first().and_then(|_| self.with_offsets()) else { return };
        for offset in (0..extent.len()).filter_map(|at| extent.offset_of(Position(at)).ok()) {
            let start = self.place.range.start + offset;
            let range = ranges.get(ranges.partition_point(|range| range.end <= start));
            if let Some(range) = range.filter(|range| range.contains(&start))
                && let Some(record) = read(&extent, offset)
            {
                each(start..range.end, record);
            }
        }
    }

    /// The segment as a store would read it, if that can find every record.
    fn with_offsets(&self) -> Option<Extent> {
        let (footer, blocks) = Footer::decode(self.bytes()).filter(|_| self.footer.is_some())?;
        let extent = Extent::new(&self.file, &self.place, footer, blocks);
        let mut next = 0;
        while next < extent.len() as usize {
            let group = self.group_of(&extent, next).ok()?;
            group
                .positions
                .clone()
                .try_for_each(|at| extent.offset_of(Position(at as u32)).map(drop))
                .ok()?;
            next = group.positions.end;
        }
        Some(extent)
    }

    /// A segment of format 1 is one group without a table.
    fn group_of(&self, extent: &Extent, position: usize) -> Result<Group> {
        if !extent.is_format_1() {
            return extent.group_of(position);
        }
        Ok(Group {
            positions: 0..extent.len() as usize,
            table: 0..0,
            end: extent.footer.records.end,
        })
    }

    fn walk_by_offsets(
        &self,
        extent: &Extent,
        fault: &mut impl FnMut(Error),
        each: &mut impl FnMut(Piece) -> Result<()>,
    ) -> Result<()> {
        let (records, mut next, mut after_damage) = (extent.records(Access::Scan), 0, false);
        while next < extent.len() as usize {
            let group = self.group_of(extent, next)?;
            let (mut blank, mut is_settled) = (Vec::new(), true);
            for at in group.positions.clone() {
                let position = Position(at as u32);
                let (offset, span) =
                    (extent.offset_of(position)?, extent.span_of(&group, at..at + 1));
                let is_zeroed = || span.as_ref().is_ok_and(|span| is_zeros(&records[span.clone()]));
                let content = match &self.listed {
                    Some(listed) if listed.to_blank.contains(position) => {
                        is_settled = false;
                        continue;
                    }
                    Some(listed) if listed.blanked.contains(position) => {
                        if !is_zeroed() {
                            fault(extent.damaged(offset, "an erased document is not all zeros"));
                        }
                        blank.push(position);
                        continue;
                    }
                    _ => match read(extent, offset) {
                        Some(record) => {
                            check_link(extent, &group, offset).unwrap_or_else(&mut *fault);
                            Content::Intact(record)
                        }
                        None if self.listed.is_none() && is_zeroed() => Content::ErasedOrLost,
                        None => Content::Damaged,
                    },
                };
                let is_damaged = matches!(content, Content::Damaged);
                if is_damaged && !after_damage {
                    fault(extent.failed_checksum(offset));
                }
                after_damage = is_damaged;
                is_settled &= matches!(content, Content::Intact(_));
                each(Piece { position: Some(position), content })?;
            }
            if is_settled {
                check_table(extent, &group, &blank).unwrap_or_else(&mut *fault);
            }
            next = group.positions.end;
        }
        format_1::check_padding(extent).unwrap_or_else(fault);
        Ok(())
    }

    fn walk_by_frames(
        &self,
        fault: &mut impl FnMut(Error),
        each: &mut impl FnMut(Piece) -> Result<()>,
    ) -> Result<()> {
        let mut next = Some(0).filter(|_| self.first_record.is_some());
        let mut frames = self.frames().peekable();
        while let Some((range, frame)) = frames.next() {
            let is_one_record =
                matches!(frame, Frame::Record(_) | Frame::Damaged { is_one_record: true });
            let content = match frame {
                Frame::Record(record) => Content::Intact(record),
                Frame::Table => continue,
                Frame::Zeros if self.listed.as_ref().is_some_and(|it| it.expects_zeros(next)) => {
                    continue;
                }
                // What follows the last intact record may well be the index area.
                _ if frames.peek().is_none()
                    && (self.footer.is_none() || matches!(frame, Frame::Zeros)) =>
                {
                    break;
                }
                Frame::Zeros if self.listed.is_none() => Content::ErasedOrLost,
                Frame::Zeros | Frame::Damaged { .. } => Content::Damaged,
            };
            let position =
                next.filter(|_| is_one_record).and_then(|next| self.next_unblanked(next));
            if matches!(content, Content::Damaged)
                && self.listed.as_ref().is_none_or(|it| it.to_blank.is_empty())
            {
                fault(self.file.damaged(range.start, "a document fails its checksum"));
            }
            next = position.map(|position| position.index() + 1);
            each(Piece { position, content })?;
        }
        Ok(())
    }

    /// The position of the next record that is there, if the manifest leaves no doubt.
    fn next_unblanked(&self, from: usize) -> Option<Position> {
        let Some(listed) = &self.listed else { return Some(Position(from as u32)) };
        let position =
            Position(listed.blanked.first_in(from..listed.documents as usize, false)? as u32);
        (!listed.to_blank.contains(position)).then_some(position)
    }

    fn check_after_records(&self, mut fault: impl FnMut(Error)) {
        let Some((footer, blocks)) = &self.footer else { return };
        let (bytes, start) = (self.bytes(), self.place.range.start);
        let sums_end = footer.index.end + 4 * footer.index.len().div_ceil(4096);
        let footer_start = bytes.len() - Footer::fields_of(bytes).map_or(0, <[u8]>::len) - 8;
        for padding in [footer.records.end..footer.index.start, sums_end..footer_start] {
            if !bytes.get(padding.clone()).is_none_or(is_zeros) {
                fault(self.file.damaged(start + padding.start, "its padding is not zeros"));
            }
        }
        for damage in blocks.over(bytes).damaged_blocks() {
            fault(self.file.damaged(start + damage.offset, "an index block fails its checksum"));
        }
    }

    /// As much of the segment as the file has.
    fn bytes(&self) -> &[u8] {
        let file = self.file.bytes(Access::Scan);
        file.get(self.place.range.start..self.place.range.end.min(file.len())).unwrap_or_default()
    }
}

fn read(extent: &Extent, offset: usize) -> Option<Record<'static>> {
    let mut document = Vec::new();
    let order = extent.unpack(offset, Access::Scan, &mut document)?;
    Record::owning(document, order)
}

/// Checks that the intact record at `offset` names the table of its `group`.
fn check_link(extent: &Extent, group: &Group, offset: usize) -> Result<()> {
    let table = group.table.clone().next();
    if extent.is_format_1() || packing::points_to_table(extent.records(Access::Scan), offset, table)
    {
        return Ok(());
    }
    Err(extent.damaged(offset, "a record names the wrong table of shared values"))
}

/// Checks that nothing is left of the values which only the `blank` records of a group used.
fn check_table(extent: &Extent, group: &Group, blank: &[Position]) -> Result<()> {
    let unused = if blank.len() == group.positions.len() {
        vec![group.table.clone()]
    } else {
        extent.unused_values(group, |position| blank.binary_search(&position).is_ok())?
    };
    let left = unused.into_iter().find(|at| !is_zeros(&extent.records(Access::Scan)[at.clone()]));
    left.map_or(Ok(()), |at| Err(extent.damaged(at.start, "an erased value is not all zeros")))
}
