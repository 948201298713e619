//! One implementation of each operation, shared by the typed API and the commands.
//!
//! An operation takes a [`Target`], which names a collection and says whether to reach it through
//! the engine or through an open transaction. Callers parse and validate their input first, so
//! that little but the change itself happens under the writer lock.

mod access;
pub(crate) mod cache;
pub(crate) mod collections;
pub(crate) mod cursor;
mod expiry_options;
pub(crate) mod follow;
pub(crate) mod indexes;
pub(crate) mod names;
pub(crate) mod no_deadline;
mod plan;
pub(crate) mod read;
mod search;
mod search_read;
mod selection;
mod size_limits;
mod spelling;
mod time_limit;
pub(crate) mod values;
pub(crate) mod write;

pub(crate) use access::{
    Access, LockedBatch, Target, Transacting, Within, refuse_inside_transaction,
    refuse_inside_transaction_on, transact,
};
pub(crate) use expiry_options::ExpiryOptions;
pub(crate) use plan::{Verbosity, explain};
pub(crate) use selection::Selection;
pub(crate) use size_limits::{EvictionOptions, limit_store};
pub(crate) use time_limit::TimeLimit;
