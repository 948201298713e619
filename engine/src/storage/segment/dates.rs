//! Finding a segment's documents by the date that a TTL index counts their lifetimes from.
//!
//! The index's date tree tells that without a look at any document. A segment that was written before
//! the index had its TTL lacks one until the compactor has rewritten it. Meanwhile the index's own
//! tree is searched, and during a build in the background, every document is read.

use super::Segment;
use super::footer::{DateTree, Dates};
use super::search::{Scratch, TreeReader};
use crate::Result;
use crate::storage::catalog::IndexDef;
use crate::storage::time::UnixMillis;
use ebbdb_index::{Direction, Position, decode_date};
use ebbdb_wal::Access;
use std::ops::Range;

/// The versions that an index dates later than `after`, and no later than `through`. Blank ones may be
/// among them, and one with several dates may come more than once.
pub struct Dated<'a> {
    segment: &'a Segment,
    index: &'a IndexDef,
    after: Option<UnixMillis>,
    through: UnixMillis,
    source: Source<'a>,
}

enum Source<'a> {
    Nothing,
    DateTree(DateTree, Range<usize>),
    KeyTree(TreeReader<'a>, Range<usize>),
    Documents,
}

impl Segment {
    pub fn dated<'a>(
        &'a self,
        index: &'a IndexDef,
        after: Option<UnixMillis>,
        through: UnixMillis,
    ) -> Result<Dated<'a>> {
        let source = match self.reader(index.id, Some(index)) {
            _ if after >= Some(through) => Source::Nothing,
            None => Source::Documents,
            Some(reader) => match (reader.tree.dates, reader.tree.date_tree) {
                (Some(dates), _) if dates.earliest > through || Some(dates.latest) <= after => {
                    Source::Nothing
                }
                (Some(dates), Some(tree)) => {
                    let count = |date| self.dates_through(&tree, dates, date);
                    Source::DateTree(tree, after.map_or(Ok(0), count)?..count(through)?)
                }
                _ => {
                    let range = index.date_range(after, through);
                    Source::KeyTree(reader, reader.ranks(&range, &mut Scratch::default())?)
                }
            },
        };
        Ok(Dated { segment: self, index, after, through, source })
    }

    /// Calls `each` with every entry of an index's date tree, if the segment has that.
    pub fn each_date(
        &self,
        index: &IndexDef,
        mut each: impl FnMut(Position, UnixMillis),
    ) -> Result<bool> {
        let Some(tree) = self.tree(index.id).and_then(|tree| tree.date_tree) else {
            return Ok(false);
        };
        for rank in 0..tree.dates.len() {
            let date = DateTree::date_of(self.number(&tree.dates, rank)?);
            each(self.position(&tree.positions, rank)?, date);
        }
        Ok(true)
    }

    /// How many dates of `tree` are no later than `date`. They lie between those of `span`.
    ///
    /// Dates tend to be spread evenly, so the search begins where `date` would then lie, and widens
    /// its steps from there. At worst it takes twice the steps of a binary search.
    pub(super) fn dates_through(
        &self,
        tree: &DateTree,
        span: Dates,
        date: UnixMillis,
    ) -> Result<usize> {
        let (mut low, mut high, sought) = (0, tree.dates.len(), DateTree::number_of(date));
        let since_earliest = |date: UnixMillis| date.0 as f64 - span.earliest.0 as f64;
        let share = since_earliest(date) / (since_earliest(span.latest) + 1.0);
        let (mut probe, mut step) = (((share * high as f64) as usize).min(high.max(1) - 1), 1);
        while low < high {
            if !(low..high).contains(&probe) {
                (probe, step) = (low.midpoint(high), high);
            }
            if self.number(&tree.dates, probe)? <= sought {
                (low, probe) = (probe + 1, probe + step)
            } else {
                (high, probe) = (probe, probe.wrapping_sub(step))
            }
            step *= 2;
        }
        Ok(low)
    }
}

impl Dated<'_> {
    /// At least as many as there are, without visiting them.
    pub fn at_most(&self) -> usize {
        match &self.source {
            Source::Nothing => 0,
            Source::DateTree(_, ranks) | Source::KeyTree(_, ranks) => ranks.len(),
            Source::Documents => self.segment.len() as usize,
        }
    }

    /// Whether finding them means reading every document.
    pub fn is_costly(&self) -> bool {
        matches!(self.source, Source::Documents)
    }

    pub fn for_each(&self, mut each: impl FnMut(Position)) -> Result<()> {
        match &self.source {
            Source::Nothing => Ok(()),
            Source::DateTree(tree, ranks) => (ranks.clone())
                .try_for_each(|rank| self.segment.position(&tree.positions, rank).map(&mut each)),
            Source::KeyTree(tree, ranks) => {
                ranks.clone().try_for_each(|rank| tree.position(rank).map(&mut each))
            }
            Source::Documents => self.read_documents(|position, _| each(position)),
        }
    }

    /// The earliest date among those that are `wanted` and not blank.
    pub fn earliest(&self, wanted: impl Fn(Position) -> bool) -> Result<Option<UnixMillis>> {
        let wanted = |position| !self.segment.is_blank(position) && wanted(position);
        let mut earliest = None;
        match &self.source {
            Source::Nothing => {}
            Source::DateTree(tree, ranks) => {
                for rank in ranks.clone() {
                    if wanted(self.segment.position(&tree.positions, rank)?) {
                        return Ok(Some(DateTree::date_of(
                            self.segment.number(&tree.dates, rank)?,
                        )));
                    }
                }
            }
            Source::KeyTree(tree, ranks) => {
                let direction = self.index.single_direction().unwrap_or(Direction::Ascending);
                let (mut ranks, ascending) = (ranks.clone(), direction == Direction::Ascending);
                while let Some(rank) = if ascending { ranks.next() } else { ranks.next_back() } {
                    if wanted(tree.position(rank)?) {
                        let date = decode_date(tree.key(rank, &mut Scratch::default())?, direction);
                        return Ok(date.map(UnixMillis));
                    }
                }
            }
            Source::Documents => self.read_documents(|position, date| {
                if wanted(position) && earliest.is_none_or(|other| date < other) {
                    earliest = Some(date);
                }
            })?,
        }
        Ok(earliest)
    }

    fn read_documents(&self, mut each: impl FnMut(Position, UnixMillis)) -> Result<()> {
        let (segment, buffer) = (self.segment, &mut Vec::new());
        for position in (0..segment.len()).map(Position).filter(|&at| !segment.is_blank(at)) {
            let date =
                self.index.date(&segment.record_in(position, Access::Scan, buffer)?.document);
            if let Some(date) = date.filter(|&date| Some(date) > self.after && date <= self.through)
            {
                each(position, date);
            }
        }
        Ok(())
    }
}
