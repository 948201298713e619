//! Searching a tree that holds no keys.
//!
//! Each step of a binary search unpacks a document and works out its key. Three things make the steps
//! few. The locator leads straight to the entries with one key, or with one first field of a compound
//! key. A few bytes of some keys are remembered in memory once they have been read. And blank records
//! are passed over by their set, without a look at their bytes.

use super::Segment;
use super::blank_ranks::BlankRanks;
use super::footer::{DateTree, Entries, Tree};
use super::key_cache::KeyCache;
use super::samples::Samples;
use crate::Result;
use crate::storage::catalog::IndexDef;
use crate::storage::ids::IndexId;
use crate::storage::record::{HashedKey, Record, key_head};
use crate::storage::time::UnixMillis;
use crate::storage::valid_document::id_of;
use ebbdb_index::{
    Direction, KeyRange, Keys, Lookup, Position, Probe, Slot, compare_keys, decode_date,
    encode_date, encode_key,
};
use ebbdb_wal::Access;
use smallvec::SmallVec;
use std::ops::{Range, RangeInclusive};
use std::sync::{Arc, OnceLock};

/// So many blank entries are passed one by one, before a tree gets its [`BlankRanks`].
const SHORT_BLANK_RUN: usize = 32;

type Runs = SmallVec<[Range<usize>; 2]>;

/// Stretches of ranks that may be those of a key.
pub struct Candidates {
    pub runs: Runs,
    /// False if the key's stretch may be missing, because the locator is crowded there or there is none.
    pub are_all: bool,
}

/// What searches have learnt of one tree.
#[derive(Clone, Default)]
pub(super) struct SearchCache {
    pub samples: OnceLock<Arc<Samples>>,
    blank_ranks: OnceLock<BlankRanks>,
}

/// The buffers of a search, which the next one can use again.
#[derive(Default)]
pub struct Scratch {
    document: Vec<u8>,
    pub keys: Keys,
    key: Vec<u8>,
    cache: KeyCache,
}

/// One tree of one segment, with the definition that its keys follow from.
#[derive(Clone, Copy)]
pub struct TreeReader<'a> {
    pub segment: &'a Segment,
    pub tree: &'a Tree,
    /// Not needed for `_id_` and the insertion order.
    index: Option<&'a IndexDef>,
    /// Its place among the segment's trees.
    pub(super) place: usize,
}

/// The [`key_head`]s that a key in `range` can have.
#[inline]
pub fn heads_of(range: &KeyRange) -> RangeInclusive<u128> {
    key_head(&range.start)..=range.end.as_deref().map_or(u128::MAX, key_head)
}

impl Segment {
    /// `None` while the index is being built.
    #[inline]
    pub fn reader<'a>(
        &'a self,
        id: IndexId,
        index: Option<&'a IndexDef>,
    ) -> Option<TreeReader<'a>> {
        let place = self.trees().iter().position(|tree| tree.index == id)?;
        Some(TreeReader { segment: self, tree: &self.trees()[place], index, place })
    }

    #[inline]
    pub(super) fn primary(&self) -> TreeReader<'_> {
        TreeReader { segment: self, tree: &self.trees()[0], index: None, place: 0 }
    }
}

impl<'a> TreeReader<'a> {
    /// The position in the entry that has `rank` entries before it.
    #[inline(always)]
    pub fn position(&self, rank: usize) -> Result<Position> {
        match &self.tree.entries {
            Entries::Positions { positions, .. } | Entries::Dated(DateTree { positions, .. }) => {
                self.segment.position(positions, rank)
            }
            Entries::Keyed(tree, _) => {
                match self.segment.checked(|bytes| tree.entry(bytes, rank))? {
                    (_, position) if position.0 < self.segment.len() => Ok(position),
                    _ => Err(self.segment.damaged_index("an index names no document")),
                }
            }
        }
    }

    /// Replaces `key` with that of the entry at `rank`, whose version is `record`. If the index is
    /// multikey, `keys` are then all of that version's.
    #[inline]
    pub fn key_of(
        &self,
        rank: usize,
        record: &Record<'_>,
        keys: &mut Keys,
        key: &mut Vec<u8>,
    ) -> Result<()> {
        key.clear();
        let stored = self.stored_key(rank, key)?;
        match (self.tree.index, self.index) {
            _ if stored && !self.tree.multikey => {}
            (IndexId::PRIMARY, _) => encode_key(id_of(&record.document), Direction::Ascending, key),
            (IndexId::NATURAL, _) | (_, None) => key.extend_from_slice(&record.order.key()),
            (_, Some(index)) if !self.tree.multikey => {
                let has_key = index.pattern.only_key(&record.document, index.sparse, key);
                has_key.then_some(()).ok_or_else(|| self.names_no_key())?;
            }
            (_, Some(index)) => {
                let keyed = index.pattern.keys(&record.document, index.sparse, keys).is_ok();
                if !stored {
                    let own = keys.get(self.element(rank)?).filter(|_| keyed);
                    key.extend_from_slice(own.ok_or_else(|| self.names_no_key())?);
                }
            }
        }
        Ok(())
    }

    /// Which of its document's keys the entry at `rank` is for. Format 1 does not tell.
    pub fn element(&self, rank: usize) -> Result<usize> {
        match &self.tree.entries {
            Entries::Positions { elements, .. } if self.tree.multikey => {
                self.segment.number(elements, rank).map(|element| element as usize)
            }
            _ => Ok(0),
        }
    }

    /// Appends the key of an entry to `key`, and gives true, if the tree itself has it.
    #[inline(always)]
    pub fn stored_key(&self, rank: usize, key: &mut Vec<u8>) -> Result<bool> {
        match &self.tree.entries {
            Entries::Positions { .. } => return Ok(false),
            Entries::Dated(tree) => {
                encode_date(DateTree::date_of(self.segment.number(&tree.dates, rank)?).0, key);
            }
            Entries::Keyed(tree, _) => {
                key.extend_from_slice(self.segment.checked(|bytes| tree.entry(bytes, rank))?.0);
            }
        }
        Ok(true)
    }

    /// The key of an entry that is not blank.
    #[inline]
    pub fn key<'s>(&self, rank: usize, scratch: &'s mut Scratch) -> Result<&'s [u8]> {
        let Scratch { document, keys, key, cache } = scratch;
        key.clear();
        if self.stored_key(rank, key)? {
            return Ok(key);
        }
        let position = self.position(rank)?;
        let owner = (self.segment.id, self.tree.index, position);
        if let Some(known) = cache.get(owner) {
            key.extend_from_slice(
                known.get(self.element(rank)?).ok_or_else(|| self.names_no_key())?,
            );
        } else {
            let record = self.segment.record_in(position, Access::Lookup, document)?;
            self.key_of(rank, &record, keys, key)?;
            if self.tree.multikey {
                cache.offer(owner, keys);
            }
        }
        Ok(key)
    }

    /// What the locator has for the key with this probe, or for the keys that have it as their first field.
    #[inline]
    pub fn candidates(&self, probe: &Probe) -> Result<Candidates> {
        let mut runs = Runs::new();
        let locator = self.tree.locator().filter(|_| self.tree.index != IndexId::PRIMARY);
        let Some(locator) = locator else { return Ok(Candidates { runs, are_all: false }) };
        let note = |slot| {
            runs.push(run_in(slot, self.tree.len()));
            None::<()>
        };
        let lookup = self.segment.checked(|bytes| locator.find(bytes, probe, note))?;
        Ok(Candidates { runs, are_all: lookup == Lookup::Absent })
    }

    /// Whether a stretch from the locator can be told by the key of any one of its entries. In a compound
    /// index it may be that of a first field. In a multikey index, a look at another key's stretch would
    /// count as having met its documents.
    #[inline]
    pub fn has_plain_keys(&self) -> bool {
        !self.tree.multikey && self.index.is_none_or(|index| index.single_direction().is_some())
    }

    /// Stretches of ranks, one of which has the entries with this key if there are any. All entries of a
    /// stretch that are not blank have the same key.
    #[inline]
    pub fn ranks_of_key(&self, sought: &HashedKey<'_>, scratch: &mut Scratch) -> Result<Runs> {
        let Candidates { runs, are_all } = self.candidates(&sought.probe)?;
        let are_plain = self.has_plain_keys();
        if are_plain && are_all {
            return Ok(runs);
        }
        for run in runs.iter().filter(|_| are_plain) {
            if let Some(rank) = self.next_readable(run.clone())?
                && self.key(rank, scratch)? == sought.key
            {
                return Ok(std::iter::once(run.clone()).collect());
            }
        }
        let candidates = if are_all { runs } else { std::iter::once(0..self.tree.len()).collect() };
        let after = [sought.key, &[0]].concat();
        for within in candidates {
            let start = self.rank(within.clone(), sought.key, scratch)?;
            let ranks = start..self.rank(start..within.end, &after, scratch)?;
            if self.next_readable(ranks.clone())?.is_some() {
                return Ok(std::iter::once(ranks).collect());
            }
        }
        Ok(Runs::new())
    }

    /// Ranks that have all entries in `range`. Those of them that are not blank are in it.
    pub fn ranks(&self, range: &KeyRange, scratch: &mut Scratch) -> Result<Range<usize>> {
        let mut all = 0..self.tree.len();
        if let Some(first_field) = self.index.and_then(|index| index.first_field_of(range))
            && let Candidates { runs, are_all: true } = self.candidates(&Probe::new(first_field))?
        {
            // Another first field, or a whole key, may have the same few bits of its hash.
            all = span(runs);
        } else if !self.may_have(range, scratch)? {
            return Ok(0..0);
        }
        let Some(first) = self.next_readable(all.clone())? else { return Ok(0..0) };
        let start = self.rank(first..all.end, &range.start, scratch)?;
        let end = range
            .end
            .as_ref()
            .map_or(Ok(all.end), |end| self.rank(start..all.end, end, scratch))?;
        Ok(start..end)
    }

    /// A rank `within` that has all lesser keys before it, and all others from it on, blanks aside.
    pub fn rank(&self, within: Range<usize>, key: &[u8], scratch: &mut Scratch) -> Result<usize> {
        if key.is_empty() || within.is_empty() {
            return Ok(within.start);
        }
        if let (Entries::Dated(tree), Some(span)) = (&self.tree.entries, self.tree.dates)
            && let Some(date) = last_date_below(key)
        {
            let rank = self.segment.dates_through(tree, span, date)?;
            return Ok(rank.clamp(within.start, within.end));
        }
        let within = match self.tree.entries {
            Entries::Keyed(..) => within,
            _ if within.len() > 2 * self.least_stride() => self.narrow(within, key, scratch)?,
            _ => within,
        };
        self.partition(within, |rank| Ok(compare_keys(self.key(rank, scratch)?, key).is_lt()))
    }

    /// A binary search among the entries `within` that are not blank.
    #[inline]
    pub fn partition(
        &self,
        within: Range<usize>,
        mut is_below: impl FnMut(usize) -> Result<bool>,
    ) -> Result<usize> {
        let Range { start: mut low, end: mut high } = within;
        while low < high {
            let middle = low.midpoint(high);
            match self.next_readable(middle..high)? {
                Some(rank) if is_below(rank)? => low = rank + 1,
                _ => high = middle,
            }
        }
        Ok(low)
    }

    fn may_have(&self, range: &KeyRange, scratch: &mut Scratch) -> Result<bool> {
        let (own, sought) = (self.heads(scratch)?, heads_of(range));
        Ok(sought.start() <= own.end() && sought.end() >= own.start())
    }

    /// The [`key_head`]s that its keys lie between. No file has them, so the first call may read two
    /// documents.
    #[inline]
    pub fn heads(&self, scratch: &mut Scratch) -> Result<&'a RangeInclusive<u128>> {
        let cache = &self.segment.filters[self.place].heads;
        if let Some(heads) = cache.get() {
            return Ok(heads);
        }
        let keys = self.first_and_last_key(scratch)?;
        let heads =
            keys.map_or((u128::MAX, 0), |(first, last)| (key_head(&first), key_head(&last)));
        Ok(cache.get_or_init(|| heads.0..=heads.1))
    }

    pub(super) fn first_and_last_key(
        &self,
        scratch: &mut Scratch,
    ) -> Result<Option<(Vec<u8>, Vec<u8>)>> {
        let len = self.tree.len();
        let Some(first) = self.next_readable(0..len)? else { return Ok(None) };
        let mut last = len - 1;
        while self.is_blank(last)? {
            self.blank_ranks().note(last);
            last = self.blank_ranks().last_other(last).unwrap_or(first);
        }
        Ok(Some((self.key(first, scratch)?.to_vec(), self.key(last, scratch)?.to_vec())))
    }

    /// The first of `ranks` whose record is not blank.
    #[inline]
    pub(super) fn next_readable(&self, mut ranks: Range<usize>) -> Result<Option<usize>> {
        if self.segment.blanks.bytes == 0 {
            return Ok(ranks.next());
        }
        if self.segment.searches[self.place].blank_ranks.get().is_none() {
            for rank in ranks.by_ref().take(SHORT_BLANK_RUN) {
                if !self.is_blank(rank)? {
                    return Ok(Some(rank));
                }
            }
        }
        while !ranks.is_empty()
            && let Some(rank) = self.blank_ranks().first_other(ranks.clone())
        {
            if !self.is_blank(rank)? {
                return Ok(Some(rank));
            }
            self.blank_ranks().note(rank);
            ranks.start = rank + 1;
        }
        Ok(None)
    }

    #[inline]
    fn is_blank(&self, rank: usize) -> Result<bool> {
        Ok(self.segment.is_blank(self.position(rank)?))
    }

    fn blank_ranks(&self) -> &'a BlankRanks {
        self.segment.searches[self.place]
            .blank_ranks
            .get_or_init(|| BlankRanks::none(self.tree.len()))
    }

    #[cold]
    fn names_no_key(&self) -> crate::Error {
        self.segment.damaged_tree(self.tree, "an index names a key that its document lacks")
    }
}

/// What a locator holds for the entries in `run`. A run that is too long for it reaches to the end of
/// the tree, which only a first field's can be.
pub(super) fn slot_of(run: Range<usize>) -> Slot {
    let small = u32::try_from(run.len()).ok().filter(|&len| len < Slot::SMALL_LIMIT);
    Slot { small: small.unwrap_or(0), large: run.start as u32 + 1 }
}

/// The latest date whose key is below `key`, if that is a date's key, with or without one more byte.
#[inline]
fn last_date_below(key: &[u8]) -> Option<UnixMillis> {
    let millis = match decode_date(key, Direction::Ascending) {
        Some(own) => own.checked_sub(1),
        None => decode_date(key.split_last()?.1, Direction::Ascending),
    };
    millis.map(UnixMillis)
}

fn span(runs: Runs) -> Range<usize> {
    runs.into_iter().reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0)
}

#[inline]
fn run_in(Slot { small, large }: Slot, entries: usize) -> Range<usize> {
    let start = (large as usize).saturating_sub(1).min(entries);
    start..if small == 0 { entries } else { entries.min(start + small as usize) }
}
