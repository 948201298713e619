//! What the writer lock guards: the number of the last commit, and how much the log has gained.

use super::batch::{Batch, BatchState, CommitSummary};
use super::delivery::DeliveryIds;
use super::journal::Journal;
use crate::storage::config::{Config, Durability};
use crate::storage::ids::Seq;
use crate::storage::store_files::{Holder, LiveFiles};
use crate::storage::time::UnixMillis;
use crate::storage::view::{Table, View};
use crate::storage::witness::Witness;
use crate::{Error, Result};
use ebbdb_wal::{LogNumber, LogPosition};
use std::sync::Arc;

pub struct Writer {
    witness: Arc<Witness>,
    pub(super) journal: Arc<Journal>,
    config: Arc<Config>,
    delivery_id_seed: Option<u64>,
    /// The last commit. Readers may not see it yet.
    pub(super) seq: Seq,
    /// Where its record ends, if this run wrote one.
    pub(super) logged_to: Option<LogPosition>,
    /// Where the record of the last commit ends that has asked for a sync.
    pub(super) synced_commits_end: Option<LogPosition>,
    /// The buffers of the last batch, for the next one to use. A panic during a commit loses them.
    spare: Option<Box<BatchState>>,
    /// If this is set, the commit that is being planned fails with it if it adds to the store.
    pub(super) refuse_growth: Option<Error>,
    pub(super) unflushed: Unflushed,
    /// The tables that [`Writer::hand_over_dropped`] has yet to see.
    dropped: Vec<Arc<Table>>,
}

/// What the log has gained since the memtables were last frozen.
#[derive(Clone, Copy, Default)]
pub struct Unflushed {
    /// The memory that it ties up. Versions that were undone count too.
    pub load: u64,
    /// Under a size limit the memtables are full sooner. This is what has to be added to `load` for that.
    pub surcharge: u64,
    /// The part of `load` which was committed, and so needs room on disk when it is flushed.
    pub committed: u64,
    pub first_write: Option<UnixMillis>,
    /// Since when it has held an owed version, a deleted `_id` or a dropped collection. No memtable has a
    /// deadline for those, so this is what brings about the flush that erases them.
    pub deleted_since: Option<UnixMillis>,
}

impl Unflushed {
    /// The memtables are full when this has reached `Tuning::memtable_bytes`.
    pub fn charge(&self) -> u64 {
        self.load + self.surcharge
    }
}

impl Writer {
    /// `seq` is the last commit so far.
    pub fn after(seq: Seq, config: &Arc<Config>, witness: Arc<Witness>) -> Self {
        Self {
            witness,
            journal: Arc::default(),
            config: Arc::clone(config),
            seq,
            logged_to: None,
            synced_commits_end: None,
            spare: None,
            delivery_id_seed: config.tuning.delivery_id_seed,
            refuse_growth: None,
            unflushed: Unflushed::default(),
            dropped: Vec::new(),
        }
    }

    /// Starts the next commit. It must come back through [`Writer::keep`] or [`Writer::undo`].
    pub(super) fn begin(&mut self, view: Arc<View>, now: UnixMillis) -> Batch {
        let mut state = self.spare.take().unwrap_or_else(|| self.new_state());
        state.witnessed = self.witness.confirm(now);
        (state.committed, state.planned) = (self.seq, Some(state.witnessed));
        let Config { compile, durability, ref consensus, .. } = *self.config;
        (state.is_replicated, state.changes) = (consensus.is_some(), self.journal.begin());
        state.limited_history_bytes = self.limited_history_bytes(&view);
        state.history_bytes = match view.limits.store {
            Some(_) => state.limited_history_bytes,
            None => self.config.tuning.history_bytes,
        };
        let witness = Arc::clone(&self.witness);
        Batch { view, now, durability, witness, tracker: None, compile, state, private: None }
    }

    fn new_state(&mut self) -> Box<BatchState> {
        let mut state = Box::<BatchState>::default();
        // A seed serves once, or the `_id`s would repeat after a panic.
        state.delivery_ids = DeliveryIds::new(self.delivery_id_seed.take());
        state
    }

    /// The histories do not count towards a limit, so they share a part of the allowance.
    #[inline]
    fn limited_history_bytes(&self, view: &View) -> u64 {
        let tuning = &self.config.tuning;
        let watched = view.watched.as_ref();
        let share = watched
            .and_then(|all| Some(view.limits.budget(tuning)?.allowance / 5 / all.0.len() as u64));
        tuning.history_bytes.min(share.unwrap_or(u64::MAX))
    }

    /// Makes `batch` the last commit, now that it is in the log, and gives its view.
    pub(super) fn keep(&mut self, mut batch: Batch) -> Arc<View> {
        let CommitSummary { load, key_load, grows, ends, redefined, .. } = batch.state.summary;
        batch.state.confirm(&mut self.dropped);
        self.seq = batch.state.committed;
        self.journal.record(self.seq, batch.state.changes.take());
        if grows || redefined.is_some() {
            self.witness.note_new_deadlines();
        }
        let (now, unflushed) = (self.witness.confirm(batch.now), &mut self.unflushed);
        unflushed.committed += load - key_load;
        let first_write = *unflushed.first_write.get_or_insert(now);
        if !self.dropped.is_empty() {
            unflushed.deleted_since = Some(first_write);
        } else if ends {
            unflushed.deleted_since.get_or_insert(now);
        }
        // Nothing is left to undo.
        self.undo(batch)
    }

    /// Undoes whatever `batch` has done and not confirmed, and gives its view.
    pub(super) fn undo(&mut self, batch: Batch) -> Arc<View> {
        let (tuning, load) = (&self.config.tuning, batch.state.summary.load);
        if let Some(budget) = batch.budget(tuning) {
            self.unflushed.surcharge += load * tuning.memtable_bytes / budget.memtable_bytes - load;
        }
        let Batch { view, mut state, .. } = batch;
        self.unflushed.load += load;
        state.reset();
        self.spare = Some(state);
        view
    }

    /// Has the versions of dropped collections counted as waiting for erasure, `since` then. Those in
    /// memtables go with the file `log`. Says whether there were such collections.
    pub fn hand_over_dropped(
        &mut self,
        live: &LiveFiles,
        log: LogNumber,
        since: UnixMillis,
    ) -> bool {
        let dropped = std::mem::take(&mut self.dropped);
        for part in dropped.iter().flat_map(|table| &table.parts) {
            let segment = part.as_segment().map(|it| Holder::Segment(it.file().id, it.id));
            live.note_unerased(segment.unwrap_or(Holder::Log(log)), since, part.stored());
        }
        !dropped.is_empty()
    }

    /// How far the log must be durable before every commit so far is published, on behalf of one with
    /// this `durability`. Nobody may see a commit that has asked for a sync before it has had it.
    pub(super) fn needs_durable(&self, durability: Durability) -> Option<LogPosition> {
        match durability {
            Durability::Sync => self.logged_to,
            Durability::Buffered => self.synced_commits_end,
        }
    }

    /// The reason why `batch` may not be committed, if there is one.
    pub(super) fn refusal_of(&mut self, batch: &Batch) -> Option<Error> {
        self.refuse_growth.take().filter(|_| batch.state.summary.grows)
    }

    /// For recovery: counts the log as not empty, so that a flush follows even without a commit.
    pub fn note_leftover_log(&mut self) {
        self.unflushed.load = self.unflushed.load.max(1);
    }

    /// Applies one record of the log during recovery, and gives the view after it.
    pub fn replay(
        &mut self,
        view: Arc<View>,
        payload: &[u8],
        now: UnixMillis,
    ) -> Result<Arc<View>> {
        let mut batch = self.begin(view, now);
        batch.state.planned = None;
        batch.replay(payload)?;
        // Even a record whose effects the manifest had already must be flushed out of the log.
        batch.state.summary.load = batch.state.summary.load.max(payload.len() as u64);
        let view = self.keep(batch);
        view.published.set(self.seq);
        Ok(view)
    }
}
