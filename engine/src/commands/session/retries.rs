//! Making a write once, however often a driver tries it. It is one commit with its receipt, or if it
//! is a list of statements that shares no commit with others, any number of `parts`.

use super::{TxnId, receipt};
use crate::commands::{CommandKind, Request, Setting, concern, execute};
use crate::error::{Code, Error, Result};
use crate::operations::write::without_lock;
use crate::operations::{Access, LockedBatch, Within};
use crate::storage::{Batch, COMMIT_BYTES};
use bson::{RawDocument, RawDocumentBuf};
use ebbdb_index::{Number, field};
use std::cell::{OnceCell, RefCell};
use std::sync::Arc;

/// Whether a write may change any number of documents. It may then need several commits, so it can
/// neither be retried nor share a commit with others.
pub fn may_touch_many(command: &RawDocument) -> bool {
    let statements = |name| {
        let all = field(command, name).and_then(|all| all.as_array()).unwrap_or_default();
        all.filter_map(|(_, statement)| statement.as_document())
    };
    let is_multi = |statement| field(statement, "multi").and_then(|it| it.as_bool()) == Some(true);
    let is_unlimited = |statement| {
        let limit = field(statement, "limit").and_then(|limit| limit.as_number());
        limit.is_some_and(|limit| limit.compare(Number::Int(0)).is_eq())
    };
    statements("updates").chain(statements("ops")).any(is_multi)
        || statements("deletes").any(is_unlimited)
}

fn has_several_statements(command: &RawDocument) -> bool {
    let mut lists = ["documents", "updates", "deletes", "ops"].into_iter();
    lists.any(|name| field(command, name).and_then(|all| all.as_array()?.nth(1)).is_some())
}

/// Runs `request` in commits of its own.
pub(in crate::commands) fn run(request: &Request, id: TxnId) -> Result<RawDocumentBuf> {
    let name = request.command.name();
    if request.command.kind != CommandKind::DocumentWrite {
        let message = format!("`{name}` is no write that can be retried: leave out `txnNumber`");
        return Err(Error::refused(Code(50768), message));
    }
    if may_touch_many(request.document) {
        let message = "a write of many documents cannot be retried: leave out `txnNumber`";
        return Err(Error::refused(Code::INVALID_OPTIONS, message));
    }
    let reply = make_once(request, id)?;
    if concern::check(request)? {
        concern::sync(request.store)?;
    }
    Ok(reply)
}

fn make_once(request: &Request, id: TxnId) -> Result<RawDocumentBuf> {
    let access = request.access_in_time();
    let under_lock = |within: fn(&dyn LockedBatch) -> Within| {
        access.write(|batch| {
            batch.require_consensus();
            once(batch, request, Some(id), |batch| execute_in(batch, request, within))
        })
    };
    if has_several_statements(request.document) {
        return match execute(&request.within(request.access, Setting::InParts(id))) {
            // An earlier attempt has made it in a shared commit, whose receipt has the reply.
            Err(failure) if failure.is_long_write() => under_lock(|batch| Within::Shared(batch)),
            outcome => outcome,
        };
    }
    match under_lock(|batch| Within::Shared(batch)) {
        Err(failure) if failure.is_long_write() => {}
        outcome => return outcome,
    }
    let reply = OnceCell::new();
    let work = |access: Access| execute(&request.within(access, Setting::SharedCommit));
    without_lock(access, work, |open, own_reply| {
        let stored = access.write(|batch| {
            once(batch, request, Some(id), |batch| {
                batch.note_deadline(open.earliest_deadline());
                open.commit_into(batch).map(|()| own_reply.clone())
            })
        });
        stored.map(|stored| _ = reply.set(stored))
    })?;
    reply.into_inner().map_or_else(|| under_lock(|batch| Within::Locked(batch)), Ok)
}

/// Runs `request` as part of `batch`. If it fails, the batch is as it was.
pub(in crate::commands) fn run_shared(
    batch: &mut Batch,
    request: &Request,
    id: Option<TxnId>,
) -> Result<RawDocumentBuf> {
    once(batch, request, id, |batch| execute_in(batch, request, |batch| Within::Shared(batch)))
}

fn execute_in(
    batch: &mut Batch,
    request: &Request,
    within: fn(&dyn LockedBatch) -> Within,
) -> Result<RawDocumentBuf> {
    if request.document.as_bytes().len() > COMMIT_BYTES && has_several_statements(request.document)
    {
        return Err(Error::long_write());
    }
    let locked = RefCell::new(batch);
    let access = Access { transaction: Some(within(&locked)), ..request.access };
    execute(&request.within(access, Setting::SharedCommit))
}

/// Adds `write` and its receipt to `batch`, or gives the reply of the attempt that made it before.
fn once(
    batch: &mut Batch,
    request: &Request,
    id: Option<TxnId>,
    write: impl FnOnce(&mut Batch) -> Result<RawDocumentBuf>,
) -> Result<RawDocumentBuf> {
    let (Some(id), engine) = (id, request.store.engine()) else { return batch.attempt(write) };
    match receipt::earlier_reply(&batch.snapshot(), id) {
        Ok(None) => {}
        Ok(Some(reply)) => return Ok(reply),
        Err(failure) => {
            let goes_on = has_several_statements(request.document)
                && receipt::progress(&batch.snapshot(), id)?.is_some();
            return Err(if goes_on { Error::long_write() } else { failure });
        }
    }
    batch.attempt(|batch| {
        let tracking = batch.track_deadlines(Arc::clone(engine.clock()));
        let reply = write(batch);
        let (earliest, reply) = (batch.earliest_deadlines(tracking), reply?);
        // An error's text may quote any document that the search has passed.
        let deadline = if receipt::has_errors(&reply) { earliest.seen } else { earliest.touched };
        receipt::keep(engine, batch, id, &reply, deadline).map(|()| reply)
    })
}
