//! One collection within a snapshot. This is where expired documents are hidden.

use super::read_set::Reads;
use super::{Resume, Scan, Snapshot};
use crate::storage::catalog::{CollectionDef, IndexDef};
use crate::storage::ids::{IndexId, Order};
use crate::storage::memtable::{Memtable, TreeAt};
use crate::storage::record::{HashedKey, Record};
use crate::storage::segment::{Scratch, TreeReader};
use crate::storage::time::UnixMillis;
use crate::storage::view::{Body, Expired, Located, Part, Table};
use crate::{Code, Error, Result};
use bson::RawDocument;
use ebbdb_index::{Direction, KeyRange, Position};
use ebbdb_wal::Access;
use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

/// An estimate counts no more than this many entries of a memtable, where it has to walk them.
const ESTIMATE_WALK: usize = 256;

#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub(super) snapshot: &'a Snapshot,
    pub(in crate::storage) table: &'a Table,
}

/// A live document.
pub struct Found<'a> {
    pub document: Cow<'a, RawDocument>,
    /// No later than its deadline. From then on it must be looked up again before it is shown.
    pub deadline: UnixMillis,
    part: &'a Part,
    position: Position,
    order: Order,
}

impl Found<'_> {
    /// Its insertion number, in a capped collection.
    pub fn order(&self) -> Order {
        self.order
    }

    #[inline]
    pub(in crate::storage) fn located(&self) -> Located<'_> {
        Located { part: self.part, position: self.position, record: self.record() }
    }

    #[inline]
    pub(super) fn record(&self) -> Record<'_> {
        Record { document: Cow::Borrowed(&self.document), order: self.order }
    }

    #[inline]
    pub(super) fn position(&self) -> Position {
        self.position
    }
}

/// What has become of a version that is not dead.
pub enum Fate<'a> {
    Live(Found<'a>),
    /// Past this deadline, with no record of that in the log.
    Due(UnixMillis),
    Swept,
    /// The open transaction that reads it has overwritten or deleted it. Others still see it.
    Shadowed,
}

impl<'a> Fate<'a> {
    pub fn live(self) -> Option<Found<'a>> {
        match self {
            Self::Live(found) => Some(found),
            Self::Due(_) | Self::Swept | Self::Shadowed => None,
        }
    }
}

impl<'a> Reader<'a> {
    pub fn def(&self) -> &'a Arc<CollectionDef> {
        &self.table.def
    }

    /// The number that a capped collection gives its next document.
    pub fn next_order(&self) -> Order {
        self.table.next_order()
    }

    /// The document whose `_id` has this key.
    #[inline(always)]
    pub fn get(&self, id_key: &[u8]) -> Result<Option<Found<'a>>> {
        let located = self.table.locate(&HashedKey::new(id_key), self.snapshot.seq)?;
        if self.notes_reads() {
            return Ok(self.live_and_noted(id_key, located));
        }
        Ok(located.and_then(|at| self.live(at)))
    }

    #[cold]
    #[inline(never)]
    fn live_and_noted(&self, id_key: &[u8], located: Option<Located<'a>>) -> Option<Found<'a>> {
        self.note_id(id_key);
        located.and_then(|at| self.live(at)).inspect(|found| self.note_deadline(found))
    }

    #[inline(always)]
    pub(in crate::storage) fn live<'r>(&self, at: Located<'r>) -> Option<Found<'r>> {
        self.fate(at.part, at.position, at.record).live()
    }

    /// The number of documents, from footers, dead sets and TTL trees.
    pub fn count(&self) -> Result<u64> {
        self.note(Reads::note_whole);
        let needs_deadlines = self.snapshot.tracker.is_some() || self.notes_reads();
        if self.table.overlay.is_some() || needs_deadlines && self.def().expiring().next().is_some()
        {
            let mut count = 0;
            return self
                .for_each(|found| {
                    self.note_deadline(&found);
                    count += 1;
                    Ok(true)
                })
                .map(|()| count);
        }
        let count_at = |now| {
            let counts = self
                .table
                .parts
                .iter()
                .map(|part| part.count(self.def(), self.snapshot.seq, Expired::ByClock(now)));
            counts.map(|count| count.map(u64::from)).sum::<Result<u64>>()
        };
        let count = count_at(self.snapshot.now)?;
        self.snapshot.confirm(&count, count_at)?;
        Ok(count)
    }

    /// The size of its segments, and of the documents that are so far only in the log.
    pub fn bytes(&self) -> u64 {
        let bytes = |part: &Part| {
            part.as_segment().map_or_else(|| part.not_dead().1, |file| file.disk_bytes())
        };
        self.table.parts.iter().map(bytes).sum()
    }

    /// How many versions [`Reader::for_each`] would pass, live or not. It costs next to nothing.
    pub fn versions(&self) -> u64 {
        self.table.parts.iter().map(|part| u64::from(part.len())).sum()
    }

    /// Calls `each` with every document, in the order that they lie in, until it returns false.
    pub fn for_each(&self, mut each: impl FnMut(Found<'_>) -> Result<bool>) -> Result<()> {
        let buffer = &mut Vec::new();
        for part in self.table.parts.iter().filter(|part| !self.has_expired_whole(part)) {
            for position in (0..part.len()).map(Position) {
                if !part.is_dead(position, self.snapshot.seq)
                    && let Fate::Live(found) =
                        self.fate(part, position, part.record_in(position, Access::Scan, buffer)?)
                    && !each(found)?
                {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// The documents that have a key in `ranges`, which ascend and are disjoint. Each comes once,
    /// in the order of key and `_id` or its reverse, starting `after` an earlier scan's place.
    pub fn scan(
        &self,
        index: IndexId,
        ranges: &'a [KeyRange],
        direction: Direction,
        after: Option<&Resume>,
    ) -> Result<Scan<'a>> {
        Scan::new(*self, index, ranges, direction, after)
    }

    /// Whether the index met an array in any document that may still be live.
    pub fn is_multikey(&self, index: IndexId) -> Result<bool> {
        let def = self.index(index)?;
        let in_memory = || self.memory_trees(index, def).any(|at| at.multikey);
        Ok(index > IndexId::NATURAL && (self.table.multikey.contains(&index) || in_memory()))
    }

    /// Roughly how many entries a scan of `ranges` would pass. With `whole_keys`, each is that of one key.
    pub fn estimate(&self, index: IndexId, ranges: &[KeyRange], whole_keys: bool) -> Result<u64> {
        let (def, mut entries, scratch) = (self.index(index)?, 0, &mut Scratch::default());
        let tree_of = |part: &'a Part| part.as_segment()?.reader(index, def);
        for range in ranges {
            if whole_keys {
                let sought = HashedKey::new(&range.start);
                for tree in self.table.segments_for(index, &sought).filter_map(tree_of) {
                    entries +=
                        tree.ranks_of_key(&sought, scratch)?.iter().map(Range::len).sum::<usize>();
                }
            } else {
                for tree in self.table.segments().iter().filter_map(tree_of) {
                    entries += tree.ranks(range, scratch)?.len();
                }
            }
        }
        for TreeAt { tree, .. } in self.memory_trees(index, def) {
            let within = ranges.iter().flat_map(|range| {
                let mut cursor = tree.seek(|e| *e.key() < *range.start, Direction::Ascending);
                std::iter::from_fn(move || {
                    range.contains(cursor.entry()?.key()).then(|| cursor.advance())
                })
            });
            entries += within.take(ESTIMATE_WALK).count();
        }
        Ok(entries as u64)
    }

    /// The rule of expiry: a version is gone from the millisecond of its deadline.
    #[inline(always)]
    pub(in crate::storage) fn fate<'r>(
        &self,
        part: &'r Part,
        position: Position,
        record: Record<'r>,
    ) -> Fate<'r> {
        let (snapshot, Record { document, order }) = (self.snapshot, record);
        if self.table.overlay.as_ref().is_some_and(|overlay| overlay.shadows(part, &document)) {
            return Fate::Shadowed;
        }
        let is_safe = snapshot.now < part.safe_until && snapshot.tracker.is_none();
        let deadline = if is_safe {
            Some(part.safe_until)
        } else {
            part.deadline(self.def(), position, &document)
        };
        let live = |deadline| Fate::Live(Found { document, deadline, part, position, order });
        match deadline {
            Some(deadline) if is_safe => live(deadline),
            None => Fate::Swept,
            Some(deadline) if deadline != UnixMillis::NEVER && snapshot.has_passed(deadline) => {
                Fate::Due(deadline)
            }
            Some(deadline) => {
                snapshot.tracker.iter().for_each(|tracker| tracker.saw(deadline));
                live(deadline)
            }
        }
    }

    /// Whether a part's footer shows that nothing in it is live.
    pub(super) fn has_expired_whole(&self, part: &Part) -> bool {
        part.safe_until <= self.snapshot.now
            && part.last_deadline(self.def()).is_none_or(|last| self.snapshot.has_passed(last))
    }

    /// The definition of an index; `None` for `NATURAL`, which has none.
    pub(super) fn index(&self, id: IndexId) -> Result<Option<&'a IndexDef>> {
        match self.table.def.index(id) {
            None if id == IndexId::NATURAL && self.table.def.cap.is_some() => Ok(None),
            None => {
                Err(Error::refused(Code::QUERY_PLAN_KILLED, "the query's index has been dropped"))
            }
            Some(index) => Ok(Some(index)),
        }
    }

    /// An index's tree in a segment. `None` if the segment needs none.
    #[inline]
    pub(super) fn tree_of<'t>(
        &self,
        part: &'t Part,
        id: IndexId,
        def: Option<&'t IndexDef>,
    ) -> Result<Option<TreeReader<'t>>> {
        let Some(file) = part.as_segment() else { return Ok(None) };
        match file.reader(id, def) {
            // A segment in which nothing lives may lack the tree. The build skipped it because it was
            // about to be removed, and a crash has brought it back.
            None if part.count(self.def(), self.snapshot.seq, Expired::ByLog)? > 0 => {
                Err(file.lacks_tree())
            }
            tree => Ok(tree),
        }
    }

    /// The memtables that are not empty.
    pub(super) fn memtables(self) -> impl Iterator<Item = (&'a Part, &'a Memtable)> {
        self.table.memtables().iter().filter_map(move |part| match &part.body {
            Body::Memory(memtable) if memtable.len() > 0 => Some((part, &**memtable)),
            _ => None,
        })
    }

    fn memory_trees(self, id: IndexId, def: Option<&'a IndexDef>) -> impl Iterator<Item = TreeAt> {
        self.memtables().map(move |(_, memtable)| memtable.tree(id, def, self.snapshot.seq, None))
    }
}
