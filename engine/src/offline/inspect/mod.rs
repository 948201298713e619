//! What a store holds and when it expires. These show what they can of a damaged store.

mod files;
mod future;
mod look;
mod ttl;
mod why;

pub use crate::operations::no_deadline::{Fix, NoDeadline, NoDeadlineCause};
pub use crate::reports::UnreadableSegment;
// These follow the file formats, and only `ebb inspect` has a use for them.
#[doc(hidden)]
pub use crate::reports::{LogEffect, LogFile, LogRecordSummary, SegmentSummary, Standing};
#[doc(hidden)]
pub use files::{Log, Segments, inspect_log, inspect_segments};
pub use future::{FutureDate, FutureDates};
pub use ttl::{Bucket, CollectionExpiry, Expiries, Lifetime, NeverExpiring, inspect_ttl};
pub use why::{Explanation, Explanations, Unerased, Verdict, why};

pub(crate) use look::{Look, look_at_open};

use super::{Damage, reader_of};
use crate::calls::Silent;
use crate::calls::inspections::{InspectClock, InspectContents};
use crate::sharing::here_or_there;
use crate::stats::{ClockDoubt, CollectionStats, Usage};
use crate::storage::inspect;
use crate::{Options, Result};
use bson::DateTime;
use look::{Sight, look};
use serde::Serialize;
use std::path::Path;

/// What was found in a store, and the state that the store is in.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Inspection<T> {
    /// The time that deadlines were compared with.
    pub now: DateTime,
    /// The doubt about the system's clock, whatever `now` is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clock_doubt: Option<ClockDoubt>,
    /// What was found, the log's commits included.
    #[serde(flatten)]
    pub found: T,
    /// How many commits are in the log. Closing a store leaves none. It is 0 for a store that is in use.
    pub commits_in_log: u64,
    /// The process that has the store open, if one has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<u32>,
    /// The segments that the findings leave out as a whole.
    pub unreadable: Vec<UnreadableSegment>,
    /// The first hundred faults that were met. What they hide is left out of the findings. Only
    /// what was read is checked, so a store can have faults that are not listed.
    pub damage: Vec<Damage>,
}

/// What [`inspect()`] finds.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Contents {
    /// All collections together.
    pub total: Usage,
    /// Each collection, in the order of their names.
    pub collections: Vec<CollectionStats>,
    /// The size of the log files.
    pub log_bytes: u64,
    /// The size of all the store's files, the reserve included.
    pub directory_bytes: u64,
}

/// Counts what the store in `dir` will hold at `now` if nothing more is written or erased.
pub fn inspect(dir: impl AsRef<Path>, now: DateTime) -> Result<Inspection<Contents>> {
    look(dir.as_ref(), &InspectContents { now }, &mut Silent)
}

impl Look for InspectContents {
    type Found = Contents;

    fn find(&self, Sight { engine, fault, .. }: Sight) -> Result<Contents> {
        let (stats, (log_bytes, directory_bytes)) =
            (inspect::stats(engine, fault)?, inspect::file_sizes(engine)?);
        Ok(Contents {
            total: stats.total,
            collections: stats.collections,
            log_bytes,
            directory_bytes,
        })
    }
}

/// The doubt about the system's clock that the store in `dir` has, or would have if it were opened now.
pub fn clock_doubt(dir: impl AsRef<Path>) -> Result<Option<ClockDoubt>> {
    let plan = reader_of(dir.as_ref(), Options::default())?;
    here_or_there(&plan, &InspectClock {}, &mut Silent, |config, _| inspect::clock_doubt_in(config))
}
