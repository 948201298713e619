//! Replies that carry a batch of results, and the commands that go on with, keep and close cursors.

use super::Request;
use super::arguments::{Arguments, Shape};
use super::registry::{CursorId, Opener};
use super::reply::Reply;
use crate::error::Result;
use crate::operations::cursor::{Demand, Results};
use crate::operations::values::wrong_type;
use ebbdb_index::{DocumentBuilder, MAX_DOCUMENT_BYTES, Number, OwnedValue, Value};

/// Leaves room for the rest of the reply within 16 MiB.
const MAX_BATCH_BYTES: usize = MAX_DOCUMENT_BYTES - 1024;

/// How many documents a batch may have.
#[derive(Clone, Copy)]
pub(super) struct BatchSize(pub usize);

impl BatchSize {
    pub const FIRST: Self = Self(101);
    pub const UNLIMITED: Self = Self(usize::MAX);

    pub fn read(arguments: Arguments) -> Result<Option<Self>> {
        let size = arguments.count("batchSize")?;
        Ok(size.map(|size| usize::try_from(size).map_or(Self::UNLIMITED, Self)))
    }

    /// Reads `cursor: {batchSize}`.
    pub fn read_nested(arguments: Arguments) -> Result<Option<Self>> {
        const SHAPE: Shape = Shape { takes: &["batchSize"], refuses: &[] };
        let Some(cursor) = arguments.document("cursor")? else { return Ok(None) };
        Self::read(Arguments::nested("cursor", &SHAPE, cursor)?)
    }
}

fn next_batch(request: &Request, results: &mut Results, size: BatchSize) -> Result<OwnedValue> {
    let demand = Demand { documents: size.0, bytes: MAX_BATCH_BYTES, read_ahead: size.0 };
    let mut batch = DocumentBuilder::new();
    results.deliver(request.access(), demand, |next| batch.push(Value::of_document(&next)))?;
    Ok(batch.finish_array())
}

fn cursor_reply(id: CursorId, namespace: &str, name: &str, batch: OwnedValue) -> Reply {
    let cursor = Reply::new().with(name, batch).with("id", id.0).with("ns", namespace);
    Reply::new().with("cursor", cursor.into_part())
}

/// Replies with the first batch, and leaves the cursor open if there may be more.
pub(super) fn open(
    request: &Request,
    namespace: &str,
    mut results: Results,
    size: BatchSize,
) -> Result<Reply> {
    let never_times_out = request.arguments.flag("noCursorTimeout")? == Some(true);
    let batch = next_batch(request, &mut results, size)?;
    let id = if results.has_ended() || request.arguments.boolean("singleBatch")? == Some(true) {
        CursorId::default()
    } else {
        let opener = Opener {
            namespace: namespace.to_owned(),
            client: request.client,
            session: request.arguments.document("lsid")?.map(ToOwned::to_owned),
            command_bytes: request.arguments.bytes(),
            never_times_out,
        };
        request.store.cursors().add(opener, results, request.store.steady_now())?
    };
    Ok(cursor_reply(id, namespace, "firstBatch", batch))
}

fn cursor_id(name: &str, id: Value) -> Result<CursorId> {
    match id.as_number() {
        Some(Number::Long(id)) => Ok(CursorId(id)),
        _ => Err(wrong_type(name, "a cursor id, which is an int64", id)),
    }
}

pub(super) fn get_more(request: &Request) -> Result<Reply> {
    let Request { store, arguments, .. } = *request;
    let id = cursor_id("getMore", request.subject)?;
    let collection = arguments.required("collection", Arguments::string)?;
    let namespace = format!("{}.{collection}", request.database);
    let size = BatchSize::read(arguments)?.filter(|size| size.0 > 0);
    let shared = store.cursors().get(id, &namespace, store.steady_now())?;
    let mut results = shared.lock();
    let batch = next_batch(request, &mut results, size.unwrap_or(BatchSize::UNLIMITED));
    let id = if results.has_ended() {
        store.cursors().remove(id);
        CursorId::default()
    } else {
        store.cursors().touch(id, &results, store.steady_now());
        id
    };
    Ok(cursor_reply(id, &namespace, "nextBatch", batch?))
}

pub(super) fn kill(request: &Request) -> Result<Reply> {
    let ids = request.arguments.required("cursors", Arguments::array)?;
    let ids =
        ids.map(|(_, id)| cursor_id("killCursors.cursors", id)).collect::<Result<Vec<_>>>()?;
    let (killed, not_found): (Vec<_>, Vec<_>) =
        ids.iter().map(|id| id.0).partition(|id| request.store.cursors().remove(CursorId(*id)));
    // Closing never fails or waits here, so drivers find the last two lists empty.
    let none: [i64; 0] = [];
    Ok(Reply::new()
        .with_array("cursorsKilled", killed)
        .with_array("cursorsNotFound", not_found)
        .with_array("cursorsAlive", none)
        .with_array("cursorsUnknown", none))
}

pub(super) fn refresh_sessions(request: &Request) -> Result<Reply> {
    let sessions = request.arguments.required("refreshSessions", Arguments::documents)?;
    request.store.cursors().refresh_sessions(&sessions, request.store.steady_now());
    Ok(Reply::new())
}

pub(super) fn end_sessions(request: &Request) -> Result<Reply> {
    let sessions = request.arguments.required("endSessions", Arguments::documents)?;
    request.store.cursors().end_sessions(&sessions);
    Ok(Reply::new())
}
