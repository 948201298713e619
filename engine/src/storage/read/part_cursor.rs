//! One part's live documents within one key range: an input to the merge in [`super::scan`].

use super::entries::{Entries, Visit};
use super::{Found, Resume};
use crate::Result;
use crate::storage::memtable::{Memtable, TreeAt};
use crate::storage::segment::{MAX_WARMED, TreeReader, warm};
use crate::storage::valid_document::{id_key, id_of};
use crate::storage::view::Part;
use ebbdb_index::{Direction, Entry, Key, KeyRange, Position, TreeCursor};
use ebbdb_wal::Access;
use std::ops::Range;

/// A run of entries that are gone is worth remembering from this length on.
const LONG_RUN: usize = 32;
/// After so many entries that are gone, and then after every `LONG_RUN`, the known runs are asked.
const SHORT_RUN: usize = 3;
/// Reading ahead pays for more documents than this, if they are at least this share of a segment.
const READ_AHEAD_FROM: usize = 256;
const READ_AHEAD_SHARE: usize = 64;

/// Always stands on a live document.
pub struct PartCursor<'a> {
    part: &'a Part,
    position: Position,
    /// `None` once the document has been handed out.
    found: Option<Found<'a>>,
    /// The present key and `_id`. Each is worked out when it is first needed, and is empty until then.
    key: Vec<u8>,
    id: Key,
    walk: Walk<'a>,
}

enum Walk<'a> {
    Segment(SegmentWalk<'a>),
    Memory(Box<MemoryWalk<'a>>),
}

struct SegmentWalk<'a> {
    tree: TreeReader<'a>,
    /// The entries not yet passed, the present one included.
    ranks: Range<usize>,
    access: Access,
    /// How many of those have been brought into the processor's cache.
    warmed: usize,
}

struct MemoryWalk<'a> {
    memtable: &'a Memtable,
    cursor: TreeCursor,
    range: KeyRange,
    multikey: bool,
}

impl<'a> PartCursor<'a> {
    /// Walks over `ranks`, or those of them that come `after` a place.
    #[inline]
    pub fn in_segment(
        part: &'a Part,
        tree: TreeReader<'a>,
        mut ranks: Range<usize>,
        after: Option<&Resume>,
        entries: &mut Entries<'a>,
    ) -> Result<Option<Self>> {
        if let Some(after) = after {
            let boundary = boundary(tree, ranks.clone(), after, entries)?;
            if entries.ascends() { ranks.start = boundary } else { ranks.end = boundary }
        }
        let is_long = ranks.len().min(entries.expected) > READ_AHEAD_FROM
            && ranks.len() > tree.segment.len() as usize / READ_AHEAD_SHARE;
        let access = if is_long { Access::Scan } else { Access::Lookup };
        Self::start(part, Walk::Segment(SegmentWalk { tree, ranks, access, warmed: 0 }), entries)
    }

    pub fn in_memory(
        (part, memtable): (&'a Part, &'a Memtable),
        TreeAt { tree, multikey }: &TreeAt,
        range: &KeyRange,
        after: Option<&Resume>,
        entries: &mut Entries<'a>,
    ) -> Result<Option<Self>> {
        let direction = entries.direction;
        let below = |entry: &Entry| match (after, direction) {
            (Some(after), _) if entry.key() == after.key => is_below(entry.id(), after, direction),
            (Some(after), _) => *entry.key() < *after.key,
            (None, Direction::Ascending) => *entry.key() < *range.start,
            (None, Direction::Descending) => {
                range.end.as_deref().is_none_or(|end| entry.key() < end)
            }
        };
        let cursor = tree.seek(below, direction);
        if !cursor.entry().is_some_and(|entry| range.contains(entry.key())) {
            return Ok(None);
        }
        let walk = MemoryWalk { memtable, cursor, range: range.clone(), multikey: *multikey };
        Self::start(part, Walk::Memory(walk.into()), entries)
    }

    #[inline(always)]
    fn start(part: &'a Part, walk: Walk<'a>, entries: &mut Entries<'a>) -> Result<Option<Self>> {
        let (position, key, id) = (Position(0), Vec::new(), Key::default());
        let mut cursor = Self { part, position, found: None, key, id, walk };
        Ok(cursor.settle(entries)?.then_some(cursor))
    }

    /// Hands out the present document. The cursor stays on it until it is advanced.
    #[inline]
    pub fn take(&mut self) -> Option<Found<'a>> {
        self.found.take()
    }

    /// Moves to the next live document. False at the end.
    #[inline]
    pub fn advance(&mut self, entries: &mut Entries<'a>) -> Result<bool> {
        match &mut self.walk {
            Walk::Segment(walk) => walk.pass(1, entries.direction),
            Walk::Memory(walk) => walk.cursor.advance(),
        }
        self.settle(entries)
    }

    /// It is valid after [`PartCursor::load_key`].
    #[inline]
    pub fn key(&self) -> &[u8] {
        match &self.walk {
            Walk::Segment(_) => &self.key,
            Walk::Memory(walk) => walk.cursor.entry().map_or(&[], Entry::key),
        }
    }

    #[inline]
    pub fn load_key(&mut self, entries: &mut Entries<'a>) -> Result<()> {
        if let Walk::Segment(walk) = &self.walk
            && self.key.is_empty()
            && let (Some(rank), Some(found)) = (walk.front(entries.direction), &self.found)
        {
            walk.tree.key_of(rank, &found.record(), &mut entries.scratch.keys, &mut self.key)?;
        }
        Ok(())
    }

    /// What orders equal keys. It is valid after [`PartCursor::load_id`].
    pub fn id(&self) -> &[u8] {
        &self.id
    }

    pub fn load_id(&mut self) {
        if let Some(found) = self.found.as_ref().filter(|_| self.id.is_empty()) {
            self.id = id_key(id_of(&found.document));
        }
    }

    /// Spares [`PartCursor::place`] reading the document again.
    pub fn load_place(&mut self, entries: &mut Entries<'a>) -> Result<()> {
        self.load_id();
        self.load_key(entries)
    }

    /// The present key and `_id`, even if the document has been handed out.
    pub fn place(&self, entries: &Entries<'a>) -> Result<Resume> {
        let with_id = |key, id: &[u8]| Resume {
            key,
            id: if entries.keys_repeat() { id.to_vec() } else { Vec::new() },
        };
        if !self.key().is_empty() && !self.id.is_empty() {
            return Ok(with_id(self.key().to_vec(), &self.id));
        }
        let (record, mut key) =
            (self.part.record(self.position, Access::Lookup)?, self.key().to_vec());
        if let Walk::Segment(walk) = &self.walk
            && let Some(rank) = walk.front(entries.direction).filter(|_| key.is_empty())
        {
            walk.tree.key_of(rank, &record, &mut Default::default(), &mut key)?;
        }
        Ok(with_id(key, &id_key(id_of(&record.document))))
    }

    pub fn part(&self) -> &'a Part {
        self.part
    }

    /// Stays on the first live document from the present entry on. False if there is none.
    #[inline]
    fn settle(&mut self, entries: &mut Entries<'a>) -> Result<bool> {
        self.key.clear();
        self.id = Key::default();
        self.found = match &mut self.walk {
            Walk::Segment(walk) => walk.first_live(self.part, entries, &mut self.key)?,
            Walk::Memory(walk) => walk.first_live(self.part, entries)?,
        };
        Ok(self.found.as_ref().map(|found| self.position = found.position()).is_some())
    }
}

impl<'a> SegmentWalk<'a> {
    #[inline]
    fn front(&self, direction: Direction) -> Option<usize> {
        let mut ranks = self.ranks.clone();
        if direction == Direction::Ascending { ranks.next() } else { ranks.next_back() }
    }

    #[inline]
    fn pass(&mut self, count: usize, direction: Direction) {
        let count = count.min(self.ranks.len());
        match direction {
            Direction::Ascending => self.ranks.start += count,
            Direction::Descending => self.ranks.end -= count,
        }
        self.warmed = self.warmed.saturating_sub(count);
    }

    /// `key` is set if the index is multikey.
    #[inline]
    fn first_live(
        &mut self,
        part: &'a Part,
        entries: &mut Entries<'a>,
        key: &mut Vec<u8>,
    ) -> Result<Option<Found<'a>>> {
        let (tree, direction) = (self.tree, entries.direction);
        let (mut gone, mut steps) = (0..0, 0);
        while let Some(rank) = self.front(direction) {
            if self.warmed == 0 && steps == 0 {
                self.warm(entries);
            }
            let visit = match entries.visit(part, tree.position(rank)?, self.access)? {
                Visit::Live(found) if tree.tree.multikey => {
                    tree.key_of(rank, &found.record(), &mut entries.scratch.keys, key)?;
                    entries.if_first_key(part, found, key)
                }
                visit => visit,
            };
            if let Visit::Gone = visit {
                steps += 1;
                let known = (steps % LONG_RUN == SHORT_RUN).then(|| {
                    tree.segment.gone_runs.around(tree.tree.index, rank, &entries.as_of())
                });
                let run = known.flatten().unwrap_or(rank..rank + 1);
                self.pass(
                    if entries.ascends() { run.end - rank } else { rank + 1 - run.start },
                    direction,
                );
                gone = if gone.is_empty() {
                    run
                } else {
                    gone.start.min(run.start)..gone.end.max(run.end)
                };
                continue;
            }
            self.remember(std::mem::take(&mut gone), entries);
            if let Visit::Live(found) = visit {
                return Ok(Some(found));
            }
            self.pass(1, direction);
        }
        self.remember(gone, entries);
        Ok(None)
    }

    #[inline]
    fn remember(&self, gone: Range<usize>, entries: &Entries<'a>) {
        if gone.len() >= LONG_RUN {
            self.tree.segment.gone_runs.note(self.tree.tree.index, gone, entries.as_of());
        }
    }

    #[inline]
    fn warm(&mut self, entries: &Entries<'a>) {
        self.warmed = entries.share_of_expected().min(self.ranks.len()).min(MAX_WARMED);
        if self.warmed > 1 {
            let start =
                if entries.ascends() { self.ranks.start } else { self.ranks.end - self.warmed };
            let positions =
                (start..start + self.warmed).filter_map(|rank| self.tree.position(rank).ok());
            warm(positions.map(|position| (self.tree.segment, position)), self.access);
        }
    }
}

impl<'a> MemoryWalk<'a> {
    fn first_live(
        &mut self,
        part: &'a Part,
        entries: &mut Entries<'a>,
    ) -> Result<Option<Found<'a>>> {
        let (mut gone, mut live) = (Vec::new(), None);
        while let Some(entry) = self.cursor.entry().filter(|entry| self.range.contains(entry.key()))
        {
            let visit = match entries.visit(part, entry.position(), Access::Lookup)? {
                Visit::Live(found) if self.multikey => {
                    entries.load_keys(&found)?;
                    entries.if_first_key(part, found, entry.key())
                }
                visit => visit,
            };
            match visit {
                Visit::Live(found) => {
                    live = Some(found);
                    break;
                }
                Visit::Gone => gone.push(entry.clone()),
                Visit::Passed => {}
            }
            self.cursor.advance();
        }
        if gone.len() >= LONG_RUN {
            self.memtable.prune(entries.id, entries.index, &gone, entries.as_of());
        }
        Ok(live)
    }
}

/// The rank that parts the entries up to and including `after` from the rest.
fn boundary(
    tree: TreeReader<'_>,
    ranks: Range<usize>,
    after: &Resume,
    entries: &mut Entries<'_>,
) -> Result<usize> {
    let low = tree.rank(ranks.clone(), &after.key, &mut entries.scratch)?;
    let high = tree.rank(low..ranks.end, &[&after.key[..], &[0]].concat(), &mut entries.scratch)?;
    tree.partition(low..high, |rank| {
        if !entries.keys_repeat() {
            return Ok(entries.ascends());
        }
        let record = tree.segment.record(tree.position(rank)?, Access::Lookup)?;
        Ok(is_below(&id_key(id_of(&record.document)), after, entries.direction))
    })
}

/// Whether an entry with the key of `after` and this `_id` lies below the starting boundary.
fn is_below(id: &[u8], after: &Resume, direction: Direction) -> bool {
    if direction == Direction::Ascending { *id <= *after.id } else { *id < *after.id }
}
