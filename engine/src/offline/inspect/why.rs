//! When one document expires, or why it never will.

use super::future::{FutureDate, future_dates};
use super::ttl::{Lifetime, ttl_indexes};
use super::{Inspection, Look, Sight, look};
use crate::calls::Silent;
use crate::calls::inspections::Why;
use crate::operations::names::full_namespace;
use crate::operations::no_deadline::NoDeadline;
use crate::storage::{
    CollectionDef, DeadVersion, IndexDef, Inspector, Namespace, UnixMillis, VersionInfo, id_key,
    id_of,
};
use crate::{Code, Error, Result};
use bson::{Bson, DateTime, RawDocument};
use ebbdb_index::{OwnedValue, fields};
use serde::Serialize;
use std::collections::BTreeSet;
use std::path::Path;

/// How many collections an error names.
const MAX_SUGGESTIONS: usize = 8;

/// Explains the documents of `namespace`, which is `database.collection`, that have one of `ids`.
///
/// A document that has expired is found until it is erased. Of one that was deleted or overwritten, it
/// tells which versions the files still hold.
pub fn why(
    dir: impl AsRef<Path>,
    namespace: &str,
    ids: &[Bson],
    now: DateTime,
) -> Result<Inspection<Explanations>> {
    let ids = ids.iter().map(|id| Ok(OwnedValue::from_bson(id)?)).collect::<Result<_>>()?;
    look(dir.as_ref(), &Why { now, namespace: full_namespace(namespace)?, ids }, &mut Silent)
}

impl Look for Why {
    type Found = Explanations;

    fn find(
        &self,
        Sight { engine, inspector, fault, is_damaged, .. }: Sight,
    ) -> Result<Explanations> {
        let mut found = Explanations {
            namespace: self.namespace.to_string(),
            tried: self.ids.iter().map(|id| id.as_value().to_bson()).collect(),
            documents: Vec::new(),
            unerased: Vec::new(),
            may_remain: false,
        };
        let Some(def) = inspector.collections().find(|def| def.namespace == self.namespace) else {
            // In a damaged store the collection may have been lost, and then the damage is the answer.
            return is_damaged
                .then_some(found)
                .ok_or_else(|| no_such_collection(inspector, &self.namespace));
        };
        found.may_remain = inspector.has_unsearchable_remains(engine, def)?;
        let mut keys = BTreeSet::new();
        for (id, key) in found.tried.iter().zip(self.ids.iter().map(|id| id_key(id.as_value()))) {
            if keys.insert(key.clone()) {
                let seen = inspector.version(def, &key).or_else(|e| fault(e).map(|()| None));
                found.documents.extend(seen?.map(|seen| Explanation::of(def, seen, inspector.now)));
                let dead =
                    inspector.dead_versions(def, &key).or_else(|e| fault(e).map(|()| Vec::new()));
                found.unerased.extend(dead?.into_iter().map(|version| Unerased::of(id, version)));
            }
        }
        Ok(found)
    }
}

fn no_such_collection(inspector: &Inspector, wanted: &Namespace) -> Error {
    let mut names: Vec<_> = inspector.collections().map(|def| &def.namespace).collect();
    names.sort_by_key(|name| !name.collection().eq_ignore_ascii_case(wanted.collection()));
    let listed: Vec<_> = names.iter().take(MAX_SUGGESTIONS).map(ToString::to_string).collect();
    let known = match names.len() - listed.len() {
        _ if names.is_empty() => "none".to_owned(),
        0 => listed.join(", "),
        more => format!("{} and {more} more", listed.join(", ")),
    };
    let message = format!("there is no collection {wanted}; the store has {known}");
    Error::refused(Code::NAMESPACE_NOT_FOUND, message)
}

/// What [`why`] finds.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Explanations {
    /// The collection.
    pub namespace: String,
    /// The `_id`s that were looked for.
    pub tried: Vec<Bson>,
    /// The documents that have one of them, in that order.
    pub documents: Vec<Explanation>,
    /// The versions with one of them that were deleted or overwritten, and are still in a file.
    pub unerased: Vec<Unerased>,
    /// Whether other bytes wait for erasure that could be theirs, such as those of a dropped collection.
    #[serde(rename = "mayRemain")]
    pub may_remain: bool,
}

/// An earlier version of a document, which no read finds.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Unerased {
    /// Its `_id`, as it was looked for.
    pub id: Bson,
    /// The segment that holds it, unless only the log does.
    pub segment: Option<String>,
    /// Its own deadline, if a later one has replaced it, so that it may stay until then. Otherwise it is
    /// in the backlog of erasure.
    pub lingers_until: Option<DateTime>,
}

impl Unerased {
    fn of(id: &Bson, DeadVersion { file, lingers_until }: DeadVersion) -> Self {
        Self { id: id.clone(), segment: file, lingers_until: lingers_until.map(DateTime::from) }
    }
}

/// One document's deadline, or the reasons that it has none.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Explanation {
    /// Its `_id`, as it is stored.
    pub id: Bson,
    /// Whether it has expired and only waits to be erased. That is final, so it can be true although
    /// the deadline lies ahead, after a lifetime was raised or the clock stepped back.
    pub expired: bool,
    /// Whether the store has recorded its expiry, so that it is expired by any clock.
    pub swept: bool,
    /// Its deadline under the present lifetimes.
    pub deadline: Option<DateTime>,
    /// The name of the index that sets it.
    pub index: Option<String>,
    /// The segment that holds it, unless only the log does.
    pub segment: Option<String>,
    /// What each TTL index of the collection makes of it.
    pub verdicts: Vec<Verdict>,
    /// Its top-level fields that hold a date.
    pub date_fields: Vec<String>,
    /// Its creation dates that are yet to come.
    pub future_dates: Vec<FutureDate>,
}

/// What one TTL index makes of one document: a deadline, or why there is none.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Verdict {
    /// The index.
    #[serde(flatten)]
    pub lifetime: Lifetime,
    /// The date that it counts from, which in an array is the earliest.
    pub date: Option<DateTime>,
    /// That date plus the lifetime.
    pub deadline: Option<DateTime>,
    /// Why there is no deadline.
    pub obstacle: Option<NoDeadline>,
}

impl Explanation {
    fn of(
        def: &CollectionDef,
        VersionInfo { document, expired, swept, file }: VersionInfo<'_>,
        now: UnixMillis,
    ) -> Self {
        let document = &*document;
        let verdicts: Vec<_> = ttl_indexes(def).map(|index| Verdict::of(index, document)).collect();
        let first = verdicts.iter().filter(|v| v.deadline.is_some()).min_by_key(|v| v.deadline);
        let dates = fields(document).filter(|(name, v)| v.as_date().is_some() && *name != b"_id");
        Self {
            id: id_of(document).to_bson(),
            expired,
            swept,
            deadline: first.and_then(|verdict| verdict.deadline),
            index: first.map(|verdict| verdict.lifetime.index.clone()),
            segment: file,
            date_fields: dates.map(|(name, _)| String::from_utf8_lossy(name).into()).collect(),
            future_dates: future_dates(def, document, now),
            verdicts,
        }
    }
}

impl Verdict {
    fn of(index: &IndexDef, document: &RawDocument) -> Self {
        let date = index.date(document);
        let ttl = index.ttl.filter(|_| index.is_in_force());
        let deadline = ttl.zip(date).map(|(ttl, date)| ttl.deadline(date));
        let deadline = deadline.filter(|&deadline| deadline != UnixMillis::NEVER);
        Self {
            lifetime: Lifetime::of(index),
            date: date.map(DateTime::from),
            deadline: deadline.map(DateTime::from),
            obstacle: deadline.is_none().then(|| NoDeadline::of(index, document)),
        }
    }
}
