//! Entering segments' `_id`s in their collections' id maps, which `view/id_map/` describes.

use super::Dependencies;
use super::schedule::Schedule;
use crate::Result;
use crate::storage::config::Config;
use crate::storage::ids::{CollectionId, SegmentId};
use crate::storage::segment::Segment;
use crate::storage::tuning::Pause;
use crate::storage::view::{IdMap, Part, Table, Timeline, View};
use crate::storage::write::Committer;
use parking_lot::Mutex;
use std::collections::BTreeSet;
use std::sync::Arc;

/// Entering a key counts as this many of the bytes that may be written ahead of an erasure.
const KEY_BYTES: u64 = 512;

enum Step {
    /// Lets the id map go, which frees its memory before a new one takes more.
    Abandon,
    Enter(Arc<IdMap>, Vec<Arc<Segment>>),
}

pub struct IdMapper {
    config: Arc<Config>,
    timeline: Arc<Timeline>,
    committer: Arc<Committer>,
    /// Held throughout a step. It holds the segments whose `_id`s could not be read.
    mapping: Mutex<BTreeSet<SegmentId>>,
}

impl IdMapper {
    pub fn new(below: &Dependencies<'_>) -> Self {
        Self {
            config: Arc::clone(below.config),
            timeline: Arc::clone(below.timeline),
            committer: Arc::clone(below.committer),
            mapping: Mutex::default(),
        }
    }

    /// Enters some segments, or lets an id map go, and says whether there was anything to do.
    pub fn map_ids_once(&self) -> Result<bool> {
        let mut unreadable = self.mapping.lock();
        let view = self.timeline.view();
        let step = |table: &Arc<Table>| Some((table.def.id, self.step(&view, table, &unreadable)?));
        let Some((collection, step)) = view.tables.values().find_map(step) else {
            return Ok(false);
        };
        drop(view);
        let Step::Enter(id_map, files) = step else {
            return self.edit_parts(collection, |part| part.slot = None).map(|()| true);
        };
        let mut slots = Vec::new();
        for file in files {
            match file.id_hashes() {
                Ok(hashes) => {
                    slots.extend(id_map.add(hashes).map(|slot| (file.id, Arc::new(slot))))
                }
                // The lookups that need the damaged block will report it.
                Err(_) => drop(unreadable.insert(file.id)),
            }
        }
        self.config.tuning.pause_at(Pause::Mapped);
        self.edit_parts(collection, |part| {
            let id = part.as_segment().map(|file| file.id);
            if let Some((_, slot)) = slots.iter().find(|(mapped, _)| Some(*mapped) == id) {
                part.slot = Some(Arc::clone(slot));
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
            let taken = others.filter_map(|other| Some(other.id_map_view.as_ref()?.id_map.bytes()));
            IdMap::bytes_for(keys).min(tuning.id_map_bytes.saturating_sub(taken.sum()))
        };
        let id_map = match &table.id_map_view {
            Some(id_map_view) => {
                let id_map = &id_map_view.id_map;
                let is_outgrown = keys > id_map.capacity() && affordable() > id_map.bytes() / 4 * 5;
                if is_outgrown || IdMap::bytes_for(keys) < id_map.bytes() / 4 || id_map.is_worn() {
                    return Some(Step::Abandon);
                }
                Arc::clone(id_map)
            }
            None if keys >= tuning.id_map_from_keys
                && asked_together(files()) >= tuning.id_map_from_segments
                && affordable() >= IdMap::bytes_for(keys / 2).min(tuning.id_map_bytes / 2)
                && files().any(|file| !unreadable.contains(&file.id)) =>
            {
                Arc::new(IdMap::of_bytes(affordable()))
            }
            None => return None,
        };
        let unmapped = table.segments().iter().filter(|part| part.slot.is_none());
        let (mut chosen, mut keys) = (Vec::new(), 0);
        for file in unmapped.filter_map(Part::as_segment).filter(|f| !unreadable.contains(&f.id)) {
            if keys * KEY_BYTES < Schedule::new(&self.config).spare_bytes
                && id_map.has_room(keys + u64::from(file.len()))
            {
                keys += u64::from(file.len());
                chosen.push(Arc::clone(file));
            }
        }
        (!chosen.is_empty()).then_some(Step::Enter(id_map, chosen))
    }

    fn edit_parts(&self, collection: CollectionId, edit: impl FnMut(&mut Part)) -> Result<()> {
        self.committer.replace_view(|view| {
            // The collection may have been dropped meanwhile.
            let _ = view.edit(collection, |table| table.parts.iter_mut().for_each(edit));
            Ok(())
        })
    }
}

/// About how many of these filters one lookup asks, if they are being asked. Segments of ascending
/// `_id`s are told apart by their ranges alone.
fn asked_together<'a>(files: impl Iterator<Item = &'a Arc<Segment>>) -> usize {
    let ranges: Vec<_> = files.filter_map(|file| file.heads_if_much_asked()).collect();
    let middle = |at: usize| ranges.get(at).map(|heads| heads.start().midpoint(*heads.end()));
    middle(ranges.len() / 2).map_or(0, |key| ranges.iter().filter(|r| r.contains(&key)).count())
}
