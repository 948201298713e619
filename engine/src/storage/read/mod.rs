//! Reading: a snapshot of the store, and lookups and scans in one of its collections.

mod horizon;
mod reader;
mod scan;
mod snapshot;
mod source;
mod undelivered;

pub use horizon::Horizon;
pub use reader::{Fate, Found, Reader};
pub use scan::{Resume, Scan};
pub use snapshot::{Snapshot, Stamp, Watch};
