//! Serves an EbbDB store to MongoDB's drivers, alone or as a member of a replica set.

mod error;
pub mod logging;
pub mod replica;
pub mod security;
mod tcp;

pub use error::{Error, Result};
pub use tcp::{Deployment, Limits, Server, Setup, raise_file_limit};
