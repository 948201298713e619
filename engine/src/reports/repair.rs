//! What a repair reports.

use super::Damage;
use bson::Document;
use serde::Serialize;

/// A finished repair.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Repair {
    /// The collections that were salvaged, by name.
    pub collections: Vec<RepairedCollection>,
    /// How many documents are lost in all. `None` if that cannot be known.
    pub lost: Option<u64>,
    /// The part of the loss that can be counted.
    pub lost_at_least: u64,
    /// The damage that it met, in the order of file and offset.
    pub damage: Vec<Damage>,
    /// What it had to assume, and losses that cannot be counted.
    pub notes: Vec<String>,
}

/// What became of one collection.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RepairedCollection {
    /// Its name in the new store, as `database.collection`.
    pub namespace: String,
    /// The documents that it has there.
    pub documents: u64,
    /// The unreadable versions in its segments that were not known to be deleted or overwritten.
    /// `None` without the manifest or a whole log, since nothing tells what else there was.
    pub lost: Option<u64>,
    /// The part of the loss that can be counted.
    pub lost_at_least: u64,
    /// The versions that were left out because they have expired.
    pub expired: u64,
    /// Whether it may hold documents that were deleted or had expired, or older versions than the last.
    pub may_have_come_back: bool,
    /// Where its documents went that its indexes or its cap do not allow.
    pub set_aside: Vec<SetAside>,
    /// The indexes that it lacks because their builds are not known to have succeeded, as
    /// `listIndexes` would show them.
    pub indexes_left_out: Vec<Document>,
}

/// A collection that a repair made for documents that cannot stay in their own.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SetAside {
    /// Its name, as `database.collection`.
    pub namespace: String,
    /// The documents in it.
    pub documents: u64,
    /// Why they are there.
    pub reason: Misfit,
}

/// Why a document cannot stay in its collection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Misfit {
    /// A newer document has one of its unique keys. It goes to `NAME.conflicts`.
    Conflict,
    /// It is past a lifetime that may have been lengthened or dropped. It goes to `NAME.overdue`,
    /// where it does not expire.
    Overdue,
    /// A capped collection has no room for it. It goes to `NAME.overflow`.
    Overflow,
    /// An index refuses it. It goes to `NAME.unindexable`.
    Unindexable,
}
