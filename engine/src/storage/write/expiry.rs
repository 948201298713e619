//! Making expiry final.
//!
//! A document that is past its deadline is *due*. Reads hide it, but only because of what the clock
//! says. The expiry becomes final when an `Expire` effect that covers it is in the log. From then
//! on the version is *swept*: no clock, lifetime or restart brings it back, and it may be erased.
//! Like any commit, the `Expire` survives power loss once it is synced, which with
//! `Durability::Buffered` is up to 100 ms later.
//!
//! An `Expire` is committed:
//!
//! - by the sweeper within a second, and when the store is closed;
//! - during an index build, and before a flush unless the store is in a replica set, so that they
//!   need not copy what has expired;
//! - before whatever could bring a due document back: a change of the collection's name, options or
//!   indexes (`definitions`), and a step back of the clock (`clock_step`);
//! - with the last of a collection's deliveries (`backlog`), which also run when the store is opened;
//! - regularly by the primary of a replica set ([`Batch::mark_time`]).
//!
//! Each goes by the witnessed time, so it leaves alone what only a clock in doubt hides.
//!
//! The only other way to make an expiry final is to kill that one version. A delivery does so
//! (`delivery`), and so does a write that takes its `_id` or a unique key (`documents`). While the
//! clock is in doubt, so does a delete or update that matches it (`revocation`). A user's write goes
//! by the wall clock, so it can end a hidden document that would otherwise have come back.

use super::batch::Batch;
use super::commit::{Caller, Committer};
use super::private;
use crate::Result;
use crate::storage::ids::CollectionId;
use crate::storage::time::UnixMillis;
use std::sync::Arc;

/// Commits one `Expire` for each TTL index that has something new to expire, except in the
/// collections that have `expireInto` or a watch. It moves no document, so it works on a full disk.
pub fn expire_in_place(committer: &Committer) -> Result<()> {
    // The trees are searched, and the memtables' dates brought up to date, before the writer lock
    // is taken. Under it there is then next to nothing left to look at.
    let timeline = &committer.timeline;
    let moment = timeline.moment();
    let witnessed = timeline.witness().confirm(moment.now);
    let tables =
        moment.view.tables.values().filter(|table| !moment.view.tells_of_expiry(&table.def));
    let due = tables.filter(|table| table.newly_due(witnessed).next().is_some());
    let due: Vec<_> = due.map(|table| table.def.id).collect();
    // Any commit restarts time after a step back of the clock, even an empty one.
    let stepped_back = moment.now > timeline.clock().now().into();
    drop(moment);
    if due.is_empty() && !stepped_back {
        return Ok(());
    }
    committer
        .commit(Caller::Maintenance, |batch| due.iter().try_for_each(|&id| batch.expire_due(id)))?;
    tracing::trace!(collections = due.len(), "swept");
    Ok(())
}

impl Batch {
    /// Records the expiry of all that is due in any collection.
    pub(super) fn expire_all_due(&mut self) -> Result<()> {
        let collections: Vec<_> = self.view.tables.keys().copied().collect();
        collections.into_iter().try_for_each(|id| self.expire_due(id))
    }

    /// Records the expiry of all that is due in one collection.
    pub(super) fn expire_due(&mut self, collection: CollectionId) -> Result<()> {
        self.expire_through(collection, self.witnessed())
    }

    /// As [`Batch::expire_due`], for what was due at `now`.
    pub(super) fn expire_through(
        &mut self,
        collection: CollectionId,
        now: UnixMillis,
    ) -> Result<()> {
        if self.is_private() {
            return Err(private::refusal("change a collection's name, options or indexes"));
        }
        let Some(table) = self.view.tables.get(&collection) else { return Ok(()) };
        let due: Vec<_> = table.newly_due(now).collect();
        if !due.is_empty() {
            self.deliver_due(collection, now)?;
        }
        due.into_iter().try_for_each(|(index, through)| self.expire(collection, index, through))
    }

    /// As [`Batch::expire_due`], for when watchers cannot be told. Their streams fail instead.
    pub(super) fn expire_untold(&mut self, collection: CollectionId) -> Result<()> {
        let table = Arc::clone(self.view.table(collection)?);
        if table.def.expire_into.is_some() {
            return self.expire_due(collection);
        }
        self.announce_loss(&table.def.namespace);
        let mut due = table.newly_due(self.witnessed());
        due.try_for_each(|(index, through)| self.expire(collection, index, through))
    }

    /// As [`Batch::expire_due`], but logs an `Expire` even if nothing is due in this store. Other
    /// members of a replica set may hold old versions that it has erased already.
    pub(in crate::storage) fn mark_time(&mut self, collection: CollectionId) -> Result<()> {
        let Ok(def) = self.view.table(collection).map(|table| Arc::clone(&table.def)) else {
            return Ok(());
        };
        let now = self.witnessed();
        self.deliver_due(collection, now)?;
        def.expiring()
            .try_for_each(|(index, ttl)| self.expire(collection, index.id, ttl.due_through(now)))
    }
}
