//! Looking at, checking and copying a store that no program has open for writing.
//!
//! Each call takes a shared lock and changes nothing in the store, so it works on a read-only
//! directory. The reports are plain data, and serialize with serde.

mod backup;
mod inspect;
mod repair;
mod target;
mod verify;

pub use crate::reports::{
    Backup, Damage, Misfit, Progress, Repair, RepairedCollection, SetAside, Verification,
};
pub(crate) use backup::back_up;
pub use backup::backup;
pub use inspect::*;
pub use repair::repair;
pub use target::{outside, prepare_target};
pub use verify::verify;
