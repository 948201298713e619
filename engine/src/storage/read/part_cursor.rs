//! One part's entries within one key range: an input to the merge in [`super::scan`].

use super::{Resume, Snapshot};
use crate::Result;
use crate::storage::ids::{IndexId, Seq};
use crate::storage::record::Record;
use crate::storage::segment::{DeadSet, Segment, Tree, warm};
use crate::storage::valid_document::{id_key, id_of};
use crate::storage::view::Part;
use ebbdb_index::{Direction, Key, KeyRange, MutableTree, Position, TreeCursor};
use std::borrow::Cow;
use std::ops::Range;

/// A run of dead entries is worth remembering from this length on.
const LONG_RUN: usize = 32;

/// Always stands on an entry whose version is not dead.
pub struct PartCursor<'a> {
    pub part: &'a Part,
    pub multikey: bool,
    pub position: Position,
    walk: Walk<'a>,
}

enum Walk<'a> {
    Frozen(Frozen<'a>),
    Mutable { cursor: Box<TreeCursor>, range: Box<KeyRange> },
}

struct Frozen<'a> {
    file: &'a Segment,
    dead: &'a DeadSet,
    tree: &'a Tree,
    direction: Direction,
    /// The entries not yet passed, the present one included.
    ranks: Range<usize>,
    key: &'a [u8],
    /// The present document and its `_id`, if [`PartCursor::load_id`] has fetched them.
    loaded: Option<(Record<'a>, Key)>,
}

/// Where a cursor begins, and which way it goes.
#[derive(Clone, Copy)]
pub struct Start<'a, 'r> {
    pub snapshot: &'a Snapshot,
    pub range: &'r KeyRange,
    pub direction: Direction,
    /// A place within `range`.
    pub after: Option<&'r Resume>,
}

impl Start<'_, '_> {
    /// Whether an entry with the key of `after` and this `_id` lies below the starting boundary.
    fn id_is_below(&self, id: &[u8], after: &Resume) -> bool {
        if self.direction == Direction::Ascending { *id <= *after.id } else { *id < *after.id }
    }
}

impl<'a> PartCursor<'a> {
    #[inline]
    pub fn frozen(
        part: &'a Part,
        (file, dead, tree): (&'a Segment, &'a DeadSet, &'a Tree),
        start: Start<'a, '_>,
    ) -> Result<Option<Self>> {
        let ranks = file.ranks(tree, start.range)?;
        if ranks.is_empty() {
            return Ok(None);
        }
        let direction = start.direction;
        let mut frozen = Frozen { file, dead, tree, direction, ranks, key: &[], loaded: None };
        if let Some(after) = start.after {
            frozen.resume(after, start)?;
        }
        Self::start(part, tree.multikey, Walk::Frozen(frozen), start.snapshot)
    }

    pub fn mutable(
        part: &'a Part,
        tree: &MutableTree,
        multikey: bool,
        start: Start<'a, '_>,
    ) -> Result<Option<Self>> {
        let range = start.range;
        let below = |entry: &ebbdb_index::Entry| match (start.after, start.direction) {
            (Some(after), _) if entry.key() == after.key => start.id_is_below(entry.id(), after),
            (Some(after), _) => *entry.key() < *after.key,
            (None, Direction::Ascending) => *entry.key() < *range.start,
            (None, Direction::Descending) => {
                range.end.as_deref().is_none_or(|end| entry.key() < end)
            }
        };
        let (cursor, range) = (tree.seek(below, start.direction).into(), range.clone().into());
        Self::start(part, multikey, Walk::Mutable { cursor, range }, start.snapshot)
    }

    #[inline(always)]
    fn start(
        part: &'a Part,
        multikey: bool,
        walk: Walk<'a>,
        snapshot: &Snapshot,
    ) -> Result<Option<Self>> {
        let mut source = Self { part, multikey, position: Position(0), walk };
        Ok(source.skip_dead(snapshot)?.then_some(source))
    }

    #[inline]
    pub fn key(&self) -> &[u8] {
        match &self.walk {
            Walk::Frozen(frozen) => frozen.key,
            Walk::Mutable { cursor, .. } => cursor.entry().map_or(&[], |entry| entry.key()),
        }
    }

    /// Sets `kept` to the present key, which is copied only if it does not lie in a file.
    #[inline]
    pub fn keep_key(&self, kept: &mut Cow<'a, [u8]>) {
        match &self.walk {
            Walk::Frozen(frozen) => *kept = Cow::Borrowed(frozen.key),
            Walk::Mutable { .. } => self.key().clone_into(kept.to_mut()),
        }
    }

    /// The present document.
    #[inline]
    pub fn record(&self) -> Result<Record<'a>> {
        match &self.walk {
            Walk::Frozen(Frozen { loaded: Some((record, _)), .. }) => Ok(*record),
            _ => self.part.record(self.position),
        }
    }

    /// How many entries are left, the present one included, if it is a segment's. Otherwise 0.
    #[inline]
    pub fn remaining(&self) -> usize {
        if let Walk::Frozen(frozen) = &self.walk { frozen.ranks.len() } else { 0 }
    }

    /// Fetches the documents of up to `entries` entries, as far as their keys come before `end`.
    pub fn warm(&self, entries: usize, end: Option<&[u8]>) {
        let Walk::Frozen(Frozen { file, tree, ranks, direction, .. }) = &self.walk else { return };
        let next = |count: usize| match direction {
            Direction::Ascending => ranks.start..ranks.start + count,
            Direction::Descending => ranks.end - count..ranks.end,
        };
        let reaches = |count: usize, end| match direction {
            Direction::Ascending => file.entry(tree, next(count).end - 1).is_ok_and(|e| e.0 < end),
            Direction::Descending => file.entry(tree, next(count).start).is_ok_and(|e| e.0 > end),
        };
        let mut halves = std::iter::successors(Some(entries.min(ranks.len())), |n| Some(n / 2));
        let count = halves.find(|&count| count == 0 || end.is_none_or(|end| reaches(count, end)));
        let entries = next(count.unwrap_or(0)).filter_map(|rank| file.entry(tree, rank).ok());
        warm(entries.map(|(_, position)| (*file, position)));
    }

    /// What orders equal keys. It is valid after [`PartCursor::load_id`].
    pub fn id(&self) -> &[u8] {
        match &self.walk {
            Walk::Frozen(frozen) => frozen.id(),
            Walk::Mutable { cursor, .. } => cursor.entry().map_or(&[], |entry| entry.id()),
        }
    }

    /// Segments keep no `_id` in their other trees, so a tie costs a look at the document.
    pub fn load_id(&mut self) -> Result<()> {
        match &mut self.walk {
            Walk::Frozen(frozen) if frozen.loaded.is_none() => frozen.load_id(self.position),
            _ => Ok(()),
        }
    }

    /// Moves to the next entry that is not dead. False at the end.
    #[inline]
    pub fn advance(&mut self, snapshot: &Snapshot) -> Result<bool> {
        match &mut self.walk {
            Walk::Frozen(frozen) => frozen.pass(1),
            Walk::Mutable { cursor, .. } => cursor.advance(),
        }
        self.skip_dead(snapshot)
    }

    #[inline]
    fn skip_dead(&mut self, snapshot: &Snapshot) -> Result<bool> {
        let position = match &mut self.walk {
            Walk::Frozen(frozen) => frozen.skip_dead(snapshot)?,
            Walk::Mutable { cursor, range } => loop {
                match cursor.entry().filter(|entry| range.contains(entry.key())) {
                    Some(entry) if self.part.is_dead(entry.position(), snapshot.seq) => {
                        cursor.advance()
                    }
                    entry => break entry.map(|entry| entry.position()),
                }
            },
        };
        Ok(position.map(|position| self.position = position).is_some())
    }
}

impl Frozen<'_> {
    #[inline]
    fn front(&self) -> Option<usize> {
        let mut ranks = self.ranks.clone();
        if self.direction == Direction::Ascending { ranks.next() } else { ranks.next_back() }
    }

    fn pass(&mut self, entries: usize) {
        let entries = entries.min(self.ranks.len());
        match self.direction {
            Direction::Ascending => self.ranks.start += entries,
            Direction::Descending => self.ranks.end -= entries,
        }
        self.loaded = None;
    }

    fn id(&self) -> &[u8] {
        self.loaded.as_ref().map_or(&[], |(_, id)| id)
    }

    fn load_id(&mut self, position: Position) -> Result<()> {
        if self.tree.index > IndexId::NATURAL {
            let record = self.file.record(position)?;
            self.loaded = Some((record, id_key(id_of(record.document))));
        }
        Ok(())
    }

    /// Drops the entries up to and including `after`.
    fn resume(&mut self, after: &Resume, start: Start<'_, '_>) -> Result<()> {
        let mut low = self.file.rank(self.tree, &after.key)?;
        let mut high = self.file.rank(self.tree, &[&after.key[..], &[0]].concat())?;
        while low < high {
            let middle = low.midpoint(high);
            self.load_id(self.file.entry(self.tree, middle)?.1)?;
            if start.id_is_below(self.id(), after) { low = middle + 1 } else { high = middle }
        }
        self.pass(match self.direction {
            Direction::Ascending => low.saturating_sub(self.ranks.start),
            Direction::Descending => self.ranks.end.saturating_sub(low),
        });
        Ok(())
    }

    /// The position at the first entry, from the present one on, that is not dead.
    #[inline]
    fn skip_dead(&mut self, snapshot: &Snapshot) -> Result<Option<Position>> {
        let mut skipped = 0;
        while let Some(rank) = self.front() {
            let position;
            (self.key, position) = self.file.entry(self.tree, rank)?;
            if !self.dead.is_dead(position, snapshot.seq) {
                return Ok(Some(position));
            }
            skipped += 1;
            if skipped != LONG_RUN || !self.skip_long_run(rank, snapshot.committed)? {
                self.pass(1);
            }
        }
        Ok(None)
    }

    /// Passes the entries from `first` on that are dead for good, and remembers them for the next
    /// scan. False if there were none.
    #[cold]
    fn skip_long_run(&mut self, first: usize, committed: Seq) -> Result<bool> {
        let mut run = self.dead.dead_run(self.tree.index, first, committed).unwrap_or(first..first);
        let ascending = self.direction == Direction::Ascending;
        if !run.is_empty() {
            self.pass(if ascending { run.end - first } else { first + 1 - run.start });
        }
        while let Some(rank) = self.front() {
            if !self.dead.is_dead(self.file.entry(self.tree, rank)?.1, committed) {
                break;
            }
            run = run.start.min(rank)..run.end.max(rank + 1);
            self.pass(1);
        }
        let found = !run.is_empty();
        if found {
            self.dead.note_dead_run(self.tree.index, run, committed);
        }
        Ok(found)
    }
}
