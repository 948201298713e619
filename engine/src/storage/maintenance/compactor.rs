//! The compactor: carries out what the policy asks for, or rewrites all that a caller wants gone.

use super::rewrite::Job;
use crate::offline::Progress;
use crate::storage::engine::Engine;
use crate::storage::ids::{CollectionId, IndexId, SegmentId};
use crate::storage::part::Part;
use crate::storage::time::UnixMillis;
use crate::storage::view::Table;
use crate::{Error, Result};
use parking_lot::MutexGuard;
use std::collections::BTreeSet;
use std::sync::atomic::Ordering::SeqCst;

impl Engine {
    /// One sweep, and the reclaiming after it.
    pub fn sweep(&self) -> Result<()> {
        self.sweep_past_deliveries().flatten()
    }

    /// A delivery that is stuck may need the space that reclaiming frees. The inner failure is its.
    fn sweep_past_deliveries(&self) -> Result<Result<()>> {
        self.check_open()?;
        self.check_log()?;
        let delivered = self.expire_and_deliver()?;
        self.reclaim().map(|()| delivered)
    }

    /// Flushes, unlinks, erases and merges until nothing more is due.
    pub fn reclaim(&self) -> Result<()> {
        // On a full disk each of the two may need the space that the other frees.
        let flushed = self.flush_if_due();
        while self.compact_once()? {}
        match flushed {
            Err(Error::DiskFull { .. }) => self.flush_if_due()?,
            flushed => flushed?,
        }
        self.remove_obsolete()
    }

    /// Erases every version that is dead or expired by now, and the trees of dropped indexes.
    pub fn compact(&self, mut progress: impl FnMut(Progress)) -> Result<()> {
        let delivered = self.sweep_past_deliveries()?;
        self.flush()?;
        // A rewrite that began before now may still be carrying dead versions into its outputs.
        let newer = {
            let _rewriting = self.maintenance.rewriting.lock();
            SegmentId(self.maintenance.next_segment.load(SeqCst))
        };
        let holds_waste = |table: &Table, part: &Part, seq| {
            let Some(file) = part.as_segment().filter(|file| file.id < newer) else {
                return Ok(false);
            };
            let dropped = |index| index > IndexId::NATURAL && table.def.index(index).is_none();
            Ok(file.trees().iter().any(|tree| dropped(tree.index))
                || part.count(&table.def, seq, UnixMillis::DAWN)? < part.len())
        };
        let moment = self.witnessed_moment();
        let wasteful = |table: &Table| {
            let parts = table.segments().iter();
            parts.filter(|part| holds_waste(table, part, moment.seq).unwrap_or(true)).count() as u64
        };
        let (mut done, total) = (0, moment.view.tables.values().map(|t| wasteful(t)).sum::<u64>());
        let collections: Vec<_> = moment.view.tables.keys().copied().collect();
        drop(moment);
        for collection in collections {
            while self.rewrite_first(collection, holds_waste)?.is_some() {
                done += 1;
                // Writers may have made more waste since it was counted.
                progress(Progress { done, total: total.max(done) });
            }
        }
        self.reclaim().and(delivered)
    }

    /// Does the most urgent round of work, and says whether there was one.
    pub fn compact_once(&self) -> Result<bool> {
        let mut rewriting = self.maintenance.rewriting.lock();
        let worked = self.compact_holding(&mut rewriting);
        MutexGuard::unlock_fair(rewriting);
        worked
    }

    pub(super) fn compact_holding(&self, damaged: &mut BTreeSet<SegmentId>) -> Result<bool> {
        self.check_log()?;
        self.halt_on_failed_sync(self.reserve.lend(|| {
            // Files that are waiting for a manifest are the cheapest space there is.
            self.checkpoint()?;
            let moment = self.witnessed_moment();
            let round = self.policy(&moment).next_round(&moment, damaged);
            drop(moment);
            if round.is_empty() {
                return Ok(false);
            }
            self.rewrite(round, false).inspect_err(|error| {
                if let Error::Damaged { file, .. } = error {
                    damaged.extend(
                        file.file_name().and_then(|name| SegmentId::of_file(name.to_str()?)),
                    );
                }
            })?;
            self.checkpoint().map(|()| true)
        }))
    }

    /// Rewrites the first segment of a collection that is `wanted`, if there is one. Gives the
    /// indexes that refused one of its documents.
    pub(super) fn rewrite_first(
        &self,
        collection: CollectionId,
        wanted: impl Fn(&Table, &Part, crate::storage::ids::Seq) -> Result<bool>,
    ) -> Result<Option<Vec<(IndexId, Error)>>> {
        let rewriting = self.maintenance.rewriting.lock();
        self.check_open()?;
        let outcome = self.halt_on_failed_sync(self.reserve.lend(|| {
            self.checkpoint()?;
            let moment = self.witnessed_moment();
            let Some(table) = moment.view.tables.get(&collection) else { return Ok(None) };
            let mut parts = table.segments().iter();
            let part = parts.find_map(|part| {
                wanted(table, part, moment.seq).map(|w| w.then_some(part)).transpose()
            });
            let Some(part) = part.transpose()? else { return Ok(None) };
            let job = Job::new(
                table,
                vec![part.clone()],
                &moment,
                self.policy(&moment).cut_of_copy(table, &[part]),
            );
            drop(moment);
            let refusals = self.rewrite(vec![job], false)?;
            self.checkpoint().map(|()| Some(refusals))
        }));
        // Erasure must get its turn between the steps of a long piece of work.
        MutexGuard::unlock_fair(rewriting);
        outcome
    }
}
