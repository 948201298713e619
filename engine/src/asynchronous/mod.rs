//! The API for Tokio, with the feature `tokio`.
//!
//! Each type stands for the one of the same name in the crate's root, and does its work on Tokio's threads for
//! blocking calls. So nothing here blocks the runtime: not a sync, not a wait for a lock, and not the close
//! that dropping the last handle causes.
//!
//! A future that is dropped does not take its call back. A write that has begun is made in full.
//!
//! ```
//! use ebbdb::asynchronous::Store;
//! use std::time::Duration;
//!
//! # let dir = tempfile::tempdir()?;
//! # let path = dir.path().to_owned();
//! # tokio::runtime::Runtime::new()?.block_on(async {
//! let store = Store::open(path).await?;
//! let names = store.cache::<String>("names");
//! let name = names.get_or_insert_with(7, Duration::from_secs(60), async { "Ada".to_owned() }).await?;
//! assert_eq!(names.get(7).await?, Some(name));
//!
//! // `run` reaches whatever has no method here.
//! store.run(|store| store.compact()).await?;
//! store.close().await
//! # })?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod cache;
mod collection;
mod cursor;
mod feed;
mod handle;
mod lock;
#[cfg(feature = "tower-sessions")]
mod sessions;
mod store;

pub use cache::Cache;
pub use collection::Collection;
pub use cursor::Cursor;
pub use feed::Feed;
pub use lock::{Lease, Lock};
#[cfg(feature = "tower-sessions")]
pub use sessions::SessionStore;
pub use store::{Database, Store};
