//! A range scan: the merge of every part's tree for one index.

use super::part_cursor::{PartCursor, Start};
use super::{Fate, Found, Horizon, Reader};
use crate::Result;
use crate::storage::catalog::IndexDef;
use crate::storage::ids::IndexId;
use crate::storage::memtable::TreeAt;
use crate::storage::record::{HashedKey, Record};
use crate::storage::segment::{MAX_WARMED, heads_of, warm, warm_leaves};
use crate::storage::time::UnixMillis;
use crate::storage::valid_document::{id_key, id_of};
use crate::storage::view::{Body, Expired, Located, Part};
use bson::RawDocument;
use ebbdb_index::{Direction, KeyRange, Keys, Position, compare_keys};
use smallvec::SmallVec;
use std::borrow::Cow;
use std::cmp::Ordering;
use std::ops::Range;

/// A document comes up once for each of its keys, and only the first time counts. For one with more
/// keys than this, the scan remembers which key is the first, instead of working them all out again
/// each time.
const MANY_KEYS: usize = 16;
const MAX_REMEMBERED: usize = 1 << 16;

/// A place in a scan. It names no file or position, so it holds across flushes and rewrites.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Resume {
    pub(super) key: Vec<u8>,
    /// Empty in `_id_` and `NATURAL`, where keys do not repeat.
    pub(super) id: Vec<u8>,
}

/// One index entry whose version is not dead.
pub struct Hit<'a> {
    pub part: &'a Part,
    pub position: Position,
    pub record: Record<'a>,
    multikey: bool,
}

impl<'a> Hit<'a> {
    pub fn located(&self) -> Located<'a> {
        Located { part: self.part, position: self.position, record: self.record }
    }
}

pub struct Scan<'a> {
    reader: Reader<'a>,
    index: Option<&'a IndexDef>,
    ranges: Cow<'a, [KeyRange]>,
    direction: Direction,
    id: IndexId,
    /// The memtables' trees as they were when the scan began.
    trees: Vec<(&'a Part, TreeAt)>,
    whole_keys: bool,
    /// Whether segments that have expired as a whole are read too.
    with_expired: bool,
    /// If this is set, the segments that existed at that horizon are left out of the scan.
    since: Option<&'a Horizon>,
    /// The ranges not yet begun.
    pending: Range<usize>,
    after: Option<Resume>,
    cursors: Vec<PartCursor<'a>>,
    /// The cursors that have entries left, sorted so that the one with the next entry is last.
    order: SmallVec<[usize; 8]>,
    /// Whether the last of `order` stands on the entry that was just given out.
    given: bool,
    /// How many more entries are likely to be taken, and how many of those have been warmed.
    expected: usize,
    warmed: usize,
    last_key: Cow<'a, [u8]>,
    last_document: Option<(&'a Part, &'a RawDocument)>,
    keys: Keys,
    first_keys: foldhash::HashMap<usize, Vec<u8>>,
}

impl<'a> Scan<'a> {
    pub(super) fn new(
        reader: Reader<'a>,
        id: IndexId,
        ranges: &'a [KeyRange],
        direction: Direction,
        after: Option<&Resume>,
    ) -> Result<Self> {
        let settled = reader.snapshot.settled;
        let may_have_expired = |part: &Part| part.safe_until <= settled && part.len() > 0;
        let ranges = match reader.def().expiring().find(|(index, _)| index.id == id) {
            // Expired entries stay in the trees until their segments go, and none need be visited.
            Some((index, ttl))
                if settled > UnixMillis::MIN && reader.table.parts.iter().any(may_have_expired) =>
            {
                let expired = index.date_range(None, ttl.due_through(settled));
                ranges.iter().flat_map(|range| without(range, &expired)).collect()
            }
            _ => Cow::Borrowed(ranges),
        };
        Self::over(reader, id, ranges, direction, after)
    }

    /// The entries whose key is exactly `key`, due ones included. `range` is that key's.
    pub(in crate::storage) fn of_key(
        reader: Reader<'a>,
        id: IndexId,
        range: &'a KeyRange,
    ) -> Result<Self> {
        let scan =
            Self::over(reader, id, std::slice::from_ref(range).into(), Direction::Ascending, None)?;
        Ok(Self { with_expired: true, ..scan.of_whole_keys(true) })
    }

    /// Says that each range is that of one whole key, so that filters can rule segments out.
    pub fn of_whole_keys(self, whole_keys: bool) -> Self {
        Self { whole_keys, ..self }
    }

    /// Says that only versions written after `horizon` are wanted, so that segments can be left out.
    pub fn since(self, horizon: &'a Horizon) -> Self {
        Self { since: Some(horizon), ..self }
    }

    /// Says how many documents the caller means to take, so that they can be fetched together.
    pub fn expecting(self, documents: usize) -> Self {
        Self { expected: documents, ..self }
    }

    fn over(
        reader: Reader<'a>,
        id: IndexId,
        ranges: Cow<'a, [KeyRange]>,
        direction: Direction,
        after: Option<&Resume>,
    ) -> Result<Self> {
        let index = reader.index(id)?;
        let pending = match (after, direction) {
            (None, _) => 0..ranges.len(),
            (Some(after), Direction::Ascending) => ranges_below(&ranges, &after.key)..ranges.len(),
            (Some(after), Direction::Descending) => {
                0..ranges.partition_point(|range| range.start <= after.key)
            }
        };
        Ok(Self {
            reader,
            index,
            ranges,
            direction,
            id,
            trees: reader.memory_trees(id, index).collect(),
            whole_keys: false,
            with_expired: false,
            since: None,
            pending,
            after: after.cloned(),
            cursors: Vec::new(),
            order: SmallVec::new(),
            given: false,
            expected: 0,
            warmed: 0,
            last_key: Cow::default(),
            last_document: None,
            keys: Keys::default(),
            first_keys: foldhash::HashMap::default(),
        })
    }

    /// The next live document.
    pub fn next(&mut self) -> Result<Option<Found<'a>>> {
        while let Some(hit) = self.next_entry()? {
            if let Fate::Live(found) = self.reader.fate(hit.part, hit.position, hit.record)
                && (!hit.multikey || self.is_first_key(found.document)?)
            {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// The place after the last document given, or where the scan began.
    pub fn resume(&self) -> Result<Option<Resume>> {
        let Some((part, document)) = self.last_document else { return Ok(self.after.clone()) };
        let repeats = self.index.is_some_and(|index| index.id != IndexId::PRIMARY);
        let id = if repeats { id_key(id_of(document)).to_vec() } else { Vec::new() };
        let place = Resume { key: self.last_key.to_vec(), id };
        let is_behind = |after: &Resume| match self.direction {
            Direction::Ascending => place <= *after,
            Direction::Descending => place >= *after,
        };
        match part.as_segment() {
            // Only a damaged tree gives a place that is not past the last one. A cursor that went
            // on from there would get the same documents for ever.
            Some(file) if self.after.as_ref().is_some_and(is_behind) => {
                Err(file.damaged_index("an index is out of order"))
            }
            _ => Ok(Some(place)),
        }
    }

    /// The key of the entry last given.
    pub(in crate::storage) fn key(&self) -> &[u8] {
        &self.last_key
    }

    /// The next entry, whether or not its document has expired or has come before.
    #[inline]
    pub(in crate::storage) fn next_entry(&mut self) -> Result<Option<Hit<'a>>> {
        if std::mem::take(&mut self.given)
            && let Some(cursor) = self.order.pop()
            && self.cursors[cursor].advance(self.reader.snapshot)?
        {
            self.enqueue(cursor)?;
        }
        let leader = loop {
            if let Some(&cursor) = self.order.last() {
                break cursor;
            }
            if !self.begin_range()? {
                return Ok(None);
            }
        };
        if self.warmed == 0 && self.expected > 1 && self.cursors[leader].remaining() > 1 {
            self.warm(leader);
        }
        self.warmed = self.warmed.saturating_sub(1);
        self.expected = self.expected.saturating_sub(1);
        let cursor = &self.cursors[leader];
        let PartCursor { part, position, multikey, .. } = *cursor;
        let record = cursor.record()?;
        cursor.keep_key(&mut self.last_key);
        (self.given, self.last_document) = (true, Some((part, record.document)));
        Ok(Some(Hit { part, position, record, multikey }))
    }

    /// Brings into the cache the documents that `leader` will give before any other cursor has its
    /// turn.
    fn warm(&mut self, leader: usize) {
        let runner_up = self.order.iter().nth_back(1).map(|&cursor| self.cursors[cursor].key());
        self.warmed = self.expected.min(MAX_WARMED);
        self.cursors[leader].warm(self.warmed, runner_up);
    }

    fn begin_range(&mut self) -> Result<bool> {
        let range = match self.direction {
            Direction::Ascending => self.pending.next(),
            Direction::Descending => self.pending.next_back(),
        };
        let Some(range) = range.map(|at| &self.ranges[at]) else { return Ok(false) };
        let after = self.after.as_ref().filter(|after| range.contains(&after.key));
        let start =
            Start { snapshot: self.reader.snapshot, range, direction: self.direction, after };
        self.cursors.clear();
        let reader = self.reader;
        let mut add = |part: &'a Part| {
            let Body::Segment { file, dead } = &part.body else { return Ok(()) };
            if self.since.is_some_and(|horizon| horizon.had(file.id)) {
                return Ok(());
            }
            let tree = match file.built_tree(self.id) {
                Ok(tree) => tree,
                // A segment in which nothing lives may lack the tree. The build skipped it because
                // it was about to be removed, and a crash has brought it back.
                Err(_) if part.count(reader.def(), reader.snapshot.seq, Expired::ByLog)? == 0 => {
                    return Ok(());
                }
                Err(error) => return Err(error),
            };
            if self.with_expired || !reader.has_expired_whole(part) {
                self.cursors.extend(PartCursor::frozen(part, (file, dead, tree), start)?);
            }
            Ok(())
        };
        if self.whole_keys {
            let sought = HashedKey::new(&range.start);
            let parts: SmallVec<[_; 8]> = reader.table.segments_for(self.id, &sought).collect();
            let files = || parts.iter().filter_map(|part| Some(&**part.as_segment()?));
            files().try_for_each(|file| file.check_filter(self.id, &sought))?;
            if parts.len() > 1 {
                warm_leaves(files(), self.id, sought.key);
            }
            parts.into_iter().try_for_each(add)?;
            if self.cursors.len() > 1 {
                // These cursors stand on equal keys, which are ordered by `_id`. So each one's
                // document is about to be read, and they are fetched together.
                let places = self.cursors.iter().map(|cursor| (cursor.part, cursor.position));
                warm(places.filter_map(|(part, at)| Some((&**part.as_segment()?, at))));
            }
        } else {
            let heads = heads_of(range);
            for part in reader.table.segments() {
                if part.as_segment().is_some_and(|file| file.may_overlap(self.id, &heads)) {
                    add(part)?;
                }
            }
        }
        for (part, at) in &self.trees {
            self.cursors.extend(PartCursor::mutable(part, &at.tree, at.multikey, start)?);
        }
        (0..self.cursors.len()).try_for_each(|cursor| self.enqueue(cursor))?;
        Ok(true)
    }

    #[inline]
    fn enqueue(&mut self, cursor: usize) -> Result<()> {
        let (mut low, mut high) = (0, self.order.len());
        // The last place is tried before a search. Where the parts' keys do not overlap, the same
        // cursor has the next entry many times in a row.
        let mut middle = high.saturating_sub(1);
        while low < high {
            if self.precedes(cursor, self.order[middle])? {
                low = middle + 1
            } else {
                high = middle
            }
            middle = low.midpoint(high);
        }
        self.order.insert(low, cursor);
        Ok(())
    }

    #[inline]
    fn precedes(&mut self, a: usize, b: usize) -> Result<bool> {
        let mut ordering = compare_keys(self.cursors[a].key(), self.cursors[b].key());
        if ordering == Ordering::Equal {
            self.cursors[a].load_id()?;
            self.cursors[b].load_id()?;
            ordering = self.cursors[a].id().cmp(self.cursors[b].id());
        }
        Ok(ordering.is_lt() == (self.direction == Direction::Ascending))
    }

    /// Whether the scan meets `document` here for the first time. Deciding that from its keys
    /// needs no memory of what was given, so it also holds for a scan that was resumed.
    fn is_first_key(&mut self, document: &RawDocument) -> Result<bool> {
        let address = document.as_bytes().as_ptr().addr();
        if let Some(first) = self.first_keys.get(&address) {
            return Ok(*first == *self.last_key);
        }
        let Some(index) = self.index else { return Ok(true) };
        index.keys(document, &mut self.keys)?;
        let ranges = &self.ranges;
        let mut scanned = self.keys.iter().filter(|key| {
            ranges.get(ranges_below(ranges, key)).is_some_and(|range| range.contains(key))
        });
        let first = match self.direction {
            Direction::Ascending => scanned.next(),
            Direction::Descending => scanned.next_back(),
        };
        let first = first.unwrap_or_default();
        if self.keys.len() > MANY_KEYS {
            if self.first_keys.len() == MAX_REMEMBERED {
                self.first_keys.clear();
            }
            self.first_keys.insert(address, first.to_vec());
        }
        Ok(*first == *self.last_key)
    }
}

/// How many of `ranges` lie wholly below `key`.
fn ranges_below(ranges: &[KeyRange], key: &[u8]) -> usize {
    ranges.partition_point(|range| range.end.as_deref().is_some_and(|end| end <= key))
}

/// What is left of `range` below and above `hole`.
fn without(range: &KeyRange, hole: &KeyRange) -> impl Iterator<Item = KeyRange> {
    let below = KeyRange { start: Vec::new(), end: Some(hole.start.clone()) };
    let above = hole.end.clone().map(|start| KeyRange { start, end: None });
    let sides = [below].into_iter().chain(above);
    sides.map(|side| range.clone().intersect(side)).filter(|left| !left.is_empty())
}
