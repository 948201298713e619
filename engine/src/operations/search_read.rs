//! Which documents the answer of one search depends on, for an open transaction to check.
//!
//! That is every match of the filter, unless the search stopped at its limit. A worker that takes the first
//! job of a queue then has no conflict with those who add jobs behind it.

use super::Selection;
use crate::query::{Context, Filter, Sort};
use crate::storage::{Found, Predicate, Reader, id_key, id_of};
use bson::RawDocument;
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A search that may take more documents than this is not narrowed to those that it took.
const MAX_TAKEN: u64 = 10_000;

pub(super) struct SearchRead {
    filter: Filter,
    sort: Option<Sort>,
    context: Context,
    /// How many matches use up its skip and limit, if it may be narrowed to those.
    needed: Option<u64>,
    /// How many the last walk has taken.
    taken: AtomicU64,
    /// Where the last walk stopped, if that was at the limit.
    stop: Mutex<Option<Stop>>,
}

enum Stop {
    /// Any matches would have done, so only those that it took count. They are noted by `_id`.
    Unsorted,
    /// Only matches with a sort key up to this one count.
    AtKey(Vec<u8>),
}

impl SearchRead {
    /// `None` unless `reader` is an open transaction's, and the search is more than one lookup.
    #[inline]
    pub fn begin(reader: Reader, selection: &Selection, context: Context) -> Option<Arc<Self>> {
        if !reader.notes_reads() {
            return None;
        }
        if let Some(id) = selection.filter.id_equality() {
            reader.note_id(&id_key(id));
            return None;
        }
        let read = Arc::new(Self {
            filter: selection.filter.clone(),
            sort: selection.sort.clone(),
            context,
            // A hint orders the matches, as insertion does in a capped collection.
            needed: selection.needed().filter(|&needed| {
                needed <= MAX_TAKEN && selection.hint.is_none() && reader.def().cap.is_none()
            }),
            taken: AtomicU64::new(0),
            stop: Mutex::default(),
        });
        let bytes = size_of::<Self>() + read.filter.held_bytes();
        reader.note_search(Arc::clone(&read) as _, read.filter.required_values(), bytes);
        Some(read)
    }

    /// A walk begins, so an earlier one's stop no longer holds.
    pub fn walk_on(&self) {
        *self.stop.lock() = None;
        self.taken.store(0, Relaxed);
    }

    /// Shows `visit` the next match in the selection's order. The search stops if that gives false.
    pub fn visit<E>(
        &self,
        reader: Reader,
        found: Found,
        visit: impl FnOnce(Found) -> Result<bool, E>,
    ) -> Result<bool, E> {
        let Some(needed) = self.needed else { return visit(found) };
        reader.note_id(&id_key(id_of(&found.document)));
        let stop = match &self.sort {
            None => Some(Stop::Unsorted),
            Some(sort) => sort_key(sort, &found.document).map(Stop::AtKey),
        };
        let goes_on = visit(found)?;
        // A cursor also stops when its batch is full, and then means to take more.
        let has_all = self.taken.fetch_add(1, Relaxed) + 1 >= needed;
        *self.stop.lock() = stop.filter(|_| has_all && !goes_on);
        Ok(goes_on)
    }
}

fn sort_key(sort: &Sort, document: &RawDocument) -> Option<Vec<u8>> {
    let mut key = Vec::new();
    sort.key(document, &mut key).is_ok().then_some(key)
}

impl Predicate for SearchRead {
    fn accepts(&self, document: &RawDocument) -> bool {
        // A document on which the search would have failed changes its answer too.
        let matches = || self.filter.matches(document, &self.context).unwrap_or(true);
        match (&*self.stop.lock(), &self.sort) {
            (Some(Stop::Unsorted), _) => false,
            (Some(Stop::AtKey(last)), Some(sort)) => {
                matches() && sort_key(sort, document).is_none_or(|key| key <= *last)
            }
            _ => matches(),
        }
    }
}
