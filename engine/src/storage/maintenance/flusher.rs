//! Flushing: all memtables become segments together, so that the log before them can go.
//!
//! A flush first *freezes* the memtables: it starts a new log file, and gives each collection a new
//! memtable for later writes. It then rewrites the frozen ones, and makes a checkpoint.

use super::Dependencies;
use super::checkpointer::Checkpointer;
use super::rewrite_job::RewriteJob;
use super::rewriter::RewriteKind;
use super::rewriter::Rewriter;
use super::schedule::{Schedule, is_over};
use crate::storage::config::Config;
use crate::storage::ids::Seq;
use crate::storage::memtable::Memtable;
use crate::storage::store_files::StoreFiles;
use crate::storage::tuning::Pause;
use crate::storage::view::{Body, Expired, LogStart, Part, Table, Timeline};
use crate::storage::write::{Committer, expiry};
use crate::{Error, Result};
use parking_lot::{Mutex, MutexGuard};
use std::sync::Arc;
use std::time::Duration;

pub struct Flusher {
    config: Arc<Config>,
    files: Arc<StoreFiles>,
    timeline: Arc<Timeline>,
    committer: Arc<Committer>,
    rewriter: Arc<Rewriter>,
    checkpointer: Arc<Checkpointer>,
    /// Held throughout a flush.
    flushing: Mutex<()>,
}

impl Flusher {
    pub fn new(
        below: &Dependencies<'_>,
        rewriter: &Arc<Rewriter>,
        checkpointer: &Arc<Checkpointer>,
    ) -> Self {
        Self {
            config: Arc::clone(below.config),
            files: Arc::clone(below.files),
            timeline: Arc::clone(below.timeline),
            committer: Arc::clone(below.committer),
            rewriter: Arc::clone(rewriter),
            checkpointer: Arc::clone(checkpointer),
            flushing: Mutex::default(),
        }
    }

    /// Moves everything that has been committed out of the log.
    pub fn flush(&self) -> Result<()> {
        self.flush_locked(&self.flushing.lock())
    }

    /// Flushes if the memtables are full, or the log holds bytes that are due to be erased.
    pub fn flush_if_due(&self) -> Result<()> {
        let flushing = self.flushing.lock();
        if self.flush_is_due() { self.flush_locked(&flushing) } else { Ok(()) }
    }

    /// Flushes if no other flush is under way after at most `wait`, and one is still `needed` then.
    pub(super) fn flush_unless_busy(
        &self,
        wait: Duration,
        needed: impl Fn() -> bool,
    ) -> Result<()> {
        match self.flushing.try_lock_for(wait).filter(|_| needed()) {
            Some(flushing) => self.flush_locked(&flushing),
            None => Ok(()),
        }
    }

    pub(super) fn while_idle<T>(&self, work: impl FnOnce() -> T) -> T {
        let _flushing = self.flushing.lock();
        work()
    }

    fn flush_locked(&self, _flushing: &MutexGuard<'_, ()>) -> Result<()> {
        self.files.check_writable()?;
        // What has expired by now need never reach a segment. A member of a replica set skips this:
        // it would wait for its commit to be applied, and applying may be waiting for this flush.
        if self.config.consensus.is_none() {
            expiry::expire_in_place(&self.committer)?;
        }
        self.files.change(|| {
            // A flush that failed has left its memtables frozen.
            self.flush_frozen()?;
            if self.committer.unflushed().load > 0 {
                self.freeze()?;
                self.config.tuning.pause_at(Pause::Frozen);
                self.flush_frozen()?;
            }
            self.checkpointer.checkpoint().map(|()| self.committer.note_flushed())
        })
    }

    fn flush_is_due(&self) -> bool {
        let unflushed = self.committer.unflushed();
        let (moment, tuning) = (self.timeline.witnessed_moment(), &self.config.tuning);
        let schedule = Schedule::new(&self.config);
        let memtables = || {
            let tables = moment.view.tables.values();
            tables.flat_map(|table| table.memtables().iter().map(|part| (&table.def, part)))
        };
        // Expired bytes may wait from their deadline or from when they were written, whichever is
        // later. Otherwise writing documents that have already expired would cause a flush at every
        // sweep.
        let swept_since = memtables()
            .filter_map(|(def, part)| Some(part.expiry.since?.minus(schedule.head_start(def))))
            .min();
        let swept_since =
            swept_since.map(|since| since.max(unflushed.first_write.unwrap_or(since)));
        let erase = swept_since.into_iter().chain(unflushed.deleted_since).any(|since| {
            self.files.reserve().disk_is_full() || is_over(schedule.grace, since, moment.now)
        });
        let all_gone = || {
            memtables()
                .all(|(def, part)| matches!(part.count(def, Seq::LATEST, Expired::ByLog), Ok(0)))
        };
        // A few hot keys fill a memtable with dead versions, and flushing those costs next to nothing.
        let mostly_dead = || {
            let not_dead =
                memtables().map(|(_, part)| part.not_dead()).filter(|(count, _)| *count > 0);
            // A flush also costs a segment for each collection that has anything left, however little.
            let cost = not_dead.map(|(count, bytes)| {
                u64::from(count) * Memtable::OVERHEAD_BYTES + bytes + tuning.small_segment_bytes / 4
            });
            unflushed.load >= tuning.memtable_bytes / 32 && cost.sum::<u64>() < unflushed.load / 8
        };
        moment.view.frozen.is_some()
            || mostly_dead()
            || unflushed.charge() >= tuning.memtable_bytes
            || erase
            || (swept_since.is_some() && unflushed.load > tuning.small_segment_bytes && all_gone())
    }

    /// Starts a new log file, and new memtables to go with it.
    fn freeze(&self) -> Result<()> {
        let (log, dir) = (self.files.log()?, self.files.dir());
        let next = log.prepare_next().map_err(|error| dir.explain(error))?;
        self.committer.freeze_with(|view| {
            let file = log.rotate(next).map_err(|error| dir.explain(error))?;
            let catalog: Vec<_> =
                view.tables.values().map(|table| Arc::clone(&table.def)).collect();
            catalog.iter().try_for_each(|def| view.edit(def.id, freeze_table))?;
            view.frozen = Some(Arc::new(LogStart { file, catalog }));
            Ok(())
        })
    }

    fn flush_frozen(&self) -> Result<()> {
        let moment = self.timeline.witnessed_moment();
        if moment.view.frozen.is_none() {
            return Ok(());
        }
        let mut jobs = Vec::new();
        for table in moment.view.tables.values() {
            let [frozen @ Part { body: Body::Memory(memtable), .. }, _] = table.memtables() else {
                continue;
            };
            // A damaged segment must not keep the log from going. Its erasure waits, and whoever reads
            // it reports it.
            match table.owe_earlier_versions(memtable.revocations(0), moment.seq) {
                Ok(()) | Err(Error::Damaged { .. }) => {}
                failure => return failure,
            }
            jobs.push(RewriteJob::new(table, vec![frozen.clone()], &moment, &self.config.tuning));
        }
        drop(moment);
        self.rewriter.rewrite(jobs, RewriteKind::Flush).map(drop)
    }
}

fn freeze_table(table: &mut Table) {
    for part in &mut table.parts {
        if let Body::Segment { dead, .. } = &mut part.body
            && let Some(renewed) = dead.renewed()
        {
            *dead = Arc::new(renewed);
        }
    }
    if !table.memtable().is_untouched() {
        table.parts.push(Part::memory());
    }
}
