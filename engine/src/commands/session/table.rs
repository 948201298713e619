//! Each session's latest transaction, while that is open or has just ended.

use super::{SessionId, TxnId, too_old};
use crate::error::{Code, Error, Result};
use crate::storage::{OpenTransaction, UnixMillis};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

/// A transaction that is still open after this long is aborted, as in MongoDB.
pub(super) const LIFETIME: Duration = Duration::from_secs(60);

/// Past this number those that have ended are forgotten, and then new ones are refused.
const MAX_TRANSACTIONS: usize = 100_000;

#[derive(Default)]
pub(crate) struct SessionTable(Mutex<HashMap<SessionId, Arc<Transaction>>>);

pub(super) struct Transaction {
    pub id: TxnId,
    pub ends_at: UnixMillis,
    /// Each command holds this throughout, so they run one at a time.
    state: Mutex<State>,
    is_open: AtomicBool,
}

pub(super) enum State {
    Open(Box<Mutex<OpenTransaction>>),
    Committed,
    /// With the reason.
    Aborted(String),
    /// Its commit has failed in a way that leaves the outcome open. Only its receipt can tell.
    Unknown,
}

impl Transaction {
    pub fn with_state<T>(&self, work: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let outcome = work(&mut state);
        self.is_open.store(matches!(*state, State::Open(_)), SeqCst);
        outcome
    }
}

impl SessionTable {
    /// Enters a new transaction. An earlier one of its session is given up.
    pub(super) fn start(
        &self,
        id: TxnId,
        open: OpenTransaction,
        now: UnixMillis,
    ) -> Result<Arc<Transaction>> {
        let mut all = self.0.lock();
        if latest(&all, id)?.is_some() {
            let message =
                "the session has begun this transaction already: use a higher `txnNumber`";
            return Err(Error::refused(Code::CONFLICTING_OPERATION_IN_PROGRESS, message));
        }
        if all.len() >= MAX_TRANSACTIONS {
            all.retain(|_, transaction| transaction.is_open.load(SeqCst));
        }
        if all.len() >= MAX_TRANSACTIONS {
            let message = format!("{MAX_TRANSACTIONS} transactions are open: commit or abort some");
            return Err(Error::refused(Code::OPERATION_FAILED, message));
        }
        let (state, is_open) = (State::Open(Box::new(open.into())).into(), true.into());
        let transaction = Arc::new(Transaction { id, ends_at: now.plus(LIFETIME), state, is_open });
        let _earlier = all.insert(id.session, Arc::clone(&transaction));
        drop(all);
        Ok(transaction)
    }

    /// `None` if it was never begun here, or has been forgotten.
    pub(super) fn get(&self, id: TxnId) -> Result<Option<Arc<Transaction>>> {
        latest(&self.0.lock(), id).map(|found| found.cloned())
    }

    /// Gives up the transactions of these sessions.
    pub(in crate::commands) fn end(&self, sessions: impl Iterator<Item = SessionId>) {
        let latest = sessions.filter_map(|session| self.0.lock().get(&session).cloned());
        latest.for_each(|transaction| self.forget(&transaction));
    }

    /// Gives up the transactions whose time is over. One that has ended is remembered as long again.
    pub(crate) fn end_overdue(&self, now: UnixMillis) {
        let is_overdue = |it: &Transaction| {
            now >= if it.is_open.load(SeqCst) { it.ends_at } else { it.ends_at.plus(LIFETIME) }
        };
        let overdue: Vec<_> = self.0.lock().values().filter(|it| is_overdue(it)).cloned().collect();
        overdue.iter().for_each(|transaction| self.forget(transaction));
    }

    /// Leaves one in which a command is running. That may be its commit, and a repeated commit must
    /// then wait for it, rather than find no receipt and deny it.
    fn forget(&self, transaction: &Transaction) {
        let Some(mut state) = transaction.state.try_lock() else { return };
        if matches!(*state, State::Open(_)) {
            *state = State::Aborted("its session or its time was over".into());
        }
        let (mut all, session) = (self.0.lock(), transaction.id.session);
        if all.get(&session).is_some_and(|latest| latest.id == transaction.id) {
            all.remove(&session);
        }
    }
}

fn latest(
    all: &HashMap<SessionId, Arc<Transaction>>,
    id: TxnId,
) -> Result<Option<&Arc<Transaction>>> {
    match all.get(&id.session) {
        Some(latest) if latest.id.number > id.number => Err(too_old()),
        latest => Ok(latest.filter(|latest| latest.id == id)),
    }
}
