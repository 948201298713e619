//! Entering segments' `_id`s in their collections' [routers](crate::storage::routing).

use crate::Result;
use crate::storage::engine::Engine;
use crate::storage::ids::{CollectionId, SegmentId};
use crate::storage::part::Part;
use crate::storage::routing::Router;
use crate::storage::segment::Segment;
use crate::storage::tuning::Pause;
use crate::storage::view::{Table, View};
use std::collections::BTreeSet;
use std::sync::Arc;

/// Entering a key takes about as long as copying this many bytes.
const KEY_BYTES: u64 = 64;

enum Step {
    /// Lets the router go, which frees its memory before a new one takes more.
    Abandon,
    Enter(Arc<Router>, Vec<Arc<Segment>>),
}

impl Engine {
    /// Does one step of routing, and says whether there was one.
    pub fn route_once(&self) -> Result<bool> {
        let mut unreadable = self.maintenance.routing.lock();
        let view = self.timeline.view();
        let step = |table: &Arc<Table>| Some((table.def.id, self.step(&view, table, &unreadable)?));
        let Some((collection, step)) = view.tables.values().find_map(step) else {
            return Ok(false);
        };
        drop(view);
        let Step::Enter(router, files) = step else {
            return self.edit_parts(collection, |part| part.lane = None).map(|()| true);
        };
        let mut lanes = Vec::new();
        for file in files {
            match file.id_hashes() {
                Ok(hashes) => {
                    lanes.extend(router.add(hashes).map(|lane| (file.id, Arc::new(lane))))
                }
                // The lookups that need the damaged block will report it.
                Err(_) => drop(unreadable.insert(file.id)),
            }
        }
        self.config.tuning.at(Pause::Routed);
        self.edit_parts(collection, |part| {
            let id = part.as_segment().map(|file| file.id);
            if let Some((_, lane)) = lanes.iter().find(|(routed, _)| Some(*routed) == id) {
                part.lane = Some(Arc::clone(lane));
            }
        })?;
        Ok(true)
    }

    fn step(&self, view: &View, table: &Table, unreadable: &BTreeSet<SegmentId>) -> Option<Step> {
        let tuning = &self.config.tuning;
        let files = || table.segments().iter().filter_map(Part::as_segment);
        let keys: u64 = files().map(|file| u64::from(file.len())).sum();
        let affordable = || {
            let others = view.tables.values().filter(|other| other.def.id != table.def.id);
            let taken = others.filter_map(|other| Some(other.routes.as_ref()?.router.bytes()));
            Router::bytes_for(keys).min(tuning.router_bytes.saturating_sub(taken.sum()))
        };
        let router = match &table.routes {
            Some(routes) => {
                let router = &routes.router;
                let is_outgrown = keys > router.capacity() && affordable() > router.bytes() / 4 * 5;
                if is_outgrown || Router::bytes_for(keys) < router.bytes() / 4 || router.is_worn() {
                    return Some(Step::Abandon);
                }
                Arc::clone(router)
            }
            None if keys >= tuning.routed_from_keys
                && asked_together(files()) >= tuning.routed_from_segments
                && affordable() >= Router::bytes_for(keys / 2).min(tuning.router_bytes / 2)
                && files().any(|file| !unreadable.contains(&file.id)) =>
            {
                Arc::new(Router::of_bytes(affordable()))
            }
            None => return None,
        };
        let unrouted = table.segments().iter().filter(|part| part.lane.is_none());
        let (mut chosen, mut keys) = (Vec::new(), 0);
        for file in unrouted.filter_map(Part::as_segment).filter(|f| !unreadable.contains(&f.id)) {
            if keys * KEY_BYTES < self.maintenance.schedule.spare_bytes
                && router.has_room(keys + u64::from(file.len()))
            {
                keys += u64::from(file.len());
                chosen.push(Arc::clone(file));
            }
        }
        (!chosen.is_empty()).then_some(Step::Enter(router, chosen))
    }

    fn edit_parts(&self, collection: CollectionId, edit: impl FnMut(&mut Part)) -> Result<()> {
        self.rearrange(|view, _| {
            // The collection may have been dropped meanwhile.
            let _ = view.edit(collection, |table| table.parts.iter_mut().for_each(edit));
            Ok(())
        })
    }
}

/// About how many of these filters one lookup asks, if they are being asked. Segments of ascending
/// `_id`s are told apart by their ranges alone.
fn asked_together<'a>(files: impl Iterator<Item = &'a Arc<Segment>>) -> usize {
    let ranges: Vec<_> =
        files.filter(|file| file.is_much_asked()).map(|f| &f.trees()[0].heads).collect();
    let middle = |at: usize| ranges.get(at).map(|heads| heads.start().midpoint(*heads.end()));
    middle(ranges.len() / 2).map_or(0, |key| ranges.iter().filter(|r| r.contains(&key)).count())
}
