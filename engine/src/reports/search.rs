//! What a search of a store's files reports.

use serde::Serialize;

/// A finished search.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Search {
    /// How many places have the text.
    pub occurrences: u64,
    /// How many files were searched.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
    /// What could not be read or unpacked. Unless this is empty, finding nothing proves nothing.
    pub unsearched: Vec<Unsearched>,
}

/// One place that has the text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Occurrence {
    /// The file's path within the store's directory.
    pub file: String,
    /// Where the text begins, or the record if that is `packed`.
    pub offset: u64,
    /// Whether the text shows only when the record is unpacked.
    pub packed: bool,
}

/// A file or folder that was not wholly searched.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Unsearched {
    /// Its path within the store's directory.
    pub file: String,
    /// Why.
    pub cause: String,
}
