//! One collection within a snapshot. This is where expired documents are hidden.

use super::{Resume, Scan, Snapshot};
use crate::storage::catalog::{CollectionDef, IndexDef};
use crate::storage::ids::{IndexId, Order};
use crate::storage::memtable::TreeAt;
use crate::storage::record::{HashedKey, Record};
use crate::storage::time::UnixMillis;
use crate::storage::view::{Body, Expired, Located, Part, Table};
use crate::{Code, Error, Result};
use bson::RawDocument;
use ebbdb_index::{Direction, KeyRange, Position};
use std::sync::Arc;

/// An estimate counts no more than this many entries of a memtable, where it has to walk them.
const ESTIMATE_WALK: usize = 256;

#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub(super) snapshot: &'a Snapshot,
    pub(in crate::storage) table: &'a Table,
}

/// A live document.
#[derive(Clone, Copy)]
pub struct Found<'a> {
    pub document: &'a RawDocument,
    /// No later than its deadline. From then on it must be looked up again before it is shown.
    pub deadline: UnixMillis,
    part: &'a Part,
    position: Position,
    order: Order,
}

impl<'a> Found<'a> {
    pub(in crate::storage) fn located(self) -> Located<'a> {
        let Self { document, part, position, order, .. } = self;
        Located { part, position, record: Record { document, order } }
    }
}

/// What has become of a version that is not dead.
pub enum Fate<'a> {
    Live(Found<'a>),
    /// Past its deadline, with no record of that in the log.
    Due,
    Swept,
}

impl<'a> Fate<'a> {
    pub fn live(self) -> Option<Found<'a>> {
        match self {
            Self::Live(found) => Some(found),
            Self::Due | Self::Swept => None,
        }
    }
}

impl<'a> Reader<'a> {
    pub fn def(&self) -> &'a Arc<CollectionDef> {
        &self.table.def
    }

    /// The document whose `_id` has this key.
    #[inline]
    pub fn get(&self, id_key: &[u8]) -> Result<Option<Found<'a>>> {
        let located = self.table.locate(&HashedKey::new(id_key), self.snapshot.seq)?;
        Ok(located.and_then(|at| self.live(at)))
    }

    #[inline]
    pub(in crate::storage) fn live(&self, at: Located<'a>) -> Option<Found<'a>> {
        self.fate(at.part, at.position, at.record).live()
    }

    /// The number of documents, from footers, dead sets and TTL trees.
    pub fn count(&self) -> Result<u64> {
        if self.snapshot.tracker.is_some() && self.table.def.expiring().next().is_some() {
            let mut count = 0;
            return self
                .for_each(|_| {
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
            part.as_segment().map_or_else(|| part.not_dead().1, |file| file.file_len())
        };
        self.table.parts.iter().map(bytes).sum()
    }

    /// How many versions [`Reader::for_each`] would pass, live or not. It costs next to nothing.
    pub fn versions(&self) -> u64 {
        self.table.parts.iter().map(|part| u64::from(part.len())).sum()
    }

    /// Calls `each` with every document, in the order that they lie in, until it returns false.
    pub fn for_each(&self, mut each: impl FnMut(Found<'a>) -> Result<bool>) -> Result<()> {
        for part in self.table.parts.iter().filter(|part| !self.has_expired_whole(part)) {
            for position in (0..part.len()).map(Position) {
                if !part.is_dead(position, self.snapshot.seq)
                    && let Fate::Live(found) = self.fate(part, position, part.record(position)?)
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
        let in_memory = || self.memory_trees(index, def).any(|(_, at)| at.multikey);
        Ok(index > IndexId::NATURAL && (self.table.multikey.contains(&index) || in_memory()))
    }

    /// Roughly how many entries a scan of `ranges` would pass.
    pub fn estimate(&self, index: IndexId, ranges: &[KeyRange]) -> Result<u64> {
        let (def, mut entries) = (self.index(index)?, 0);
        for file in self.table.parts.iter().filter_map(Part::as_segment) {
            let Some(tree) = file.tree(index) else { continue };
            for range in ranges {
                entries += file.ranks(tree, range)?.len();
            }
        }
        for (_, TreeAt { tree, .. }) in self.memory_trees(index, def) {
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
    #[inline]
    pub(in crate::storage) fn fate(
        &self,
        part: &'a Part,
        position: Position,
        record: Record<'a>,
    ) -> Fate<'a> {
        let (snapshot, Record { document, order }) = (self.snapshot, record);
        let live = |deadline| Fate::Live(Found { document, deadline, part, position, order });
        if snapshot.now < part.safe_until && snapshot.tracker.is_none() {
            return live(part.safe_until);
        }
        match part.deadline(self.def(), position, record) {
            None => Fate::Swept,
            Some(deadline) if deadline != UnixMillis::NEVER && snapshot.has_passed(deadline) => {
                Fate::Due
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

    /// An index's tree in each memtable that is not empty.
    pub(super) fn memory_trees(
        self,
        id: IndexId,
        def: Option<&'a IndexDef>,
    ) -> impl Iterator<Item = (&'a Part, TreeAt)> {
        self.table.memtables().iter().filter_map(move |part| match &part.body {
            Body::Memory(memtable) if memtable.len() > 0 => {
                Some((part, memtable.tree(id, def, self.snapshot.seq)))
            }
            _ => None,
        })
    }
}
