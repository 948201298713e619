//! The order of a sort that no index serves.
//!
//! It is kept as `_id` keys rather than documents, so it takes far less room, and each document is read
//! as it is when its turn comes.

use super::{Bookmark, Route, Search};
use crate::error::Result;
use crate::query::{SHELF_MEMORY_BYTES, Shelf, ShelfReader, Sort, SpillingSorter};
use crate::storage::{Found, id_of};
use ebbdb_index::{Direction, encode_key};

pub(in crate::operations) struct SortedIds {
    pub(super) ids: Shelf,
    /// The sort key of the last, if matches after it were left out.
    pub(super) cut_at: Option<Vec<u8>>,
}

impl Search<'_> {
    /// Sorts the matches that `each` shows, and keeps the first `needed` whose keys come `after` a cut.
    pub(super) fn sorted(
        &self,
        sort: &Sort,
        (needed, after): (Option<u64>, &[u8]),
        each: impl FnOnce(&mut dyn FnMut(Found) -> Result<bool>) -> Result<()>,
    ) -> Result<Route> {
        let (needed, spill) =
            (needed.and_then(|needed| usize::try_from(needed).ok()), &self.selection.spill);
        let (mut sorter, mut key, mut offered) =
            (SpillingSorter::new(needed, spill), Vec::new(), 0);
        // Only the matches that are then visited count, and looking them up notes them.
        let noted = self.notes_deadlines.replace(false);
        let gathered = each(&mut |found| {
            key.clear();
            sort.key(&found.document, &mut key)?;
            // Storage order changes at each compaction, and pages of ties must not.
            let id_start = key.len();
            encode_key(id_of(&found.document), Direction::Ascending, &mut key);
            if after.is_empty() || *key > *after {
                offered += 1;
                sorter.push(&key, || key[id_start..].to_vec())?;
            }
            Ok(true)
        });
        self.notes_deadlines.set(noted);
        gathered?;
        let (mut sorted, mut ids) = (sorter.finish()?, Shelf::new(spill, SHELF_MEMORY_BYTES));
        let (mut last, mut passed) = (None, 0);
        while let Some((key, id)) = sorted.next()? {
            passed += 1;
            self.selection.time_limit.check_at_row(passed)?;
            ids.push(|record| record.extend_from_slice(&id))?;
            last = Some(key);
        }
        let is_cut = needed.is_some_and(|needed| offered > needed);
        Ok(Route::Sorted(SortedIds { ids, cut_at: last.filter(|_| is_cut) }))
    }

    /// A sort keeps only as many as its limit allows. If some of those have gone since, this is the
    /// route to the `needed` matches after `cut` that make up the number.
    pub fn sorted_after(
        &self,
        cut: &[u8],
        needed: u64,
        passes_over: impl Fn(&Found) -> Result<bool>,
    ) -> Result<Route> {
        let Some(sort) = &self.selection.sort else { unreachable!("only a sort has a cut") };
        let path = self.plan()?.path;
        self.sorted(sort, (Some(needed), cut), |add| {
            self.in_any_order(&path, |found| Ok(passes_over(&found)? || add(found)?))
        })
    }

    /// A list that was cut has a bookmark at its end too.
    pub(super) fn along_sorted(
        &self,
        SortedIds { ids, cut_at }: &SortedIds,
        from: usize,
        mut visit: impl FnMut(Found) -> Result<bool>,
    ) -> Result<Option<Bookmark>> {
        let mut reader = ShelfReader::at(from);
        while let Some(id) = reader.next(ids)? {
            if !self.offer_again(id, &mut visit)? {
                break;
            }
        }
        Ok((reader.offset() < ids.end() || cut_at.is_some())
            .then(|| Bookmark::Passed(reader.offset())))
    }
}

impl Route {
    /// Where a sort was cut, if a walk has come that far.
    pub fn cut_reached(&self, bookmark: Option<&Bookmark>) -> Option<&[u8]> {
        let (Self::Sorted(sorted), Some(Bookmark::Passed(place))) = (self, bookmark) else {
            return None;
        };
        sorted.cut_at.as_deref().filter(|_| *place == sorted.ids.end())
    }
}
