//! Looking at, checking and copying a store that no program has open for writing.
//!
//! Each call takes a shared lock and changes nothing in the store, so it works on a read-only
//! directory. The reports are plain data, and serialize with serde.

mod backup;
mod damage;
mod inspect;
mod repair;
mod target;
mod verify;

pub(crate) use backup::back_up;
pub use backup::{Backup, backup};
pub use damage::Damage;
pub use inspect::*;
pub use repair::{Misfit, Repair, RepairedCollection, SetAside, repair};
pub use target::{outside, prepare_target};
pub use verify::{Verification, verify};

/// How far a long piece of work has come. Only the ratio of the two numbers has a meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    /// The work that is done.
    pub done: u64,
    /// All the work.
    pub total: u64,
}
