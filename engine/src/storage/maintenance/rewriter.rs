//! Carrying out [`RewriteJob`]s for the flusher and the compactor, and publishing the new segments.

use super::Dependencies;
use super::metrics;
use super::policy::Policy;
use super::rewrite_job::{Copied, RewriteJob};
use super::schedule::Schedule;
use crate::storage::config::Config;
use crate::storage::counters::Counters;
use crate::storage::ids::IndexId;
use crate::storage::signal::Signal;
use crate::storage::store_files::StoreFiles;
use crate::storage::tuning::Pause;
use crate::storage::view::{Expired, Moment, Timeline};
use crate::storage::write::Committer;
use crate::{Error, Result};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// What a rewrite's inputs are.
#[derive(Clone, Copy, PartialEq)]
pub enum RewriteKind {
    /// All the frozen memtables. Afterwards the log before them is no longer needed.
    Flush,
    /// Segments.
    Compaction,
}

/// The indexes that got no tree in a new segment, each with its reason for refusing a document.
pub type IndexRefusals = Vec<(IndexId, Error)>;

pub struct Rewriter {
    config: Arc<Config>,
    files: Arc<StoreFiles>,
    timeline: Arc<Timeline>,
    counters: Arc<Counters>,
    committer: Arc<Committer>,
    schedule: Schedule,
    /// Whether some collection had too many segments after the last rewrite.
    is_crowded: AtomicBool,
    compact_signal: Arc<Signal>,
}

impl Rewriter {
    pub fn new(below: &Dependencies<'_>, schedule: Schedule) -> Self {
        Self {
            config: Arc::clone(below.config),
            files: Arc::clone(below.files),
            timeline: Arc::clone(below.timeline),
            counters: Arc::clone(below.counters),
            committer: Arc::clone(below.committer),
            schedule,
            is_crowded: false.into(),
            compact_signal: Arc::default(),
        }
    }

    /// The rules for what to rewrite at `moment`, and how to split the output.
    pub fn policy(&self, moment: &Moment) -> Policy<'_> {
        Policy::new(self.schedule, &self.config.tuning, moment, self.files.reserve())
    }

    /// Carries out `jobs` and publishes them together. The manifest is not written yet.
    pub(super) fn rewrite(
        &self,
        jobs: Vec<RewriteJob>,
        kind: RewriteKind,
    ) -> Result<IndexRefusals> {
        let (mut created, mut refusals) = (Vec::new(), Vec::new());
        let mut name = || {
            self.files.check_writable()?;
            let id = self.files.live().new_segment_id();
            created.push(id);
            Ok(id)
        };
        // Only what the log has expired may be left out. What is merely due could come back.
        let copy =
            |job: RewriteJob| job.copy(Expired::ByLog, self.files.dir(), &mut name, &mut refusals);
        let copies: Result<Vec<_>> = jobs.into_iter().map(copy).collect();
        let published = copies.and_then(|copies| {
            self.config.tuning.pause_at(Pause::Written);
            self.publish(&copies, kind)
        });
        if let Err(error) = published {
            self.files.live().discard(&created);
            // What this cannot remove is tried again at the next checkpoint.
            let _ = self.files.remove_obsolete();
            return Err(error);
        }
        self.config.tuning.pause_at(Pause::Published);
        Ok(refusals)
    }

    fn publish(&self, copies: &[Copied], kind: RewriteKind) -> Result<()> {
        let mut expired = 0;
        self.committer.replace_view(|view| {
            for copied in copies {
                // If the collection is gone, the next checkpoint removes the outputs.
                if view.tables.contains_key(&copied.job.def.id) {
                    expired += view.edit(copied.job.def.id, |table| copied.install(table))?;
                    metrics::note_holding_expired(
                        self.files.live(),
                        &copied.job,
                        view.log_start.file,
                    );
                }
            }
            if let Some(start) = view.frozen.take_if(|_| kind == RewriteKind::Flush) {
                view.log_start = start;
            }
            Ok(())
        })?;
        self.counters.expired_and_gone.add(expired);
        self.counters.flushes.add((kind == RewriteKind::Flush).into());
        copies.iter().for_each(|copied| metrics::count(&self.counters, copied, kind));
        self.files.live().adopt(copies.iter().flat_map(|copied| &copied.outputs));

        let moment = self.timeline.witnessed_moment();
        let policy = self.policy(&moment);
        let is_crowded = moment.view.tables.values().any(|table| policy.is_crowded(table));
        self.is_crowded.store(is_crowded, Relaxed);
        self.compact_signal.wake();
        Ok(())
    }

    /// Whether some collection has so many segments that writers should wait for a merge.
    pub(super) fn is_crowded(&self) -> bool {
        self.is_crowded.load(Relaxed)
    }

    /// Lets writers go on until the next rewrite, although some collection is crowded.
    pub(super) fn overlook_crowding(&self) {
        self.is_crowded.store(false, Relaxed);
    }

    /// Is woken after each rewrite, which may have made work for the compactor.
    pub fn compact_signal(&self) -> &Arc<Signal> {
        &self.compact_signal
    }
}
