//! What a check of a store reports.

use super::Damage;
use serde::Serialize;

/// What [`verify`](crate::offline::verify) found.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Verification {
    /// How many segments were checked.
    pub segments: u64,
    /// The intact versions of documents in them, dead and expired ones included.
    pub versions: u64,
    /// The intact commits in the log.
    pub commits: u64,
    /// All that is wrong, in the order of file and offset. A sound store has none.
    pub damage: Vec<Damage>,
    /// Remarks on what is no damage, such as a torn tail or a file that a crash left over.
    pub notes: Vec<String>,
}
