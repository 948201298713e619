//! Commands about collections and databases.

use super::Request;
use super::arguments::{Arguments, Shape};
use super::cursors::{self, BatchSize};
use super::reply::Reply;
use crate::collation::{self, COLLATION};
use crate::error::{Code, Error, Result};
use crate::operations::collections::{
    self, Bucketing, CapLimits, CollectionOptions, TimeSeries, Validation,
};
use crate::operations::cursor::Results;
use crate::operations::indexes::{self, IndexSpec, UnknownOptions};
use crate::operations::values::{integer, wrong_type};
use crate::operations::{EvictionOptions, ExpiryOptions, limit_store, names};
use crate::query::{Context, Filter};
use crate::storage::{
    CollectionDef, EXPIRE_INTO, MAX_BYTES, NEVER_EVICT, PRIMARY_NAME, REQUIRE_EXPIRY,
};
use bson::{Document, RawDocument, RawDocumentBuf, doc};
use ebbdb_index::Value;

const SPAN: &str = "bucketMaxSpanSeconds";
const ROUNDING: &str = "bucketRoundingSeconds";

const DROP_DATABASE_TAKES_ONE: Code = Code(5_255_100);

pub(super) fn create(request: &Request) -> Result<Reply> {
    let (namespace, arguments) = (request.namespace()?, request.arguments);
    let collation =
        arguments.document(COLLATION)?.map(collation::parse).transpose()?.unwrap_or_default();
    if let Some(spec) = arguments.document("idIndex")?
        && !IndexSpec::parse(spec, UnknownOptions::Refuse)?.inheriting(&collation)?.is_primary()
    {
        return Err(Error::refused(Code::BAD_VALUE, "the key of `idIndex` is `{_id: 1}`"));
    }
    let limits =
        CapLimits { bytes: arguments.integer("size")?, documents: arguments.integer("max")? };
    let own = commented_options(arguments)?.unwrap_or(arguments);
    let mut options = CollectionOptions {
        capped: arguments.flag("capped")?.unwrap_or(false),
        collation: Some(&collation),
        limits,
        expiry: expiry_options(own)?,
        eviction: eviction_options(own)?,
        validation: validation(arguments)?,
        expire_after_secs: arguments.integer("expireAfterSeconds")?.map(Some),
        ..CollectionOptions::default()
    };
    if let Some(given) = arguments.document("timeseries")? {
        const SHAPE: Shape = Shape {
            takes: &["timeField", "metaField", "granularity", SPAN, ROUNDING],
            refuses: &[],
        };
        let given = Arguments::nested("create.timeseries", &SHAPE, given)?;
        let time_field = given.required("timeField", Arguments::string)?;
        options.series = Some(TimeSeries { time_field, meta_field: given.string("metaField")? });
        options.bucketing = Some(bucketing(given)?);
    }
    collections::create(request.target(&namespace), options)?;
    Ok(Reply::new())
}

/// `ebb dump` puts the options that MongoDB would refuse into the `comment` of `create`, which mongorestore
/// passes on: `{comment: {ebbdb: {requireExpiry: true}}}`.
fn commented_options(arguments: Arguments<'_>) -> Result<Option<Arguments<'_>>> {
    const SHAPE: Shape =
        Shape { takes: &[REQUIRE_EXPIRY, EXPIRE_INTO, MAX_BYTES, NEVER_EVICT], refuses: &[] };
    let has_plain = SHAPE.takes.iter().any(|name| arguments.get(name).is_some());
    let comment = arguments.get("comment").and_then(Value::as_document).filter(|_| !has_plain);
    let own = comment.and_then(|comment| comment.get_document("ebbdb").ok());
    own.map(|own| Arguments::nested("create.comment.ebbdb", &SHAPE, own)).transpose()
}

/// What `collMod` changes in a collection itself.
pub(super) fn changed_options(arguments: Arguments<'_>) -> Result<CollectionOptions<'_>> {
    const SHAPE: Shape = Shape { takes: &["granularity", SPAN, ROUNDING], refuses: &[] };
    const TTL: &str = "expireAfterSeconds";
    let series = arguments.document("timeseries")?;
    let series = series.map(|it| bucketing(Arguments::nested("collMod.timeseries", &SHAPE, it)?));
    Ok(CollectionOptions {
        limits: CapLimits {
            bytes: arguments.integer("cappedSize")?,
            documents: arguments.integer("cappedMax")?,
        },
        expiry: expiry_options(arguments)?,
        eviction: eviction_options(arguments)?,
        validation: validation(arguments)?,
        bucketing: series.transpose()?,
        expire_after_secs: match arguments.get(TTL).and_then(Value::as_str) {
            Some("off") => Some(None),
            Some(_) => {
                let message = r#"`expireAfterSeconds` is a number, or "off" in a time series"#;
                return Err(Error::refused(Code::INVALID_OPTIONS, message));
            }
            None if arguments.is_null(TTL) => {
                return Err(arguments.wrong_type(TTL, "a number", Value::NULL));
            }
            None => arguments.integer(TTL)?.map(Some),
        },
        ..CollectionOptions::default()
    })
}

fn bucketing(series: Arguments<'_>) -> Result<Bucketing<'_>> {
    Ok(Bucketing {
        granularity: series.string("granularity")?,
        span_secs: series.integer(SPAN)?,
        rounding_secs: series.integer(ROUNDING)?,
    })
}

fn validation(arguments: Arguments<'_>) -> Result<Validation<'_>> {
    Ok(Validation {
        validator: arguments.document("validator")?,
        level: arguments.string("validationLevel")?,
        action: arguments.string("validationAction")?,
    })
}

/// `expireInto: null` turns that option off.
fn expiry_options(arguments: Arguments<'_>) -> Result<ExpiryOptions<'_>> {
    let target = arguments.string(EXPIRE_INTO)?;
    let discard_undelivered = arguments.flag("discardUndelivered")? == Some(true);
    if discard_undelivered && !arguments.is_null(EXPIRE_INTO) {
        let message = "`discardUndelivered` goes with `expireInto: null`. Together they stop all \
                       moving, and give up for good what has expired and cannot be moved";
        return Err(Error::refused(Code::INVALID_OPTIONS, message));
    }
    Ok(ExpiryOptions {
        require_expiry: arguments.flag(REQUIRE_EXPIRY)?,
        expire_into: (target.is_some() || arguments.is_null(EXPIRE_INTO)).then_some(target),
        discard_undelivered,
    })
}

/// `maxBytes: null` lifts the limit.
fn eviction_options(arguments: Arguments<'_>) -> Result<EvictionOptions> {
    let limit = arguments.integer(MAX_BYTES)?;
    Ok(EvictionOptions {
        max_bytes: (limit.is_some() || arguments.is_null(MAX_BYTES)).then_some(limit),
        never_evict: arguments.flag(NEVER_EVICT)?,
    })
}

/// The limit is a field of its own, since `{limitStore: 1}` must not set one of a byte.
pub(super) fn set_store_limit(request: &Request) -> Result<Reply> {
    request.require_admin()?;
    let Some(limit) = eviction_options(request.arguments)?.max_bytes else {
        let message = format!("`limitStore` needs `{MAX_BYTES}`: a number, or null for no limit");
        return Err(Error::refused(Code::INVALID_OPTIONS, message));
    };
    limit_store(request.access(), limit).map(|()| Reply::new())
}

/// Only as `mongorestore --preserveUUID` sends it, after it has dropped the collections: to create
/// them. A collection has no UUID here, so `ui` is not kept.
pub(super) fn apply_ops(request: &Request) -> Result<Reply> {
    let entries = request.arguments.required("applyOps", Arguments::documents)?;
    let creations = entries.into_iter().map(|entry| creation(request, entry));
    let creations = creations.collect::<Result<Vec<_>>>()?;
    creations.iter().try_for_each(|creation| create(creation).map(|_| ()))?;
    let results = creations.iter().map(|_| true);
    Ok(Reply::new().with_count("applied", creations.len()).with_array("results", results))
}

/// The `create` command in an entry of `applyOps`.
fn creation<'a>(request: &Request<'a>, entry: &'a RawDocument) -> Result<Request<'a>> {
    const ENTRY: Shape = Shape {
        takes: &["op", "ns", "o", "o2", "ui", "ts", "t", "h", "v", "wall"],
        refuses: &["lsid", "txnNumber", "prevOpTime"],
    };
    let entry = Arguments::nested("applyOps", &ENTRY, entry)?;
    let command = entry.required("o", Arguments::document)?;
    let creates = entry.string("op")? == Some("c")
        && ebbdb_index::fields(command).next().is_some_and(|(name, _)| name == b"create");
    let database = entry.required("ns", Arguments::string)?.strip_suffix(".$cmd");
    let database = database
        .filter(|_| creates)
        .ok_or_else(|| Error::unsupported("`applyOps` with anything but `create`"))?;
    Request::parse(request.store, request.access(), database, command)
}

pub(super) fn drop(request: &Request) -> Result<Reply> {
    let namespace = request.namespace()?;
    Ok(match collections::drop_collection(request.target(&namespace))? {
        Some(dropped) => Reply::new()
            .with_count("nIndexesWas", indexes::listed(&dropped).count())
            .with("ns", &*namespace.to_string()),
        None => Reply::new(),
    })
}

pub(super) fn drop_database(request: &Request) -> Result<Reply> {
    // `{dropDatabase: "other"}` must not drop the current database.
    if integer(request.subject) != Some(1) {
        let message = format!(
            "nothing was dropped: `dropDatabase` takes 1, and no name. It drops the database that \
             it is run on, which here is {:?}, so to drop another, switch to that one first",
            request.database
        );
        return Err(Error::refused(DROP_DATABASE_TAKES_ONE, message));
    }
    collections::drop_database(request.access(), request.database)?;
    Ok(Reply::new())
}

pub(super) fn rename(request: &Request) -> Result<Reply> {
    request.require_admin()?;
    let (subject, arguments) = (request.subject, request.arguments);
    let from = subject.as_str().ok_or_else(|| wrong_type("renameCollection", "a string", subject));
    let from = names::full_namespace(from?)?;
    let to = names::full_namespace(arguments.required("to", Arguments::string)?)?;
    let drop_target = arguments.flag("dropTarget")?.unwrap_or(false);
    collections::rename(request.target(&from), to, drop_target)?;
    Ok(Reply::new())
}

/// The `entries` that pass the request's `filter`, cut down to `name_fields` if it says `nameOnly`.
fn listing(
    request: &Request,
    entries: impl Iterator<Item = Document>,
    name_fields: &[&str],
) -> Result<Vec<RawDocumentBuf>> {
    let filter = request.arguments.document("filter")?.map(Filter::parse).transpose()?;
    let (filter, context) = (filter.unwrap_or_default(), Context { now: request.store.now() });
    let name_only = request.arguments.flag("nameOnly")?.unwrap_or(false);
    let mut listed = Vec::new();
    for entry in entries {
        if filter.matches(&RawDocumentBuf::try_from(&entry)?, &context)? {
            let is_shown = |(name, _): &(String, _)| !name_only || name_fields.contains(&&**name);
            listed.push(entry.into_iter().filter(is_shown).collect::<Document>().try_into()?);
        }
    }
    Ok(listed)
}

pub(super) fn list_collections(request: &Request) -> Result<Reply> {
    let size = BatchSize::read_nested(request.arguments)?.unwrap_or(BatchSize::UNLIMITED);
    let describe = |collection: &CollectionDef| {
        let is_series = TimeSeries::of(collection).is_some();
        let mut entry = doc! {
            "name": collection.namespace.collection(),
            "type": if is_series { "timeseries" } else { "collection" },
            "options": collections::listed_options(collection),
            "info": { "readOnly": request.store.engine().is_read_only() },
        };
        if !is_series {
            entry.insert(
                "idIndex",
                collection
                    .named_indexes()
                    .find(|index| index.name == PRIMARY_NAME)
                    .map(|index| &index.spec),
            );
        }
        entry
    };
    let collections = collections::list(request.access(), request.database)?;
    let entries = collections.iter().map(|collection| describe(collection));
    let results = Results::listing(listing(request, entries, &["name", "type"])?);
    cursors::open(request, &format!("{}.$cmd.listCollections", request.database), results, size)
}

pub(super) fn list_databases(request: &Request) -> Result<Reply> {
    request.require_admin()?;
    let sizes = collections::database_sizes(request.access())?;
    let entries = sizes.iter().map(|(name, bytes)| {
        doc! { "name": name, "sizeOnDisk": bytes.cast_signed(), "empty": *bytes == 0 }
    });
    let listed = listing(request, entries, &["name"])?;
    let total: i64 = listed.iter().filter_map(|entry| entry.get_i64("sizeOnDisk").ok()).sum();
    let reply = Reply::new().with_array("databases", listed);
    Ok(match request.arguments.flag("nameOnly")? {
        Some(true) => reply,
        _ => reply.with("totalSize", total).with("totalSizeMb", total >> 20),
    })
}
