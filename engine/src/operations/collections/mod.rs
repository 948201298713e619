//! Creating, listing, renaming and dropping collections and databases.

mod collation;
mod options;
mod rules;
mod time_series;
mod validator;

pub(crate) use options::{CapLimits, CollectionOptions, listed_options};
pub(crate) use time_series::{Bucketing, TimeSeries, behind_buckets};
pub(crate) use validator::Validation;
pub(super) use validator::validate;

use super::expiry_options::check_deliveries;
use super::indexes::series;
use super::{Access, Target, names};
use crate::error::{Code, Error, Result};
use crate::storage::{Batch, CollectionDef, EXPIRE_INTO, MAX_BYTES, Namespace, REQUIRE_EXPIRY};
use bson::Document;
use options::{same_options, with_lifetime};
use std::collections::BTreeMap;
use std::sync::Arc;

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
pub(crate) fn create(target: Target, options: CollectionOptions) -> Result<()> {
    names::check_creatable(target.namespace)?;
    let (stored, seconds) =
        (options.to_stored(target.namespace)?, options.expire_after_secs.flatten());
    target.access.write(|batch| {
        if let Some(present) = batch.collection(target.namespace) {
            return check_is_same(&present, &with_lifetime(&stored, seconds));
        }
        let collection = batch.create_collection(target.namespace.clone(), stored)?;
        if options.series.is_some() {
            series::begin(batch, &collection, seconds)?;
        } else {
            collation::begin_id_index(batch, &collection)?;
        }
        if collection.expire_into.is_some() || options.series.is_some() {
            check_deliveries(batch, target.namespace.database())?;
        }
        Ok(())
    })
}

fn check_is_same(present: &CollectionDef, wanted: &Document) -> Result<()> {
    let options = listed_options(present);
    if same_options(&options, wanted)? {
        return Ok(());
    }
    Err(Error::refused(
        Code::NAMESPACE_EXISTS,
        format!(
            "the collection {:?} exists with other options, {options}: use it as it is, or choose \
             another name. `collMod` changes `{REQUIRE_EXPIRY}`, `{EXPIRE_INTO}`, `{MAX_BYTES}`, the validator, \
             the lifetime in a time series and the limits of a capped collection, which evicts \
             what no longer fits",
            present.namespace.to_string(),
        ),
    ))
}

/// Unlike `collMod`, it creates a collection that is missing.
pub(crate) fn set_options(target: Target, options: CollectionOptions) -> Result<()> {
    target.redefine(|batch| {
        let collection = existing_or_new(batch, target.namespace)?;
        options.apply(batch, &collection)
    })?;
    options.eviction.enforce(target.access)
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
            .try_for_each(|collection| batch.drop_collection(collection.id))?;
        batch.announce_dropped_database(database);
        Ok(())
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
            Some(occupant) if drop_target => batch.drop_for_rename(occupant.id)?,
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
