//! mongosh and MongoDB's drivers, on the store's own socket. Whoever can connect may do anything.

use super::connections::Entry;
use super::session::if_fit;
use crate::calls::store::Command;
use crate::calls::{self, Call, Silent, Terms};
use crate::open_store::OpenStore;
use crate::operations::values::check_request;
use crate::wire::{self, Fault, ReplyForm, Request, Response};
use crate::{ClientId, Code, Error, Result};
use bson::{RawDocumentBuf, rawdoc};

pub(super) fn respond(
    store: &OpenStore,
    entry: &Entry,
    client: ClientId,
    received: Result<Request<'_>, Fault>,
    form: ReplyForm,
) -> Response {
    let last = |code, message: &str| Response::LastReply(wire::refusal(code, message));
    let request = match received {
        Ok(request) => request,
        Err(Fault::Disconnected) => return Response::HangUp,
        Err(Fault::Malformed(cause)) => return last(Code::PROTOCOL_ERROR, &cause),
        Err(Fault::BadLength { bytes, limit }) => {
            let message = format!("a message of {bytes} bytes is outside the limit of {limit}");
            return last(Code::PROTOCOL_ERROR, &message);
        }
    };
    if form == ReplyForm::Legacy && !wire::is_handshake(request.name()) {
        return last(Code::UNSUPPORTED_OP_QUERY_COMMAND, wire::ONLY_FOR_HANDSHAKE);
    }
    let outcome =
        check_request(&request.command).and_then(|()| run(store, entry, client, &request));
    let reply = outcome.unwrap_or_else(|error| wire::failure(&error, &request.command));
    if entry.rest() { Response::Reply(reply) } else { Response::LastReply(reply) }
}

fn run(
    store: &OpenStore,
    entry: &Entry,
    client: ClientId,
    request: &Request<'_>,
) -> Result<RawDocumentBuf> {
    let (name, Request { database, command }) = (request.name(), request);
    let config = &store.engine().config;
    let terms = Terms { collection: None, durability: config.durability };
    let in_store = |command: &_| {
        let call = Command { client: Some(client), database, command };
        let (effect, _) = call.nature();
        if !entry.begin(effect) {
            let message = "the store's owner is closing it, and nothing was done: try again";
            return Err(Error::refused(Code::SHUTDOWN_IN_PROGRESS, message));
        }
        if_fit(store, effect, || calls::run(call, store, terms, None, &mut None, &mut Silent))
    };
    let own = match name {
        _ if wire::is_handshake(name) => {
            let is_writable = config.leads() && store.check_health().is_ok();
            Ok(wire::hello(command, store.now(), client, is_writable))
        }
        "connectionStatus" => Ok(wire::connection_status()),
        "getCmdLineOpts" => Ok(rawdoc! { "argv": [], "parsed": {}, "ok": 1.0 }),
        // The program's log is its own.
        "getLog" => Ok(rawdoc! { "totalLinesWritten": 0, "log": [], "ok": 1.0 }),
        _ => match wire::about(name, command) {
            Some(reply) => reply,
            None => return in_store(command),
        },
    };
    let no_call = |ping: &_| {
        let call = Command { client: None, database: "admin", command: ping };
        calls::run(call, store, terms, None, &mut None, &mut Silent)
    };
    wire::check_generic(command, no_call).and(own)
}
