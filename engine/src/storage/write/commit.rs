//! The life of a commit: lock, announce, plan, log, unlock, sync, publish.

use super::batch::{Batch, Staged, Tally};
use super::delivery::Serial;
use crate::replica::Version;
use crate::storage::catalog::Compile;
use crate::storage::engine::{Config, Engine};
use crate::storage::ids::Seq;
use crate::storage::maintenance::Errand;
use crate::storage::read::Watch;
use crate::storage::time::UnixMillis;
use crate::storage::timeline::Flight;
use crate::storage::tuning::Pause;
use crate::storage::view::View;
use crate::storage::witness::Witness;
use crate::{Code, Durability, Error, Result};
use parking_lot::MutexGuard;
use std::sync::Arc;

/// What the writer lock guards.
pub struct Writer {
    witness: Arc<Witness>,
    /// The last commit. Readers may not see it yet.
    seq: Seq,
    /// Where its record ends, if this run wrote one.
    logged_to: Option<ebbdb_wal::Position>,
    /// A panic during a commit loses it.
    spare: Option<Box<Staged>>,
    is_replicated: bool,
    /// Why the commit that is being planned may not add to the store.
    stores_nothing: Option<Error>,
    pub unflushed: Unflushed,
}

/// What the log has gained since the memtables were last frozen.
#[derive(Clone, Copy, Default)]
pub struct Unflushed {
    /// The memory that it ties up.
    pub load: u64,
    /// The part of that which was committed, and so needs room on disk when it is flushed.
    pub kept: u64,
    pub first_write: Option<UnixMillis>,
    /// Since when it has held bytes of documents that no memtable keeps a deadline for.
    pub deleted_since: Option<UnixMillis>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caller {
    User,
    /// Goes on while the store closes.
    Maintenance,
    /// As maintenance, to move expired documents. After a step back of the clock it keeps to the
    /// highest time seen, since it is what clears the way for time to start again.
    Courier,
}

/// The right to plan one commit.
pub(super) struct Turn<'a> {
    /// In a replica set, with the state that the commit is planned on.
    pub planning: Option<(MutexGuard<'a, ()>, Version)>,
    pub writer: MutexGuard<'a, Writer>,
    pub flight: Flight<'a>,
}

impl Writer {
    pub fn new(config: &Config, witness: Arc<Witness>) -> Self {
        let mut staged = Box::<Staged>::default();
        staged.serial = Serial::new(config.tuning.serial_seed);
        Self {
            witness,
            seq: Seq::default(),
            logged_to: None,
            spare: Some(staged),
            is_replicated: config.consensus.is_some(),
            stores_nothing: None,
            unflushed: Unflushed::default(),
        }
    }

    pub(super) fn begin(&mut self, view: Arc<View>, now: UnixMillis, compile: Compile) -> Batch {
        let mut staged = self.spare.take().unwrap_or_default();
        (staged.committed, staged.planned) = (self.seq, Some(self.witness.confirm(now)));
        staged.is_replicated = self.is_replicated;
        Batch { view, now, witness: Arc::clone(&self.witness), watch: None, compile, staged }
    }

    /// Takes a batch back, undoing it unless it is `logged`, and gives its view.
    pub(super) fn end(
        &mut self,
        Batch { view, now, mut staged, .. }: Batch,
        logged: bool,
    ) -> Arc<View> {
        let Tally { load, grows, deletes, drops, redefined, .. } = staged.tally;
        let unflushed = &mut self.unflushed;
        unflushed.load += load;
        if logged {
            staged.confirm();
            if grows || redefined.is_some() {
                self.witness.note_new_deadlines();
            }
            let now = self.witness.confirm(now);
            unflushed.kept += load;
            self.seq = staged.committed;
            let first_write = *unflushed.first_write.get_or_insert(now);
            if drops {
                unflushed.deleted_since = Some(first_write);
            } else if deletes {
                unflushed.deleted_since.get_or_insert(now);
            }
        }
        staged.reset();
        self.spare = Some(staged);
        view
    }

    pub(super) fn refusal_of(&mut self, batch: &Batch) -> Option<Error> {
        self.stores_nothing.take().filter(|_| batch.staged.tally.grows)
    }

    /// Applies one record of the log during recovery, and gives the view after it.
    pub fn replay(
        &mut self,
        view: Arc<View>,
        payload: &[u8],
        now: UnixMillis,
        compile: Compile,
    ) -> Result<Arc<View>> {
        let mut batch = self.begin(view, now, compile);
        batch.staged.planned = None;
        batch.replay(payload)?;
        // Even a record whose effects the manifest had already must be flushed out of the log.
        batch.staged.tally.load = batch.staged.tally.load.max(payload.len() as u64);
        let view = self.end(batch, true);
        view.published.set(self.seq);
        Ok(view)
    }
}

impl Engine {
    /// Makes one commit of what `plan` does, or none if it fails.
    ///
    /// Either way it returns only when all that `plan` saw is as durable as the store was asked to be.
    #[inline]
    pub fn write<T>(&self, plan: impl FnOnce(&mut Batch) -> Result<T>) -> Result<T> {
        self.commit(Caller::User, plan)
    }

    pub(in crate::storage) fn commit<T>(
        &self,
        caller: Caller,
        plan: impl FnOnce(&mut Batch) -> Result<T>,
    ) -> Result<T> {
        let mut turn = self.enter(caller)?;
        let mut batch =
            turn.writer.begin(self.timeline.view(), turn.flight.now, self.config.compile);
        let outcome = batch.attempt(plan);
        self.config.tuning.at(if caller == Caller::Courier {
            Pause::Moved
        } else {
            Pause::Planned
        });
        self.conclude(turn, batch)?;
        outcome
    }

    /// As [`Engine::write`], for code that may take long: no reader waits for it. In exchange it
    /// fails if a document that it saw has expired by the time that it ends.
    pub fn transact<T, E: From<Error>>(
        &self,
        plan: impl FnOnce(&mut Batch) -> Result<T, E>,
    ) -> Result<T, E> {
        let Turn { planning, mut writer, flight } = self.enter(Caller::User)?;
        let mut batch = writer.begin(self.timeline.view(), flight.now, self.config.compile);
        drop(flight);
        let watch = Arc::new(Watch::new(Arc::clone(self.clock()), self.timeline.view()));
        batch.watch = Some(Arc::clone(&watch));
        let mut flight = None;
        let outcome = batch.attempt(|batch| {
            let value = plan(batch)?;
            self.check_process()?;
            let now = flight.insert(self.timeline.announce()).now;
            if watch.earliest() <= now {
                let message = "a document that the transaction read expired before its commit, so \
                               nothing was stored: run it again";
                return Err(Error::refused(Code::WRITE_CONFLICT, message).into());
            }
            Ok(value)
        });
        // `plan` may have forked.
        self.check_process()?;
        let flight = flight.unwrap_or_else(|| self.timeline.announce());
        self.config.tuning.at(Pause::Planned);
        self.conclude(Turn { planning, writer, flight }, batch)?;
        outcome
    }

    /// Moves parts around without changing what the store holds, so nothing is logged.
    pub(in crate::storage) fn rearrange(
        &self,
        change: impl FnOnce(&mut View, &mut Writer) -> Result<()>,
    ) -> Result<()> {
        let mut writer = self.writer.lock();
        self.check_log()?;
        self.await_durable(writer.logged_to)?;
        let mut view = View::clone(&self.timeline.view());
        change(&mut view, &mut writer)?;
        self.timeline.replace(view, writer.seq, None);
        Ok(())
    }

    fn enter(&self, caller: Caller) -> Result<Turn<'_>> {
        self.log()?;
        if caller == Caller::User {
            self.check_open()?;
            self.keep_pace()?;
        }
        let turn = self.announce(caller)?;
        if turn.flight.stepped_back_to.is_none() || caller == Caller::Courier {
            return Ok(turn);
        }
        drop(turn);
        self.enter_after_step_back(caller)
    }

    #[cold]
    fn enter_after_step_back(&self, caller: Caller) -> Result<Turn<'_>> {
        // Starting time again is one commit, which must not have a backlog to move.
        let cleared = self.clear_backlogs(caller);
        if self.config.consensus.is_some() && matches!(cleared, Ok(true)) {
            self.commit(Caller::Courier, Batch::expire_all_due)?;
            self.follow_clock()?;
            return self.announce(caller);
        }
        let mut turn = self.announce(caller)?;
        let Some(clock) = turn.flight.stepped_back_to else { return Ok(turn) };
        if !matches!(cleared, Ok(true)) {
            let mut turn = self.leave_doubted_time(turn)?;
            if turn.flight.stepped_back_to.is_some() {
                // So it keeps to the highest time seen, at which no new document may be judged.
                turn.writer.stores_nothing = cleared.err().filter(|_| caller == Caller::User);
                self.config.tuning.at(Pause::TimeHeld);
            }
            return Ok(turn);
        }
        self.restart_time(&mut turn.writer, turn.flight, clock)?;
        Ok(Turn { flight: self.timeline.announce(), ..turn })
    }

    /// Goes back from a highest time that is in doubt to the time that readers are shown. Nothing
    /// that is final lies between the two, so this needs no record and no delivery.
    #[cold]
    fn leave_doubted_time<'a>(&'a self, mut turn: Turn<'a>) -> Result<Turn<'a>> {
        let (highest, shown) = (turn.flight.now, self.time_to_show(turn.flight.now));
        if shown == highest {
            return Ok(turn);
        }
        self.rewind(&mut turn.writer, self.timeline.view(), highest, shown)?;
        Ok(Turn { flight: self.timeline.announce(), ..turn })
    }

    /// Says whether nothing is left to deliver. Maintenance may hold a lock that pacing needs, so
    /// it moves no more than one round.
    #[cold]
    fn clear_backlogs(&self, caller: Caller) -> Result<bool> {
        self.backlogs().into_iter().try_fold(true, |cleared, from| match caller {
            Caller::User => self.deliver_all(from).map(|()| cleared),
            _ => self.deliver(from, Errand::Unpaced).map(|more| cleared && !more),
        })
    }

    #[inline]
    fn announce(&self, caller: Caller) -> Result<Turn<'_>> {
        let planning = match &self.config.consensus {
            None => None,
            Some(consensus) => {
                let planning = self.planning.lock();
                if !consensus.leads() {
                    let message = "this member is not the primary: write to the one that is";
                    return Err(Error::refused(Code::NOT_WRITABLE_PRIMARY, message));
                }
                // Before the state is looked at, so that at worst a sound plan is taken for stale.
                Some((planning, consensus.version()))
            }
        };
        let mut writer = self.writer.lock();
        if caller == Caller::User {
            self.check_open()?;
        }
        // A transaction that panicked has left its own.
        writer.stores_nothing = None;
        Ok(Turn { planning, writer, flight: self.timeline.announce() })
    }

    /// After a step back of the clock: records what had expired, and then believes the clock, so
    /// that a time that was wrong does not kill later writes. What only a time in doubt had
    /// expired comes back.
    #[cold]
    fn restart_time(
        &self,
        writer: &mut Writer,
        flight: Flight<'_>,
        clock: UnixMillis,
    ) -> Result<()> {
        let mut batch = writer.begin(self.timeline.view(), flight.now, self.config.compile);
        batch.expire_all_due()?;
        // Every other commit waits for this one, so it may use the reserve.
        batch.staged.tally.grows = false;
        let view = self.log_batch(writer, batch)?;
        self.rewind(writer, view, flight.now, clock)
    }

    /// Publishes `view`, in which time goes on from `clock` instead of `highest`.
    pub(super) fn rewind(
        &self,
        writer: &mut Writer,
        view: Arc<View>,
        highest: UnixMillis,
        clock: UnixMillis,
    ) -> Result<()> {
        let mut view = Arc::unwrap_or_clone(view);
        let collections: Vec<_> = view.tables.keys().copied().collect();
        // The allowances for erasure were counted on the old clock, and must not grow by the step.
        let lost = self.witness.confirm(highest).since(clock);
        let shift = |since: &mut Option<UnixMillis>| *since = since.map(|since| since.minus(lost));
        for id in collections {
            view.edit(id, |table| table.parts.iter_mut().for_each(|p| shift(&mut p.expiry.since)))?;
        }
        shift(&mut writer.unflushed.deleted_since);
        shift(&mut writer.unflushed.first_write);
        self.await_durable(writer.logged_to)?;
        self.timeline.replace(view, writer.seq, Some(clock));
        tracing::warn!(step = ?highest.since(clock), "the clock stepped back");
        self.observe_clock();
        Ok(())
    }

    #[inline]
    fn conclude(&self, turn: Turn<'_>, batch: Batch) -> Result<()> {
        match &self.config.consensus {
            None => self.log_and_publish(turn.writer, turn.flight, batch),
            Some(consensus) => self.propose(&**consensus, turn, batch),
        }
    }

    pub(super) fn log_and_publish(
        &self,
        mut writer: MutexGuard<'_, Writer>,
        flight: Flight<'_>,
        batch: Batch,
    ) -> Result<()> {
        let Tally { drops, expired, .. } = batch.staged.tally;
        let view = self.log_batch(&mut writer, batch)?;
        let (seq, logged_to) = (writer.seq, writer.logged_to);
        if !self.timeline.is_current(&view) {
            // The next commit must be planned on the new view, so the lock is kept through the sync.
            self.await_durable(logged_to)?;
            self.timeline.replace(Arc::unwrap_or_clone(view), seq, None);
            if drops {
                self.note_stale_manifest();
            }
            self.maintenance.counters.expired_and_gone.add(expired);
            return Ok(());
        }
        drop(view);
        if self.config.durability == Durability::Sync {
            // Others plan and append meanwhile, and the next sync serves them all.
            drop(writer);
            self.await_durable(logged_to)?;
        }
        flight.land(seq);
        self.maintenance.counters.expired_and_gone.add(expired);
        Ok(())
    }

    fn log_batch(&self, writer: &mut Writer, mut batch: Batch) -> Result<Arc<View>> {
        let appended = match writer.refusal_of(&batch) {
            Some(refusal) => Err(refusal),
            None => (batch.bytes() > 0).then(|| self.append(&mut batch.staged, writer)).transpose(),
        };
        let logged_to = appended.as_ref().ok().copied().flatten();
        writer.logged_to = logged_to.or(writer.logged_to);
        self.maintenance.counters.log_bytes.add(logged_to.map_or(0, |_| batch.bytes() as u64));
        let view = writer.end(batch, logged_to.is_some());
        self.note_load(writer.unflushed.load);
        appended.map(|_| view)
    }

    fn append(&self, staged: &mut Staged, writer: &Writer) -> Result<ebbdb_wal::Position> {
        let (log, sync_follows) = (self.log()?, self.config.durability == Durability::Sync);
        let Tally { load, grows, .. } = staged.tally;
        let append =
            || log.append(&mut staged.record, sync_follows).map_err(|e| self.dir.explain(e));
        if grows {
            self.reserve.guard(writer.unflushed.kept, load, append)
        } else {
            self.reserve.lend(append)
        }
    }

    fn await_durable(&self, logged_to: Option<ebbdb_wal::Position>) -> Result<()> {
        match (self.config.durability, logged_to) {
            (Durability::Sync, Some(end)) => self.log()?.sync(end).map_err(|e| self.dir.explain(e)),
            _ => Ok(()),
        }
    }
}
