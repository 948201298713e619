//! Keeping a clock in doubt from undoing a revocation.
//!
//! Such a clock hides documents that come back if it returns. Suppose that a user logs out
//! meanwhile. The delete finds no login, since that is hidden, and the login would later be valid
//! again. So a write that is meant for a hidden document makes that document's expiry final.

use super::batch::Batch;
use super::events::Event;
use crate::Result;
use crate::storage::catalog::CollectionDef;
use crate::storage::ids::Seq;
use crate::storage::invariant;
use crate::storage::read::{Found, Reader, Snapshot};
use crate::storage::record::HashedKey;
use crate::storage::time::UnixMillis;
use crate::storage::valid_document::ValidDocument;

impl Batch {
    /// As [`Batch::snapshot`], with the documents that only a clock in doubt hides. `None` if the
    /// clock is not in doubt.
    #[inline]
    pub fn snapshot_with_hidden(&self) -> Option<Snapshot> {
        Some(self.snapshot_at(self.doubt()?.0, None).showing_hidden())
    }

    /// Makes the expiry of `found` final if the clock hides it. `reader` is of
    /// [`Batch::snapshot_with_hidden`]. If that fails, the batch is as it was.
    pub fn end_if_hidden(&mut self, reader: Reader<'_>, found: &Found<'_>) -> Result<()> {
        if reader.def().deadline(&found.document) > self.now() {
            return Ok(());
        }
        self.witness.note_revocation(&reader.def().namespace);
        self.attempt(|batch| batch.remove_expired(reader, &found.located()))
    }

    /// Whether an update to `valid` is a revocation by the time of a clock in doubt.
    ///
    /// Any deadline between the witnessed time and the clock's hides the document. One that is nearer
    /// to the witnessed time is taken to come from a right clock, such as a client's, and is left
    /// to apply when it is reached.
    #[inline]
    pub(super) fn revokes_by_clock(&self, def: &CollectionDef, valid: &ValidDocument) -> bool {
        self.doubt().is_some_and(|(witnessed, now)| {
            let deadline = def.deadline(valid.document());
            deadline <= now && now.since(deadline) < deadline.since(witnessed)
        })
    }

    /// For an update that revokes a live document by setting its deadline to the clock's time.
    pub(super) fn replace_and_end(
        &mut self,
        reader: Reader<'_>,
        old: &Found<'_>,
        valid: ValidDocument,
        event: Option<Event>,
    ) -> Result<()> {
        let id = valid.id_key.clone();
        self.attempt(|batch| {
            batch.write(reader, valid, Some(&old.located()))?;
            batch.announce(event);
            let Some(written) = reader.table.locate(&HashedKey::new(&id), Seq::LATEST)? else {
                invariant::broken("a batch finds what it has just written")
            };
            batch.remove_expired(reader, &written)
        })
    }

    /// The witnessed time and the clock's, if they differ.
    #[inline]
    fn doubt(&self) -> Option<(UnixMillis, UnixMillis)> {
        let now = self.now();
        Some((self.witness.confirm(now), now)).filter(|(witnessed, now)| witnessed < now)
    }
}
