//! A store and its databases.

use super::handle::{Handle, aside, forward};
use super::{Cache, Collection, Feed};
use crate::stats::Stats;
use crate::{Error, Options, Result, Transaction, WatchOptions};
use bson::Document;
use std::path::PathBuf;

/// An open [store](crate::Store). Clones share it.
#[derive(Clone, Debug)]
pub struct Store(Handle<crate::Store>);

/// A [database](crate::Database).
#[derive(Clone, Debug)]
pub struct Database(Handle<crate::Database>);

impl From<crate::Store> for Store {
    fn from(store: crate::Store) -> Self {
        Self(Handle::new(store))
    }
}

impl Store {
    /// See [`crate::Store::open`].
    pub async fn open(dir: impl Into<PathBuf>) -> Result<Self> {
        Self::open_with(dir, Options::default()).await
    }

    /// See [`crate::Store::open_with`].
    pub async fn open_with(dir: impl Into<PathBuf>, options: Options) -> Result<Self> {
        let dir = dir.into();
        aside(move || crate::Store::open_with(dir, options).map(Self::from)).await
    }

    /// See [`crate::Store::database`].
    pub fn database(&self, name: &str) -> Database {
        Database(Handle::new(self.0.database(name)))
    }

    /// See [`crate::Store::cache`].
    pub fn cache<V: 'static>(&self, name: &str) -> Cache<V> {
        self.0.cache(name).into()
    }

    /// Runs `work` with the blocking store, on a thread that may block.
    pub async fn run<R: Send + 'static>(
        &self,
        work: impl FnOnce(&crate::Store) -> Result<R> + Send + 'static,
    ) -> Result<R> {
        self.0.run(work).await
    }

    /// See [`crate::Store::transaction`]. `body` is not async, since other writers wait for it. It reaches a
    /// collection through [`Collection::blocking`].
    pub async fn transaction<R: Send + 'static, E: From<Error> + Send + 'static>(
        &self,
        body: impl FnOnce(Transaction<'_>) -> Result<R, E> + Send + 'static,
    ) -> Result<R, E> {
        self.0.run(|store| store.transaction(body)).await
    }

    forward! { "crate::Store":
        list_database_names() -> Vec<String>;
        set_max_bytes(max_bytes: impl Into<Option<u64>> + Send + 'static) -> ();
        sync() -> ();
        check_health() -> ();
        stats() -> Stats;
    }

    /// See [`crate::Store::watch`].
    pub async fn watch(&self) -> Result<Feed> {
        self.watch_with(Vec::new(), WatchOptions::default()).await
    }

    /// See [`crate::Store::watch_with`].
    pub async fn watch_with(&self, pipeline: Vec<Document>, options: WatchOptions) -> Result<Feed> {
        self.0.run(|store| Feed::start(store.watch_with(pipeline, options)?)).await
    }

    /// See [`crate::Store::close`]. Call it before the program ends, since a close that a drop begins
    /// may not finish by then.
    pub async fn close(self) -> Result<()> {
        let close = |store: &crate::Store| {
            super::lock::release_dropped();
            store.clone().close()
        };
        self.0.run(close).await
    }
}

impl Database {
    /// See [`crate::Database::collection`].
    pub fn collection<T: 'static>(&self, name: &str) -> Collection<T> {
        self.0.collection(name).into()
    }

    /// Runs `work` with the blocking database, on a thread that may block.
    pub async fn run<R: Send + 'static>(
        &self,
        work: impl FnOnce(&crate::Database) -> Result<R> + Send + 'static,
    ) -> Result<R> {
        self.0.run(work).await
    }

    forward! { "crate::Database":
        list_collection_names() -> Vec<String>;
        run_command(command: Document) -> Document;
        drop() -> ();
    }

    /// See [`crate::Database::watch`].
    pub async fn watch(&self) -> Result<Feed> {
        self.watch_with(Vec::new(), WatchOptions::default()).await
    }

    /// See [`crate::Database::watch_with`].
    pub async fn watch_with(&self, pipeline: Vec<Document>, options: WatchOptions) -> Result<Feed> {
        self.0.run(|database| Feed::start(database.watch_with(pipeline, options)?)).await
    }
}
