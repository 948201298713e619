//! The `ebb` program as a library, so that tests and fuzzers can call its parts.
//!
//! Text flows from `text` through [`literal`] and [`shell`] into the store's commands, and the
//! replies flow out through [`render`]. [`cli`] holds one file for each subcommand, and
//! `report` the wording of what `inspect` and `why` find. `transfer` moves documents in and out.
//! [`server`] speaks to drivers, with [`security`] and as a member of a [`replica`] set.
//! `logging` prints what all of them, and the store, have to tell.

pub mod cli;
mod error;
pub mod literal;
mod logging;
mod progress;
pub mod render;
pub mod replica;
mod report;
pub mod security;
pub mod server;
pub mod shell;
mod text;
mod transfer;

pub use error::{Error, Position, Result};
