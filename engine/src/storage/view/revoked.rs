//! Finding the earlier versions of documents that were deleted, or whose deadline was brought forward.
//!
//! A version whose deadline was extended lingers until its own. That is too long if the document ends
//! sooner. For example, a login that expires in a week is extended, and then its user logs out. The
//! delete kills the second version, and leaves the `_id` with the memtable as a *revocation*. Before the
//! log with the delete goes, the flush looks that `_id` up, and finds the first version.

use super::{Body, Part, Table};
use crate::Result;
use crate::storage::ids::Seq;
use crate::storage::memtable::Revocation;
use crate::storage::record::HashedKey;
use std::sync::atomic::Ordering::Relaxed;

impl Table {
    /// False only if no segment has a version that lingers.
    pub fn may_have_lingering_versions(&self) -> bool {
        self.def.expiring().next().is_some()
            && self.segments().iter().any(|part| part.not_dead().0 < part.len())
    }

    /// Does ahead of the flush what it would, so that a report counts the versions that this makes owed.
    /// The flush does all of it again, and it is the one to tell of a failure.
    pub fn look_up_new_revocations(&self, seq: Seq) {
        for part in self.memtables() {
            let Body::Memory(memtable) = &part.body else { continue };
            let seen = memtable.revocations_seen.load(Relaxed);
            let new = || memtable.revocations(seen).take_while(|revocation| revocation.seq <= seq);
            let _ = self.owe_earlier_versions(new(), seq);
            memtable.revocations_seen.fetch_max(seen + new().count(), Relaxed);
        }
    }

    /// Makes the lingering versions of these documents owed. `seq` is a published commit.
    ///
    /// In a segment that cannot be searched all dead versions become owed. Its error is given at the end.
    pub fn owe_earlier_versions<'r>(
        &self,
        revocations: impl Iterator<Item = Revocation<'r>>,
        seq: Seq,
    ) -> Result<()> {
        // A lock may be taken and released thousands of times. Its last revocation covers the others,
        // but the wait for erasure began with the first.
        let mut latest = foldhash::HashMap::<&[u8], Revocation<'_>>::default();
        for revocation in revocations {
            let known = latest.entry(revocation.id).or_insert(revocation);
            *known = Revocation { since: known.since.min(revocation.since), ..revocation };
        }
        let in_segments =
            !latest.is_empty() && self.segments().iter().any(|part| part.lingers(seq));
        let mut outcome = Ok(());
        for revocation in latest.into_values() {
            let sought = HashedKey::new(revocation.id);
            for part in self.memtables() {
                let Body::Memory(memtable) = &part.body else { continue };
                memtable.owe_dead_versions(&sought, revocation);
            }
            for part in in_segments.then(|| self.segments_with_id(&sought)).into_iter().flatten() {
                let Body::Segment { file, dead } = &part.body else { continue };
                let lingers = |at| dead.is_dead(at, seq) && !file.owed.contains(at);
                match file.find(&sought, lingers) {
                    Ok(Some((position, _))) => file.owed.add(position, revocation.since),
                    Ok(None) => {}
                    Err(damage) => {
                        part.owe_all_dead(seq, revocation.since);
                        outcome = Err(damage);
                    }
                }
            }
        }
        outcome
    }
}

impl Part {
    /// Whether a segment has a dead version that is neither owed nor blank.
    fn lingers(&self, seq: Seq) -> bool {
        let Body::Segment { file, dead } = &self.body else { return false };
        let mut dead = dead.as_of(seq).positions;
        dead.remove_all(&file.blanks().positions);
        file.owed.among(&dead).count() < dead.count()
    }
}
