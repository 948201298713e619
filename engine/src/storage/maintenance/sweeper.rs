//! The sweeper: turns what is due by the clock into `Expire` records, which no clock can undo.

use crate::Result;
use crate::storage::engine::Engine;
use crate::storage::write::Caller;

impl Engine {
    /// Commits one `Expire` for each TTL index that has something new to expire.
    pub fn expire(&self) -> Result<()> {
        // The trees are searched, and the memtables' dates brought up to date, before the writer
        // lock is taken. Under it there is then next to nothing left to look at.
        let moment = self.timeline.moment();
        let tables = moment.view.tables.values();
        let due: Vec<_> = tables
            .filter(|table| table.newly_due(moment.now).next().is_some())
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
