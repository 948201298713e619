//! Finding a document in a segment by its `_id`.
//!
//! A lookup asks every segment's filter and then one locator, so it mostly waits for memory. The
//! filters are asked in so few instructions that the processor waits for many of them at once.

use super::footer::{Footer, key_head};
use super::{Record, Segment};
use crate::Result;
use crate::storage::stored::{id_key, id_of};
use ebbdb_index::{Locator, Lookup, Position, Probe};
use std::ops::{Range, RangeInclusive};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// After this many lookups the whole filter is verified, and from then on read without checks. A
/// program that opens a large store for one lookup reads only a block of each.
const LOOKUPS_BEFORE_TRUST: u32 = 64;
const TRUSTED: u32 = u32::MAX;

/// An `_id` key, with what every part would otherwise work out again.
#[derive(Clone, Copy)]
pub struct Sought<'k> {
    pub key: &'k [u8],
    pub probe: Probe,
    head: u128,
}

impl<'k> Sought<'k> {
    #[inline]
    pub fn new(key: &'k [u8]) -> Self {
        Self::probed(key, Probe::new(key))
    }

    #[inline]
    pub fn probed(key: &'k [u8], probe: Probe) -> Self {
        Self { key, probe, head: key_head(key) }
    }
}

/// What a lookup needs of the footer, in one place.
pub(super) struct Ids {
    heads: RangeInclusive<u128>,
    /// Where the filter lies in the file.
    filter: Range<usize>,
    lookups: AtomicU32,
    locator: Locator,
}

impl Ids {
    pub fn new(footer: &Footer) -> Self {
        let (tree, documents) = (&footer.trees[0], footer.documents as usize);
        let start = footer.index.start.saturating_add(tree.filter.at);
        Self {
            heads: tree.heads.clone(),
            filter: start..start.saturating_add(tree.filter.byte_len()),
            lookups: 0.into(),
            locator: Locator::after(4 * documents, documents),
        }
    }
}

impl Segment {
    /// False only if no document here has this `_id`. Damage gives true, for `find` to report.
    #[inline]
    pub fn may_hold_id(&self, sought: &Sought<'_>) -> bool {
        let Ids { heads, filter, lookups, .. } = &self.ids;
        if sought.head < *heads.start() || sought.head > *heads.end() {
            return false;
        }
        if lookups.load(Relaxed) != TRUSTED {
            return self.ask_untrusted_filter(sought);
        }
        sought.probe.passes(&self.map.bytes()[filter.clone()])
    }

    #[cold]
    fn ask_untrusted_filter(&self, sought: &Sought<'_>) -> bool {
        let (filter, lookups) = (self.footer.trees[0].filter, &self.ids.lookups);
        let counted =
            lookups.try_update(Relaxed, Relaxed, |n| (n <= LOOKUPS_BEFORE_TRUST).then_some(n + 1));
        if counted == Ok(LOOKUPS_BEFORE_TRUST)
            && self.checked(|bytes| bytes.get(filter.at, filter.byte_len())).is_ok()
        {
            lookups.store(TRUSTED, Relaxed);
        }
        self.checked(|bytes| filter.may_contain(bytes, &sought.probe)).unwrap_or(true)
    }

    /// The document with this `_id`, if there is one at a position that is `wanted`.
    pub fn find(
        &self,
        sought: &Sought<'_>,
        wanted: impl Fn(Position) -> bool,
    ) -> Result<Option<(Position, Record<'_>)>> {
        let check = |position: Position, offset| match wanted(position)
            .then(|| self.record_at(position, offset))?
        {
            Ok(record) => {
                (id_key(id_of(record.document)) == sought.key).then_some(Ok((position, record)))
            }
            Err(damage) => Some(Err(damage)),
        };
        match self.checked(|bytes| self.ids.locator.find(bytes, &sought.probe, check))? {
            Lookup::Found(found) => found.map(Some),
            Lookup::Absent => Ok(None),
            Lookup::Unknown => {
                let position = self.find_in_tree(sought.key)?.filter(|&position| wanted(position));
                position.map(|position| Ok((position, self.record(position)?))).transpose()
            }
        }
    }

    #[cold]
    fn find_in_tree(&self, id_key: &[u8]) -> Result<Option<Position>> {
        let tree = &self.footer.trees[0];
        let rank = self.rank(tree, id_key)?;
        if rank == tree.entries.len() {
            return Ok(None);
        }
        let (key, position) = self.entry(tree, rank)?;
        Ok((key == id_key).then_some(position))
    }
}
