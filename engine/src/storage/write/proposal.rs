//! A commit in a replica set: plan, take back, agree, and only then apply.

use super::batch::Batch;
use super::commit::{Turn, Writer};
use super::effect::Effect;
use crate::Clock;
use crate::Result;
use crate::replica::Consensus;
use crate::storage::engine::Engine;
use crate::storage::read::Watch;
use crate::storage::time::UnixMillis;
use std::sync::Arc;

/// Where in a batch its [`Batch::watch`] began.
pub struct Watching(usize);

impl Engine {
    /// In place of logging `batch`.
    pub(super) fn propose(
        &self,
        consensus: &dyn Consensus,
        turn: Turn<'_>,
        batch: Batch,
    ) -> Result<()> {
        let Turn { planning, mut writer, flight } = turn;
        let Some((_planning, base)) = planning else {
            unreachable!("a member's turn has its lock")
        };
        let (effects, tally) = (batch.staged.record.payload().to_vec(), batch.staged.tally);
        // Once it is agreed on, it can be refused no more. The members' log takes it too.
        let (kept, adding) = (writer.unflushed.kept, tally.load + 2 * effects.len() as u64);
        let has_no_room =
            || tally.grows.then(|| self.reserve.guard(kept, adding, || Ok(())).err())?;
        let refusal = writer.refusal_of(&batch).or_else(has_no_room);
        writer.end(batch, false);
        self.note_load(writer.unflushed.load);
        // Readers that meet a deadline wait for this commit, as they do for a sync.
        let _proposed = flight.propose();
        drop(writer);
        match refusal {
            Some(refusal) => Err(refusal),
            None if effects.is_empty() && !tally.insists => Ok(()),
            None => consensus.commit(base, effects),
        }
    }

    /// Makes a commit that was planned elsewhere, or earlier.
    pub(in crate::storage) fn commit_agreed(
        &self,
        replay: impl FnOnce(&mut Batch) -> Result<()>,
    ) -> Result<()> {
        self.log()?;
        let mut writer = self.writer.lock();
        let flight = self.timeline.announce();
        let mut batch =
            Writer::begin(&mut writer, self.timeline.view(), flight.now, self.config.compile);
        let outcome = batch.attempt(replay);
        // It is too late to refuse it, and the expiry that frees space waits behind it.
        batch.staged.tally.grows = false;
        self.log_and_publish(writer, flight, batch).and(outcome)
    }

    /// Believes a clock that has stepped back, without expiring anything on its account.
    pub(in crate::storage) fn follow_clock(&self) -> Result<()> {
        // No commit may be on its way that was planned at the old time.
        let _planning = self.planning.lock();
        let mut writer = self.writer.lock();
        let flight = self.timeline.announce();
        let Some(clock) = flight.stepped_back_to else { return Ok(()) };
        self.rewind(&mut writer, self.timeline.view(), flight.now, clock)
    }
}

impl Batch {
    /// Has it agreed on even if it is empty, which shows that it was planned on the latest state.
    pub fn insist(&mut self) {
        self.staged.tally.insists = true;
    }

    /// What `work` adds may use the reserve.
    pub(in crate::storage) fn as_bookkeeping<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let grows = self.staged.tally.grows;
        let outcome = work(self);
        self.staged.tally.grows = grows;
        outcome
    }

    /// Begins to note the deadlines of the documents that are read or written.
    pub fn watch(&mut self, clock: Arc<dyn Clock>) -> Watching {
        self.watch = Some(Arc::new(Watch::new(clock, Arc::clone(&self.view))));
        Watching(self.bytes())
    }

    pub fn earliest_deadline(&mut self, Watching(from): Watching) -> UnixMillis {
        let watch = self.watch.take();
        // What was taken for expired at the later time must stay so for the rest of the batch.
        self.now = watch.as_ref().map_or(self.now, |watch| watch.now());
        let written = Effect::all(&self.staged.record.payload()[from..]).filter_map(|effect| {
            let Effect::Put { collection, document, .. } = effect? else { return None };
            let document = bson::RawDocument::from_bytes(document).ok()?;
            Some(self.view.table(collection).ok()?.def.deadline(document))
        });
        written.chain(watch.map(|watch| watch.earliest())).min().unwrap_or(UnixMillis::NEVER)
    }
}
