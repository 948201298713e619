//! What a store does differently as a member of a replica set. See [`crate::replica`].
//!
//! Planning is in `write/proposal.rs`. Here are following what was agreed, copying a state to
//! another member, and the two collections that a member keeps for itself.

mod export;
mod follow;
mod lead;
mod ledger;

pub use ledger::{LOCAL_DATABASE, Ledger};
