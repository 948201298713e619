//! The duties of the primary.

use crate::Result;
use crate::storage::engine::Engine;
use crate::storage::maintenance::Build;
use crate::storage::write::{Caller, backlog};

/// Does what the last primary has left undone. `abandoned` are the builds whose callers it served.
pub fn take_over(engine: &Engine, abandoned: &[Build]) -> Result<()> {
    let (sweeper, builder) = (&engine.maintenance.sweeper, &engine.maintenance.index_builder);
    // A failure of one must not keep the others from being done.
    let resume = || builder.resume(&builder.background_builds()).map(drop);
    [sweeper.sweep(), builder.abandon(abandoned), resume()].into_iter().collect()
}

/// Commits an `Expire` for every TTL index, even if nothing is due on this member.
pub fn mark_time(engine: &Engine) -> Result<()> {
    let backlogs = backlog::collections(&engine.timeline);
    let view = engine.timeline.view();
    let expiring = view.tables.values().filter(|table| table.def.expiring().next().is_some());
    // A collection with a backlog gets its `Expire` with the last of its deliveries.
    let ids: Vec<_> =
        expiring.map(|table| table.def.id).filter(|id| !backlogs.contains(id)).collect();
    drop(view);
    engine.committer.commit(Caller::Maintenance, |batch| {
        // Even with no TTL index, so that an idle set shows how far each member lags.
        batch.require_consensus();
        ids.iter().try_for_each(|&id| batch.mark_time(id))
    })
}
