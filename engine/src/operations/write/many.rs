//! Updating or deleting any number of documents in bounded memory.
//!
//! The matches come from one snapshot, outside the writer lock, so an update that moves a document
//! along an index cannot meet it again. They are changed a group at a time, and each is read and
//! matched again under the lock, because it may have changed or expired since the snapshot.

use super::{Change, Outcome};
use crate::error::{Code, Error, Result};
use crate::operations::Target;
use crate::operations::search::{Search, context_at};
use crate::query::{Context, WorkMark};
use crate::storage::{Batch, COMMIT_BYTES, CollectionId, Reader, id_key, id_of};
use ebbdb_index::Key;

const GROUP_DOCUMENTS: usize = 4096;

/// A failure stops the work. What was changed before it stays, and is counted in `outcome`.
pub(super) fn modify_all(target: Target, change: &Change, outcome: &mut Outcome) -> Result<()> {
    let snapshot = target.access.snapshot_for_long_write()?;
    let Some(reader) = snapshot.table(target.namespace) else { return Ok(()) };
    let context = target.access.read(|present| Ok(context_at(present.now())))?;
    let mut chunk =
        Chunk { target, change, collection: reader.def().id, context, ids: Vec::new(), bytes: 0 };
    let search = Search::new(reader, &change.selection, context).for_candidates();
    search.in_any_order(&search.plan()?.path, |found| {
        let id = id_key(id_of(&found.document));
        chunk.bytes += id.len();
        chunk.ids.push(id);
        let is_full = chunk.ids.len() >= GROUP_DOCUMENTS || chunk.bytes >= COMMIT_BYTES;
        // A transaction's snapshot shows its later writes too, so it finds every match first.
        if is_full && target.access.transaction.is_none() {
            chunk.commit(outcome)?;
        }
        Ok(true)
    })?;
    chunk.commit(outcome)
}

/// Matches that wait to be changed.
struct Chunk<'a> {
    target: Target<'a>,
    change: &'a Change,
    collection: CollectionId,
    context: Context,
    ids: Vec<Key>,
    bytes: usize,
}

/// What one commit did.
#[derive(Default)]
struct Progress {
    ids: usize,
    matched: u64,
    modified: u64,
    failure: Option<Error>,
}

impl Chunk<'_> {
    fn commit(&mut self, outcome: &mut Outcome) -> Result<()> {
        let mut waiting = &self.ids[..];
        while !waiting.is_empty() {
            self.change.selection.time_limit.check()?;
            let progress = self.target.access.write(|batch| self.fill(batch, waiting))?;
            outcome.matched += progress.matched;
            outcome.modified += progress.modified;
            progress.failure.map_or(Ok(()), Err)?;
            waiting = &waiting[progress.ids..];
        }
        self.ids.clear();
        self.bytes = 0;
        Ok(())
    }

    fn fill(&self, batch: &mut Batch, ids: &[Key]) -> Result<Progress> {
        let snapshot = batch.snapshot();
        let reader = snapshot.table_by_id(self.collection).ok_or_else(|| {
            Error::refused(Code::QUERY_PLAN_KILLED, "the collection was dropped during the write")
        })?;
        let tuning = &self.target.access.engine.config.tuning;
        let full = batch.fullness_in(tuning) + 1.0;
        let (mut progress, start) = (Progress::default(), WorkMark::now());
        for id in ids {
            match self.apply(batch, reader, id) {
                Ok(outcome) => {
                    progress.ids += 1;
                    progress.matched += outcome.matched;
                    progress.modified += outcome.modified;
                }
                Err(failure) => progress.failure = Some(failure),
            }
            if progress.failure.is_some()
                || batch.fullness_in(tuning) >= full
                || start.turn_is_over()
            {
                break;
            }
        }
        Ok(progress)
    }

    fn apply(&self, batch: &mut Batch, reader: Reader, id: &[u8]) -> Result<Outcome> {
        let Self { change, context, .. } = self;
        match reader.get(id)? {
            Some(found) if change.selection.filter.matches(&found.document, context)? => {
                change.apply(batch, reader, found, context, None)
            }
            Some(_) => Ok(Outcome::default()),
            None => self.end_if_hidden(batch, id).map(|()| Outcome::default()),
        }
    }

    /// While the clock is in doubt: a match that only the clock hides does not come back unchanged
    /// when the clock does.
    fn end_if_hidden(&self, batch: &mut Batch, id: &[u8]) -> Result<()> {
        let Some(witnessed) = batch.snapshot_with_hidden() else { return Ok(()) };
        if let Some(reader) = witnessed.table_by_id(self.collection)
            && let Some(found) = reader.get(id)?
            && self.change.selection.filter.matches(&found.document, &self.context)?
        {
            batch.end_if_hidden(reader, &found)?;
        }
        Ok(())
    }
}
