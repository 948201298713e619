//! The ordinary commit, in the order in which it happens.
//!
//! 1. [`begin_commit`](Committer::begin_commit) calls the throttle, takes the writer lock, and reads
//!    the clock. From then on the commit is pending in the timeline.
//! 2. The caller plans its change on a [`Batch`]. Each effect is applied at once, under a commit
//!    number that no reader has reached.
//! 3. [`log_batch`](Committer::log_batch) appends the effects to the log as one record. If that
//!    fails, they are undone.
//! 4. The writer lock is given up, and the commit waits for a sync. Other commits are planned and
//!    appended meanwhile, and one sync serves them all.
//! 5. The commit's number is published, and readers see all of its effects at once.
//!
//! With `Durability::Buffered` step 4 is left out, and the lock is given up after step 5. A commit
//! that makes a new view, by changing the catalog or as an `Expire`, keeps the lock through both.
//! Each batch has its own durability. Commits are published in order, so a buffered one waits for the
//! sync of an earlier one that has asked for it.

use super::batch::{Batch, CommitSummary};
use super::journal::Journal;
use super::turns::Turns;
use super::writer::{Unflushed, Writer};
use super::{clock_step, proposal};
use crate::Result;
use crate::storage::config::{Config, Durability};
use crate::storage::counters::Counters;
use crate::storage::fair_lock::{FairGuard, FairLock, Patience};
use crate::storage::health::Health;
use crate::storage::signal::{Bell, Signal};
use crate::storage::store_files::{HaltGuard, StoreFiles};
use crate::storage::tuning::Pause;
use crate::storage::view::{PendingCommit, Timeline, View};
use ebbdb_wal::LogPosition;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed, Ordering::SeqCst};

/// Makes every change to what a store holds, one at a time.
pub struct Committer {
    pub(super) config: Arc<Config>,
    pub(super) health: Arc<Health>,
    pub(super) files: Arc<StoreFiles>,
    pub(super) timeline: Arc<Timeline>,
    pub(super) journal: Arc<Journal>,
    pub(super) counters: Arc<Counters>,
    /// In a replica set, held from planning a commit until it is applied. Taken before `writer`.
    pub(super) planning: FairLock<()>,
    pub search_turns: Turns,
    /// The writer lock.
    writer: FairLock<Writer>,
    /// Copies of the writer's [`Unflushed::load`] and surcharge, for those who must not wait for its lock.
    load: AtomicU64,
    surcharge: AtomicU64,
    /// The surcharge of the memtables whose flush has not ended. Their log is still in the directory.
    frozen_surcharge: AtomicU64,
    flush_signal: Arc<Signal>,
    /// Whether a buffered commit has been logged since the syncer's last sync began.
    has_buffered: AtomicBool,
    /// Is woken when that becomes so.
    pub sync_signal: Arc<Signal>,
    /// Is woken when somebody may have to be told of expiry in a further collection.
    pub notify_signal: Arc<Signal>,
    /// Rings when a commit is published that a change stream or a tailable cursor may be waiting for.
    pub arrivals: Bell,
}

/// Holds a writer back until maintenance has caught up. Maintenance lies above this module, so it
/// comes down as a callback. It may flush or merge, so no lock may be held when it is called.
pub type ThrottleFn<'a> = &'a dyn Fn() -> Result<()>;

/// Who wants a commit.
#[derive(Clone, Copy)]
pub enum Caller<'a> {
    /// It is throttled, and is refused once the store is closing.
    User(ThrottleFn<'a>, Patience<'a>),
    /// It may hold maintenance's locks, so it is never throttled. It goes on while the store closes.
    Maintenance,
}

impl Caller<'_> {
    #[inline]
    pub(super) fn lock<T>(self, lock: &FairLock<T>) -> Result<FairGuard<'_, T>> {
        lock.lock_patiently(if let Self::User(_, patience) = self { patience } else { None })
    }
}

/// The writer lock.
pub(super) struct WriterGuard<'a> {
    /// First, so that a store with a broken invariant halts before the next writer gets the lock.
    pub halt: HaltGuard<'a>,
    writer: FairGuard<'a, Writer>,
}

/// The right to plan one commit.
pub(super) struct CommitGuard<'a> {
    /// `None` unless the store is a member of a replica set.
    pub planning: Option<proposal::PlanningGuard<'a>>,
    pub writer: WriterGuard<'a>,
    pub pending: PendingCommit<'a>,
}

impl Committer {
    /// `writer` has replayed the log.
    pub fn new(
        config: Arc<Config>,
        health: Arc<Health>,
        files: Arc<StoreFiles>,
        timeline: Arc<Timeline>,
        counters: Arc<Counters>,
        writer: Writer,
    ) -> Self {
        let journal = Arc::clone(&writer.journal);
        let (unflushed, writer) = (writer.unflushed, FairLock::new(writer));
        let (planning, load, flush_signal, notify_signal, arrivals) = Default::default();
        let committer = Self {
            config,
            health,
            files,
            timeline,
            journal,
            counters,
            planning,
            search_turns: Turns::default(),
            writer,
            load,
            surcharge: 0.into(),
            frozen_surcharge: 0.into(),
            flush_signal,
            has_buffered: false.into(),
            sync_signal: Arc::default(),
            notify_signal,
            arrivals,
        };
        committer.note_load(&unflushed);
        committer
    }

    /// Makes one commit of what `plan` does, or none if it fails.
    ///
    /// Either way it returns only when all that `plan` saw is as durable as the batch asks.
    #[inline]
    pub fn commit<T>(
        &self,
        caller: Caller<'_>,
        plan: impl FnOnce(&mut Batch) -> Result<T>,
    ) -> Result<T> {
        let guard = self.begin_commit(caller)?;
        self.plan_and_finish(guard, Pause::Planned, plan)
    }

    pub(super) fn begin_commit(&self, caller: Caller<'_>) -> Result<CommitGuard<'_>> {
        self.files.log()?;
        let guard = loop {
            let Caller::User(throttle, _) = caller else { break self.lock_and_read_clock(caller)? };
            self.health.check_open()?;
            throttle()?;
            let had_room = !self.is_overfull();
            let guard = self.lock_and_read_clock(caller)?;
            // Many writers may have passed the throttle together, and each would add its commit.
            if !(had_room && self.is_overfull()) {
                break guard;
            }
        };
        if guard.pending.stepped_back_to.is_none() {
            return Ok(guard);
        }
        drop(guard);
        clock_step::restart_time_and_lock(self, caller)
    }

    #[inline]
    pub(super) fn lock_and_read_clock(&self, caller: Caller<'_>) -> Result<CommitGuard<'_>> {
        let planning = proposal::lock_planning(self, caller)?;
        let writer = caller.lock(&self.writer)?;
        let mut writer = WriterGuard { writer, halt: self.files.halt_guard() };
        if let Caller::User(..) = caller {
            // The store may have begun to close while this waited for the lock.
            self.health.check_open()?;
        }
        // A transaction that panicked may have left this set.
        writer.refuse_growth = None;
        Ok(CommitGuard { planning, writer, pending: self.timeline.begin_pending() })
    }

    #[inline]
    pub(super) fn lock_writer(&self) -> WriterGuard<'_> {
        WriterGuard { writer: self.writer.lock(), halt: self.files.halt_guard() }
    }

    #[inline]
    pub(super) fn plan_and_finish<T>(
        &self,
        mut guard: CommitGuard<'_>,
        pause: Pause,
        plan: impl FnOnce(&mut Batch) -> Result<T>,
    ) -> Result<T> {
        let mut batch = guard.writer.begin(self.timeline.view(), guard.pending.now);
        let outcome = batch.attempt(|batch| {
            let value = plan(batch)?;
            batch.keep_to_limits(&self.config.tuning)?;
            batch.store_events(&self.config).map(|()| value)
        });
        self.config.tuning.pause_at(pause);
        // Even if `plan` failed, since its error may tell of a commit that is not durable yet.
        self.finish_commit(guard, batch)?;
        outcome
    }

    #[inline]
    pub(super) fn finish_commit(&self, guard: CommitGuard<'_>, batch: Batch) -> Result<()> {
        match guard.planning {
            None => self.log_and_publish(guard.writer, guard.pending, batch),
            Some(planning) => proposal::propose(self, planning, guard.writer, guard.pending, batch),
        }
    }

    pub(super) fn log_and_publish(
        &self,
        mut writer: WriterGuard<'_>,
        pending: PendingCommit<'_>,
        batch: Batch,
    ) -> Result<()> {
        let _halt = self.files.halt_guard();
        let CommitSummary { expired, evicted, is_awaited, wakes_notifier, .. } =
            batch.state.summary;
        let (now, durability) = (batch.state.witnessed, batch.durability);
        let view = self.log_batch(&mut writer, batch)?;
        let (seq, logged_to, needed) =
            (writer.seq, writer.logged_to, writer.needs_durable(durability));
        if self.timeline.is_current(&view) {
            // The commit has changed only memtables and dead sets, as writes of documents do.
            drop(view);
            if let Some(end) = needed {
                drop(writer);
                self.files.sync_through(end)?;
            }
            pending.publish(seq);
        } else {
            // The next commit must be planned on the new view, so the lock is kept through the sync.
            needed.map_or(Ok(()), |end| self.files.sync_through(end))?;
            let live = self.files.live();
            let drops = logged_to.is_some_and(|end| writer.hand_over_dropped(live, end.file, now));
            self.timeline.replace(Arc::unwrap_or_clone(view), seq);
            if drops {
                live.note_stale_manifest();
            }
        }
        self.counters.expired_and_gone.add(expired);
        self.counters.evicted.add(evicted);
        if is_awaited {
            self.arrivals.ring();
        }
        if wakes_notifier {
            self.notify_signal.wake();
        }
        Ok(())
    }

    /// Appends `batch` to the log unless it is empty, or else undoes it. Gives its view.
    pub(super) fn log_batch(&self, writer: &mut Writer, mut batch: Batch) -> Result<Arc<View>> {
        let appended = match writer.refusal_of(&batch) {
            Some(refusal) => Err(refusal),
            None => (batch.bytes() > 0).then(|| self.append(&mut batch, writer)).transpose(),
        };
        let view = match appended {
            Ok(Some(end)) => {
                writer.logged_to = Some(end);
                self.counters.log_bytes.add(batch.bytes() as u64);
                if batch.durability == Durability::Sync {
                    writer.synced_commits_end = Some(end);
                } else if !self.has_buffered() {
                    self.has_buffered.store(true, SeqCst);
                    self.sync_signal.wake();
                }
                writer.keep(batch)
            }
            Ok(None) | Err(_) => writer.undo(batch),
        };
        self.note_load(&writer.unflushed);
        appended.map(|_| view)
    }

    fn append(
        &self,
        Batch { state, durability, .. }: &mut Batch,
        writer: &Writer,
    ) -> Result<LogPosition> {
        let (log, sync_follows) = (self.files.log()?, *durability == Durability::Sync);
        let CommitSummary { load, key_load, grows, .. } = state.summary;
        let append =
            || log.append(&mut state.record, sync_follows).map_err(|e| self.files.dir().explain(e));
        if grows {
            self.files.reserve().with_reserve_kept(
                writer.unflushed.committed,
                load - key_load,
                append,
            )
        } else {
            self.files.reserve().lend(append)
        }
    }

    /// Comes before a new view publishes every commit so far.
    pub(super) fn await_durable(&self, writer: &Writer) -> Result<()> {
        writer
            .needs_durable(self.config.durability)
            .map_or(Ok(()), |end| self.files.sync_through(end))
    }

    /// Called under the writer lock whenever the memtables' load changes.
    #[inline]
    pub(super) fn note_load(&self, unflushed: &Unflushed) {
        let full = self.config.tuning.memtable_bytes;
        if self.charge() < full && unflushed.charge() >= full {
            self.flush_signal.wake();
        }
        self.load.store(unflushed.load, Relaxed);
        self.surcharge.store(unflushed.surcharge, Relaxed);
    }
}

/// What maintenance asks of the committer, besides commits.
impl Committer {
    /// Publishes a view whose parts `change` has moved around. What the store holds stays the same,
    /// so nothing is logged.
    pub fn replace_view(&self, change: impl FnOnce(&mut View) -> Result<()>) -> Result<()> {
        self.replace_view_locked(&mut self.lock_writer(), change)
    }

    /// As [`Committer::replace_view`], for a `change` that freezes the memtables and starts a new
    /// log file. The count of what is unflushed starts again.
    pub fn freeze_with(&self, change: impl FnOnce(&mut View) -> Result<()>) -> Result<()> {
        let mut writer = self.lock_writer();
        self.replace_view_locked(&mut writer, change)?;
        self.frozen_surcharge.fetch_add(std::mem::take(&mut writer.unflushed).surcharge, Relaxed);
        self.note_load(&writer.unflushed);
        Ok(())
    }

    /// The log of the frozen memtables has been removed.
    pub fn note_flushed(&self) {
        self.frozen_surcharge.store(0, Relaxed);
    }

    fn replace_view_locked(
        &self,
        writer: &mut Writer,
        change: impl FnOnce(&mut View) -> Result<()>,
    ) -> Result<()> {
        self.files.check_writable()?;
        self.await_durable(writer)?;
        let mut view = View::clone(&self.timeline.view());
        change(&mut view)?;
        self.timeline.replace(view, writer.seq);
        Ok(())
    }

    /// Waits for the writer lock.
    pub fn unflushed(&self) -> Unflushed {
        self.writer.lock().unflushed
    }

    /// The memory that the memtables take, frozen ones aside. It waits for nothing.
    pub fn load(&self) -> u64 {
        self.load.load(Relaxed)
    }

    /// See [`Unflushed::charge`]. It waits for nothing.
    #[inline]
    pub fn charge(&self) -> u64 {
        self.load() + self.surcharge.load(Relaxed)
    }

    /// Whether writers must wait for a flush.
    #[inline]
    pub fn is_overfull(&self) -> bool {
        self.charge() + self.frozen_surcharge.load(Relaxed) >= 2 * self.config.tuning.memtable_bytes
    }

    #[inline]
    pub fn has_buffered(&self) -> bool {
        self.has_buffered.load(SeqCst)
    }

    /// Makes every buffered commit so far durable.
    pub fn sync_buffered(&self) -> Result<()> {
        self.has_buffered.store(false, SeqCst);
        self.files.sync()
    }

    pub fn is_open_for_writing(&self) -> bool {
        self.health.check_open().and_then(|()| self.files.check_writable()).is_ok()
    }

    /// Is woken when the memtables become full.
    pub fn flush_signal(&self) -> &Arc<Signal> {
        &self.flush_signal
    }

    /// Runs `work` while no commit is being planned.
    pub fn while_idle<T>(&self, work: impl FnOnce() -> T) -> T {
        let _writer = self.writer.lock();
        work()
    }
}

impl Deref for WriterGuard<'_> {
    type Target = Writer;

    fn deref(&self) -> &Writer {
        &self.writer
    }
}

impl DerefMut for WriterGuard<'_> {
    fn deref_mut(&mut self) -> &mut Writer {
        &mut self.writer
    }
}
