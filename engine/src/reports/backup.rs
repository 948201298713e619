//! What a backup reports.

use super::stats::ClockDoubt;
use bson::DateTime;
use serde::Serialize;

/// A finished backup.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Backup {
    /// It holds the documents that were live at this time.
    pub as_of: DateTime,
    /// If the clock was in doubt, `as_of` is the witnessed time, so that the copy has the documents
    /// which the clock was hiding.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clock_doubt: Option<ClockDoubt>,
    /// The number of collections.
    pub collections: u64,
    /// The number of documents.
    pub documents: u64,
    /// How many documents it leaves out because they were past their deadline at `as_of`, and no
    /// sweep had met them yet. A number that is too large tells of a wrong clock.
    pub expired: u64,
    /// The size of its segments and manifest.
    pub bytes: u64,
}
