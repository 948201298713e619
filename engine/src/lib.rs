//! An embedded document store for data that expires.
//!
//! EbbDB has MongoDB's documents, queries and TTL indexes, and keeps them in a directory. A
//! document is gone from the millisecond of its deadline, stays gone, and is erased from every
//! file soon after.
//!
//! ```
//! use ebbdb::{Index, ManualClock, Options, Store, bson::{DateTime, Document, doc}};
//! use std::time::Duration;
//!
//! # let dir = tempfile::tempdir()?;
//! // `Store::open(dir)` uses the system's clock. This one lets a test skip the waiting.
//! let clock = ManualClock::new(DateTime::now());
//! let store = Store::open_with(&dir, Options::default().clock(clock.clone()))?;
//!
//! let tokens = store.database("app").collection::<Document>("tokens");
//! tokens.create_index(Index::new(doc! { "issued": 1 }).expire_after(Duration::from_secs(600)))?;
//! tokens.insert_one(&doc! { "_id": "k7", "issued": clock.now() })?;
//! assert!(tokens.get("k7")?.is_some());
//!
//! clock.advance(Duration::from_secs(600));
//! assert_eq!(tokens.get("k7")?, None);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | To | See |
//! | --- | --- |
//! | open a store, and choose durability and how soon to erase | [`Store`], [`Options`] |
//! | keep values by key, count, or take a lock | [`Store::cache`], [`Cache`], [`Lock`] |
//! | limit the size | [`Collection::set_max_bytes`], [`Store::set_max_bytes`] |
//! | read and write documents or serde types | [`Collection`], [`Cursor`] |
//! | make documents expire, or index them | [`Index`] |
//! | preview a TTL, or refuse what would never expire | [`Collection::preview_index`], [`Collection::set_require_expiry`] |
//! | receive the documents that expire | [`Collection::set_expire_into`] |
//! | change several documents as one commit | [`Store::transaction`], [`Store::begin_transaction`] |
//! | hear of changes and of expiry | [`Collection::watch`], [`Collection::tail`] |
//! | send a MongoDB command | [`Database::run_command`] |
//! | monitor a store, or copy it | [`Store::stats`], [`Store::backup`] |
//! | look into a store without opening it for writing | [`offline`] |
//! | tell failures apart | [`Error`], [`Code`] |
//!
//! Calls block, and need no async runtime. The feature `tokio` adds the module `asynchronous`.
//! By default a write that has returned survives a power
//! cut. Any number of threads and processes may share a store. Reads do not take the writer lock, but they do
//! take short internal locks, and a read that meets a document at its deadline can wait for a
//! commit that is under way and may extend it.

mod api;
#[cfg(feature = "tokio")]
pub mod asynchronous;
mod calls;
mod clock;
mod collation;
mod commands;
mod error;
pub mod offline;
mod open_store;
mod operations;
mod options;
mod query;
#[doc(hidden)]
pub mod replica;
mod reports;
mod sharing;
#[cfg(feature = "simulation")]
pub mod simulation;
mod storage;
mod store;
#[doc(hidden)]
pub mod wire;

pub use api::*;
pub use bson;
pub use clock::{Clock, ManualClock};
pub use error::{Code, DuplicateKey, Error, Result};
pub use options::Options;
pub use reports::stats;
pub use storage::Durability;
pub use store::Store;
