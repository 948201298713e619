//! Flushing: all memtables become segments together, so that the log before them can go.

use super::rewrite::Job;
use super::schedule::is_over;
use crate::Result;
use crate::storage::engine::Engine;
use crate::storage::ids::Seq;
use crate::storage::memtable::Memtable;
use crate::storage::part::{Body, Part};
use crate::storage::time::UnixMillis;
use crate::storage::tuning::Pause;
use crate::storage::view::{LogStart, Table};
use parking_lot::MutexGuard;
use std::sync::Arc;

impl Engine {
    /// Moves everything that has been committed out of the log.
    pub fn flush(&self) -> Result<()> {
        self.flush_holding(&self.maintenance.flushing.lock())
    }

    /// Flushes if the memtables are full, or the log holds bytes that are due to be erased.
    pub(super) fn flush_if_due(&self) -> Result<()> {
        let flushing = self.maintenance.flushing.lock();
        if self.flush_is_due() { self.flush_holding(&flushing) } else { Ok(()) }
    }

    pub(super) fn flush_holding(&self, _flushing: &MutexGuard<'_, ()>) -> Result<()> {
        self.check_log()?;
        // What has expired by now need never reach a segment. In a replica set that would wait for
        // a commit to be applied, which may be waiting for this flush.
        if self.config.consensus.is_none() {
            self.expire_in_place()?;
        }
        self.halt_on_failed_sync(self.reserve.lend(|| {
            // A flush that failed has left its memtables frozen.
            self.flush_frozen()?;
            if self.writer.lock().unflushed.load > 0 {
                self.freeze()?;
                self.config.tuning.at(Pause::Frozen);
                self.flush_frozen()?;
            }
            self.checkpoint()
        }))
    }

    fn flush_is_due(&self) -> bool {
        let unflushed = self.writer.lock().unflushed;
        let (moment, tuning) = (self.witnessed_moment(), &self.config.tuning);
        let memtables = || {
            let tables = moment.view.tables.values();
            tables.flat_map(|table| table.memtables().iter().map(|part| (&table.def, part)))
        };
        // The allowance starts no earlier than the commit, or writing documents that have
        // already expired would cause a flush at every sweep.
        let swept_since = memtables().filter_map(|(_, part)| part.expiry.since).min();
        let swept_since =
            swept_since.map(|since| since.max(unflushed.first_write.unwrap_or(since)));
        let erase = swept_since.into_iter().chain(unflushed.deleted_since).any(|since| {
            self.reserve.disk_is_full()
                || is_over(self.maintenance.schedule.grace, since, moment.now)
        });
        let all_gone = || {
            memtables()
                .all(|(def, part)| matches!(part.count(def, Seq::LATEST, UnixMillis::DAWN), Ok(0)))
        };
        // A few hot keys fill a memtable with dead versions, and flushing those costs next to nothing.
        let mostly_dead = || {
            let living = memtables().map(|(_, part)| part.living()).filter(|(count, _)| *count > 0);
            // Each collection also costs a file, however little of it is left.
            let cost = living.map(|(count, bytes)| {
                u64::from(count) * Memtable::OVERHEAD_BYTES + bytes + tuning.small_segment_bytes / 4
            });
            unflushed.load >= tuning.memtable_bytes / 32 && cost.sum::<u64>() < unflushed.load / 8
        };
        moment.view.frozen.is_some()
            || mostly_dead()
            || unflushed.load >= tuning.memtable_bytes
            || erase
            || (swept_since.is_some() && unflushed.load > tuning.small_segment_bytes && all_gone())
    }

    /// Starts a new log file, and new memtables to go with it.
    fn freeze(&self) -> Result<()> {
        let log = self.log()?;
        let next = log.prepare_next().map_err(|error| self.dir.explain(error))?;
        self.rearrange(|view, writer| {
            let file = log.rotate(next).map_err(|error| self.dir.explain(error))?;
            let catalog: Vec<_> =
                view.tables.values().map(|table| Arc::clone(&table.def)).collect();
            catalog.iter().try_for_each(|def| view.edit(def.id, freeze_table))?;
            view.frozen = Some(Arc::new(LogStart { file, catalog }));
            writer.unflushed = Default::default();
            self.note_load(0);
            Ok(())
        })
    }

    fn flush_frozen(&self) -> Result<()> {
        let moment = self.witnessed_moment();
        if moment.view.frozen.is_none() {
            return Ok(());
        }
        let policy = self.policy(&moment);
        let job = |table: &Arc<Table>| match table.memtables() {
            [frozen, _] => {
                Some(Job::new(table, vec![frozen.clone()], &moment, policy.cut_of_flush(table)))
            }
            _ => None,
        };
        let jobs = moment.view.tables.values().filter_map(job).collect();
        drop(moment);
        self.rewrite(jobs, true).map(drop)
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
    if table.memtable().len() > 0 {
        table.parts.push(Part::memory());
    }
}
