//! Deleting a capped collection's oldest documents.

use super::batch::Batch;
use super::documents::reader;
use crate::Result;
use crate::storage::ids::{CollectionId, IndexId};
use crate::storage::read::Reader;
use crate::storage::view::Part;
use ebbdb_index::{Direction, KeyRange};

/// How many documents an insert evicts beyond the room that it takes itself. There are any only after
/// the limits have been lowered.
const SURPLUS_PER_COMMIT: u64 = 4096;

impl Batch {
    /// Evicts until one more document of `incoming` bytes fits, and says whether it does. It stops short
    /// of that only after it has freed those bytes, and [`SURPLUS_PER_COMMIT`] documents more.
    pub(super) fn evict_for(&mut self, reader: Reader<'_>, incoming: u64) -> Result<bool> {
        let (table, id) = (reader.table, reader.def().id);
        let Some(cap) = table.def.cap else { return Ok(true) };
        let (mut documents, mut bytes) = (table.parts.iter().map(Part::not_dead))
            .fold((1, incoming), |(documents, bytes), part| {
                (documents + u64::from(part.0), bytes + part.1)
            });
        let fits = |documents, bytes| documents <= cap.documents && bytes <= cap.bytes;
        if fits(documents, bytes) {
            return Ok(true);
        }
        let (everything, as_before, mut surplus) = ([KeyRange::all()], bytes - incoming, 0);
        let after =
            self.state.capped_through.take().filter(|(other, _)| *other == id).map(|(_, at)| at);
        let mut oldest =
            reader.scan(IndexId::NATURAL, &everything, Direction::Ascending, after.as_ref())?;
        while !fits(documents, bytes)
            && surplus < SURPLUS_PER_COMMIT
            && let Some(found) = oldest.next()?
        {
            self.remove(reader, &found)?;
            surplus += u64::from(bytes <= as_before);
            documents -= 1;
            bytes = bytes.saturating_sub(found.document.as_bytes().len() as u64);
        }
        self.state.capped_through = oldest.resume()?.map(|at| (id, at));
        Ok(fits(documents, bytes) || surplus < SURPLUS_PER_COMMIT)
    }

    /// Evicts one commit's worth from a collection that is far over its limits, and says whether it was.
    /// What one insert can evict is left to the next, as in MongoDB.
    pub fn evict_surplus(&mut self, collection: CollectionId) -> Result<bool> {
        let snapshot = self.snapshot();
        let reader = reader(&snapshot, collection)?;
        // The `Err` without a cause takes the evictions back.
        let evicted = self.attempt(|batch| match batch.evict_for(reader, 0)? {
            true => Err(None),
            false => Ok(true),
        });
        evicted.or_else(|failure| failure.map_or(Ok(false), Err))
    }
}
