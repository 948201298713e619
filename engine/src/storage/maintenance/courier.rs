//! Working off the documents that `expireInto` has to move, in commits of a bounded size.

use crate::Result;
use crate::storage::catalog::Namespace;
use crate::storage::engine::Engine;
use crate::storage::ids::CollectionId;
use crate::storage::memtable::Memtable;
use crate::storage::stored::{id_key, id_of};
use crate::storage::write::Caller;

/// After this many commits for one collection, the others get their turn.
const COMMITS_PER_ROUND: usize = 16;

/// How far a courier goes in one round.
#[derive(Clone, Copy, PartialEq)]
pub enum Errand {
    /// Slowed down as any writer is. The caller holds none of maintenance's locks.
    Paced,
    Unpaced,
    /// One commit, so that opening a store stays quick.
    Brief,
}

impl Engine {
    /// Moves all that is due in one collection, so that a commit which changes its definition has
    /// next to nothing left to move. A failure is left for that commit to meet.
    pub fn deliver_backlog(&self, namespace: &Namespace) {
        let collection = self.timeline.view().names.get(namespace).copied();
        let _ = collection.map(|collection| self.deliver_all(collection));
    }

    pub(in crate::storage) fn deliver_all(&self, collection: CollectionId) -> Result<()> {
        while self.backlogs().contains(&collection) && self.deliver(collection, Errand::Paced)? {
            self.check_open()?;
        }
        Ok(())
    }

    /// The collections that have something to move.
    pub(in crate::storage) fn backlogs(&self) -> Vec<CollectionId> {
        let moment = self.witnessed_moment();
        let tables = moment.view.tables.values().filter(|table| table.def.expire_into.is_some());
        let due = tables.filter(|table| table.newly_due(moment.now).next().is_some());
        due.map(|table| table.def.id).collect()
    }

    /// One collection's round. Says whether there is more to move.
    pub(in crate::storage) fn deliver(&self, from: CollectionId, errand: Errand) -> Result<bool> {
        let now = self.witnessed_moment().now;
        let snapshot = self.timeless();
        let Some(reader) = snapshot.table_by_id(from) else { return Ok(false) };
        let (mut ids, mut bytes, mut commits) = (Vec::new(), 0, 0);
        for version in reader.undelivered(now)? {
            let document = version?.record.document;
            ids.push(id_key(id_of(document)));
            bytes += document.as_bytes().len() as u64 + Memtable::OVERHEAD_BYTES;
            if bytes < self.config.tuning.memtable_bytes / 8 {
                continue;
            }
            if errand == Errand::Paced {
                self.keep_pace()?;
            }
            self.commit(Caller::Courier, |batch| batch.deliver(from, &ids))?;
            ids.clear();
            (bytes, commits) = (0, commits + 1);
            if errand == Errand::Brief || commits == COMMITS_PER_ROUND {
                return Ok(true);
            }
        }
        drop(snapshot);
        // The last few go together with the `Expire`, which starts the erasure of them all. Any
        // number may have fallen due since `now`, and those wait for the next round.
        self.commit(Caller::Courier, |batch| {
            batch.expire_through(from, now.min(batch.witnessed()))
        })?;
        Ok(false)
    }
}
