//! The `ebb` program as a library, so that tests and fuzzers can call its parts.
//!
//! Text flows from `text` through [`literal`] and [`shell`] into the store's commands, and the
//! replies flow out through [`render`]. [`cli`] holds one file for each subcommand, and
//! `report` the wording of what `inspect` and `why` find. `transfer` moves documents in and out.
//! `logging` prints what all of them, the store and the server have to tell.
//!
//! The server is the crate `ebbdb-server`. The default feature `server` brings it in, together with
//! the subcommands `serve` and `user`.

pub mod cli;
mod error;
pub mod literal;
mod logging;
mod progress;
#[cfg(feature = "server")]
mod remote;
pub mod render;
mod report;
pub mod shell;
mod text;
mod transfer;

pub use error::{Error, Position, Result};
#[cfg(feature = "server")]
pub use remote::Remote;
