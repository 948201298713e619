//! A session's transaction, as the drivers' specification has it.
//!
//! Any command that fails in it aborts it. A driver runs it again on the codes `WriteConflict` and
//! `NoSuchTransaction`, so those must mean that nothing of it was stored, or ever will be.

use super::table::{LIFETIME, State, Transaction};
use super::{TxnId, receipt};
use crate::commands::reply::Reply;
use crate::commands::{Request, Setting, execute, transaction};
use crate::error::{Code, Error, Result};
use crate::open_store::OpenStore;
use crate::operations::{Access, Within};
use crate::storage::{OpenTransaction, UnixMillis};
use bson::{RawDocument, RawDocumentBuf};
use ebbdb_index::field;

fn no_such_transaction(cause: &str) -> Error {
    let message = format!("the transaction has stored nothing, because {cause}: run it again");
    Error::refused(Code::NO_SUCH_TRANSACTION, message)
}

fn forgotten() -> Error {
    let limit = LIFETIME.as_secs();
    no_such_transaction(&format!(
        "it took over {limit} s, or was not begun in this run of this server"
    ))
}

fn has_ended(state: &State) -> Error {
    match state {
        State::Aborted(cause) => no_such_transaction(cause),
        _ => Error::refused(Code::TRANSACTION_COMMITTED, "the transaction has been committed"),
    }
}

/// Runs a command that has `autocommit: false`.
pub(in crate::commands) fn run(
    request: &Request,
    id: TxnId,
    starts: bool,
) -> Result<RawDocumentBuf> {
    let Request { store, command, .. } = *request;
    let ends = matches!(command.name(), "commitTransaction" | "abortTransaction");
    if ends && !starts {
        return execute(&request.within(request.access, Setting::Session(id)));
    }
    transaction::admit_to_session(request, starts)
        .inspect_err(|_| abort_for_refused(store, request.document))?;
    let found = if starts {
        let open = store.engine().begin_transaction()?;
        store.sessions().start(id, open, store.steady_now().into())?
    } else {
        store.sessions().get(id)?.ok_or_else(forgotten)?
    };
    with_state(request.store, &found, |state| {
        let State::Open(open) = state else { return Err(has_ended(state)) };
        let access = Access { transaction: Some(Within::Open(open)), ..request.access };
        let outcome = execute(&request.within(access, Setting::Session(id)));
        // A conflict must reach the driver as the command's error, and not as a statement's.
        let outcome = access.confirm().and(outcome);
        let has_failed = |reply: &RawDocumentBuf| {
            field(reply, "writeErrors").is_some() || reply.get_i32("nErrors").is_ok_and(|n| n > 0)
        };
        if outcome.as_ref().map_or(true, has_failed) {
            *state = State::Aborted(format!("a `{}` in it failed", command.name()));
        }
        outcome
    })
}

/// Aborts the transaction of a command that was refused before it could run, if it has one.
pub(in crate::commands) fn abort_for_refused(store: &OpenStore, command: &RawDocument) {
    let found = TxnId::of_step(command).and_then(|id| store.sessions().get(id).ok()?);
    let Some(found) = found else { return };
    with_state(store, &found, |state| {
        if matches!(state, State::Open(_)) {
            *state = State::Aborted("a command in it was refused".into());
        }
    });
}

/// Keeps the time limit before `work`, and closes the transaction's cursors once it has ended.
fn with_state<T>(store: &OpenStore, found: &Transaction, work: impl FnOnce(&mut State) -> T) -> T {
    found.with_state(|state| {
        let was_open = matches!(state, State::Open(_));
        if was_open && found.ends_at <= store.steady_now().into() {
            *state = State::Aborted(format!("it took over {} s", LIFETIME.as_secs()));
        }
        let outcome = work(state);
        if was_open && !matches!(state, State::Open(_)) {
            store.cursors().end_transaction(found.id);
        }
        outcome
    })
}

fn own_transaction(request: &Request) -> Result<TxnId> {
    request.require_admin()?;
    request.setting.transaction().ok_or_else(|| {
        let name = request.command.name();
        let message = format!("`{name}` needs an `lsid`, a `txnNumber` and `autocommit: false`");
        Error::refused(Code::INVALID_OPTIONS, message)
    })
}

pub(in crate::commands) fn abort(request: &Request) -> Result<Reply> {
    let found = request.store.sessions().get(own_transaction(request)?)?.ok_or_else(forgotten)?;
    with_state(request.store, &found, |state| match state {
        State::Open(_) => {
            *state = State::Aborted("it was aborted".into());
            Ok(Reply::new())
        }
        _ => Err(has_ended(state)),
    })
}

pub(in crate::commands) fn commit(request: &Request) -> Result<Reply> {
    let id = own_transaction(request)?;
    let Some(found) = request.store.sessions().get(id)? else {
        return find_receipt(request, id).map(|()| Reply::new());
    };
    with_state(request.store, &found, |state| {
        let outcome = match state {
            State::Open(open) => store(request, id, open.get_mut()),
            State::Unknown => find_receipt(request, id),
            State::Committed => Ok(()),
            State::Aborted(cause) => return Err(no_such_transaction(cause)),
        };
        *state = match &outcome {
            Ok(()) => State::Committed,
            Err(failure) if failure.code() == Code::WRITE_CONFLICT => {
                State::Aborted("its commit met a conflict".into())
            }
            Err(_) => State::Unknown,
        };
        outcome.map(|()| Reply::new())
    })
}

fn store(request: &Request, id: TxnId, open: &mut OpenTransaction) -> Result<()> {
    if !open.has_writes() {
        return open.confirm();
    }
    open.catch_up()?;
    request.access_in_time().write(|batch| {
        if receipt::earlier_reply(&batch.snapshot(), id)?.is_some() {
            let message = "the session has used this `txnNumber` before: use a higher one";
            return Err(Error::refused(Code::TRANSACTION_TOO_OLD, message));
        }
        open.commit_into(batch)?;
        receipt::keep(request.store.engine(), batch, id, &Reply::new().finish(), UnixMillis::NEVER)
    })
}

/// Succeeds if the transaction has been committed, in this run or another, on any member.
fn find_receipt(request: &Request, id: TxnId) -> Result<()> {
    let reply = request.access_in_time().write(|batch| {
        // Otherwise a member that has been deposed could deny a commit that the next primary has made.
        batch.require_consensus();
        receipt::earlier_reply(&batch.snapshot(), id)
    })?;
    reply.map(drop).ok_or_else(forgotten)
}
