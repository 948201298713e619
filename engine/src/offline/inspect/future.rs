//! Creation dates that lie in the future, as when local time east of Greenwich is stored as UTC.
//!
//! A creation date is one that a lifetime is counted from, or one in a top-level field with a name
//! such as `createdAt`.

use super::ttl::ttl_indexes;
use crate::operations::no_deadline::path_of;
use crate::storage::{CollectionDef, UnixMillis, id_of};
use bson::{Bson, DateTime, RawDocument};
use ebbdb_index::fields;
use serde::Serialize;
use std::collections::BTreeMap;
use std::time::Duration;

/// Clocks that are in order may differ by this much.
const TOLERANCE: Duration = Duration::from_secs(60);
/// From the westernmost time zone to the easternmost.
const WIDEST_OFFSET: Duration = Duration::from_secs(26 * 3600);
/// Parts of the names of creation dates.
const BEGINNINGS: [&str; 3] = ["creat", "issued", "inserted"];
/// Parts of the names of deadlines. A lifetime that is counted from one is a grace period.
const ENDINGS: [&str; 3] = ["expir", "until", "deadline"];
/// How many fields of a collection are reported.
const MAX_FIELDS: usize = 64;

/// A creation date that is yet to come. Deadlines that were worked out from it are that much late.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct FutureDate {
    /// The field that holds it.
    pub field: String,
    /// The date.
    pub date: DateTime,
    /// Whether it is near enough for a wrong time zone to explain it.
    pub fits_a_time_zone: bool,
}

/// The documents that have a [`FutureDate`] in one field.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct FutureDates {
    /// How many there are.
    pub count: u64,
    /// The `_id` of the one with the latest date.
    pub example_id: Bson,
    /// That date.
    #[serde(flatten)]
    pub latest: FutureDate,
}

/// One for each field, those of the TTL indexes first.
pub(super) fn future_dates(
    def: &CollectionDef,
    document: &RawDocument,
    now: UnixMillis,
) -> Vec<FutureDate> {
    let is_ahead = |date: &UnixMillis| *date != UnixMillis::NEVER && date.since(now) > TOLERANCE;
    let counted_from = ttl_indexes(def)
        .filter(|index| index.ttl.is_some_and(|ttl| ttl.0 > 0))
        .filter_map(|index| Some((path_of(index), index.date(document).filter(is_ahead)?)))
        .filter(|(path, _)| !has_part(path, ENDINGS));
    let named = fields(document).filter_map(|(name, value)| {
        let date = value.as_date().map(UnixMillis).filter(is_ahead)?;
        let name = str::from_utf8(name).ok()?;
        (has_part(name, BEGINNINGS) && !has_part(name, ENDINGS)).then_some((name, date))
    });
    let mut found: Vec<FutureDate> = Vec::new();
    for (field, date) in counted_from.chain(named).take(MAX_FIELDS) {
        if found.iter().all(|earlier| earlier.field != field) {
            let fits_a_time_zone = date.since(now) <= WIDEST_OFFSET;
            found.push(FutureDate { field: field.into(), date: date.into(), fits_a_time_zone });
        }
    }
    found
}

fn has_part(name: &str, parts: [&str; 3]) -> bool {
    let name = name.to_lowercase();
    parts.iter().any(|part| name.contains(part))
}

#[derive(Default)]
pub(super) struct FutureTally(BTreeMap<String, FutureDates>);

impl FutureTally {
    pub fn add(&mut self, def: &CollectionDef, document: &RawDocument, now: UnixMillis) {
        for latest in future_dates(def, document, now) {
            let (example_id, has_room) = (|| id_of(document).to_bson(), self.0.len() < MAX_FIELDS);
            match self.0.get_mut(&latest.field) {
                Some(group) if latest.date <= group.latest.date => group.count += 1,
                Some(group) => {
                    *group =
                        FutureDates { count: group.count + 1, example_id: example_id(), latest }
                }
                None if has_room => {
                    let field = latest.field.clone();
                    self.0
                        .insert(field, FutureDates { count: 1, example_id: example_id(), latest });
                }
                None => {}
            }
        }
    }

    /// In the order of the fields' names.
    pub fn finish(self) -> Vec<FutureDates> {
        self.0.into_values().collect()
    }
}
