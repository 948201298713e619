//! Salvaging a damaged store into a new directory.

use super::target::outside;
use super::{Damage, Progress};
use crate::options::disk;
use crate::{Options, Result, storage};
use serde::Serialize;
use std::path::Path;

/// A finished repair.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Repair {
    /// The collections that were salvaged, by name.
    pub collections: Vec<RepairedCollection>,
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
    /// What a damaged log held, or a file that nothing lists any more, cannot be counted.
    pub lost: u64,
    /// The versions that were left out because they have expired.
    pub expired: u64,
    /// Whether it may hold documents that were deleted, or older versions than the last.
    pub may_have_come_back: bool,
    /// Where its documents went that its indexes or its cap do not allow.
    pub set_aside: Vec<SetAside>,
}

/// A collection that a repair made for documents that cannot stay in their own.
///
/// `NAME.conflicts` takes those whose unique key a newer document has, `NAME.overflow` the oldest
/// of a capped collection that is over its limits, and `NAME.unindexable` those that an index refuses.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SetAside {
    /// Its name, as `database.collection`.
    pub namespace: String,
    /// The documents in it.
    pub documents: u64,
}

/// Copies all that can be read of the store in `dir` into `new`, which must be missing or empty
/// and lie outside `dir`. What has expired by the clock of `options` is left out.
///
/// If it fails or is interrupted, `new` does not open as a store.
pub fn repair(
    dir: impl AsRef<Path>,
    new: impl AsRef<Path>,
    options: Options,
    mut progress: impl FnMut(Progress),
) -> Result<Repair> {
    let new = disk(&outside(dir.as_ref(), new.as_ref())?)?;
    storage::repair(options.on_disk(dir.as_ref())?, new, &mut progress)
}
