//! Which documents the answer of one search depends on, for an open transaction to check.
//!
//! That is every match of the filter, unless the search stopped early. A worker that takes the first
//! job of a queue then has no conflict with those who add jobs behind it.

use super::Selection;
use super::values::id_of;
use crate::query::{Context, Filter, Sort};
use crate::storage::{Found, Predicate, Reader, id_key};
use bson::RawDocument;
use parking_lot::Mutex;
use std::sync::Arc;

/// A search that may take more documents than this is not narrowed to those that it took.
const MAX_TAKEN: u64 = 10_000;

pub(super) struct SearchRead {
    filter: Filter,
    sort: Option<Sort>,
    context: Context,
    takes_few: bool,
    /// Where the last walk stopped, if it did not come to the end.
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
            takes_few: selection.needed().is_some_and(|needed| needed <= MAX_TAKEN)
                && selection.hint.is_none()
                && reader.def().cap.is_none(),
            stop: Mutex::default(),
        });
        reader.note_search(Arc::clone(&read) as _);
        Some(read)
    }

    /// A walk begins, so an earlier one's stop no longer holds.
    pub fn walk_on(&self) {
        *self.stop.lock() = None;
    }

    /// Shows `visit` the next match in the selection's order. The search stops if that gives false.
    pub fn visit<E>(
        &self,
        reader: Reader,
        found: Found,
        visit: impl FnOnce(Found) -> Result<bool, E>,
    ) -> Result<bool, E> {
        if !self.takes_few {
            return visit(found);
        }
        reader.note_id(&id_key(id_of(&found.document)));
        let stop = match &self.sort {
            None => Some(Stop::Unsorted),
            Some(sort) => sort_key(sort, &found.document).map(Stop::AtKey),
        };
        let goes_on = visit(found)?;
        *self.stop.lock() = stop.filter(|_| !goes_on);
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
