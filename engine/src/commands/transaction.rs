//! How commands differ inside a transaction.

use super::reply::Reply;
use super::session::Numbered;
use super::{CommandKind, Request, cursors};
use crate::error::{Code, Error, Result};
use crate::operations::cursor::{Demand, Results};
use ebbdb_index::{DocumentBuilder, MAX_DOCUMENT_BYTES, Value};

/// Refuses what cannot be part of a program's transaction.
pub(super) fn admit(request: &Request) -> Result<()> {
    if Numbered::of(request.arguments)?.is_some() {
        let message = "the command is in a transaction already: leave out `txnNumber`";
        return Err(Error::refused(Code::INVALID_OPTIONS, message));
    }
    admit_to_one_commit(request)
}

/// Refuses what cannot be part of a driver's transaction, which the command `starts` or not.
pub(super) fn admit_to_session(request: &Request, starts: bool) -> Result<()> {
    let concern = request.arguments.document("readConcern")?;
    let level = concern.and_then(|concern| concern.get_str("level").ok());
    if concern.is_some() && !starts || matches!(level, Some("available" | "linearizable")) {
        let message = "only the first command of a transaction has a `readConcern`, and that is \
                       `local`, `majority` or `snapshot`";
        return Err(Error::refused(Code::INVALID_OPTIONS, message));
    }
    match request.command.name() {
        "create" | "getMore" | "killCursors" => Ok(()),
        _ => admit_to_one_commit(request),
    }
}

fn admit_to_one_commit(request: &Request) -> Result<()> {
    let name = request.command.name();
    if !matches!(request.command.kind, CommandKind::Query | CommandKind::DocumentWrite) {
        let message = format!("`{name}` cannot run in a transaction: run it before or after");
        return Err(Error::refused(Code::OPERATION_NOT_SUPPORTED_IN_TRANSACTION, message));
    }
    if request.arguments.get("writeConcern").is_some() {
        let message = "a transaction commits as a whole: leave out `writeConcern`";
        return Err(Error::refused(Code::INVALID_OPTIONS, message));
    }
    Ok(())
}

/// Replies with all of `results`, since a cursor would show uncommitted writes to any `getMore`.
pub(super) fn single_batch(
    request: &Request,
    namespace: &str,
    mut results: Results,
) -> Result<Reply> {
    let all = Demand { documents: usize::MAX, bytes: MAX_DOCUMENT_BYTES, read_ahead: usize::MAX };
    let mut batch = DocumentBuilder::new();
    results.deliver(request.access(), all, |next| batch.push(Value::of_document(&next)))?;
    if !results.has_ended() {
        let message = "in a transaction a command's results may take 16 MiB: give it a limit, a \
                       projection or a narrower filter";
        return Err(Error::refused(Code::BSON_OBJECT_TOO_LARGE, message));
    }
    Ok(cursors::whole_reply(namespace, batch.finish_array()))
}
