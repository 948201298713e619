//! The ways to reach stored documents: through the engine, or through a transaction.

use super::TimeLimit;
use crate::error::{Code, Error, Result};
use crate::storage::{Batch, Durability, Engine, Namespace, OpenTransaction, Patience, Snapshot};
use parking_lot::Mutex;
use std::cell::{RefCell, RefMut};
use std::path::PathBuf;
use std::sync::Arc;

/// A collection, which need not exist, and the way to it.
#[derive(Clone, Copy)]
pub(crate) struct Target<'a> {
    pub access: Access<'a>,
    pub namespace: &'a Namespace,
}

impl Target<'_> {
    /// As [`Access::write`], for a change to the collection's definition. That records the expiry of
    /// all that is due in one commit, so a backlog of deliveries is worked off first.
    pub fn redefine<T>(self, change: impl FnOnce(&mut Batch) -> Result<T>) -> Result<T> {
        self.deliver_backlog()?;
        self.access.write(change)
    }

    pub fn deliver_backlog(self) -> Result<()> {
        let Access { engine, transaction, .. } = self.access;
        if transaction.is_none() && !engine.is_read_only() {
            refuse_inside_transaction(engine)?;
            engine.health.check_open()?;
            engine.maintenance.sweeper.deliver_backlog(self.namespace);
        }
        Ok(())
    }
}

/// The batch of a transaction that holds the writer lock, which all of its handles share.
///
/// As a trait object it hides the lifetime of the `&mut`, which the public handles would show.
pub(crate) trait LockedBatch {
    fn batch(&self) -> RefMut<'_, Batch>;
}

impl LockedBatch for RefCell<&mut Batch> {
    fn batch(&self) -> RefMut<'_, Batch> {
        RefMut::map(self.borrow_mut(), |batch| &mut **batch)
    }
}

/// The kinds of transaction.
#[derive(Clone, Copy)]
pub(crate) enum Within<'a> {
    /// A closure under the writer lock.
    Locked(&'a dyn LockedBatch),
    /// The same, of a commit that a command shares with others or with its receipt. The command can
    /// be taken out of it again, and run by itself.
    Shared(&'a dyn LockedBatch),
    /// One that holds no lock, and is checked at its commit.
    Open(&'a Mutex<OpenTransaction>),
}

#[derive(Clone, Copy)]
pub(crate) struct Access<'a> {
    pub engine: &'a Arc<Engine>,
    pub transaction: Option<Within<'a>>,
    /// How long a write may wait for other writers.
    pub time_limit: Option<&'a TimeLimit>,
    pub durability: Durability,
}

impl<'a> Access<'a> {
    pub fn direct(engine: &'a Arc<Engine>) -> Self {
        Self { engine, transaction: None, time_limit: None, durability: engine.config.durability }
    }

    /// `look` may run more than once, so it must change nothing outside itself.
    pub fn read<T>(self, mut look: impl FnMut(&Snapshot) -> Result<T>) -> Result<T> {
        if self.transaction.is_none() {
            return self.engine.read(look);
        }
        let outcome = look(&self.snapshot_in_transaction()?);
        self.confirm().and(outcome)
    }

    /// All of `change` takes effect, or none.
    pub fn write<T>(self, change: impl FnOnce(&mut Batch) -> Result<T>) -> Result<T> {
        match self.transaction {
            Some(Within::Locked(locked) | Within::Shared(locked)) => locked.batch().attempt(change),
            Some(Within::Open(open)) => open.lock().step(change),
            None => {
                refuse_inside_transaction(self.engine)?;
                let change = |batch: &mut Batch| {
                    batch.durability = self.durability;
                    change(batch)
                };
                self.patiently(|patience| self.engine.write_within(patience, change))
            }
        }
    }

    /// Gives `wait` the patience that the time limit allows.
    #[inline]
    pub fn patiently<T>(self, wait: impl FnOnce(Patience) -> T) -> T {
        match self.time_limit.filter(|limit| limit.is_set()) {
            Some(limit) => wait(Some(&|| limit.check())),
            None => wait(None),
        }
    }

    /// A snapshot to keep during a long write. What it shows must be checked again in the write.
    pub fn snapshot_for_long_write(self) -> Result<Snapshot> {
        if self.transaction.is_none() {
            return self.engine.snapshot_ignoring_clock();
        }
        self.write(|batch| Ok(batch.snapshot_with_hidden().unwrap_or_else(|| batch.snapshot())))
    }

    #[inline(never)]
    fn snapshot_in_transaction(self) -> Result<Snapshot> {
        self.write(|batch| Ok(batch.snapshot()))
    }

    /// Fails if this is an open transaction that must not show what it has read.
    pub fn confirm(self) -> Result<()> {
        match self.transaction {
            Some(Within::Open(open)) => open.lock().confirm(),
            _ => Ok(()),
        }
    }
}

thread_local! {
    /// The directories of the stores whose writer lock this thread holds while it runs a user's code.
    static TRANSACTING: RefCell<Vec<PathBuf>> = const { RefCell::new(Vec::new()) };
}

/// A write through an ordinary handle would wait for ever for the lock that its own thread holds.
pub(crate) fn refuse_inside_transaction(engine: &Engine) -> Result<()> {
    refuse_inside_transaction_on(|| engine.config.vfs.path(""))
}

/// The same by the store's directory, since the handle may be another `Store`'s.
pub(crate) fn refuse_inside_transaction_on(dir: impl Fn() -> PathBuf) -> Result<()> {
    let real = |dir: PathBuf| dir.canonicalize().unwrap_or(dir);
    let is_own = |held: &PathBuf| real(held.clone()) == real(dir());
    // While the thread is ending the list is gone, and so is any transaction.
    if TRANSACTING.try_with(|held| held.borrow().iter().any(is_own)) != Ok(true) {
        return Ok(());
    }
    Err(Error::refused(
        Code::ILLEGAL_OPERATION,
        "this thread has a transaction open on the store: write through \
         `tx.collection(&collection)`, and do anything else after the transaction ends",
    ))
}

/// Marks the thread as inside a transaction until it is dropped, by a panic too.
pub(crate) struct Transacting;

impl Transacting {
    pub fn enter(dir: PathBuf) -> Self {
        let _ = TRANSACTING.try_with(|held| held.borrow_mut().push(dir));
        Self
    }
}

impl Drop for Transacting {
    fn drop(&mut self) {
        let _ = TRANSACTING.try_with(|held| held.borrow_mut().pop());
    }
}

/// Runs `body` on one batch, and commits it if `body` succeeds.
pub(crate) fn transact<T, E: From<Error>>(
    engine: &Engine,
    body: impl FnOnce(&dyn LockedBatch) -> Result<T, E>,
) -> Result<T, E> {
    refuse_inside_transaction(engine)?;
    let _inside = Transacting::enter(engine.config.vfs.path(""));
    engine.transact(|batch| body(&RefCell::new(batch)))
}
