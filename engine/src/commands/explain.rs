//! `explain`.

use super::Request;
use super::reply::Reply;
use crate::error::{Code, Error, Result};
use crate::operations::values::wrong_type;
use crate::operations::{self, Verbosity};

pub(super) fn explain(request: &Request) -> Result<Reply> {
    let verbosity = match request.arguments.string("verbosity")? {
        Some("queryPlanner") => Verbosity::Plan,
        Some("executionStats" | "allPlansExecution") | None => Verbosity::Execution,
        Some(other) => {
            let message = format!("{other:?} is no verbosity: use queryPlanner or executionStats");
            return Err(Error::refused(Code::BAD_VALUE, message));
        }
    };
    let subject = request.subject;
    let inner = subject.as_document().ok_or_else(|| wrong_type("explain", "a command", subject))?;
    let mut explained = Request::parse(request.store, request.access, request.database, inner)?;
    if request.arguments.get("maxTimeMS").is_some() {
        explained.time_limit = request.time_limit.clone();
    }
    reply(&explained, verbosity)
}

/// Describes how `request` finds its documents, and does not carry it out.
pub(super) fn reply(request: &Request, verbosity: Verbosity) -> Result<Reply> {
    let selection_of = request.command.selection.ok_or_else(|| {
        let message = format!("`{}` searches for nothing to explain", request.command.name());
        Error::refused(Code::ILLEGAL_OPERATION, message)
    })?;
    let namespace = request.namespace()?;
    Reply::of(&operations::explain(request.target(&namespace), &selection_of(request)?, verbosity)?)
}
