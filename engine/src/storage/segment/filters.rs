//! Ruling segments out by their key ranges and filters.
//!
//! A lookup asks dozens of filters, so it mostly waits for memory. They are asked in so few
//! instructions that the processor waits for many of them at once.

use super::Segment;
use super::extent::Extent;
use super::footer::{Entries, Tree};
use super::search::Scratch;
use crate::Result;
use crate::storage::ids::IndexId;
use crate::storage::record::HashedKey;
use ebbdb_index::FilterBlock;
use ebbdb_wal::Access;
use smallvec::SmallVec;
use std::ops::{Range, RangeInclusive};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// After this many lookups the whole filter is verified, and from then on read without checks. A
/// program that opens a large store for one lookup reads only a block of each.
const LOOKUPS_BEFORE_TRUST: u32 = 64;
/// After this many, the first and last `_id` are read. If `_id`s ascend, those rule the segment out.
const LOOKUPS_BEFORE_HEADS: u32 = 16;
const TRUSTED: u32 = u32::MAX;
const DAMAGED: u32 = TRUSTED - 1;
/// How many filters are asked at once.
const TOGETHER: usize = 16;

/// What it takes to rule one tree out, in one place.
pub(super) struct TreeFilter {
    index: IndexId,
    /// The heads that its keys lie between, once they are known.
    pub heads: OnceLock<RangeInclusive<u128>>,
    /// Where the filter lies in the file. It is empty if there is none, and then every key passes.
    filter: Range<usize>,
    lookups: AtomicU32,
}

impl Clone for TreeFilter {
    fn clone(&self) -> Self {
        let (heads, filter) = (self.heads.clone(), self.filter.clone());
        Self { index: self.index, heads, filter, lookups: self.lookups.load(Relaxed).into() }
    }
}

/// Those of most collections need no allocation, and so no further wait for memory.
pub(super) type TreeFilters = SmallVec<[TreeFilter; 3]>;

pub(super) fn filters(extent: &Extent) -> TreeFilters {
    let filter_of = |tree: &Tree| {
        let heads = match &tree.entries {
            Entries::Keyed(_, heads) => RangeInclusive::clone(heads).into(),
            Entries::Positions { .. } | Entries::Dated(_) => OnceLock::new(),
        };
        let Some(filter) = tree.filter else {
            return TreeFilter { index: tree.index, heads, filter: 0..0, lookups: TRUSTED.into() };
        };
        let start = extent.footer.index.start.saturating_add(filter.at);
        let filter = extent.in_file(start..start.saturating_add(filter.byte_len()));
        TreeFilter { index: tree.index, heads, filter, lookups: 0.into() }
    };
    extent.trees().iter().map(filter_of).collect()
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
    #[inline(always)]
    pub fn check_filter(&self, index: IndexId, sought: &HashedKey<'_>) -> Result<()> {
        if self.filter_of(index).is_some_and(|tree| tree.lookups.load(Relaxed) == DAMAGED)
            && let Some(filter) = self.tree(index).and_then(|tree| tree.filter)
        {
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
            let filter = &self.file().bytes(Access::Lookup)[tree.filter.clone()];
            each.for_each(|(held, key)| *held |= key.probe.passes(key.probe.block(filter)));
        } else {
            each.for_each(|(held, key)| *held |= self.may_hold(IndexId::PRIMARY, key));
        }
    }

    /// The heads that its `_id`s lie between, if their filter is in use.
    pub fn heads_if_much_asked(&self) -> Option<&RangeInclusive<u128>> {
        let tree = &self.filters[0];
        tree.heads.get().filter(|_| tree.lookups.load(Relaxed) == TRUSTED)
    }

    /// False only if `index` has no key here whose head is among `heads`.
    #[inline]
    pub fn may_overlap(&self, index: IndexId, heads: &RangeInclusive<u128>) -> bool {
        let own = self.filter_of(index).and_then(|tree| tree.heads.get());
        own.is_none_or(|own| heads.start() <= own.end() && heads.end() >= own.start())
    }

    #[inline(always)]
    fn filter_of(&self, index: IndexId) -> Option<&TreeFilter> {
        self.filters.iter().find(|tree| tree.index == index)
    }

    #[inline(always)]
    fn block(&self, index: IndexId, sought: &HashedKey<'_>) -> FilterBlock<'_> {
        let Some(tree) = self.filter_of(index) else { return FilterBlock::saying(true) };
        if tree
            .heads
            .get()
            .is_some_and(|own| sought.head < *own.start() || sought.head > *own.end())
        {
            return FilterBlock::saying(false);
        }
        if tree.lookups.load(Relaxed) != TRUSTED {
            return FilterBlock::saying(self.ask_untrusted_filter(tree, sought));
        }
        sought.probe.block(&self.file().bytes(Access::Lookup)[tree.filter.clone()])
    }

    #[cold]
    fn ask_untrusted_filter(
        &self,
        TreeFilter { index, lookups, filter: in_file, .. }: &TreeFilter,
        sought: &HashedKey<'_>,
    ) -> bool {
        let Some(filter) = self.tree(*index).and_then(|tree| tree.filter) else { return true };
        let counted = count_lookup(lookups);
        if counted == Some(LOOKUPS_BEFORE_HEADS) && *index == IndexId::PRIMARY {
            // Damage is for those to report who need the documents.
            let _ = self.primary().heads(&mut Scratch::default());
        }
        if counted == Some(LOOKUPS_BEFORE_TRUST) {
            self.file().prefetch(in_file.clone());
            if self.checked(|bytes| bytes.get(filter.at, filter.byte_len())).is_ok() {
                lookups.store(TRUSTED, Relaxed);
            }
        }
        let answer = self.checked(|bytes| filter.may_contain(bytes, &sought.probe));
        answer.inspect_err(|_| lookups.store(DAMAGED, Relaxed)).unwrap_or(true)
    }
}

/// Counts a lookup and gives the number before it, unless counting has ended. Another thread may
/// have ended it since the caller looked.
fn count_lookup(lookups: &AtomicU32) -> Option<u32> {
    lookups.try_update(Relaxed, Relaxed, |n| (n <= LOOKUPS_BEFORE_TRUST).then(|| n + 1)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lookup_is_not_counted_once_another_thread_has_judged_the_filter() {
        for state in [LOOKUPS_BEFORE_TRUST + 1, DAMAGED, TRUSTED] {
            let lookups = AtomicU32::new(state);
            assert_eq!((count_lookup(&lookups), lookups.into_inner()), (None, state));
        }
        let lookups = AtomicU32::new(LOOKUPS_BEFORE_TRUST);
        assert_eq!(count_lookup(&lookups), Some(LOOKUPS_BEFORE_TRUST));
        assert_eq!(count_lookup(&lookups), None);
    }
}
