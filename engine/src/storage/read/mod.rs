//! Reading: a snapshot of the store, and lookups and scans in one of its collections.

mod entries;
mod history;
mod holders;
mod horizon;
mod noting;
mod part_cursor;
mod read_set;
mod reader;
mod scan;
mod searches;
mod snapshot;
mod undelivered;
mod waiting;

pub use history::{Entry, Head, History, Place, RunId, last_deadline_of_entries};
pub use horizon::Horizon;
pub use read_set::ReadSet;
pub use reader::{Fate, Found, Reader};
pub use scan::{Resume, Scan};
pub use snapshot::{DeadlineTracker, Snapshot, SnapshotId};
