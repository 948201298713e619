//! Finding a document in a segment by its `_id`.

use super::footer::key_head;
use super::{Record, Segment};
use crate::Result;
use crate::storage::ids::IndexId;
use crate::storage::stored::{id_key, id_of};
use ebbdb_index::{Locator, Lookup, Position, Probe};
use std::ops::RangeInclusive;

/// A whole key, with what every part would otherwise work out again.
#[derive(Clone, Copy)]
pub struct Sought<'k> {
    pub key: &'k [u8],
    pub probe: Probe,
    pub(super) head: u128,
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

    /// From the least head among `all` to the greatest.
    pub fn span(all: &[Self]) -> RangeInclusive<u128> {
        let heads = || all.iter().map(|sought| sought.head);
        heads().min().unwrap_or(0)..=heads().max().unwrap_or(0)
    }
}

impl Segment {
    /// The document with this `_id`, if there is one at a position that is `wanted`.
    pub fn find(
        &self,
        sought: &Sought<'_>,
        wanted: impl Fn(Position) -> bool,
    ) -> Result<Option<(Position, Record<'_>)>> {
        self.check_filter(IndexId::PRIMARY, sought)?;
        let check = |position: Position, offset| match wanted(position)
            .then(|| self.record_at(position, offset))?
        {
            Ok(record) => {
                (*id_key(id_of(record.document)) == *sought.key).then_some(Ok((position, record)))
            }
            Err(damage) => Some(Err(damage)),
        };
        let locator = Locator::after(4 * self.len() as usize, self.len() as usize);
        match self.checked(|bytes| locator.find(bytes, &sought.probe, check))? {
            Lookup::Found(found) => found.map(Some),
            Lookup::Absent => Ok(None),
            Lookup::Unknown => {
                let position = self.find_in_tree(sought.key)?.filter(|&position| wanted(position));
                position.map(|position| Ok((position, self.record(position)?))).transpose()
            }
        }
    }

    /// The hash of each `_id`, dead or not.
    pub fn id_hashes(&self) -> Result<Vec<u64>> {
        let tree = &self.footer.trees[0];
        if tree.entries.len() != self.len() as usize {
            return Err(self.damaged_tree(tree, "the index _id_ does not have every document once"));
        }
        let mut hashes = Vec::with_capacity(tree.entries.len());
        for rank in 0..tree.entries.len() {
            hashes.push(Probe::new(self.entry(tree, rank)?.0).hash());
        }
        Ok(hashes)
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
