//! The maintenance that opening and closing do.

use super::courier::Errand;
use crate::storage::engine::Engine;
use crate::storage::files::{Digest, Manifest};
use crate::storage::health::Work;
use crate::{Error, Result};

impl Engine {
    pub(in crate::storage) fn after_recovery(&self) -> Result<()> {
        self.note_load(self.writer.lock().unflushed.load);
        let view = self.timeline.view();
        let (collections, replayed_commits) = (view.tables.len(), view.published.get().0);
        tracing::info!(dir = %self.path().display(), collections, replayed_commits, "opened the store");
        if view.log_start.catalog.iter().any(|def| !view.tables.contains_key(&def.id)) {
            self.note_stale_manifest();
        }
        let manifest =
            self.dir.vfs.read(Manifest::FILE).map_err(self.dir.reading(Manifest::FILE))?;
        let manifest = *self.maintenance.checkpointing.lock().insert(Digest::of(&manifest));
        self.size_reserve(manifest.len)?;
        if self.config.consensus.is_none() {
            self.refuse_if_member()?;
        }
        despite_full_disk(self.record_clock())?;
        if self.config.consensus.is_some() {
            return Ok(());
        }
        despite_full_disk(self.abandon(&self.foreground_builds()))?;
        // So that a program which opens the store to look at its queue finds something there.
        // The sweeper meets any failure again.
        self.backlogs().into_iter().for_each(|from| _ = self.deliver(from, Errand::Brief));
        Ok(())
    }

    /// Leaves an empty log and nothing overdue, so that a program which opens the store only for
    /// moments has its data reclaimed too. Callers have been refused and the threads have ended.
    pub fn close(&self) -> Result<()> {
        // A write that came in before callers were refused ends first.
        drop(self.writer.lock());
        let closed = if self.log.is_some() { self.tidy_and_seal() } else { Ok(()) };
        self.release();
        tracing::debug!(dir = %self.path().display(), "closed the store");
        let remaining = self.remaining_failures().into_iter().next();
        closed
            .and(remaining.map_or(Ok(()), |failed| Err(Error::Background(Box::new(failed.error)))))
    }

    fn tidy_and_seal(&self) -> Result<()> {
        let checked = self.check_directory();
        let expired = self.expire();
        let tidied = self.reclaim_and_flush().and(expired);
        // If the log could not be emptied, a last record vouches for the others.
        let sealed = self.sync().and_then(|()| self.vouch()).and_then(|()| self.sync());
        if checked.is_ok() && tidied.is_ok() && sealed.is_ok() {
            // That was one more attempt at each of these.
            use Work::{Compaction, DirectoryCheck, Flush, Sweep, Sync};
            for work in [DirectoryCheck, Sweep, Flush, Compaction, Sync] {
                self.health.note_success(work);
            }
        }
        checked.and(despite_full_disk(tidied)).and(sealed)
    }

    /// For a forked child: closes its copy of the lock, which leaves the parent's as it is.
    pub fn disown(&self) {
        // A thread that held the mutex at the fork does not exist here, and would never give it up.
        drop(self.lock.try_lock().and_then(|mut lock| lock.take()));
    }

    /// Stops all writing, and gives up the directory.
    pub fn release(&self) {
        self.halt(Error::Closed.to_string());
        // Steps that other threads' callers began see the halt and end.
        let maintenance = &self.maintenance;
        let _idle = (maintenance.rewriting.lock(), maintenance.flushing.lock(), self.writer.lock());
        self.lock.lock().take();
    }

    /// Lets recovery tell damage to the last commit from a torn tail.
    pub fn vouch(&self) -> Result<()> {
        despite_full_disk(self.log()?.vouch().map_err(|error| self.dir.explain(error)))
    }

    fn reclaim_and_flush(&self) -> Result<()> {
        let flushed = self.flush();
        self.reclaim()?;
        flushed.or_else(|_| self.flush())
    }
}

/// For work that can wait until there is room.
fn despite_full_disk(outcome: Result<()>) -> Result<()> {
    match outcome {
        Err(Error::DiskFull { .. }) => Ok(()),
        outcome => outcome,
    }
}
