//! Finding a document in a segment by its `_id`.

use super::Segment;
use super::footer::Layout;
use super::search::Scratch;
use crate::Result;
use crate::storage::ids::IndexId;
use crate::storage::record::{HashedKey, IdHash, Record};
use crate::storage::valid_document::{id_key, id_of};
use ebbdb_index::{Lookup, Position, Probe, Slot};
use ebbdb_wal::Access;

/// A version, and its position.
type Version = (Position, Record<'static>);

impl Segment {
    /// The version with this `_id`, if there is one at a position that is `wanted` and not blank.
    #[inline]
    pub fn find(
        &self,
        sought: &HashedKey<'_>,
        wanted: impl Fn(Position) -> bool,
    ) -> Result<Option<Version>> {
        self.check_filter(IndexId::PRIMARY, sought)?;
        let wanted = |position| wanted(position) && !self.is_blank(position);
        let check = |Slot { small, large }| {
            let position = Position(small);
            if position.0 >= self.len() {
                return Some(Err(self.damaged_index("an index names no document")));
            }
            match wanted(position)
                .then(|| self.record_at(position, large as usize, Access::Lookup))?
            {
                Ok(record) => has_id(&record, sought).then_some(Ok((position, record))),
                Err(damage) => Some(Err(damage)),
            }
        };
        let Some(locator) = self.trees()[0].locator() else {
            return Err(self.damaged_index("the index _id_ lacks its locator"));
        };
        match self.checked(|bytes| locator.find(bytes, &sought.probe, check))? {
            Lookup::Found(found) => found.map(Some),
            Lookup::Absent => Ok(None),
            Lookup::Unknown => Ok(self.find_in_tree(sought)?.filter(|(at, _)| wanted(*at))),
        }
    }

    /// The position of the version with this `_id` if it is blank, but its zeros have yet to be written.
    pub fn find_unerased_blank(&self, sought: &HashedKey<'_>) -> Result<Option<Position>> {
        let (Some(locator), mut document) = (self.trees()[0].locator(), Vec::new()) else {
            return Ok(None);
        };
        let check = |Slot { small, large }| {
            self.is_blank(Position(small)).then_some(())?;
            let order = self.unpack(large as usize, Access::Lookup, &mut document)?;
            has_id(&Record::borrowing(&document, order)?, sought).then_some(Position(small))
        };
        Ok(match self.checked(|bytes| locator.find(bytes, &sought.probe, check))? {
            Lookup::Found(position) => Some(position),
            Lookup::Absent | Lookup::Unknown => None,
        })
    }

    /// The hash of each `_id` that is not blank. No document is read.
    pub fn id_hashes(&self) -> Result<Vec<IdHash>> {
        let (tree, scratch) = (self.primary(), &mut Scratch::default());
        let all = 0..self.len() as usize;
        match &self.footer.layout {
            Layout::Packed(packed) => {
                let span = self.footer.index.start..self.footer.index.start + tree.tree.span.start;
                self.file().prefetch(self.in_file(span));
                all.filter(|&at| !self.is_blank(Position(at as u32)))
                    .map(|at| Ok(IdHash(self.number(&packed.id_hashes, at)? as u32)))
                    .collect()
            }
            Layout::Format1 { .. } if tree.tree.len() == all.len() => {
                all.map(|rank| Ok(IdHash::of(&Probe::new(tree.key(rank, scratch)?)))).collect()
            }
            Layout::Format1 { .. } => Err(self.damaged_index("the index _id_ lacks a document")),
        }
    }

    #[cold]
    fn find_in_tree(&self, sought: &HashedKey<'_>) -> Result<Option<Version>> {
        let (tree, len) = (self.primary(), self.trees()[0].len());
        let rank = tree.rank(0..len, sought.key, &mut Scratch::default())?;
        let Some(rank) = tree.next_readable(rank..len)? else { return Ok(None) };
        let position = tree.position(rank)?;
        let record = self.record(position, Access::Lookup)?;
        Ok(has_id(&record, sought).then_some((position, record)))
    }
}

#[inline(always)]
fn has_id(record: &Record<'_>, sought: &HashedKey<'_>) -> bool {
    *id_key(id_of(&record.document)) == *sought.key
}
