//! Serves an EbbDB store to MongoDB's drivers, alone or as a member of a replica set.
//!
//! This is the crate behind `ebb serve` and `ebb user`. A program that only embeds a store does not
//! need it.
//!
//! ```
//! use ebbdb_server::{Server, Setup};
//!
//! # let dir = tempfile::tempdir()?;
//! let store = ebbdb::Store::open(&dir)?;
//! // Port 0 takes any free one.
//! let server = Server::start_with(store.clone(), Setup::loopback(0))?;
//! println!("connect to mongodb://{}", server.address());
//!
//! drop(server);
//! store.close()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # The path of a command
//!
//! 1. [`Server`] accepts a TCP connection and gives it a thread (`tcp/mod.rs`).
//! 2. That thread reads one message after another with the library's `ebbdb::wire`, and hands each
//!    to `tcp/connection.rs`.
//! 3. If the server has [users](security::Users), the client must log in first (`tcp/login.rs`),
//!    and its roles must allow the command (`security/roles.rs`).
//! 4. A command about the server itself, such as `hello`, is answered in `tcp/admin.rs`.
//! 5. Any other goes to the store. In a [`replica`] set it passes through `replica/routing.rs`
//!    first, which checks that this member may answer it.
//!
//! [`security`] has TLS and the file of users, and [`Metrics`] serves Prometheus. The crate prints nothing: see [`logging`].

mod error;
pub mod logging;
mod metrics;
pub mod replica;
pub mod security;
mod tcp;

pub use error::{Error, Result};
pub use metrics::Metrics;
pub use tcp::{Deployment, Limits, Server, Setup, raise_file_limit};
