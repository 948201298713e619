//! The plain structs that storage fills in. Users find them in [`stats`] and [`offline`](crate::offline).

mod backup;
mod damage;
mod log;
mod repair;
mod search;
mod segments;
pub mod stats;
mod verification;

pub use backup::Backup;
pub use damage::Damage;
pub use log::{LogEffect, LogFile, LogRecordSummary, Standing};
pub use repair::{Misfit, Repair, RepairedCollection, SetAside};
pub use search::{Occurrence, Search, Unsearched};
pub use segments::{SegmentSummary, UnreadableSegment};
pub use verification::Verification;

/// How far a long piece of work has come. Only the ratio of the two numbers has a meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    /// The work that is done.
    pub done: u64,
    /// All the work.
    pub total: u64,
}
