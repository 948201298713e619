//! The id map: a table in memory that tells which segment holds an `_id`.
//!
//! Without it a lookup asks each segment's filter, and waits for memory once for each. With it the
//! lookup waits once in all. It is a cache, and no file holds any of it. `maintenance/id_mapper.rs`
//! fills it for a large collection whose segments overlap, once that is being searched. Segments
//! that it lacks are asked through their filters.

mod bucket;
mod table;

pub use table::{IdMap, SegmentSlot};

use super::Part;
use crate::storage::ids::IndexId;
use crate::storage::invariant;
use crate::storage::record::{HashedKey, IdHash};
use crate::storage::segment::segments_that_may_hold;
use std::sync::Arc;

/// A table's parts as its id map sees them. The numbers are places among the parts.
#[derive(Clone)]
pub struct IdMapView {
    pub id_map: Arc<IdMap>,
    by_slot: Box<[Option<u32>; 256]>,
    unmapped: Vec<u32>,
}

impl IdMapView {
    /// `None` if no segment has a slot. All that have one have it in the same id map.
    pub fn of(segments: &[Part]) -> Option<Self> {
        let id_map = Arc::clone(segments.iter().find_map(|part| part.slot.as_ref())?.id_map());
        let mut id_map_view = Self { id_map, by_slot: Box::new([None; 256]), unmapped: Vec::new() };
        for (place, part) in (0..).zip(segments) {
            match &part.slot {
                Some(slot) => {
                    let is_shared = Arc::ptr_eq(slot.id_map(), &id_map_view.id_map);
                    invariant::check(is_shared, "all slots of a table are in one id map");
                    id_map_view.by_slot[usize::from(slot.number())] = Some(place);
                }
                None => id_map_view.unmapped.push(place),
            }
        }
        Some(id_map_view)
    }

    /// The segments that may hold this `_id`, or `None` if the id map cannot tell.
    #[inline]
    pub fn candidates<'a>(
        &'a self,
        parts: &'a [Part],
        sought: &'a HashedKey<'_>,
    ) -> Option<impl Iterator<Item = u32>> {
        let mapped = self.mapped(sought)?;
        let file = |place: &u32| parts[*place as usize].as_segment().map(|file| &**file);
        Some(
            mapped.chain(
                segments_that_may_hold(&self.unmapped, file, IndexId::PRIMARY, sought).copied(),
            ),
        )
    }

    /// Sets `held` for each of `sought` that a segment with a slot may hold.
    pub fn note_held(&self, sought: &[HashedKey<'_>], held: &mut [bool]) {
        for (sought, held) in sought.chunks(64).zip(held.chunks_mut(64)) {
            self.id_map.warm(sought.iter().map(|sought| IdHash::of(&sought.probe)));
            for (sought, held) in sought.iter().zip(held) {
                *held |= self.mapped(sought).is_none_or(|mut places| places.next().is_some());
            }
        }
    }

    #[inline]
    fn mapped(&self, sought: &HashedKey<'_>) -> Option<impl Iterator<Item = u32>> {
        let slots = self.id_map.slots(IdHash::of(&sought.probe))?;
        Some(slots.filter_map(|slot| self.by_slot[usize::from(slot)]))
    }
}
