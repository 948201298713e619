//! Walking the scans of a path, one after the other.
//!
//! Which of several scans gives a document follows from the document alone. So nothing need be
//! remembered to give it once, however often the walk stops and goes on.

use super::Search;
use super::route::{Bookmark, IdList, Place};
use super::skipper::Skipper;
use crate::error::Result;
use crate::operations::plan::IndexScan;
use crate::storage::{Found, Horizon, id_key, id_of};
use bson::RawDocument;
use ebbdb_index::{Keys, is_in_ranges};

impl Search<'_> {
    /// With a horizon, it shows only what may have been written `since`. `None` means they have ended.
    pub(super) fn along_scans(
        &self,
        scans: &[IndexScan],
        after: Option<&Place>,
        since: Option<&Horizon>,
        mut visit: impl FnMut(Found) -> Result<bool>,
    ) -> Result<Option<Place>> {
        let keys = &mut Keys::default();
        for (number, scan) in scans.iter().enumerate().skip(after.map_or(0, |place| place.scan)) {
            let after = after.filter(|place| place.scan == number).map(|place| &place.resume);
            let mut documents =
                self.reader.scan(scan.index, &scan.ranges, scan.direction, after)?;
            documents.set_whole_keys(scan.whole_keys);
            match since {
                Some(horizon) => documents.set_since(horizon),
                None => self.announce_walk(&mut documents),
            }
            let mut skipper = Skipper::of(self.reader, scan);
            while let Some(found) = documents.next()? {
                let rest = match &mut skipper {
                    Some(skipper) => skipper.look(&found.document, documents.open_parts(), keys)?,
                    None => None,
                };
                if since.is_some_and(|horizon| !horizon.may_be_new(&found))
                    || (scans.len() > 1 && !self.belongs_to(scans, number, &found.document, keys))
                {
                    self.step()?;
                    self.count_as_repeated(1);
                } else if !self.offer(found, scan.is_exact, &mut visit)? {
                    return Ok(documents.resume()?.map(|resume| Place { scan: number, resume }));
                }
                if let Some(rest) = rest {
                    documents.skip_to(rest);
                }
            }
        }
        Ok(None)
    }

    /// Lists the matches in `scans` that may have been written after `horizon` and that `is_owed`
    /// picks, as a place to walk on from. If they are too many, it also says where it stopped.
    pub fn written_since(
        &self,
        scans: &[IndexScan],
        after: Option<&Place>,
        horizon: &Horizon,
        is_owed: impl Fn(&Found) -> Result<bool>,
    ) -> Result<(Bookmark, Option<Place>)> {
        let mut list = IdList::default();
        let stop = self.along_scans(scans, after, Some(horizon), |found| {
            if is_owed(&found)? {
                list.push(&id_key(id_of(&found.document)));
            }
            Ok(list.has_room())
        })?;
        Ok((Bookmark::Among(list.ids.into(), 0), stop))
    }

    /// Whether the scan with this `number`, which has met `document`, is the first that is sure to.
    fn belongs_to(
        &self,
        scans: &[IndexScan],
        number: usize,
        document: &RawDocument,
        keys: &mut Keys,
    ) -> bool {
        let mut is_sure_to_meet = |scan: &IndexScan, has_met: bool| {
            let Some(index) = self.reader.def().index(scan.index) else { return false };
            let is_scanned = has_met
                || (index.covers(document)
                    && index.pattern.keys(document, index.sparse, keys).is_ok()
                    && keys.iter().any(|key| is_in_ranges(&scan.ranges, key)));
            is_scanned
                && scan.sieve.as_ref().is_none_or(|sieve| {
                    !index.pattern.key_by_field(document, keys) || sieve.admits(keys)
                })
        };
        is_sure_to_meet(&scans[number], true)
            && !scans[..number].iter().any(|earlier| is_sure_to_meet(earlier, false))
    }
}
