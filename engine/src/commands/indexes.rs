//! `createIndexes`, `dropIndexes`, `listIndexes` and `collMod`.

use super::Request;
use super::arguments::{Arguments, Shape};
use super::catalog::changed_options;
use super::cursors::{self, BatchSize};
use super::reply::Reply;
use crate::error::{Code, Error, Result};
use crate::operations::cursor::Results;
use crate::operations::indexes::{
    self, IndexChange, IndexRef, IndexSpec, TtlPreview, UnknownOptions,
};
use bson::{RawDocument, RawDocumentBuf};
use ebbdb_index::Value;

pub(super) fn create(request: &Request) -> Result<Reply> {
    let namespace = request.namespace()?;
    let unknown = match request.arguments.flag("ignoreUnknownIndexOptions")? {
        Some(true) => UnknownOptions::Ignore,
        _ => UnknownOptions::Refuse,
    };
    let given = request.arguments.required("indexes", Arguments::documents)?;
    let specs = given.iter().map(|spec| IndexSpec::parse(spec, unknown));
    let (target, specs) = (request.target(&namespace), specs.collect::<Result<Vec<_>>>()?);
    if request.arguments.flag("dryRun")? == Some(true) {
        return indexes::preview_create(target, &specs).map(preview_reply);
    }
    let created = indexes::create(target, &specs)?;
    let reply = Reply::new()
        .with_count("numIndexesBefore", created.indexes_before)
        .with_count("numIndexesAfter", created.indexes_after);
    Ok(if created.indexes_after == created.indexes_before && !created.made_collection {
        reply.with("note", "all indexes already exist")
    } else {
        reply.with("createdCollectionAutomatically", created.made_collection)
    })
}

pub(super) fn drop(request: &Request) -> Result<Reply> {
    let namespace = request.namespace()?;
    let index = request.arguments.required("index", Arguments::any)?;
    let wrong_type = || request.arguments.wrong_type("index", "a name, names or a key", index);
    let named = match index.as_str() {
        Some("*") => None,
        _ => Some(named_indexes(index).ok_or_else(wrong_type)?),
    };
    let indexes_before = indexes::drop_indexes(request.target(&namespace), named.as_deref())?;
    Ok(Reply::new().with_count("nIndexesWas", indexes_before))
}

fn named_indexes(index: Value<'_>) -> Option<Vec<IndexRef<'_>>> {
    if let Some(names) = index.as_array() {
        return names.map(|(_, name)| name.as_str().map(IndexRef::Name)).collect();
    }
    let by_key = || index.as_document().map(IndexRef::Key);
    Some(vec![index.as_str().map(IndexRef::Name).or_else(by_key)?])
}

pub(super) fn list(request: &Request) -> Result<Reply> {
    let namespace = request.namespace()?;
    let size = BatchSize::read_nested(request.arguments)?.unwrap_or(BatchSize::UNLIMITED);
    let specs = indexes::list(request.target(&namespace))?;
    let entries = specs.iter().map(RawDocumentBuf::try_from).collect::<Result<_, _>>()?;
    cursors::open(request, &namespace.to_string(), Results::listing(entries), size)
}

pub(super) fn coll_mod(request: &Request) -> Result<Reply> {
    let (namespace, arguments) = (request.namespace()?, request.arguments);
    let index = arguments.document("index")?.map(index_change).transpose()?;
    let (target, options) = (request.target(&namespace), changed_options(arguments)?);
    if arguments.flag("dryRun")? != Some(true) {
        return Reply::of(&indexes::alter(target, index, options)?);
    }
    if !options.keeps_stored() {
        return Err(Error::unsupported("`dryRun` with a change to the collection's options"));
    }
    match (index, options.expire_after_secs) {
        (Some(change), None) if change.expire_after_secs.is_some() => {
            indexes::preview_alter(target, change)
        }
        (None, Some(Some(seconds))) => indexes::preview_lifetime(target, seconds),
        _ => Err(Error::unsupported("`dryRun` without exactly one `expireAfterSeconds`")),
    }
    .map(preview_reply)
}

fn preview_reply(TtlPreview { live, expiring_at_once, never_expiring }: TtlPreview) -> Reply {
    Reply::new()
        .with_count("liveDocuments", live)
        .with_count("expiringAtOnce", expiring_at_once)
        .with_count("neverExpiring", never_expiring)
}

fn index_change(given: &RawDocument) -> Result<IndexChange<'_>> {
    const SHAPE: Shape = Shape {
        takes: &["name", "keyPattern", "expireAfterSeconds", "hidden"],
        refuses: &["unique", "prepareUnique", "forceNonUnique"],
    };
    let invalid = |message| Err(Error::refused(Code::INVALID_OPTIONS, message));
    let arguments = Arguments::nested("collMod.index", &SHAPE, given)?;
    let expire_after_secs = arguments.integer("expireAfterSeconds")?;
    let hidden = arguments.flag("hidden")?;
    let index = match (arguments.string("name")?, arguments.document("keyPattern")?) {
        (Some(name), None) => IndexRef::Name(name),
        (None, Some(key)) => IndexRef::Key(key),
        _ => return invalid("give either the index's `name` or its `keyPattern`"),
    };
    if expire_after_secs.is_none() && hidden.is_none() {
        return invalid("give the index a new `expireAfterSeconds` or `hidden`");
    }
    Ok(IndexChange { index, expire_after_secs, hidden })
}
