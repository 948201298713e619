//! Durable bytes for EbbDB: the file-system seam and the write-ahead log.
//!
//! [`Log`] appends checksummed records and shares syncs among writers. [`Replay`] reads them back
//! after a crash. Neither knows what a record means.

mod disk;
mod error;
mod frame;
mod header;
mod log;
mod mapping;
mod replay;
mod uninherited;
mod vfs;

pub use disk::{Disk, WAIT_FOR_READERS};
pub use error::{Error, Result};
pub use frame::{Frame, LogNumber, LogRecord};
pub use header::{FORMAT_VERSION, Header};
pub use log::{Log, LogPosition, NextFile};
pub use mapping::{Access, Mapping};
pub use replay::Replay;
pub use uninherited::Uninherited;
pub use vfs::{LockHolder, LockMode, Vfs, VfsFile};
