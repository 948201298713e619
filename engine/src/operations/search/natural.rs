//! Walking the whole collection in its natural order.

use super::Search;
use super::route::{Bookmark, Gathered, IdList, Place};
use crate::error::Result;
use crate::operations::plan::{self, Path};
use crate::storage::{Found, id_key, id_of};
use ebbdb_index::Direction;

/// Reading every document in `_id` order costs several times as much as reading them where they
/// lie. Once one walk has passed this share of the collection and found few matches, it gathers the
/// other matches' `_id`s in one pass of the faster kind, and sorts those.
const GATHER_AFTER_SHARE: u64 = 128;
/// With a limit the walk may be about to end, so it is given longer.
const GATHER_AFTER_SHARE_WITH_LIMIT: u64 = 8;
const GATHER_AFTER_AT_LEAST: u64 = 1024;

impl Search<'_> {
    pub(super) fn in_natural_order(
        &self,
        after: Option<&Place>,
        mut visit: impl FnMut(Found) -> Result<bool>,
    ) -> Result<Option<Bookmark>> {
        let whole = plan::natural_scan(self.reader.def(), Direction::Ascending);
        let after = after.map(|place| &place.resume);
        let mut documents = self.reader.scan(whole.index, &whole.ranges, whole.direction, after)?;
        self.announce_walk(&mut documents);
        let (gather_at, mut passed, mut matched) = (self.gathering_point(), 0, 0);
        while let Some(found) = documents.next()? {
            let mut counting = |found: Found| {
                matched += 1;
                visit(found)
            };
            let id = (gather_at == Some(passed + 1)).then(|| id_key(id_of(&found.document)));
            if !self.offer(found, false, &mut counting)? {
                let place = documents.resume()?.map(|resume| Place { scan: 0, resume });
                return Ok(place.map(Bookmark::After));
            }
            passed += 1;
            if let Some(id) = id
                && matched < passed / 16
            {
                let (before, gathered) = (self.steps.get(), self.gather(&id)?);
                let Some(ids) = gathered else {
                    self.count_as_repeated(self.steps.get() - before);
                    continue;
                };
                self.count_as_repeated(passed);
                return self.among(&ids, 0, visit);
            }
        }
        Ok(None)
    }

    /// After how many documents a walk in `_id` order should think of gathering.
    fn gathering_point(&self) -> Option<u64> {
        let limited = self.selection.limit.is_some();
        let share = if limited { GATHER_AFTER_SHARE_WITH_LIMIT } else { GATHER_AFTER_SHARE };
        let point = (self.reader.versions() / share).max(GATHER_AFTER_AT_LEAST);
        self.reader.def().cap.is_none().then_some(point)
    }

    /// The sorted `_id` keys of the matches after `last`, unless they are too many.
    fn gather(&self, last: &[u8]) -> Result<Option<Gathered>> {
        let mut list = IdList::default();
        self.in_any_order(&Path::Everything, |found| {
            let id = id_key(id_of(&found.document));
            if *id > *last {
                list.push(&id);
            }
            Ok(list.has_room())
        })?;
        Ok(list.has_room().then(|| {
            list.ids.sort_unstable();
            list.ids.into()
        }))
    }
}
