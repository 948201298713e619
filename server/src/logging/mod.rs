//! What the server needs of the program's log.
//!
//! This crate prints nothing. It emits `tracing` events, and the program decides where they go.
//! Clients can read the log too, with the command `getLog`, if the program's subscriber passes each
//! line to [`keep`].

mod rate_limit;
mod recent;

pub(crate) use rate_limit::RateLimit;
pub(crate) use recent::{Excerpt, all_recent, startup_warnings};
pub use recent::{end_startup, keep};
