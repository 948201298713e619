//! Which segment holds an `_id`, for one wait for memory instead of one for each segment's filter.
//!
//! This is a cache, and no file holds any of it. The compactor fills it for a large collection
//! whose segments overlap, once that is being searched. Segments that it lacks are asked as ever.

mod router;

pub use router::{Lane, Router};

use super::ids::IndexId;
use super::part::Part;
use super::segment::{Sought, sift};
use std::sync::Arc;

/// A table's parts as its router sees them. The numbers are places among the parts.
#[derive(Clone)]
pub struct Routes {
    pub router: Arc<Router>,
    by_lane: Box<[Option<u32>; 256]>,
    unrouted: Vec<u32>,
}

impl Routes {
    /// `None` if no segment has a lane. All that have one have it in the same router.
    pub fn of(segments: &[Part]) -> Option<Self> {
        let router = Arc::clone(segments.iter().find_map(|part| part.lane.as_ref())?.router());
        let mut routes = Self { router, by_lane: Box::new([None; 256]), unrouted: Vec::new() };
        for (place, part) in (0..).zip(segments) {
            match &part.lane {
                Some(lane) => routes.by_lane[usize::from(lane.number())] = Some(place),
                None => routes.unrouted.push(place),
            }
        }
        Some(routes)
    }

    /// The segments that may hold this `_id`, or `None` if the router cannot tell.
    #[inline]
    pub fn candidates<'a>(
        &'a self,
        parts: &'a [Part],
        sought: &'a Sought<'_>,
    ) -> Option<impl Iterator<Item = u32>> {
        let routed = self.routed(sought)?;
        let file = |place: &u32| parts[*place as usize].as_segment().map(|file| &**file);
        Some(routed.chain(sift(&self.unrouted, file, IndexId::PRIMARY, sought).copied()))
    }

    /// Sets `held` for each of `sought` that a segment with a lane may hold.
    pub fn note_held(&self, sought: &[Sought<'_>], held: &mut [bool]) {
        for (sought, held) in sought.chunks(64).zip(held.chunks_mut(64)) {
            self.router.warm(sought.iter().map(|sought| sought.probe.hash()));
            for (sought, held) in sought.iter().zip(held) {
                *held |= self.routed(sought).is_none_or(|mut places| places.next().is_some());
            }
        }
    }

    #[inline]
    fn routed(&self, sought: &Sought<'_>) -> Option<impl Iterator<Item = u32>> {
        let lanes = self.router.lanes(sought.probe.hash())?;
        Some(lanes.filter_map(|lane| self.by_lane[usize::from(lane)]))
    }
}
