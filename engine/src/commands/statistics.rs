//! `serverStatus`, `dbStats`, `collStats` and the stage `$collStats`.
//!
//! Each has MongoDB's fields, which count live documents only, and EbbDB's own under `expiry`.

use super::Request;
use super::arguments::{Arguments, Shape};
use super::reply::Reply;
use crate::error::{Code, Error, Result};
use crate::operations::values::wrong_type;
use crate::query::Pipeline;
use crate::stats::{ClockDoubt, CollectionStats, Failure, OperationStats, Usage};
use crate::storage::MAX_BYTES;
use bson::{Bson, Document, RawDocumentBuf, doc};
use ebbdb_index::{DocumentBuilder, Value, field, only_field};
use std::time::Duration;

/// The unit that sizes are given in, in bytes.
#[derive(Clone, Copy)]
struct Scale(u64);

impl Scale {
    fn read(arguments: Arguments) -> Result<Self> {
        match arguments.count("scale")? {
            Some(0) => Err(Error::refused(Code::BAD_VALUE, "`scale` must be at least 1")),
            scale => Ok(Self(scale.unwrap_or(1))),
        }
    }

    fn of(self, bytes: u64) -> Bson {
        number(bytes / self.0)
    }
}

/// MongoDB writes a number as an int32 when it fits.
fn number(number: u64) -> Bson {
    i32::try_from(number).map_or(Bson::Int64(number.try_into().unwrap_or(i64::MAX)), Bson::Int32)
}

fn millis(span: Duration) -> Bson {
    number(span.as_millis().try_into().unwrap_or(u64::MAX))
}

fn clock_doubt(doubt: &ClockDoubt) -> Document {
    doc! {
        "aheadByMillis": millis(doubt.ahead_by),
        "witnessed": doubt.witnessed,
        "endsInMillis": millis(doubt.ends_in),
        "hidden": number(doubt.hidden),
    }
}

fn expiry(usage: &Usage) -> Document {
    doc! {
        "liveDocuments": number(usage.live.count),
        "expiredDocuments": number(usage.expired.count),
        "deadVersions": number(usage.dead.count),
        "backlogDocuments": number(usage.backlog.count),
        "backlogBytes": number(usage.backlog.bytes),
        "erasureLagMillis": millis(usage.erasure_lag),
        "nextDeadline": usage.next_deadline,
    }
}

fn average_size(usage: &Usage) -> Bson {
    number(usage.live.bytes.checked_div(usage.live.count).unwrap_or(0))
}

fn micros(span: Duration) -> Bson {
    number(span.as_micros().try_into().unwrap_or(u64::MAX))
}

fn operation(OperationStats { name, count, latency }: &OperationStats) -> (String, Bson) {
    let within = |share| latency.quantile(share).map(micros);
    let numbers = doc! {
        "count": number(*count),
        "totalMicros": micros(latency.total),
        "medianMicros": within(0.5),
        "p99Micros": within(0.99),
    };
    (name.clone(), numbers.into())
}

/// The same numbers in MongoDB's four classes, for its monitoring tools.
fn op_latencies(operations: &[OperationStats]) -> Document {
    let class = |names: &[&str]| {
        let of_class = || operations.iter().filter(|it| names.contains(&&*it.name));
        let (time, count) = (of_class().map(|it| it.latency.total), of_class().map(|it| it.count));
        doc! { "latency": time.sum::<Duration>().as_micros() as i64, "ops": count.sum::<u64>() as i64 }
    };
    doc! {
        "reads": class(&["find", "aggregate", "getMore"]),
        "writes": class(&["insert", "update", "delete", "findAndModify"]),
        "commands": class(&["other"]),
        "transactions": class(&["transaction"]),
    }
}

pub(super) fn server_status(request: &Request) -> Result<Reply> {
    let stats = request.store.stats()?;
    let (activity, cursors) = (stats.activity, request.store.cursors());
    let mut expiry = expiry(&stats.total);
    expiry.insert("expiredSinceOpening", number(activity.documents_expired));
    if let Some(doubt) = &stats.clock_doubt {
        expiry.insert("clockDoubt", clock_doubt(doubt));
    }
    let failure = |Failure { work, cause, times }| {
        doc! { "work": work, "cause": cause, "times": number(times) }
    };
    Reply::of(&doc! {
        "localTime": stats.now,
        "storageEngine": { "name": "ebbdb", "persistent": true, "readOnly": request.store.engine().is_read_only() },
        "expiry": expiry,
        "eviction": {
            "maxBytes": stats.max_bytes.map(number),
            "evictedSinceOpening": number(activity.documents_evicted),
        },
        "operations": stats.operations.iter().map(operation).collect::<Document>(),
        "opLatencies": op_latencies(&stats.operations),
        "sharing": { "owner": number(stats.owner.into()), "guests": number(stats.guests) },
        "failures": stats.failures.into_iter().map(failure).collect::<Vec<_>>(),
        "storage": {
            "segments": number(stats.total.segments),
            "segmentBytes": number(stats.total.segment_bytes),
            "flushes": number(activity.flushes),
            "rewrites": number(activity.rewrites),
            "unlinks": number(activity.unlinks),
            "logBytesWritten": number(activity.log_bytes_written),
            "segmentBytesWritten": number(activity.segment_bytes_written),
        },
        // Where people who come from MongoDB look.
        "metrics": {
            "ttl": { "deletedDocuments": number(activity.documents_expired) },
            "cursor": {
                "open": { "total": number(cursors.len() as u64) },
                "heldBytes": number(cursors.held_bytes() as u64),
            },
        },
    })
}

pub(super) fn database(request: &Request) -> Result<Reply> {
    let (scale, prefix) = (Scale::read(request.arguments)?, format!("{}.", request.database));
    let mut collections = request.store.stats()?.collections;
    collections.retain(|collection| collection.namespace.starts_with(&prefix));
    let mut usage = Usage::default();
    collections.iter().for_each(|collection| usage.absorb(&collection.usage));
    Reply::of(&doc! {
        "db": request.database,
        "collections": number(collections.len() as u64),
        "views": 0,
        "objects": number(usage.live.count),
        "avgObjSize": average_size(&usage),
        "dataSize": scale.of(usage.live.bytes),
        "storageSize": scale.of(usage.segment_bytes.saturating_sub(usage.index_bytes)),
        "indexes": number(collections.iter().map(|each| each.indexes.len() as u64).sum()),
        "indexSize": scale.of(usage.index_bytes),
        "totalSize": scale.of(usage.segment_bytes),
        "scaleFactor": number(scale.0),
        "expiry": expiry(&usage),
    })
}

pub(super) fn collection(request: &Request) -> Result<Reply> {
    let stats = named_collection(request)?;
    let mut reply = doc! { "ns": &stats.namespace };
    reply.extend(storage_stats(&stats, Scale::read(request.arguments)?));
    Reply::of(&reply)
}

/// A pipeline that begins with `$collStats`, with that stage's output in its place; `None` for any other.
pub(super) fn run_stage(request: &Request, stages: Value) -> Result<Option<Pipeline>> {
    const SHAPE: Shape =
        Shape { takes: &["storageStats", "count"], refuses: &["latencyStats", "queryExecStats"] };
    const STORAGE: Shape = Shape { takes: &["scale"], refuses: &[] };
    let mut stages = stages.as_array().into_iter().flatten().map(|(_, stage)| stage);
    let first = stages.next().and_then(Value::as_document);
    let Some(options) = first.and_then(|first| only_field(first, "$collStats")) else {
        return Ok(None);
    };
    let options =
        options.as_document().ok_or_else(|| wrong_type("$collStats", "a document", options))?;
    // An empty document asks for these, so it must not pass as asking for nothing.
    if let Some(name) = SHAPE.refuses.iter().find(|name| field(options, name).is_some()) {
        return Err(Error::unsupported(format!("`{name}` in `$collStats`")));
    }
    let options = Arguments::nested("$collStats", &SHAPE, options)?;

    let mut rest = DocumentBuilder::new();
    stages.for_each(|stage| rest.push(stage));
    let rest = Pipeline::parse(rest.finish_array().as_value(), &request.environment)?;

    let (stats, now) = (named_collection(request)?, request.store.now());
    let mut output =
        doc! { "ns": &stats.namespace, "localTime": now, "expiry": expiry(&stats.usage) };
    if let Some(storage) = options.document("storageStats")? {
        let scale = Scale::read(Arguments::nested("storageStats", &STORAGE, storage)?)?;
        output.insert("storageStats", storage_stats(&stats, scale));
    }
    if options.document("count")?.is_some() {
        output.insert("count", number(stats.usage.live.count));
    }
    rest.reading(&[RawDocumentBuf::try_from(&output)?]).map(Some)
}

fn named_collection(request: &Request) -> Result<CollectionStats> {
    let namespace = request.namespace()?.to_string();
    let found = request.store.stats()?.collections.into_iter().find(|c| c.namespace == namespace);
    found.ok_or_else(|| {
        Error::refused(Code::NAMESPACE_NOT_FOUND, format!("there is no collection {namespace:?}"))
    })
}

fn storage_stats(stats: &CollectionStats, scale: Scale) -> Document {
    let (usage, indexes) = (&stats.usage, || stats.indexes.iter());
    let mut reply = doc! {
        "size": scale.of(usage.live.bytes),
        "count": number(usage.live.count),
        "avgObjSize": average_size(usage),
        "storageSize": scale.of(usage.segment_bytes.saturating_sub(usage.index_bytes)),
        "capped": stats.capped,
        "nindexes": number(stats.indexes.len() as u64),
        "indexBuilds": indexes().filter(|index| !index.ready).map(|index| &index.name).collect::<Vec<_>>(),
        "totalIndexSize": scale.of(usage.index_bytes),
        "indexSizes": indexes().map(|index| (index.name.clone(), scale.of(index.bytes))).collect::<Document>(),
        "totalSize": scale.of(usage.segment_bytes),
        "scaleFactor": number(scale.0),
        "segments": number(usage.segments),
        "expiry": expiry(usage),
    };
    reply.extend(stats.max_bytes.map(|bytes| (MAX_BYTES.to_owned(), scale.of(bytes))));
    reply
}
