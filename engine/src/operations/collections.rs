//! Creating, listing, renaming and dropping collections and databases.

use super::expiry_options::{ExpiryOptions, check_deliveries};
use super::values::narrowest;
use super::{Access, Target, names};
use crate::error::{Code, Error, Result};
use crate::storage::{Batch, CollectionDef, EXPIRE_INTO, Namespace, REQUIRE_EXPIRY};
use bson::{Bson, Document, doc};
use std::collections::BTreeMap;
use std::sync::Arc;

const MAX_CAPPED_BYTES: i64 = 1 << 50;

/// The limits of a capped collection, or a change to them.
#[derive(Clone, Copy, Default)]
pub(crate) struct CapLimits {
    pub bytes: Option<i64>,
    /// Zero or less means no limit.
    pub documents: Option<i64>,
}

impl CapLimits {
    pub fn is_empty(self) -> bool {
        self.bytes.is_none() && self.documents.is_none()
    }

    /// Writes the limits into a collection's options, as `listCollections` shows them.
    fn write_into(self, options: &mut Document) -> Result<()> {
        let out_of_range = |message| Err(Error::refused(Code::BAD_VALUE, message));
        match self.bytes {
            Some(bytes @ 1..=MAX_CAPPED_BYTES) => {
                options.insert("size", narrowest(bytes.unsigned_abs()));
            }
            Some(_) => return out_of_range("a capped collection's size is 1 byte to 1 PiB"),
            None => {}
        }
        match self.documents.map(|max| if max <= 0 { Ok(i32::MAX) } else { i32::try_from(max) }) {
            Some(Ok(max)) => drop(options.insert("max", max)),
            Some(Err(_)) => return out_of_range("a capped collection's `max` is below 2147483648"),
            None => {}
        }
        Ok(())
    }
}

pub(super) fn existing(batch: &Batch, namespace: &Namespace) -> Result<Arc<CollectionDef>> {
    batch.collection(namespace).ok_or_else(|| not_found(namespace))
}

pub(super) fn not_found(namespace: &Namespace) -> Error {
    let name = namespace.to_string();
    Error::refused(Code::NAMESPACE_NOT_FOUND, format!("the collection {name:?} does not exist"))
}

/// The first write to a collection creates it.
pub(super) fn existing_or_new(
    batch: &mut Batch,
    namespace: &Namespace,
) -> Result<Arc<CollectionDef>> {
    if let Some(collection) = batch.collection(namespace) {
        return Ok(collection);
    }
    names::check_creatable(namespace)?;
    batch.create_collection(namespace.clone(), Document::new())
}

/// Creating a collection again with the same options does nothing.
pub(crate) fn create(
    target: Target,
    capped: bool,
    limits: CapLimits,
    expiry: ExpiryOptions,
) -> Result<()> {
    names::check_creatable(target.namespace)?;
    let mut options = if capped {
        doc! { "capped": true }
    } else {
        Document::new()
    };
    limits.write_into(&mut options)?;
    expiry.write_into(target.namespace, &mut options)?;
    if if capped { limits.bytes.is_none() } else { !limits.is_empty() } {
        return Err(Error::refused(
            Code::INVALID_OPTIONS,
            "a capped collection needs both `capped: true` and a `size` in bytes",
        ));
    }
    target.access.write(|batch| match batch.collection(target.namespace) {
        None => {
            let delivers = batch.create_collection(target.namespace.clone(), options)?.expire_into.is_some();
            if delivers { check_deliveries(batch, target.namespace.database()) } else { Ok(()) }
        }
        Some(present) if same_options(&present.options, &options) => Ok(()),
        Some(present) => Err(Error::refused(
            Code::NAMESPACE_EXISTS,
            format!(
                "the collection {:?} exists with other options, {}: use it as it is, or choose \
                 another name. `collMod` changes `{REQUIRE_EXPIRY}`, `{EXPIRE_INTO}` and the limits \
                 of a capped collection, which evicts what no longer fits",
                target.namespace.to_string(),
                present.options
            ),
        )),
    })
}

fn same_options(a: &Document, b: &Document) -> bool {
    let max = |options: &Document| options.get("max").and_then(Bson::as_i32).unwrap_or(i32::MAX);
    ["size", REQUIRE_EXPIRY, EXPIRE_INTO].iter().all(|name| a.get(name) == b.get(name))
        && max(a) == max(b)
}

pub(super) fn change_options(
    batch: &mut Batch,
    collection: &CollectionDef,
    limits: CapLimits,
    expiry: ExpiryOptions,
) -> Result<()> {
    if collection.cap.is_none() && !limits.is_empty() {
        return Err(Error::refused(
            Code::INVALID_OPTIONS,
            "the collection is not capped, so it has no size or `max` to change",
        ));
    }
    let mut options = collection.options.clone();
    limits.write_into(&mut options)?;
    expiry.write_into(&collection.namespace, &mut options)?;
    if options == collection.options && limits.is_empty() {
        return Ok(());
    }
    let begins_to_deliver = collection.expire_into.is_none() && options.contains_key(EXPIRE_INTO);
    if begins_to_deliver && collection.expiring().any(|(index, _)| !index.is_ready()) {
        return Err(Error::refused(
            Code::BACKGROUND_OPERATION_IN_PROGRESS_FOR_NAMESPACE,
            "a TTL index is still being built: try again when it is ready",
        ));
    }
    if expiry.discard_undelivered {
        batch.abandon_deliveries(collection.id)?;
    }
    batch.set_options(collection.id, options)?;
    check_deliveries(batch, collection.namespace.database())
}

/// Unlike `collMod`, it creates a collection that is missing.
pub(crate) fn set_expiry_options(target: Target, expiry: ExpiryOptions) -> Result<()> {
    target.redefine(|batch| {
        let collection = existing_or_new(batch, target.namespace)?;
        change_options(batch, &collection, CapLimits::default(), expiry)
    })
}

/// Gives the collection as it was, or `None` if there was none.
pub(crate) fn drop_collection(target: Target) -> Result<Option<Arc<CollectionDef>>> {
    target.redefine(|batch| {
        let Some(collection) = batch.collection(target.namespace) else { return Ok(None) };
        batch.drop_after_delivery(collection.id)?;
        Ok(Some(collection))
    })
}

pub(crate) fn drop_database(access: Access, database: &str) -> Result<()> {
    access.write(|batch| {
        let snapshot = batch.snapshot();
        snapshot
            .collections()
            .filter(|collection| collection.namespace.database() == database)
            .try_for_each(|collection| batch.drop_collection(collection.id))
    })
}

pub(crate) fn rename(target: Target, to: Namespace, drop_target: bool) -> Result<()> {
    names::check_creatable(&to)?;
    if *target.namespace == to {
        return Err(Error::refused(
            Code::ILLEGAL_OPERATION,
            "the collection has that name already",
        ));
    }
    Target { namespace: &to, ..target }.deliver_backlog()?;
    target.redefine(|batch| {
        let collection = existing(batch, target.namespace)?;
        // In a database with a longer name, the receiver's full name may be too long to be read.
        if let Some(receiver) = &collection.expire_into {
            names::namespace(to.database(), receiver.collection())?;
        }
        match batch.collection(&to) {
            Some(occupant) if drop_target => batch.drop_after_delivery(occupant.id)?,
            Some(_) => {
                return Err(Error::refused(
                    Code::NAMESPACE_EXISTS,
                    format!(
                        "the collection {:?} exists: choose another name, or rename that one first",
                        to.to_string()
                    ),
                ));
            }
            None => {}
        }
        batch.rename_collection(collection.id, to.clone())?;
        check_deliveries(batch, to.database())
    })
}

/// The collections of `database`, by name.
pub(crate) fn list(access: Access, database: &str) -> Result<Vec<Arc<CollectionDef>>> {
    access.read(|snapshot| {
        let inside = |collection: &&Arc<CollectionDef>| collection.namespace.database() == database;
        let mut collections: Vec<_> = snapshot.collections().filter(inside).cloned().collect();
        collections.sort_by(|a, b| a.namespace.cmp(&b.namespace));
        Ok(collections)
    })
}

/// The bytes that each database's documents and indexes take. A database exists while it has a
/// collection.
pub(crate) fn database_sizes(access: Access) -> Result<BTreeMap<String, u64>> {
    access.read(|snapshot| {
        let mut sizes = BTreeMap::new();
        for collection in snapshot.collections() {
            let bytes = snapshot.table_by_id(collection.id).map_or(0, |reader| reader.bytes());
            *sizes.entry(collection.namespace.database().to_owned()).or_default() += bytes;
        }
        Ok(sizes)
    })
}
