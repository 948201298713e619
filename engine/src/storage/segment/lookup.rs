//! Finding a document in a segment by its `_id`.

use super::Segment;
use crate::Result;
use crate::storage::ids::IndexId;
use crate::storage::record::{HashedKey, Record};
use crate::storage::valid_document::{id_key, id_of};
use ebbdb_index::{Locator, Lookup, Position, Probe};

impl Segment {
    /// The document with this `_id`, if there is one at a position that is `wanted`.
    pub fn find(
        &self,
        sought: &HashedKey<'_>,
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
