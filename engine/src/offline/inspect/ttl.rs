//! What expires when, and what never will.

use super::future::{FutureDates, FutureTally};
use super::{Inspection, Look, Sight, look};
use crate::Result;
use crate::calls::Listening;
use crate::calls::inspections::InspectTtl;
use crate::offline::Progress;
use crate::operations::no_deadline::{NoDeadline, NoDeadlineCause, path_of};
use crate::stats::Usage;
use crate::storage::inspect;
use crate::storage::{CollectionDef, IndexDef, IndexId, UnixMillis, id_of};
use bson::{Bson, DateTime, Document, RawDocument};
use serde::Serialize;
use std::collections::BTreeMap;
use std::path::Path;

const MINUTE: u64 = 60;
const HOUR: u64 = 60 * MINUTE;
const DAY: u64 = 24 * HOUR;
/// Where the histogram's buckets end, in seconds from now. One more bucket takes the rest.
#[rustfmt::skip]
const BUCKET_ENDS: [u64; 15] = [
    10, MINUTE, 5 * MINUTE, 15 * MINUTE, 30 * MINUTE, HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR,
    DAY, 3 * DAY, 7 * DAY, 30 * DAY, 90 * DAY, 365 * DAY,
];
/// How many documents are read between two calls of `progress`.
const STRIDE: u64 = 1024;

/// Reads every document that is live at `now` in a collection with a TTL index.
pub fn inspect_ttl(
    dir: impl AsRef<Path>,
    now: DateTime,
    progress: impl FnMut(Progress),
) -> Result<Inspection<Expiries>> {
    look(dir.as_ref(), &InspectTtl { now }, &mut Listening(progress))
}

impl Look for InspectTtl {
    type Found = Expiries;

    fn find(&self, Sight { engine, inspector, fault, caller, .. }: Sight) -> Result<Expiries> {
        let stats = inspect::stats(engine, fault)?.collections;
        let all: Vec<_> = inspector.collections().zip(stats).collect();
        let has_ttl = |def: &CollectionDef| ttl_indexes(def).next().is_some();
        let total = all.iter().filter(|(def, _)| has_ttl(def)).map(|c| c.1.usage.live.count).sum();
        let (mut done, mut collections) = (0, Vec::new());
        for (def, stats) in all {
            let mut tally = Tally::default();
            if has_ttl(def) {
                inspector.each_live(def, fault, |document, deadline| {
                    tally.add(def, document, deadline, inspector.now);
                    done += 1;
                    if done % STRIDE == 0 || done == total {
                        caller.progress(Progress { done, total });
                        engine.files.dir().yield_to_writer()?;
                    }
                    Ok(())
                })?;
            }
            let histogram = tally.histogram();
            let never: Vec<_> = tally.never.into_values().collect();
            let without_ttl = if has_ttl(def) { 0 } else { stats.usage.live.count };
            collections.push(CollectionExpiry {
                namespace: stats.namespace,
                lifetimes: ttl_indexes(def).map(Lifetime::of).collect(),
                usage: stats.usage,
                histogram,
                never_expiring: without_ttl + never.iter().map(|group| group.count).sum::<u64>(),
                causes: never,
                future_dates: tally.future.finish(),
            });
        }
        Ok(Expiries { collections })
    }
}

/// What [`inspect_ttl`] finds.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Expiries {
    /// In the order of their names.
    pub collections: Vec<CollectionExpiry>,
}

/// When one collection's documents expire.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct CollectionExpiry {
    /// Its name, as `database.collection`.
    pub namespace: String,
    /// Its TTL indexes.
    pub lifetimes: Vec<Lifetime>,
    /// Its counts, its backlog and its next deadline.
    #[serde(flatten)]
    pub usage: Usage,
    /// The live documents that have a deadline, from the first bucket that has any to the last.
    pub histogram: Vec<Bucket>,
    /// How many live documents have none.
    pub never_expiring: u64,
    /// Those by cause, the likeliest mistakes first. Empty if there is no TTL index.
    pub causes: Vec<NeverExpiring>,
    /// The live documents with a creation date that is yet to come, by field.
    pub future_dates: Vec<FutureDates>,
}

/// A TTL index.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Lifetime {
    /// The index's name.
    pub index: String,
    /// The field whose date the lifetime counts from.
    pub field: String,
    /// The lifetime.
    pub expire_after_seconds: u32,
    /// The partial filter that documents must match.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub filter: Option<Document>,
    /// False while a build that may still fail keeps it from expiring anything.
    pub in_force: bool,
}

/// The documents whose deadlines lie in one stretch of time.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Bucket {
    /// The stretch begins just after this many seconds from now.
    pub after_seconds: u64,
    /// It includes this many seconds from now, and no more. `None` if it has no end.
    pub within_seconds: Option<u64>,
    /// How many there are.
    pub count: u64,
}

/// The documents that have no deadline for one reason.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct NeverExpiring {
    /// How many there are.
    pub count: u64,
    /// The `_id` of one of them.
    pub example_id: Bson,
    /// The reason, with that one's value.
    #[serde(flatten)]
    pub obstacle: NoDeadline,
}

/// Unlike `CollectionDef::expiring`, with those that are not yet in force.
pub(super) fn ttl_indexes(def: &CollectionDef) -> impl Iterator<Item = &IndexDef> {
    def.indexes.iter().map(|index| &**index).filter(|index| index.ttl.is_some())
}

impl Lifetime {
    pub(super) fn of(index: &IndexDef) -> Self {
        Self {
            index: index.name.clone(),
            field: path_of(index).to_owned(),
            expire_after_seconds: index.ttl.map_or(0, |ttl| ttl.0),
            filter: index.partial().cloned(),
            in_force: index.is_in_force(),
        }
    }
}

#[derive(Default)]
struct Tally {
    buckets: [u64; BUCKET_ENDS.len() + 1],
    never: BTreeMap<(NoDeadlineCause, IndexId), NeverExpiring>,
    future: FutureTally,
}

impl Tally {
    fn add(
        &mut self,
        def: &CollectionDef,
        document: &RawDocument,
        deadline: UnixMillis,
        now: UnixMillis,
    ) {
        self.future.add(def, document, now);
        if deadline != UnixMillis::NEVER {
            let millis = deadline.since(now).as_millis();
            self.buckets[BUCKET_ENDS.partition_point(|&end| u128::from(end) * 1000 < millis)] += 1;
            return;
        }
        let causes = ttl_indexes(def).map(|index| (NoDeadlineCause::of(index, document), index));
        if let Some((cause, index)) = causes.min_by_key(|(cause, _)| *cause) {
            let first = || NeverExpiring {
                count: 0,
                example_id: id_of(document).to_bson(),
                obstacle: NoDeadline::of(index, document),
            };
            self.never.entry((cause, index.id)).or_insert_with(first).count += 1;
        }
    }

    fn histogram(&self) -> Vec<Bucket> {
        let end = self.buckets.iter().rposition(|&count| count > 0).map_or(0, |last| last + 1);
        let buckets = self.buckets[..end].iter().enumerate().map(|(at, &count)| Bucket {
            after_seconds: at.checked_sub(1).map_or(0, |before| BUCKET_ENDS[before]),
            within_seconds: BUCKET_ENDS.get(at).copied(),
            count,
        });
        buckets.skip_while(|bucket| bucket.count == 0).collect()
    }
}
