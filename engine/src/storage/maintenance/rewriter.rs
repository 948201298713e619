//! Carrying out [`RewriteJob`]s for the flusher and the compactor, and publishing the new segments.

use super::Dependencies;
use super::destination::Destination;
use super::metrics;
use super::rewrite_job::{Copied, RewriteJob};
use crate::storage::config::Config;
use crate::storage::counters::Counters;
use crate::storage::ids::IndexId;
use crate::storage::segment::{Segment, SegmentFile, Written};
use crate::storage::signal::Signal;
use crate::storage::store_files::StoreFiles;
use crate::storage::system_collections::SystemCollection;
use crate::storage::tuning::Pause;
use crate::storage::view::Expired;
use crate::storage::write::Committer;
use crate::{Error, Result};
use std::collections::BTreeMap;
use std::sync::Arc;

/// What a rewrite's inputs are.
#[derive(Clone, Copy, PartialEq)]
pub enum RewriteKind {
    /// All the frozen memtables. Afterwards the log before them is no longer needed.
    Flush,
    /// Segments.
    Compaction,
    /// The segments of some small files, which are to share one.
    Gathering,
}

/// The indexes that got no tree in a new segment, each with its reason for refusing a document.
pub type IndexRefusals = Vec<(IndexId, Error)>;

/// A job whose segments are written and open.
type Finished = (Copied, Vec<Arc<Segment>>);

pub struct Rewriter {
    config: Arc<Config>,
    files: Arc<StoreFiles>,
    counters: Arc<Counters>,
    committer: Arc<Committer>,
    compact_signal: Arc<Signal>,
}

impl Rewriter {
    pub fn new(below: &Dependencies<'_>) -> Self {
        Self {
            config: Arc::clone(below.config),
            files: Arc::clone(below.files),
            counters: Arc::clone(below.counters),
            committer: Arc::clone(below.committer),
            compact_signal: Arc::default(),
        }
    }

    /// Carries out `jobs` and publishes them together. The manifest is not written yet.
    pub(super) fn rewrite(
        &self,
        jobs: Vec<RewriteJob>,
        kind: RewriteKind,
    ) -> Result<IndexRefusals> {
        let mut new_id =
            || self.files.check_writable().map(|()| self.files.live().new_segment_id());
        let mut destination = Destination::new(self.files.dir(), &self.config, &mut new_id);
        if kind == RewriteKind::Gathering {
            destination.share_all();
        }
        let mut refusals = Vec::new();
        let published = self.write(jobs, &mut destination, &mut refusals).and_then(|finished| {
            self.config.tuning.pause_at(Pause::Written);
            self.publish(&finished, kind)
        });
        if let Err(error) = published {
            let begun = std::mem::take(&mut destination.files);
            drop(destination);
            self.files.live().discard(begun.into_keys());
            // What this cannot remove is tried again at the next checkpoint.
            let _ = self.files.remove_obsolete();
            return Err(error);
        }
        self.config.tuning.pause_at(Pause::Published);
        Ok(refusals)
    }

    fn write(
        &self,
        jobs: Vec<RewriteJob>,
        destination: &mut Destination<'_>,
        refusals: &mut IndexRefusals,
    ) -> Result<Vec<Finished>> {
        // Only what the log has expired may be left out. What is merely due could come back.
        let copy = |job: RewriteJob| job.copy(Expired::ByLog, destination, refusals);
        let copies = jobs.into_iter().map(copy).collect::<Result<Vec<_>>>()?;
        destination.finish()?;
        let map = |&id| Ok((id, Arc::new(SegmentFile::open(self.files.dir(), id)?)));
        let files = destination.files.keys().map(map).collect::<Result<BTreeMap<_, _>>>()?;
        let open = |written: &Written| written.open(&files[&written.file]).map(Arc::new);
        let finish = |copied: Copied| {
            let outputs = copied.outputs.iter().map(open).collect::<Result<_>>()?;
            Ok((copied, outputs))
        };
        copies.into_iter().map(finish).collect()
    }

    fn publish(&self, finished: &[Finished], kind: RewriteKind) -> Result<()> {
        let mut expired = 0;
        self.committer.replace_view(|view| {
            let highest = view.highest.get();
            for (copied, outputs) in finished {
                // If the collection is gone, the next checkpoint gives up the outputs.
                if view.tables.contains_key(&copied.job.def.id) {
                    let def = &copied.job.def;
                    let count =
                        view.edit(def.id, |table| copied.install(outputs, table, highest))?;
                    expired += if SystemCollection::is(def) { 0 } else { count };
                    metrics::note_unerased(self.files.live(), copied, view.log_start.file);
                }
            }
            if let Some(start) = view.frozen.take_if(|_| kind == RewriteKind::Flush) {
                view.log_start = start;
            }
            Ok(())
        })?;
        self.counters.expired_and_gone.add(expired);
        self.counters.flushes.add((kind == RewriteKind::Flush).into());
        finished.iter().for_each(|(copied, _)| metrics::count(&self.counters, copied, kind));
        self.files.live().adopt(finished.iter().flat_map(|(_, outputs)| outputs));
        self.compact_signal.wake();
        Ok(())
    }

    /// Is woken after each rewrite, which may have made work for the compactor.
    pub fn compact_signal(&self) -> &Arc<Signal> {
        &self.compact_signal
    }
}
