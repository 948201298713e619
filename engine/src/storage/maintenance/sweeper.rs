//! The sweeper: turns what is due by the clock into `Expire` records, which no clock can undo.

use super::courier::Errand;
use crate::storage::engine::Engine;
use crate::storage::write::Caller;
use crate::{Error, Result};

impl Engine {
    /// Records the expiry of all that is due, and moves what `expireInto` asks for.
    pub fn expire(&self) -> Result<()> {
        self.expire_and_deliver().flatten()
    }

    /// The inner failure is a delivery's or the side file's, after which all else has been done.
    pub(super) fn expire_and_deliver(&self) -> Result<Result<()>> {
        let mut outcome = self.record_clock();
        if !self.leads() {
            return self.follow_clock().map(|()| outcome);
        }
        loop {
            let mut more = false;
            for collection in self.backlogs() {
                match self.deliver(collection, Errand::Paced) {
                    Ok(unfinished) => more |= unfinished,
                    // Damage stays, and one report of it is enough.
                    Err(Error::Damaged { .. })
                        if !self.maintenance.undeliverable.lock().insert(collection) => {}
                    Err(failure) => outcome = outcome.and(Err(failure)),
                }
            }
            // Whatever keeps one collection from delivering must not keep others from expiring.
            self.expire_in_place()?;
            if !more {
                return Ok(outcome);
            }
        }
    }

    /// Commits one `Expire` for each TTL index that has something new to expire, except in the
    /// collections that move their documents. That takes no space to speak of.
    pub(super) fn expire_in_place(&self) -> Result<()> {
        // The trees are searched, and the memtables' dates brought up to date, before the writer
        // lock is taken. Under it there is then next to nothing left to look at.
        let moment = self.timeline.moment();
        let witnessed = self.witness.confirm(moment.now);
        let tables = moment.view.tables.values().filter(|table| table.def.expire_into.is_none());
        let due: Vec<_> = tables
            .filter(|table| table.newly_due(witnessed).next().is_some())
            .map(|t| t.def.id)
            .collect();
        let stepped_back = moment.now > self.clock().now().into();
        drop(moment);
        if due.is_empty() && !stepped_back {
            return Ok(());
        }
        self.commit(Caller::Maintenance, |batch| {
            due.iter().try_for_each(|&id| batch.expire_due(id))
        })?;
        tracing::trace!(collections = due.len(), "swept");
        Ok(())
    }
}
