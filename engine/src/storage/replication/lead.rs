//! The duties of the member that leads.

use crate::Result;
use crate::storage::engine::Engine;
use crate::storage::ids::{CollectionId, IndexId};
use crate::storage::write::Caller;

impl Engine {
    /// Whether it is for this store to say what expires. A store that is in no set does.
    pub(in crate::storage) fn leads(&self) -> bool {
        self.config.consensus.as_ref().is_none_or(|consensus| consensus.leads())
    }

    pub fn take_over(&self, abandoned: &[(CollectionId, IndexId)]) -> Result<()> {
        // A failure of one must not keep the others from being done.
        let resume = || self.resume(&self.background_builds()).map(drop);
        [self.expire(), self.abandon(abandoned), resume()].into_iter().collect()
    }

    pub fn mark_time(&self) -> Result<()> {
        let backlogs = self.backlogs();
        let view = self.timeline.view();
        let expiring = view.tables.values().filter(|table| table.def.expiring().next().is_some());
        // One that has deliveries to make gets its `Expire` from the courier.
        let ids: Vec<_> =
            expiring.map(|table| table.def.id).filter(|id| !backlogs.contains(id)).collect();
        drop(view);
        self.commit(Caller::Maintenance, |batch| {
            // Even with no TTL index, so that an idle set shows how far each member lags.
            batch.insist();
            ids.iter().try_for_each(|&id| batch.mark_time(id))
        })
    }
}
