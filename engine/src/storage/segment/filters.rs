//! Ruling segments out by their key ranges and filters.
//!
//! A lookup asks dozens of filters, so it mostly waits for memory. They are asked in so few
//! instructions that the processor waits for many of them at once.

use super::Segment;
use super::footer::{Footer, Tree};
use crate::Result;
use crate::storage::ids::IndexId;
use crate::storage::record::HashedKey;
use ebbdb_index::FilterBlock;
use smallvec::SmallVec;
use std::ops::{Range, RangeInclusive};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// After this many lookups the whole filter is verified, and from then on read without checks. A
/// program that opens a large store for one lookup reads only a block of each.
const LOOKUPS_BEFORE_TRUST: u32 = 64;
const TRUSTED: u32 = u32::MAX;
const DAMAGED: u32 = TRUSTED - 1;
/// How many filters are asked at once.
const TOGETHER: usize = 16;

/// What it takes to rule one tree out, in one place.
pub(super) struct TreeFilter {
    index: IndexId,
    heads: RangeInclusive<u128>,
    /// Where the filter lies in the file.
    filter: Range<usize>,
    lookups: AtomicU32,
}

/// Those of most collections need no allocation, and so no further wait for memory.
pub(super) type TreeFilters = SmallVec<[TreeFilter; 3]>;

pub(super) fn filters(footer: &Footer) -> TreeFilters {
    let filter_of = |tree: &Tree| {
        let start = footer.index.start.saturating_add(tree.filter.at);
        let filter = start..start.saturating_add(tree.filter.byte_len());
        TreeFilter { index: tree.index, heads: tree.heads.clone(), filter, lookups: 0.into() }
    };
    footer.trees.iter().map(filter_of).collect()
}

/// Those of `items`, last first, whose segment [may hold](Segment::may_hold) the key.
#[inline]
pub fn segments_that_may_hold<'a, T>(
    items: &'a [T],
    segment: impl Fn(&'a T) -> Option<&'a Segment>,
    index: IndexId,
    sought: &HashedKey<'_>,
) -> impl Iterator<Item = &'a T> {
    let (mut rest, mut group, mut passed) = (items, &items[..0], 0_u32);
    std::iter::from_fn(move || {
        while passed == 0 && !rest.is_empty() {
            (rest, group) = rest.split_at(rest.len().saturating_sub(TOGETHER));
            let mut blocks = [FilterBlock::saying(false); TOGETHER];
            for (block, item) in blocks.iter_mut().zip(group) {
                *block =
                    segment(item).map_or(FilterBlock::saying(true), |s| s.block(index, sought));
            }
            let answers = blocks[..group.len()].iter().map(|&block| sought.probe.passes(block));
            passed = answers.rfold(0, |later, passes| later << 1 | u32::from(passes));
        }
        let last = passed.checked_ilog2()?;
        passed ^= 1 << last;
        Some(&group[last as usize])
    })
}

impl Segment {
    /// False only if `index` has no such key here. A tree that is missing gives true, and so
    /// does damage, which [`Segment::check_filter`] then reports.
    #[inline]
    pub fn may_hold(&self, index: IndexId, sought: &HashedKey<'_>) -> bool {
        sought.probe.passes(self.block(index, sought))
    }

    /// Fails if damage is why the key passed the filter.
    #[inline]
    pub fn check_filter(&self, index: IndexId, sought: &HashedKey<'_>) -> Result<()> {
        if self.filter_of(index).is_some_and(|tree| tree.lookups.load(Relaxed) == DAMAGED) {
            let filter = self.built_tree(index)?.filter;
            self.checked(|bytes| filter.may_contain(bytes, &sought.probe))?;
        }
        Ok(())
    }

    /// Sets `held` for each of `sought` that [`Segment::may_hold`] in `_id_`. `heads` spans them all.
    pub fn note_held(
        &self,
        sought: &[HashedKey<'_>],
        heads: &RangeInclusive<u128>,
        held: &mut [bool],
    ) {
        if !self.may_overlap(IndexId::PRIMARY, heads) {
            return;
        }
        let (tree, each) = (&self.filters[0], held.iter_mut().zip(sought));
        if tree.lookups.load(Relaxed) == TRUSTED {
            let filter = &self.map.bytes()[tree.filter.clone()];
            each.for_each(|(held, key)| *held |= key.probe.passes(key.probe.block(filter)));
        } else {
            each.for_each(|(held, key)| *held |= self.may_hold(IndexId::PRIMARY, key));
        }
    }

    /// Whether the filter of its `_id`s is in use.
    pub fn is_much_asked(&self) -> bool {
        self.filters[0].lookups.load(Relaxed) == TRUSTED
    }

    /// False only if `index` has no key here whose head is among `heads`.
    #[inline]
    pub fn may_overlap(&self, index: IndexId, heads: &RangeInclusive<u128>) -> bool {
        self.filter_of(index).is_none_or(|tree| {
            heads.start() <= tree.heads.end() && heads.end() >= tree.heads.start()
        })
    }

    #[inline(always)]
    fn filter_of(&self, index: IndexId) -> Option<&TreeFilter> {
        self.filters.iter().find(|tree| tree.index == index)
    }

    #[inline(always)]
    fn block(&self, index: IndexId, sought: &HashedKey<'_>) -> FilterBlock<'_> {
        let Some(tree) = self.filter_of(index) else { return FilterBlock::saying(true) };
        if sought.head < *tree.heads.start() || sought.head > *tree.heads.end() {
            return FilterBlock::saying(false);
        }
        if tree.lookups.load(Relaxed) != TRUSTED {
            return FilterBlock::saying(self.ask_untrusted_filter(tree, sought));
        }
        sought.probe.block(&self.map.bytes()[tree.filter.clone()])
    }

    #[cold]
    fn ask_untrusted_filter(
        &self,
        TreeFilter { index, lookups, .. }: &TreeFilter,
        sought: &HashedKey<'_>,
    ) -> bool {
        let Some(Tree { filter, .. }) = self.tree(*index) else { return true };
        let counted =
            lookups.try_update(Relaxed, Relaxed, |n| (n <= LOOKUPS_BEFORE_TRUST).then_some(n + 1));
        if counted == Ok(LOOKUPS_BEFORE_TRUST)
            && self.checked(|bytes| bytes.get(filter.at, filter.byte_len())).is_ok()
        {
            lookups.store(TRUSTED, Relaxed);
        }
        let answer = self.checked(|bytes| filter.may_contain(bytes, &sought.probe));
        answer.inspect_err(|_| lookups.store(DAMAGED, Relaxed)).unwrap_or(true)
    }
}
