//! The compactor: rewrites segments to erase what is gone, to free space, and to keep their number down.

use super::Dependencies;
use super::checkpointer::Checkpointer;
use super::rewrite_job::RewriteJob;
use super::rewriter::Rewriter;
use super::rewriter::{IndexRefusals, RewriteKind};
use crate::Result;
use crate::reports::Progress;
use crate::storage::health::{Health, damaged_segment};
use crate::storage::ids::{CollectionId, IndexId, SegmentId, Seq};
use crate::storage::store_files::StoreFiles;
use crate::storage::view::{Expired, Part, Table, Timeline};
use parking_lot::{Mutex, MutexGuard};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

pub struct Compactor {
    health: Arc<Health>,
    files: Arc<StoreFiles>,
    timeline: Arc<Timeline>,
    rewriter: Arc<Rewriter>,
    checkpointer: Arc<Checkpointer>,
    /// Held while segments are rewritten, so that each has one rewriter. It holds the segments that
    /// were found damaged, which are not tried again.
    rewriting: Mutex<BTreeSet<SegmentId>>,
}

impl Compactor {
    pub fn new(
        below: &Dependencies<'_>,
        rewriter: &Arc<Rewriter>,
        checkpointer: &Arc<Checkpointer>,
    ) -> Self {
        Self {
            health: Arc::clone(below.health),
            files: Arc::clone(below.files),
            timeline: Arc::clone(below.timeline),
            rewriter: Arc::clone(rewriter),
            checkpointer: Arc::clone(checkpointer),
            rewriting: Mutex::default(),
        }
    }

    /// Does the most urgent round of work, and says whether there was one.
    pub fn compact_once(&self) -> Result<bool> {
        let mut rewriting = self.rewriting.lock();
        let worked = self.compact_locked(&mut rewriting);
        MutexGuard::unlock_fair(rewriting);
        worked
    }

    /// As [`Compactor::compact_once`]. `None` if another rewrite is still under way after `wait`.
    pub(super) fn compact_unless_busy(&self, wait: Duration) -> Option<Result<bool>> {
        self.rewriting.try_lock_for(wait).map(|mut rewriting| self.compact_locked(&mut rewriting))
    }

    fn compact_locked(&self, damaged: &mut BTreeSet<SegmentId>) -> Result<bool> {
        self.files.check_writable()?;
        self.files.change(|| {
            // Files that only wait for a manifest free their space without any copying.
            self.checkpointer.checkpoint()?;
            let moment = self.timeline.witnessed_moment();
            let round = self.rewriter.policy(&moment).next_round(&moment, damaged);
            drop(moment);
            if round.is_empty() {
                return Ok(false);
            }
            self.rewriter
                .rewrite(round, RewriteKind::Compaction)
                .inspect_err(|error| damaged.extend(damaged_segment(error)))?;
            self.checkpointer.checkpoint().map(|()| true)
        })
    }

    /// Rewrites each present segment that has a dead or swept version, or the tree of a dropped index.
    pub(super) fn erase_all_waste(&self, mut progress: impl FnMut(Progress)) -> Result<()> {
        // Under the lock, since a rewrite that began earlier may still be carrying dead versions
        // into new segments. Segments after `newer` are left alone, so that this ends.
        let newer = {
            let _rewriting = self.rewriting.lock();
            self.files.live().next_segment_id()
        };
        let holds_waste = |table: &Table, part: &Part, seq| {
            let Some(file) = part.as_segment().filter(|file| file.id < newer) else {
                return Ok(false);
            };
            let dropped = |index| index > IndexId::NATURAL && table.def.index(index).is_none();
            Ok(file.trees().iter().any(|tree| dropped(tree.index))
                || part.count(&table.def, seq, Expired::ByLog)? < part.len())
        };
        let moment = self.timeline.witnessed_moment();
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
        Ok(())
    }

    /// Rewrites one segment that lacks a tree of these indexes. `None` if there is none.
    pub fn add_trees(
        &self,
        collection: CollectionId,
        ids: &[IndexId],
    ) -> Result<Option<IndexRefusals>> {
        self.rewrite_first(collection, |table: &Table, part: &Part, _| {
            let lacks = |&id: &IndexId| {
                table.def.index(id).is_some()
                    && part.as_segment().is_some_and(|f| f.tree(id).is_none())
            };
            Ok(ids.iter().any(lacks))
        })
    }

    /// Rewrites the first segment of a collection that is `wanted`. `None` if there is none.
    fn rewrite_first(
        &self,
        collection: CollectionId,
        wanted: impl Fn(&Table, &Part, Seq) -> Result<bool>,
    ) -> Result<Option<IndexRefusals>> {
        let rewriting = self.rewriting.lock();
        self.health.check_open()?;
        let outcome = self.files.change(|| {
            self.checkpointer.checkpoint()?;
            let moment = self.timeline.witnessed_moment();
            let Some(table) = moment.view.tables.get(&collection) else { return Ok(None) };
            let mut parts = table.segments().iter();
            let part = parts.find_map(|part| {
                wanted(table, part, moment.seq).map(|w| w.then_some(part)).transpose()
            });
            let Some(part) = part.transpose()? else { return Ok(None) };
            let split_rule = self.rewriter.policy(&moment).split_rule_of_copy(table, &[part]);
            let job = RewriteJob::new(table, vec![part.clone()], &moment, split_rule);
            drop(moment);
            let refusals = self.rewriter.rewrite(vec![job], RewriteKind::Compaction)?;
            self.checkpointer.checkpoint().map(|()| Some(refusals))
        });
        // Fairly, so that erasure gets its turn between the steps of a long piece of work.
        MutexGuard::unlock_fair(rewriting);
        outcome
    }

    pub(super) fn while_idle(&self, work: impl FnOnce()) {
        let _rewriting = self.rewriting.lock();
        work();
    }
}
