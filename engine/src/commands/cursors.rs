//! Replies that carry a batch of results, and the commands that go on with, keep and close cursors.

use super::Request;
use super::arguments::{Arguments, Shape};
use super::registry::{CursorId, Opener};
use super::reply::Reply;
use super::session::SessionId;
use crate::error::Result;
use crate::operations::cursor::{Demand, Results};
use crate::operations::follow::{self, Endless};
use crate::operations::values::wrong_type;
use bson::RawDocumentBuf;
use ebbdb_index::{DocumentBuilder, MAX_DOCUMENT_BYTES, Number, OwnedValue, Value};
use std::time::Duration;

/// How long a `getMore` waits for a result, unless it has a `maxTimeMS`.
const AWAIT_DATA_FOR: Duration = Duration::from_secs(1);

/// Leaves room for the rest of the reply within 16 MiB.
const MAX_BATCH_BYTES: usize = MAX_DOCUMENT_BYTES - 1024;

/// More than a cursor's reply takes besides its documents and its namespace.
const CURSOR_FRAME_BYTES: usize = 256;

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

/// Where a cursor's results come from.
pub(super) enum Source {
    Results(Results),
    /// With `awaits`, a `getMore` waits for a result.
    Endless {
        cursor: Box<dyn Endless>,
        awaits: bool,
    },
}

/// The results in one reply.
pub(super) struct Page {
    documents: OwnedValue,
    resume_token: Option<RawDocumentBuf>,
}

impl Source {
    fn has_ended(&self) -> bool {
        match self {
            Self::Results(results) => results.has_ended(),
            Self::Endless { cursor, .. } => cursor.has_ended(),
        }
    }

    pub fn held_bytes(&self) -> usize {
        match self {
            Self::Results(results) => results.held_bytes(),
            Self::Endless { .. } => 0,
        }
    }

    fn next_page(&mut self, request: &Request, size: BatchSize) -> Result<Page> {
        match self {
            Self::Results(results) => next_results(request, results, size),
            Self::Endless { cursor, awaits } => {
                let asked = request.arguments.count("maxTimeMS")?.filter(|millis| *millis > 0);
                let patience = asked.map_or(AWAIT_DATA_FOR, Duration::from_millis);
                arrivals(
                    request,
                    &mut **cursor,
                    size,
                    if *awaits { patience } else { Duration::ZERO },
                )
            }
        }
    }
}

impl BatchSize {
    fn demand(self) -> Demand {
        Demand { documents: self.0, bytes: MAX_BATCH_BYTES, read_ahead: self.0 }
    }
}

fn next_results(request: &Request, results: &mut Results, size: BatchSize) -> Result<Page> {
    let mut batch = DocumentBuilder::new();
    results
        .deliver(request.access(), size.demand(), |next| batch.push(Value::of_document(&next)))?;
    Ok(Page { documents: batch.finish_array(), resume_token: None })
}

/// What an endless cursor has now, or gets within `patience`.
pub(super) fn arrivals(
    request: &Request,
    cursor: &mut dyn Endless,
    size: BatchSize,
    patience: Duration,
) -> Result<Page> {
    let mut batch = DocumentBuilder::new();
    for result in follow::next_results(cursor, request.store.engine(), size.demand(), patience)? {
        batch.push(Value::of_document(&result));
    }
    Ok(Page { documents: batch.finish_array(), resume_token: cursor.resume_token() })
}

fn cursor_reply(id: CursorId, namespace: &str, name: &str, page: Page) -> Reply {
    let documents = page.documents.as_value();
    let room = documents.payload().len() + namespace.len() + CURSOR_FRAME_BYTES;
    Reply::with_capacity(room).with_document("cursor", |cursor| {
        cursor.append(name, documents);
        if let Some(token) = &page.resume_token {
            cursor.append("postBatchResumeToken", Value::of_document(token));
        }
        cursor.append("id", OwnedValue::from(id.0).as_value());
        cursor.append_text("ns", namespace);
    })
}

/// The reply whose first batch, the array `documents`, is also its last.
pub(super) fn whole_reply(namespace: &str, documents: OwnedValue) -> Reply {
    let page = Page { documents, resume_token: None };
    cursor_reply(CursorId::default(), namespace, "firstBatch", page)
}

/// Replies with the first batch, and leaves the cursor open if there may be more.
pub(super) fn open(
    request: &Request,
    namespace: &str,
    mut results: Results,
    size: BatchSize,
) -> Result<Reply> {
    let first = next_results(request, &mut results, size)?;
    let is_single = request.arguments.boolean("singleBatch")? == Some(true);
    keep(request, namespace, (!is_single).then_some(Source::Results(results)), first)
}

/// Replies with `first`, and keeps the `rest` for `getMore`.
pub(super) fn keep(
    request: &Request,
    namespace: &str,
    rest: Option<Source>,
    first: Page,
) -> Result<Reply> {
    let never_times_out = request.arguments.flag("noCursorTimeout")? == Some(true);
    let mut id = CursorId::default();
    if let Some(source) = rest.filter(|source| !source.has_ended()) {
        let opener = Opener {
            namespace: namespace.to_owned(),
            client: request.client,
            session: request.arguments.document("lsid")?.map(ToOwned::to_owned),
            transaction: request.setting.transaction(),
            command_bytes: request.arguments.bytes(),
            never_times_out,
        };
        id = request.store.cursors().add(opener, source, request.store.steady_now())?;
    }
    Ok(cursor_reply(id, namespace, "firstBatch", first))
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
    let transaction = request.setting.transaction();
    let shared = store.cursors().get(id, &namespace, transaction, store.steady_now())?;
    let mut source = shared.lock();
    let page = source.next_page(request, size.unwrap_or(BatchSize::UNLIMITED));
    let id = if source.has_ended() || page.is_err() {
        store.cursors().remove(id);
        CursorId::default()
    } else {
        store.cursors().touch(id, &source, store.steady_now());
        id
    };
    Ok(cursor_reply(id, &namespace, "nextBatch", page?))
}

pub(super) fn kill(request: &Request) -> Result<Reply> {
    let ids = request.arguments.required("cursors", Arguments::array)?;
    let ids =
        ids.map(|(_, id)| cursor_id("killCursors.cursors", id)).collect::<Result<Vec<_>>>()?;
    let cursors = request.store.cursors();
    // A user's roles go by the database.
    let kill = |id| cursors.is_of_database(id, request.database) && cursors.remove(id);
    let (killed, not_found): (Vec<_>, Vec<_>) =
        ids.iter().map(|id| id.0).partition(|id| kill(CursorId(*id)));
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
    request.store.sessions().end(sessions.into_iter().filter_map(SessionId::of));
    Ok(Reply::new())
}
