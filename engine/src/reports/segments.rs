//! What an inspection reports of a segment.

use super::stats::Amount;
use bson::DateTime;
use serde::Serialize;

/// One segment file.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SegmentSummary {
    /// The file's name.
    pub file: String,
    /// Its collection, as `database.collection`.
    pub namespace: String,
    /// The file's size.
    pub bytes: u64,
    /// The documents that reads see.
    pub live: Amount,
    /// Those that have reached their deadline.
    pub expired: Amount,
    /// Those that were deleted or overwritten.
    pub dead: Amount,
    /// The dead ones' share of all its documents' bytes, from 0 to 1.
    pub dead_share: f64,
    /// The earliest deadline among all of them, under the present lifetimes.
    pub first_deadline: Option<DateTime>,
    /// The latest one.
    pub last_deadline: Option<DateTime>,
    /// How many have none, and so keep the file from expiring as a whole.
    pub without_deadline: u64,
}

/// A segment that the manifest lists, and that is missing or too damaged to open.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct UnreadableSegment {
    /// The file's name.
    pub file: String,
    /// Its collection, as `database.collection`.
    pub namespace: String,
    /// The size that it should have.
    pub bytes: u64,
    /// Its documents, expired or not, that the manifest does not have as deleted or overwritten.
    pub documents: u64,
}
