//! What a store holds and what its maintenance has done, as [`Store::stats`] reports it.
//!
//! [`Store::stats`]: crate::Store::stats

use bson::{DateTime, Document};
use serde::{Serialize, Serializer};
use std::ops::{Add, AddAssign, Sub};
use std::time::Duration;

/// A store at one moment.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Stats {
    /// The time that deadlines were compared with.
    pub now: DateTime,
    /// Present while the clock is in doubt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clock_doubt: Option<ClockDoubt>,
    /// What is wrong with the work in the background. It is empty in a healthy store.
    pub failures: Vec<Failure>,
    /// All collections together. Its erasure lag also covers files that wait to be removed.
    pub total: Usage,
    /// The space that the whole directory takes on the disk: segments, log, reserve and all else.
    pub directory_bytes: u64,
    /// The store's [size limit](crate::Store::set_max_bytes).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_bytes: Option<u64>,
    /// Each collection, in the order of their names.
    pub collections: Vec<CollectionStats>,
    /// What has happened since the store was opened.
    pub activity: Activity,
    /// What it has been asked since then, by any process.
    pub operations: Vec<OperationStats>,
    /// The process that has the store open. It is "opened" anew when that changes.
    pub owner: u32,
    /// How many other [`Store`](crate::Store)s use it through that process.
    pub guests: u64,
}

/// One kind of operation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct OperationStats {
    /// `find`, `aggregate`, `getMore`, `insert`, `update`, `delete`, `findAndModify`, `transaction` or
    /// `other`. A `get` is a `find`, and a count is an `aggregate`.
    pub name: String,
    /// How many calls and commands there were, those that failed included.
    pub count: u64,
    /// How long they took in the store's owner. For a cursor that is its opening.
    pub latency: Latency,
}

/// A histogram of times. While an operation takes less than 16 µs, one in 16 is timed for all of them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Latency {
    /// The sum of the times.
    #[serde(rename = "totalMicros", serialize_with = "micros")]
    pub total: Duration,
    /// The bucket `n` counts those that took at most [`Latency::limit`]`(n)`, and more than the limit
    /// before. The last has all that took longer.
    pub buckets: Vec<u64>,
}

impl Latency {
    pub(crate) const BUCKETS: usize = 28;

    /// 2<sup>`bucket`</sup> µs.
    pub fn limit(bucket: usize) -> Duration {
        Duration::from_micros(1 << bucket.min(Self::BUCKETS - 1))
    }

    pub(crate) fn bucket_of(time: Duration) -> usize {
        let micros = time.as_nanos().div_ceil(1000);
        (micros.next_power_of_two().ilog2() as usize).min(Self::BUCKETS - 1)
    }

    /// The limit of the bucket that this `share` of the operations reach up to, such as 0.99. `None` if
    /// there were none.
    pub fn quantile(&self, share: f64) -> Option<Duration> {
        let wanted = (self.buckets.iter().sum::<u64>() as f64 * share).max(1.0);
        let mut so_far = 0;
        let is_reached = |count: &u64| {
            so_far += count;
            so_far as f64 >= wanted
        };
        self.buckets.iter().position(is_reached).map(Self::limit)
    }

    /// The times that have been added since `earlier`.
    #[must_use]
    pub fn since(&self, earlier: &Self) -> Self {
        let added = self.buckets.iter().zip(&earlier.buckets).map(|(a, b)| a.saturating_sub(*b));
        Self { total: self.total.saturating_sub(earlier.total), buckets: added.collect() }
    }
}

/// The clock has jumped more than a minute ahead of the time that has really passed.
///
/// Reads go by the clock. Expiry is made final, and erased, only up to the witnessed time. So if
/// the clock returns, the hidden documents do too. If it is right, call
/// [`Store::trust_clock`](crate::Store::trust_clock) or wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ClockDoubt {
    /// How far the clock is ahead of the witnessed time.
    #[serde(rename = "aheadByMillis", serialize_with = "millis")]
    pub ahead_by: Duration,
    /// The time that the machine's boot clock agrees with.
    pub witnessed: DateTime,
    /// When the clock will be believed, if it keeps its lead.
    #[serde(rename = "endsInMillis", serialize_with = "millis")]
    pub ends_in: Duration,
    /// How many documents have expired by the clock and not by the witnessed time.
    pub hidden: u64,
}

/// A failure of work in the background that is not over.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Failure {
    /// What failed: `sweep`, `flush`, `compaction`, `sync`, `index build` or `directory check`. It
    /// is `writing` if the store has [halted](crate::Error::Halted).
    pub work: String,
    /// The latest error. It quotes no document.
    pub cause: String,
    /// How many attempts in a row have failed.
    pub times: u64,
}

/// One collection.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct CollectionStats {
    /// Its name, as `database.collection`.
    pub namespace: String,
    /// Whether it is capped.
    pub capped: bool,
    /// Its own [size limit](crate::Collection::set_max_bytes).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_bytes: Option<u64>,
    /// Its versions and files.
    #[serde(flatten)]
    pub usage: Usage,
    /// Its indexes, `_id_` first.
    pub indexes: Vec<IndexStats>,
    /// Its text, geospatial, hashed and wildcard indexes, which are recorded but not built, as
    /// `listIndexes` shows them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unbuilt_indexes: Vec<Document>,
}

/// The versions of documents in segments and in the log. Each is live, expired or dead.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Usage {
    /// What reads see.
    pub live: Amount,
    /// Documents that have reached their deadline and are not yet erased.
    pub expired: Amount,
    /// Versions that were deleted or overwritten and are not yet erased.
    pub dead: Amount,
    /// What `erase_within` applies to: the expired, and all of the dead but those that a later deadline
    /// has replaced and whose own has yet to come.
    pub backlog: Amount,
    /// How long the oldest version in the backlog has waited: since it was deleted or overwritten, since
    /// its deadline, or since its commit if it was written to the log after that. Zero if there is none.
    #[serde(rename = "erasureLagMillis", serialize_with = "millis")]
    pub erasure_lag: Duration,
    /// The earliest deadline of a live document.
    pub next_deadline: Option<DateTime>,
    /// The number of segments. Small ones share a file.
    pub segments: u64,
    /// The space that they take, index entries included.
    pub segment_bytes: u64,
    /// The share of that size which index entries take.
    pub index_bytes: u64,
}

/// Some versions of documents.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Amount {
    /// How many there are.
    pub count: u64,
    /// Their size as BSON.
    pub bytes: u64,
}

/// One index.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct IndexStats {
    /// Its name.
    pub name: String,
    /// Its fields and options, as `listIndexes` shows them.
    pub spec: Document,
    /// False while it is being built.
    pub ready: bool,
    /// The size of its trees and filters in segments. Documents in the log take none.
    pub bytes: u64,
}

/// Counters that start at zero when a store is opened, and never fall.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Activity {
    /// Documents that have expired, those that were waiting for erasure at the opening included.
    pub documents_expired: u64,
    /// Live documents that were deleted to keep to a size limit. A replica set counts them on its primary.
    pub documents_evicted: u64,
    /// Times that the log was moved into segments.
    pub flushes: u64,
    /// Times that segments were copied, to erase, free space, merge or build an index.
    pub rewrites: u64,
    /// Segments that were removed without a copy, because nothing in them was left.
    pub unlinks: u64,
    /// Versions that were erased in place.
    pub versions_blanked: u64,
    /// The zeros that were written for that. Holes take no writing.
    pub zero_bytes_written: u64,
    /// The size of all commits.
    pub log_bytes_written: u64,
    /// The size of the segments that flushes and rewrites made.
    pub segment_bytes_written: u64,
}

fn millis<S: Serializer>(span: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_i64(span.as_millis().try_into().unwrap_or(i64::MAX))
}

fn micros<S: Serializer>(span: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_i64(span.as_micros().try_into().unwrap_or(i64::MAX))
}

impl Add for Amount {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { count: self.count + other.count, bytes: self.bytes + other.bytes }
    }
}

impl AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

/// Stops at zero.
impl Sub for Amount {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        let count = self.count.saturating_sub(other.count);
        Self { count, bytes: if count == 0 { 0 } else { self.bytes.saturating_sub(other.bytes) } }
    }
}

impl Usage {
    pub(crate) fn absorb(&mut self, other: &Self) {
        self.live += other.live;
        self.expired += other.expired;
        self.dead += other.dead;
        self.backlog += other.backlog;
        self.erasure_lag = self.erasure_lag.max(other.erasure_lag);
        self.next_deadline = self.next_deadline.into_iter().chain(other.next_deadline).min();
        self.segments += other.segments;
        self.segment_bytes += other.segment_bytes;
        self.index_bytes += other.index_bytes;
    }
}
