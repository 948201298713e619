//! The storage engine. It knows documents, keys and deadlines, and nothing of query operators.
//!
//! | Place | Job |
//! | --- | --- |
//! | `view`, `part`, `catalog` | what the store holds at one moment |
//! | `memtable/`, `segment/` | the two places where documents lie |
//! | `read/` | snapshots, lookups and scans |
//! | `write/` | planning, logging and publishing a commit |
//! | `timeline` | the order of commits and deadlines, as readers see it |
//! | `witness/` | a second opinion on the time, for a clock that jumps ahead |
//! | `health` | whether the store may be called, and what has failed in its background |
//! | `maintenance/` | the sweeper, flushes, compaction, index builds and backups |
//! | `survey/` | counts and descriptions of all that, for `Store::stats` and the tools |
//! | `salvage/` | verifying a store, and repairing a damaged one |
//! | `files/`, `recovery` | the directory, the manifest, the reserve, and opening them |

mod bitmap;
mod catalog;
mod engine;
mod files;
mod health;
mod ids;
mod maintenance;
mod memtable;
mod part;
mod read;
mod recovery;
mod replication;
mod routing;
mod salvage;
mod segment;
mod stored;
mod survey;
mod time;
mod timeline;
mod tuning;
mod view;
mod witness;
mod write;

pub use catalog::{CollectionDef, EXPIRE_INTO, IndexDef, Namespace, Predicate, REQUIRE_EXPIRY};
pub use engine::{Config, Engine};
pub use files::Directory;
#[cfg(feature = "simulation")]
pub use health::Work;
pub use ids::{CollectionId, IndexId};
pub use maintenance::Workers;
pub use read::{Found, Horizon, Reader, Resume, Snapshot, Stamp};
pub use recovery::Fault;
pub use replication::{LOCAL_DATABASE, Ledger};
pub use salvage::{repair, verify};
pub use stored::{Stored, id_key, id_of};
pub use survey::{Sighting, Survey};
pub use time::UnixMillis;
#[cfg(feature = "simulation")]
pub use tuning::Pause;
pub use tuning::Tuning;
pub use witness::{BootClock, SystemBootClock};
#[cfg(feature = "simulation")]
pub use witness::{BootId, Uptime};
pub use write::{Batch, WRAPPER_BYTES};
