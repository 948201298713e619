//! The typed Rust API. It converts arguments and results, and leaves the work to `calls`.

mod cache;
mod codec;
mod collection;
mod cursor;
mod database;
mod expiry;
mod index;
mod manage;
mod open_transaction;
mod options;
mod read;
mod restart;
mod results;
mod scope;
mod size_limits;
mod transaction;
mod watch;
mod write;

pub use crate::operations::cursor::MAX_CURSOR_FILES;
pub use crate::operations::indexes::TtlPreview;
pub use cache::{Cache, FencingToken, Key, Lease, Lock, Ttl};
#[cfg(feature = "tokio")]
pub(crate) use cache::{NextStep, Pauses};
pub use collection::Collection;
pub use cursor::Cursor;
pub use database::{ClientId, Database};
pub use expiry::Expiry;
pub use index::Index;
pub use open_transaction::OpenTransaction;
pub use options::{
    AggregateOptions, CountOptions, DeleteOptions, DistinctOptions, FindOneAndDeleteOptions,
    FindOneAndUpdateOptions, FindOptions, ReturnDocument, UpdateOptions,
};
pub use results::{DeleteResult, InsertManyResult, InsertOneResult, UpdateResult};
pub use scope::Scope;
pub use transaction::Transaction;
pub use watch::{Feed, WatchOptions};
pub use write::UpdateModifications;
