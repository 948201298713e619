//! The way that a search takes, and places on it from which a later search can go on.

use super::sorted::SortedIds;
use crate::operations::plan::{IndexScan, Path};
use crate::storage::{CollectionDef, IndexId, Resume};
use ebbdb_index::Key;
use std::sync::Arc;

const MAX_GATHERED_BYTES: usize = 16 << 20;
/// What an `_id` takes in memory besides its key.
const ID_OVERHEAD_BYTES: usize = 32;

/// The `_id` keys of matches.
pub(super) type Gathered = Arc<[Box<[u8]>]>;

/// Where a walk along the scans of a path stopped.
#[derive(Clone)]
pub(in crate::operations) struct Place {
    /// Which of the scans it was in.
    pub(super) scan: usize,
    pub(super) resume: Resume,
}

/// The way to a selection's documents, in the order that it asks for.
pub(in crate::operations) enum Route {
    Planned(Path),
    Sorted(SortedIds),
}

impl Route {
    /// Whether a write can give an `_id` another place on it. In the order of `_id`s, and so under
    /// a single key, each has one place for good.
    pub fn can_shift(&self, collection: &CollectionDef) -> bool {
        match self {
            Self::Planned(Path::Index(scan)) => {
                scan.index != IndexId::PRIMARY && !(scan.whole_keys && scan.ranges.len() == 1)
            }
            Self::Planned(Path::Union(_)) => true,
            Self::Planned(Path::Everything) => collection.cap.is_some(),
            Self::Planned(Path::Id(_)) => false,
            Self::Sorted(sorted) => sorted.cut_at.is_some(),
        }
    }

    /// Its scans, if any follows an index besides `_id_`.
    pub fn secondary_scan(&self) -> Option<&[IndexScan]> {
        let Self::Planned(path) = self else { return None };
        Some(path.scans()).filter(|scans| scans.iter().any(|scan| scan.index > IndexId::NATURAL))
    }

    /// The memory of a sort's keys.
    pub fn held_bytes(&self) -> usize {
        match self {
            Self::Planned(_) => 0,
            Self::Sorted(sorted) => sorted.ids.held_bytes(),
        }
    }
}

impl Bookmark {
    pub fn held_bytes(&self) -> usize {
        match self {
            Self::After(_) | Self::Passed(_) => 0,
            Self::Among(ids, _) => bytes_of(ids),
        }
    }
}

fn bytes_of(ids: &[Box<[u8]>]) -> usize {
    ids.iter().map(|id| size_of_val(id) + id.len()).sum()
}

/// Where a walk stopped. It pins nothing, so the walk can go on in a later snapshot.
pub(in crate::operations) enum Bookmark {
    After(Place),
    Passed(usize),
    /// The `_id` keys of the remaining matches, and how many of them were passed.
    Among(Gathered, usize),
}

/// A list of `_id` keys that grows until it takes too much memory.
#[derive(Default)]
pub(super) struct IdList {
    pub ids: Vec<Box<[u8]>>,
    bytes: usize,
}

impl IdList {
    pub fn push(&mut self, id: &Key) {
        self.bytes += id.len() + ID_OVERHEAD_BYTES;
        self.ids.push(Box::from(&**id));
    }

    pub fn has_room(&self) -> bool {
        self.bytes <= MAX_GATHERED_BYTES
    }
}
