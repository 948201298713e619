//! What a store holds and when it expires. These show what they can of a damaged store.

mod files;
mod future;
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

use super::Damage;
use crate::stats::{ClockDoubt, CollectionStats, Usage};
use crate::storage::{Engine, Inspector, OnFault, inspect};
use crate::{Error, ManualClock, Options, Result};
use bson::DateTime;
use serde::Serialize;
use std::collections::BTreeSet;
use std::path::Path;

const MAX_DAMAGE: usize = 100;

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
    /// How many commits are in the log. Closing a store leaves none.
    pub commits_in_log: u64,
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
    look(dir.as_ref(), now, |engine, _, fault| {
        let (stats, (log_bytes, directory_bytes)) =
            (inspect::stats(engine, fault)?, inspect::file_sizes(engine)?);
        Ok(Contents {
            total: stats.total,
            collections: stats.collections,
            log_bytes,
            directory_bytes,
        })
    })
}

/// The doubt about the system's clock that the store in `dir` would have if it were opened now.
pub fn clock_doubt(dir: impl AsRef<Path>) -> Result<Option<ClockDoubt>> {
    inspect::clock_doubt_in(Options::default().read_only(true).on_disk(dir.as_ref())?)
}

/// Opens the store with its clock stopped at `now`, and notes the damage that `find` passes over.
fn look<T>(
    dir: &Path,
    now: DateTime,
    find: impl FnOnce(&Engine, &Inspector, OnFault<'_>) -> Result<T>,
) -> Result<Inspection<T>> {
    let options = Options::default().read_only(true).clock(ManualClock::new(now));
    let mut damage = BTreeSet::new();
    let mut note = |error: Error| {
        if !error.is_damage() {
            return Err(error);
        }
        if damage.len() < MAX_DAMAGE {
            damage.insert(Damage::from(error));
        }
        Ok(())
    };
    let looked = inspect::open(options.on_disk(dir)?).and_then(|(engine, faults)| {
        faults.into_iter().try_for_each(&mut note)?;
        let inspector = Inspector::of(&engine)?;
        let found = find(&engine, &inspector, &mut note)?;
        Ok((
            found,
            inspector.commits(),
            inspect::unreadable_segments(&engine, &inspector, &mut note)?,
        ))
    });
    let (found, commits_in_log, unreadable) = looked.map_err(Error::with_advice)?;
    let (clock_doubt, damage) = (clock_doubt(dir)?, damage.into_iter().collect());
    Ok(Inspection { now, clock_doubt, found, commits_in_log, unreadable, damage })
}
