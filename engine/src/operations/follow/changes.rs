//! A change stream: the entries of one watch's history, as MongoDB's events.

use super::token::Token;
use super::{Arrivals, Endless};
use crate::error::{Code, Error, Result};
use crate::operations::search::context_at;
use crate::operations::{names, refuse_inside_transaction};
use crate::query::{Environment, Pipeline};
use crate::storage::{Engine, Entry, Follower, LOCAL_DATABASE, Namespace, Watch, id_key};
use bson::{DateTime, RawDocument, RawDocumentBuf, Timestamp};
use ebbdb_index::{DocumentBuilder, MAX_DOCUMENT_BYTES, OwnedValue, Value, field, fields};

/// The stages that look at one event at a time.
const STAGES: [&str; 7] =
    ["$match", "$project", "$set", "$addFields", "$unset", "$replaceRoot", "$replaceWith"];

/// Room for what an event gains when it is read: its token and its times.
const ADDED_BYTES: usize = 128;

/// What a stream follows.
#[derive(Clone, Copy)]
pub(crate) enum Watched<'a> {
    Store,
    Database(&'a str),
    Collection(&'a Namespace),
}

#[derive(Default)]
pub(crate) struct ChangeOptions<'a> {
    pub start: Start<'a>,
    pub full_document: FullDocument,
    pub environment: Environment,
}

#[derive(Clone, Copy, Default)]
pub(crate) enum Start<'a> {
    #[default]
    Now,
    ResumeAfter(&'a RawDocument),
    /// As `ResumeAfter`, and the token may be that of an `invalidate`.
    After(&'a RawDocument),
}

/// What an `update` event has as its `fullDocument`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum FullDocument {
    #[default]
    Nothing,
    /// The document as it is when the event is read, or null if it is gone.
    Lookup,
}

pub(crate) struct Changes {
    follower: Follower,
    pipeline: Pipeline,
    full_document: FullDocument,
    has_ended: bool,
}

impl Watched<'_> {
    fn watch(self) -> Result<Watch> {
        let (database, watch) = match self {
            Self::Store => return Ok(Watch::of_store()),
            Self::Database(name) => (name, Watch::of_database(name)),
            Self::Collection(namespace) => {
                names::check_creatable(namespace)?;
                (namespace.database(), Watch::of_collection(namespace))
            }
        };
        names::check_database(database)?;
        if ["admin", "config", LOCAL_DATABASE].contains(&database) {
            let message = format!("the database `{database}` cannot be watched: watch the store");
            return Err(Error::refused(Code::INVALID_NAMESPACE, message));
        }
        Ok(watch)
    }
}

impl Changes {
    /// `stages` are those after `$changeStream`.
    pub fn open<'a>(
        engine: &Engine,
        watched: Watched,
        stages: impl Iterator<Item = Value<'a>>,
        options: ChangeOptions,
    ) -> Result<Self> {
        let (watch, pipeline) = (watched.watch()?, parse_stages(stages, &options.environment)?);
        let token = match options.start {
            Start::Now => None,
            Start::ResumeAfter(token) | Start::After(token) => Some(Token::parse(token)?),
        };
        let is_invalidated = token.is_some_and(|token| token.is_invalidated);
        if is_invalidated && matches!(options.start, Start::ResumeAfter(_)) {
            let message = "the stream of this token has ended: pass it as `startAfter` instead";
            return Err(Error::refused(Code::INVALID_RESUME_TOKEN, message));
        }
        refuse_inside_transaction(engine)?;
        let follower = engine.maintenance.watch_keeper.follow(watch, token.map(|it| it.place))?;
        let full_document = options.full_document;
        Ok(Self { follower, pipeline, full_document, has_ended: false })
    }

    /// The event of `entry`, unless the pipeline drops it.
    fn event(
        &self,
        engine: &Engine,
        entry: &Entry,
        token: Token,
    ) -> Result<Option<RawDocumentBuf>> {
        let token = token.encode();
        let body = entry.body.as_deref().ok_or_else(too_large)?;
        let looks_up = self.full_document == FullDocument::Lookup && has_operation(entry, "update");
        let current = looks_up.then(|| look_up(engine, body)).transpose()?;

        let mut event = DocumentBuilder::with_capacity(body.as_bytes().len() + ADDED_BYTES);
        let mut rest = fields(body);
        event.append("_id", Value::of_document(&token));
        rest.by_ref().take(1).for_each(|(name, operation)| event.append(name, operation));
        append_times(entry, &mut event);
        rest.for_each(|(name, value)| event.append(name, value));
        if let Some(current) = current {
            event
                .append("fullDocument", current.as_deref().map_or(Value::NULL, Value::of_document));
        }

        let context = context_at(engine.clock().now().into());
        let Some(event) = self.pipeline.reshape(event.finish(), &context)? else { return Ok(None) };
        if field(&event, "_id").and_then(Value::as_document) != Some(&token) {
            let message = "the pipeline has changed an event's `_id`, so the stream could not be \
                           resumed: leave that field as it is";
            return Err(Error::refused(Code::CHANGE_STREAM_FATAL_ERROR, message));
        }
        Ok(Some(event))
    }
}

fn has_operation(entry: &Entry, operation: &str) -> bool {
    let own = entry.body.as_ref().and_then(|body| field(body, "operationType")?.as_text());
    own == Some(operation.as_bytes())
}

fn append_times(entry: &Entry, event: &mut DocumentBuilder) {
    let seconds = entry.time.0.div_euclid(1000) as u32;
    let cluster_time = Timestamp { time: seconds, increment: entry.place_after().number as u32 };
    event.append("clusterTime", OwnedValue::from(cluster_time).as_value());
    event.append("wallTime", OwnedValue::from(DateTime::from(entry.time)).as_value());
}

fn too_large() -> Error {
    let message = format!(
        "the next event takes more than {} MiB: read the data again, and watch from now on",
        MAX_DOCUMENT_BYTES >> 20
    );
    Error::refused(Code::BSON_OBJECT_TOO_LARGE, message)
}

fn parse_stages<'a>(
    stages: impl Iterator<Item = Value<'a>>,
    environment: &Environment,
) -> Result<Pipeline> {
    let mut list = DocumentBuilder::new();
    for stage in stages {
        let name = stage.as_document().and_then(|stage| fields(stage).next());
        let name = name.map(|(name, _)| String::from_utf8_lossy(name));
        if let Some(name) = name.filter(|name| !STAGES.contains(&&**name)) {
            let message = format!("a change stream cannot use {name:?}, only {}", STAGES.join(" "));
            return Err(Error::refused(Code::ILLEGAL_OPERATION, message));
        }
        list.push(stage);
    }
    Pipeline::parse(list.finish_array().as_value(), environment)
}

/// The present version of the document that an event is about.
fn look_up(engine: &Engine, body: &RawDocument) -> Result<Option<RawDocumentBuf>> {
    let names = body.get_document("ns")?;
    let namespace = Namespace::new(names.get_str("db")?, names.get_str("coll")?);
    let id = id_key(field(body.get_document("documentKey")?, "_id").unwrap_or(Value::NULL));
    engine.read(|snapshot| {
        let Some(reader) = snapshot.table(&namespace) else { return Ok(None) };
        Ok(reader.get(&id)?.map(|found| found.document.into_owned()))
    })
}

impl Endless for Changes {
    fn fill(&mut self, engine: &Engine, batch: &mut Arrivals) -> Result<()> {
        // One snapshot, so that a pipeline which drops every event still comes to an end.
        let history = self.follower.history()?;
        while !self.has_ended
            && !batch.is_full()
            && let Some(entry) = history.entry_at(self.follower.place)?
        {
            let is_invalidated = has_operation(&entry, "invalidate");
            let token = Token { place: entry.place_after(), is_invalidated };
            if self.event(engine, &entry, token)?.is_some_and(|event| !batch.offer(event)) {
                break;
            }
            self.follower.place = token.place;
            self.has_ended = is_invalidated;
        }
        Ok(())
    }

    fn has_ended(&self) -> bool {
        self.has_ended
    }

    fn place(&self) -> RawDocumentBuf {
        Token { place: self.follower.place, is_invalidated: self.has_ended }.encode()
    }

    fn resume_token(&self) -> Option<RawDocumentBuf> {
        Some(self.place())
    }
}
