//! Looking at, checking and copying a store that no program has open for writing.
//!
//! Each call but [`grep()`] and [`directory_bytes`] takes a shared lock. None changes anything in the store, so they work on a
//! read-only directory. The reports are plain data, and serialize with serde.

mod backup;
mod grep;
mod inspect;
mod repair;
mod size;
mod target;
mod verify;

pub use crate::reports::{
    Backup, Damage, Misfit, Occurrence, Progress, Repair, RepairedCollection, Search, SetAside,
    Unsearched, Verification,
};
pub(crate) use backup::back_up;
pub use backup::backup;
pub use grep::grep;
pub use inspect::*;
pub use repair::repair;
pub use size::directory_bytes;
pub use target::{outside, prepare_target};
pub use verify::verify;
