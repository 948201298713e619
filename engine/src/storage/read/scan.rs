//! A range scan: the merge of every part's tree for one index.

use super::entries::Entries;
use super::part_cursor::PartCursor;
use super::waiting::{Waiting, WaitingParts};
use super::{Found, Horizon, Reader};
use crate::Result;
use crate::storage::ids::IndexId;
use crate::storage::memtable::{Memtable, TreeAt};
use crate::storage::record::HashedKey;
use crate::storage::segment::{TreeReader, heads_of, warm, warm_locators};
use crate::storage::time::UnixMillis;
use crate::storage::view::Part;
use ebbdb_index::{Direction, KeyRange, compare_keys, ranges_below};
use ebbdb_wal::Access;
use smallvec::SmallVec;
use std::borrow::Cow;
use std::cmp::Ordering;
use std::ops::{Range, RangeInclusive};

/// A place in a scan. It names no file or position, so it holds across flushes and rewrites.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Resume {
    pub(super) key: Vec<u8>,
    /// Empty in `_id_` and `NATURAL`, where keys do not repeat.
    pub(super) id: Vec<u8>,
}

/// Ranks in the trees of some segments.
type Stretches<'a> = SmallVec<[(&'a Part, TreeReader<'a>, Range<usize>); 8]>;

pub struct Scan<'a> {
    entries: Entries<'a>,
    /// The memtables' trees as they were when the scan began.
    trees: Vec<(&'a Part, &'a Memtable, TreeAt)>,
    whole_keys: bool,
    /// If this is set, the segments that existed at that horizon are left out of the scan.
    since: Option<&'a Horizon>,
    after: Option<Resume>,
    /// The keys that are still wanted, after a skip.
    rest: Option<KeyRange>,
    /// The ranges not yet begun, and a copy of the present one while `waiting` needs it.
    pending: Range<usize>,
    range: KeyRange,
    waiting: WaitingParts<'a>,
    /// The place in `cursors` of one whose keys all come before those of the waiting parts.
    ahead_of_waiting: Option<usize>,
    cursors: Vec<PartCursor<'a>>,
    /// The cursors that have entries left, sorted so that the one with the next entry is last.
    order: SmallVec<[usize; 8]>,
    /// Whether the last of `order` stands on the document that was just given out.
    given: bool,
    is_resumable: bool,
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
        let pending = match (after, direction) {
            (None, _) => 0..ranges.len(),
            (Some(after), Direction::Ascending) => ranges_below(&ranges, &after.key)..ranges.len(),
            (Some(after), Direction::Descending) => {
                0..ranges.partition_point(|range| range.start <= after.key)
            }
        };
        let entries = Entries::new(reader, id, ranges, direction)?;
        let tree = |(part, memtable): (_, &'a Memtable)| {
            let (seq, as_of) = (reader.snapshot.seq, entries.as_of());
            (part, memtable, memtable.tree(id, entries.index, seq, Some(&as_of)))
        };
        Ok(Self {
            trees: reader.memtables().map(tree).collect(),
            entries,
            whole_keys: false,
            since: None,
            after: after.cloned(),
            rest: None,
            pending,
            range: KeyRange::all(),
            waiting: WaitingParts::new(direction),
            ahead_of_waiting: None,
            cursors: Vec::new(),
            order: SmallVec::new(),
            given: false,
            is_resumable: true,
        })
    }

    /// Says that each range is that of one whole key, so that filters can rule segments out.
    pub fn set_whole_keys(&mut self, whole_keys: bool) {
        self.whole_keys = whole_keys;
    }

    /// Says that only versions written after `horizon` are wanted, so that segments can be left out.
    pub fn set_since(&mut self, horizon: &'a Horizon) {
        self.since = Some(horizon);
    }

    /// Says how many documents the caller means to take, so that they can be fetched together.
    pub fn set_expected(&mut self, documents: usize) {
        self.entries.expected = documents;
    }

    /// Says that the caller will not go on later, so that its place need not be worked out.
    pub fn forgo_resume(&mut self) {
        self.is_resumable = false;
    }

    /// The next live document.
    #[inline]
    pub fn next(&mut self) -> Result<Option<Found<'a>>> {
        if std::mem::take(&mut self.given)
            && let Some(cursor) = self.order.pop()
            && self.cursors[cursor].advance(&mut self.entries)?
        {
            self.enqueue(cursor)?;
        }
        loop {
            self.open_due_cursors()?;
            if let Some(&leader) = self.order.last() {
                // The caller is likely to stop here and ask for the place. Without the document,
                // that would mean unpacking it again.
                if self.entries.expected == 1 && self.is_resumable {
                    self.cursors[leader].load_place(&mut self.entries)?;
                }
                self.entries.expected = self.entries.expected.saturating_sub(1);
                self.given = true;
                return Ok(self.cursors[leader].take());
            }
            if !self.begin_range()? {
                return Ok(None);
            }
        }
    }

    /// Passes over all keys that come before `rest`, which must lie ahead. In a multikey index that
    /// would lose each document whose first key is among them.
    pub fn skip_to(&mut self, rest: KeyRange) {
        debug_assert!(!self.whole_keys, "a whole key has no parts to skip");
        let ranges = &self.entries.ranges;
        let reaches = |range: &KeyRange| rest.end.as_ref().is_none_or(|end| range.start < *end);
        self.pending = ranges_below(ranges, &rest.start)..ranges.partition_point(reaches);
        self.order.clear();
        self.waiting.clear();
        (self.given, self.rest) = (false, Some(rest));
    }

    /// How many parts it is merging now. A skip searches each of them again.
    pub fn open_parts(&self) -> usize {
        self.order.len()
    }

    /// The place after the document just given. If there is none, the place where the scan began.
    /// `None` after [`Scan::forgo_resume`].
    #[inline]
    pub fn resume(&self) -> Result<Option<Resume>> {
        if self.is_resumable { self.place() } else { Ok(None) }
    }

    fn place(&self) -> Result<Option<Resume>> {
        let Some(&leader) = self.order.last().filter(|_| self.given) else {
            return Ok(self.after.clone());
        };
        let place = self.cursors[leader].place(&self.entries)?;
        let is_behind =
            |after: &Resume| if self.entries.ascends() { place <= *after } else { place >= *after };
        match self.cursors[leader].part().as_segment() {
            // Only a damaged tree gives a place that is not past the last one. A cursor that went
            // on from there would get the same documents for ever.
            Some(file) if self.after.as_ref().is_some_and(is_behind) => {
                Err(file.damaged_index("an index is out of order"))
            }
            _ => Ok(Some(place)),
        }
    }

    fn begin_range(&mut self) -> Result<bool> {
        let next =
            if self.entries.ascends() { self.pending.next() } else { self.pending.next_back() };
        let Some(at) = next else { return Ok(false) };
        // The cursors need all of `entries`, and borrowed ranges outlive it.
        let range = match (&self.entries.ranges, &self.rest) {
            (ranges, Some(rest)) => Cow::Owned(ranges[at].clone().intersect(rest.clone())),
            (Cow::Borrowed(ranges), None) => Cow::Borrowed(&ranges[at]),
            (Cow::Owned(ranges), None) => Cow::Owned(ranges[at].clone()),
        };
        self.cursors.clear();
        self.ahead_of_waiting = None;
        // For a whole key no part waits.
        let sought = (!self.whole_keys).then(|| heads_of(&range));
        match &sought {
            Some(sought) => self.line_up_segments(sought)?,
            None => self.begin_key(&range)?,
        }
        let after = self.after.as_ref().filter(|after| range.contains(&after.key));
        for (number, &(part, memtable, ref at)) in self.trees.iter().enumerate() {
            if sought.as_ref().is_some_and(|it| self.waiting.put_off_memtable(number, &at.tree, it))
            {
                continue;
            }
            let cursor =
                PartCursor::in_memory((part, memtable), at, &range, after, &mut self.entries);
            self.cursors.extend(cursor?);
        }
        if !self.waiting.is_empty() {
            self.range = range.into_owned();
        }
        (0..self.cursors.len()).try_for_each(|cursor| self.enqueue(cursor)).map(|()| true)
    }

    /// Opens a cursor in each segment that has the one key in `range`.
    fn begin_key(&mut self, range: &KeyRange) -> Result<()> {
        let sought = HashedKey::new(&range.start);
        let mut stretches = Stretches::new();
        self.find_stretches(&sought, &mut stretches)?;
        let after = self.after.as_ref().filter(|after| range.contains(&after.key));
        for (part, tree, ranks) in &stretches {
            if self.cursors.last().is_some_and(|last| std::ptr::eq(last.part(), *part)) {
                continue;
            }
            let cursor =
                PartCursor::in_segment(part, *tree, ranks.clone(), after, &mut self.entries)?;
            let Some(mut cursor) = cursor else { continue };
            cursor.load_key(&mut self.entries)?;
            if cursor.key() == sought.key {
                self.cursors.push(cursor);
            }
        }
        Ok(())
    }

    /// Lists the stretches of ranks that may have a key. Each step is taken in all segments before the
    /// next, so that their waits for memory overlap.
    #[inline]
    fn find_stretches(&mut self, sought: &HashedKey<'_>, out: &mut Stretches<'a>) -> Result<()> {
        let mut trees = SmallVec::<[_; 8]>::new();
        for part in self.entries.reader.table.segments_for(self.entries.id, sought) {
            trees.extend(self.tree_of(part)?.map(|tree| (part, tree)));
        }
        self.entries.parts = trees.len();
        warm_locators(trees.iter().map(|(_, tree)| *tree), &sought.probe);
        for &(part, tree) in &trees {
            tree.segment.check_filter(self.entries.id, sought)?;
            let runs = tree.ranks_of_key(sought, &mut self.entries.scratch)?;
            out.extend(runs.into_iter().map(|ranks| (part, tree, ranks)));
        }
        if out.len() > 1 && self.after.is_none() {
            let ascends = self.entries.ascends();
            let first = |(_, tree, ranks): &(_, TreeReader<'a>, Range<usize>)| {
                let rank = if ascends { ranks.clone().next() } else { ranks.clone().next_back() };
                Some((tree.segment, tree.position(rank?).ok()?))
            };
            warm(out.iter().filter_map(first), Access::Lookup);
        }
        Ok(())
    }

    fn line_up_segments(&mut self, sought: &RangeInclusive<u128>) -> Result<()> {
        for part in self.entries.reader.table.segments() {
            if part.as_segment().is_some_and(|file| file.may_overlap(self.entries.id, sought))
                && let Some(tree) = self.tree_of(part)?
            {
                self.waiting.add_segment(part, tree, tree.heads(&mut self.entries.scratch)?);
            }
        }
        self.waiting.sort();
        self.entries.parts = self.waiting.len();
        Ok(())
    }

    /// Opens the waiting parts that may have a key before the leader's.
    #[inline]
    fn open_due_cursors(&mut self) -> Result<()> {
        while !self.waiting.is_empty() {
            if let Some(&leader) = self.order.last() {
                if self.ahead_of_waiting == Some(leader) {
                    break;
                }
                self.cursors[leader].load_key(&mut self.entries)?;
                if !self.waiting.is_due_at(self.cursors[leader].key()) {
                    break;
                }
            }
            if let Some(cursor) = self.open_next_waiting()? {
                self.cursors.push(cursor);
                self.enqueue(self.cursors.len() - 1)?;
            }
        }
        self.entries.parts = self.order.len();
        Ok(())
    }

    /// `None` if that part has no live document in the range.
    #[inline]
    fn open_next_waiting(&mut self) -> Result<Option<PartCursor<'a>>> {
        let Self { range, entries, .. } = self;
        let after = self.after.as_ref().filter(|after| range.contains(&after.key));
        match self.waiting.pop() {
            Some(Waiting::Segment(segment)) => {
                let ranks = segment.tree.ranks(range, &mut entries.scratch)?;
                let cursor =
                    PartCursor::in_segment(segment.part, segment.tree, ranks, after, entries)?;
                if cursor.is_some() && self.waiting.come_after(&segment) {
                    self.ahead_of_waiting = Some(self.cursors.len());
                }
                Ok(cursor)
            }
            Some(Waiting::Memtable(number)) => {
                let (part, memtable, ref at) = self.trees[number];
                PartCursor::in_memory((part, memtable), at, range, after, entries)
            }
            None => Ok(None),
        }
    }

    /// `None` for a segment that the scan leaves out.
    #[inline]
    fn tree_of(&self, part: &'a Part) -> Result<Option<TreeReader<'a>>> {
        let Entries { reader, id, index, .. } = self.entries;
        let is_old =
            || self.since.zip(part.as_segment()).is_some_and(|(old, file)| old.had(file.id));
        if is_old() || reader.has_expired_whole(part) {
            Ok(None)
        } else {
            reader.tree_of(part, id, index)
        }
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
        self.cursors[a].load_key(&mut self.entries)?;
        self.cursors[b].load_key(&mut self.entries)?;
        let mut ordering = compare_keys(self.cursors[a].key(), self.cursors[b].key());
        if ordering == Ordering::Equal {
            self.cursors[a].load_id();
            self.cursors[b].load_id();
            ordering = self.cursors[a].id().cmp(self.cursors[b].id());
        }
        Ok(ordering.is_lt() == self.entries.ascends())
    }
}

/// What is left of `range` below and above `hole`.
fn without(range: &KeyRange, hole: &KeyRange) -> impl Iterator<Item = KeyRange> {
    let below = KeyRange { start: Vec::new(), end: Some(hole.start.clone()) };
    let above = hole.end.clone().map(|start| KeyRange { start, end: None });
    let sides = [below].into_iter().chain(above);
    sides.map(|side| range.clone().intersect(side)).filter(|left| !left.is_empty())
}
