//! What a store does differently as a member of a replica set. Users reach it through `replica.rs`.
//!
//! Planning a commit is in `write/proposal.rs`. Here are applying what was agreed (`follow`), the
//! primary's duties (`lead`), and copying a state to another member (`export`).

mod export;
mod follow;
mod lead;

pub use export::export;
pub use follow::{apply, build_ahead, clear};
pub use lead::{mark_time, take_over};
