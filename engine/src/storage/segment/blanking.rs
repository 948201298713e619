//! Turning records into zeros, together with the shared values that only they used.
//!
//! Blocks of the disk in which nothing else is left become a hole, which also gives their space back.
//! Zeros are written over the rest. Doing any of it twice does no harm.

use super::extent::Extent;
use super::file::SegmentFile;
use super::footer::{Layout, Packed};
use super::{Blanks, Segment};
use crate::Result;
use crate::storage::bitmap::Bitmap;
use crate::storage::invariant;
use crate::storage::packing::{Table, shared_values_of};
use ebbdb_index::Position;
use ebbdb_wal::{Access, Header, VfsFile};
use std::ops::Range;

/// Some records that share a table.
pub(super) struct Group {
    pub positions: Range<usize>,
    /// Empty if they share nothing.
    pub table: Range<usize>,
    /// Where the last record ends.
    pub end: usize,
}

/// One file, open for blanking.
pub struct Blanker<'a> {
    file: &'a SegmentFile,
    handle: Box<dyn VfsFile>,
    block_bytes: usize,
    /// How many zeros have been written, holes aside.
    pub written: u64,
}

impl<'a> Blanker<'a> {
    /// `block_bytes` is the size of the disk's blocks.
    pub fn open(file: &'a SegmentFile, block_bytes: usize) -> Result<Self> {
        let (dir, name) = (file.dir(), file.name());
        let handle = dir.vfs.open(&name).map_err(dir.io("open", &name))?;
        Ok(Self { file, handle, block_bytes, written: 0 })
    }

    /// Blanks the records at `positions`, which are among the segment's blanks. If an earlier attempt
    /// `may_have_begun`, bytes that read as zeros are not trusted to be on the disk. Gives the space freed.
    pub fn blank(
        &mut self,
        segment: &Segment,
        positions: &Bitmap,
        may_have_begun: bool,
    ) -> Result<u64> {
        let spans = segment.spans_to_blank(positions, may_have_begun)?;
        spans.into_iter().map(|span| self.zero(segment.in_file(span))).sum()
    }

    /// Blanks all records of a segment, and leaves its trees for those who are still reading it.
    pub fn blank_all(&mut self, extent: &Extent) -> Result<()> {
        self.zero(extent.in_file(extent.footer.records.clone())).map(drop)
    }

    /// Wipes a stretch of the file in which no segment is in use. The file's header stays.
    pub fn wipe(&mut self, range: Range<usize>) -> Result<()> {
        self.zero(range.start.max(Header::LEN)..range.end).map(drop)
    }

    pub fn sync(&self) -> Result<()> {
        self.handle.sync().map_err(self.file.dir().syncing(&self.file.name()))
    }

    /// Gives the space that this has freed.
    fn zero(&mut self, span: Range<usize>) -> Result<u64> {
        let (bytes, block) = (self.file.bytes(Access::Lookup), self.block_bytes);
        invariant::check(span.end <= bytes.len(), "blanking never makes a file longer");
        // A hole may take in the neighbours that are zeros already.
        let is_zeros = |range| bytes.get(range).is_some_and(is_zeros);
        let (below, above) = (span.start / block * block, span.end.next_multiple_of(block));
        let start = if is_zeros(below..span.start) { below } else { below + block };
        let end = if is_zeros(span.end..above) { above } else { above - block };
        if start >= end {
            return self.write_zeros(span).map(|()| 0);
        }
        self.write_zeros(span.start..start)?;
        self.write_zeros(end..span.end)?;
        let is_freed = self.handle.punch_hole(start as u64..end as u64);
        let is_freed = is_freed.map_err(self.file.dir().io("erase in", &self.file.name()))?;
        Ok(if is_freed { (end - start) as u64 } else { 0 })
    }

    fn write_zeros(&mut self, span: Range<usize>) -> Result<()> {
        if span.is_empty() {
            return Ok(());
        }
        self.written += span.len() as u64;
        let written = self.handle.write_at(span.start as u64, &vec![0; span.len()]);
        written.map_err(|cause| self.file.dir().io("erase in", &self.file.name())(cause))
    }
}

impl Segment {
    /// About how many blocks of the disk blanking these positions would write: those at the two ends
    /// of each run.
    pub fn blocks_to_blank(&self, positions: &Bitmap, block_bytes: usize) -> Result<u64> {
        let (mut blocks, mut last) = (0, None);
        for run in positions.runs_in(0..self.len() as usize) {
            for edge in [run.start, run.end.min(self.len() as usize - 1)] {
                let block = self.offset_of(Position(edge as u32))? / block_bytes;
                blocks += u64::from(last.replace(block) != Some(block));
            }
        }
        Ok(blocks)
    }

    /// The bytes to make zeros, in ascending order.
    fn spans_to_blank(
        &self,
        positions: &Bitmap,
        may_have_begun: bool,
    ) -> Result<Vec<Range<usize>>> {
        let mut spans = Vec::<Range<usize>>::new();
        let mut add = |span: Range<usize>| match spans.last_mut() {
            _ if span.is_empty() => {}
            Some(last) if last.end == span.start => last.end = span.end,
            _ => spans.push(span),
        };
        let (mut next, len) = (0, self.len() as usize);
        while let Some(first) = positions.first_in(next..len, true) {
            let group = self.group_of(first)?;
            if self.blanks.positions.first_in(group.positions.clone(), false).is_none() {
                add(group.table.clone());
            } else {
                let bytes = self.records(Access::Lookup);
                let unused = self
                    .unused_values(&group, |at| self.blanks.positions.contains(at))?
                    .into_iter();
                unused
                    .filter(|at| may_have_begun || !is_zeros(&bytes[at.clone()]))
                    .for_each(&mut add);
            }
            for run in positions.runs_in(group.positions.clone()) {
                add(self.span_of(&group, run)?);
            }
            next = group.positions.end;
        }
        Ok(spans)
    }
}

impl Extent {
    /// Without a manifest: the records that begin with a zero, as no intact one does.
    pub fn blanks_by_bytes(&self) -> Blanks {
        let (mut blanks, records) = (Blanks::none(self.len()), self.records(Access::Scan));
        for position in (0..self.len()).map(Position).filter(|_| !self.is_format_1()) {
            if self.offset_of(position).is_ok_and(|offset| records.get(offset) == Some(&0)) {
                blanks.positions.set(position, true);
                blanks.bytes += self.document_len(position).unwrap_or(1);
            }
        }
        blanks
    }

    /// The group that has the record at `position`.
    pub(super) fn group_of(&self, position: usize) -> Result<Group> {
        let Layout::Packed(Packed { group_firsts, group_starts, .. }) = &self.footer.layout else {
            invariant::broken("a segment of format 1 is not blanked")
        };
        let (mut low, mut high) = (0, group_firsts.len());
        while high - low > 1 {
            let middle = low.midpoint(high);
            if self.number(group_firsts, middle)? <= position as u64 {
                low = middle
            } else {
                high = middle
            }
        }
        let at = |column, group: usize, past_the_last| match group < group_firsts.len() {
            true => self.number(column, group).map(|number| number as usize),
            false => Ok(past_the_last),
        };
        let (len, records) = (self.len() as usize, &self.footer.records);
        let positions = at(group_firsts, low, len)?..at(group_firsts, low + 1, len)?;
        let (start, end) = (at(group_starts, low, 0)?, at(group_starts, low + 1, records.end)?);
        if positions.contains(&position) && positions.end <= len {
            let table = start..self.offset_of(Position(positions.start as u32))?;
            if [records.start, table.start, table.end, end, records.end].is_sorted() {
                return Ok(Group { positions, table, end });
            }
        }
        Err(self.damaged_index("its groups of records are out of order"))
    }

    /// Where some records of one group lie.
    pub(super) fn span_of(&self, group: &Group, run: Range<usize>) -> Result<Range<usize>> {
        let offset = |at: usize| match at < group.positions.end {
            true => self.offset_of(Position(at as u32)),
            false => Ok(group.end),
        };
        let span = offset(run.start)?..offset(run.end)?;
        let is_within = [group.table.end, span.start, span.end, group.end].is_sorted();
        is_within.then_some(span).ok_or_else(|| self.damaged_index("its records are out of order"))
    }

    /// Where the shared values lie that only the blank records of a group use.
    pub(super) fn unused_values(
        &self,
        group: &Group,
        is_blank: impl Fn(Position) -> bool,
    ) -> Result<Vec<Range<usize>>> {
        if group.table.is_empty() {
            return Ok(Vec::new());
        }
        let records = self.records(Access::Lookup);
        self.file().prefetch(self.in_file(group.table.start..group.end));
        let Some(table) = Table::checked(&records[group.table.clone()]) else {
            return Err(
                self.damaged(group.table.start, "a table of shared values fails its checksum")
            );
        };
        let (mut is_used, mut unused) = (vec![false; table.count()], table.count());
        let mut others = group.positions.clone().map(|at| Position(at as u32));
        let mut document = Vec::new();
        while unused > 0
            && let Some(position) = others.find(|&position| !is_blank(position))
        {
            let offset = self.offset_of(position)?;
            let uses = |number: usize| {
                let was_used = is_used.get_mut(number).map(|used| std::mem::replace(used, true));
                unused -= usize::from(was_used == Some(false));
            };
            shared_values_of(records, offset, &mut document, uses)
                .ok_or_else(|| self.failed_checksum(offset))?;
        }
        let places = (0..table.count()).filter(|&n| !is_used[n]).map(|n| table.place_of(n));
        Ok(places.map(|at| group.table.start + at.start..group.table.start + at.end).collect())
    }
}

pub(super) fn is_zeros(bytes: &[u8]) -> bool {
    bytes.iter().all(|&byte| byte == 0)
}
