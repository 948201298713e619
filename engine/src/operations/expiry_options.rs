//! The collection options `requireExpiry` and `expireInto`: setting them, and what they refuse.

use super::collections::TimeSeries;
use super::names;
use super::no_deadline::NoDeadline;
use crate::error::{Code, Error, Result};
use crate::storage::{
    Batch, CollectionDef, EXPIRE_INTO, Namespace, PRIMARY_NAME, REQUIRE_EXPIRY, UnixMillis,
    WRAPPER_BYTES,
};
use bson::{Document, RawDocument};
use ebbdb_index::{MAX_DEPTH, MAX_DOCUMENT_BYTES, validate_within};
use std::collections::{BTreeMap, BTreeSet};

/// Changes to the two options. `None` leaves one as it is.
#[derive(Clone, Copy, Default)]
pub(crate) struct ExpiryOptions<'a> {
    pub require_expiry: Option<bool>,
    /// The name of a collection in the same database, or `Some(None)` to move nothing any more.
    pub expire_into: Option<Option<&'a str>>,
    /// With `Some(None)` above: what is due and cannot be moved is given up.
    pub discard_undelivered: bool,
}

fn invalid(message: String) -> Error {
    Error::refused(Code::INVALID_OPTIONS, message)
}

impl ExpiryOptions<'_> {
    pub fn is_empty(self) -> bool {
        self.require_expiry.is_none() && self.expire_into.is_none()
    }

    /// Writes them into a collection's options, where one that is off does not show.
    pub(super) fn write_into(self, namespace: &Namespace, options: &mut Document) -> Result<()> {
        match self.require_expiry {
            Some(true) => drop(options.insert(REQUIRE_EXPIRY, true)),
            Some(false) => drop(options.remove(REQUIRE_EXPIRY)),
            None => {}
        }
        match self.expire_into {
            Some(Some(target)) => {
                names::check_creatable(&names::namespace(namespace.database(), target)?)?;
                options.insert(EXPIRE_INTO, target);
            }
            Some(None) => drop(options.remove(EXPIRE_INTO)),
            None => {}
        }
        let set = [REQUIRE_EXPIRY, EXPIRE_INTO].into_iter().find(|name| options.contains_key(name));
        match set.filter(|_| options.contains_key("capped")) {
            Some(name) => Err(invalid(format!(
                "nothing expires in a capped collection, so it cannot have `{name}`"
            ))),
            None => Ok(()),
        }
    }
}

/// Refuses a catalog in which a document of `database` could be moved in circles, or be refused.
pub(super) fn check_deliveries(batch: &Batch, database: &str) -> Result<()> {
    let snapshot = batch.snapshot();
    let inside = snapshot.collections().filter(|def| def.namespace.database() == database);
    let targets: BTreeMap<_, _> = inside
        .filter_map(|def| {
            Some((def.namespace.collection(), def.options.get_str(EXPIRE_INTO).ok()?))
        })
        .collect();
    let mut ends_somewhere = BTreeSet::new();
    for (&source, &target) in &targets {
        let receiver = snapshot.table(&Namespace::new(database, target));
        if receiver.is_some_and(|to| TimeSeries::of(to.def()).is_some()) {
            return Err(invalid(format!(
                "{target:?} would receive what expires in {source:?}, and a time series holds only \
                 measurements: let it expire into another collection"
            )));
        }
        // A delivery's `_id` is a new ObjectId, so no index of that refuses it.
        let mut indexes = receiver.into_iter().flat_map(|to| &to.def().indexes);
        if let Some(index) = indexes.find(|index| index.unique && index.name != PRIMARY_NAME) {
            return Err(invalid(format!(
                "{:?} would receive what expires in {:?}, and its unique index {:?} could refuse \
                 that: let it expire into a collection that needs no unique index",
                target, source, index.name
            )));
        }
        let chain = std::iter::successors(Some(source), |from| targets.get(from).copied());
        let mut passed = BTreeSet::new();
        for link in chain.take_while(|link| !ends_somewhere.contains(link)) {
            if !passed.insert(link) {
                return Err(invalid(format!(
                    "`{EXPIRE_INTO}` would lead from {:?} back to itself: choose another collection",
                    link
                )));
            }
        }
        ends_somewhere.append(&mut passed);
    }
    Ok(())
}

/// Refuses a version that `collection`'s options have no use for.
#[inline]
pub(super) fn admit(collection: &CollectionDef, document: &RawDocument) -> Result<()> {
    if collection.require_expiry && !will_expire(collection, document) {
        return Err(would_never_expire(collection, document));
    }
    check_deliverable(collection, document)
}

/// The part of [`admit`] that `expireInto` needs.
#[inline]
pub(super) fn check_deliverable(collection: &CollectionDef, document: &RawDocument) -> Result<()> {
    // A level takes at least seven bytes.
    if collection.expire_into.is_some() && document.as_bytes().len() > 7 * (MAX_DEPTH - 1) {
        let room = (MAX_DOCUMENT_BYTES - WRAPPER_BYTES, MAX_DEPTH - 1);
        validate_within(document.as_bytes(), room.0, room.1).map_err(|invalid| {
            let message = format!(
                "`{EXPIRE_INTO}` puts a document inside another, so here it may have at most {} \
                 bytes and {} levels",
                room.0, room.1
            );
            Error::refused(Error::from(invalid).code(), message)
        })?;
    }
    Ok(())
}

/// An index that is still being built counts.
fn will_expire(collection: &CollectionDef, document: &RawDocument) -> bool {
    let mut deadlines = collection
        .indexes
        .iter()
        .filter_map(|index| Some(index.ttl?.deadline(index.date(document)?)));
    deadlines.any(|deadline| deadline != UnixMillis::NEVER)
}

#[cold]
fn would_never_expire(collection: &CollectionDef, document: &RawDocument) -> Error {
    let (cause, advice) = match NoDeadline::most_telling(collection, document) {
        Some(reason) => (reason.to_string(), "Write a BSON date, in an upsert too"),
        None => {
            ("it has no TTL index".into(), "Create one first, which also applies to what is stored")
        }
    };
    let message = format!(
        "{:?} has `{REQUIRE_EXPIRY}`, and this document would never expire: {cause}. {advice}",
        collection.namespace.to_string()
    );
    Error::refused(Code::DOCUMENT_VALIDATION_FAILURE, message)
}
