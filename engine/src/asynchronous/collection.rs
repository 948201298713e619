//! A collection.

use super::handle::{Handle, forward};
use super::{Cursor, Feed};
use crate::{
    AggregateOptions, CountOptions, DeleteOptions, DeleteResult, Durability,
    FindOneAndDeleteOptions, FindOneAndUpdateOptions, FindOptions, Index, InsertManyResult,
    InsertOneResult, Result, UpdateModifications, UpdateOptions, UpdateResult, WatchOptions,
};
use bson::{Bson, Document};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fmt;

/// A [collection](crate::Collection). Its methods take their arguments by value, since those go to another
/// thread.
pub struct Collection<T: 'static>(Handle<crate::Collection<T>>);

impl<T> From<crate::Collection<T>> for Collection<T> {
    fn from(collection: crate::Collection<T>) -> Self {
        Self(Handle::new(collection))
    }
}

impl<T> Collection<T> {
    /// The blocking collection, for use inside a [transaction](super::Store::transaction).
    pub fn blocking(&self) -> &crate::Collection<T> {
        &self.0
    }

    /// Runs `work` with the blocking collection, on a thread that may block.
    pub async fn run<R: Send + 'static>(
        &self,
        work: impl FnOnce(&crate::Collection<T>) -> Result<R> + Send + 'static,
    ) -> Result<R> {
        self.0.run(work).await
    }

    /// See [`crate::Collection::with_durability`].
    #[must_use]
    pub fn with_durability(&self, durability: Durability) -> Self {
        self.0.with_durability(durability).into()
    }

    forward! { "crate::Collection":
        count_documents(filter: Document) -> u64;
        count_documents_with(filter: Document, options: CountOptions) -> u64;
        update_one(filter: Document, update: impl Into<UpdateModifications> + Send + 'static) -> UpdateResult;
        update_one_with(
            filter: Document,
            update: impl Into<UpdateModifications> + Send + 'static,
            options: UpdateOptions
        ) -> UpdateResult;
        update_many(filter: Document, update: impl Into<UpdateModifications> + Send + 'static) -> UpdateResult;
        update_many_with(
            filter: Document,
            update: impl Into<UpdateModifications> + Send + 'static,
            options: UpdateOptions
        ) -> UpdateResult;
        delete_one(filter: Document) -> DeleteResult;
        delete_one_with(filter: Document, options: DeleteOptions) -> DeleteResult;
        delete_many(filter: Document) -> DeleteResult;
        delete_many_with(filter: Document, options: DeleteOptions) -> DeleteResult;
        create_index(index: Index) -> String;
        set_max_bytes(max_bytes: impl Into<Option<u64>> + Send + 'static) -> ();
        drop() -> ();
    }

    /// See [`crate::Collection::aggregate`].
    pub async fn aggregate(&self, pipeline: Vec<Document>) -> Result<Cursor<Document>> {
        self.aggregate_with(pipeline, AggregateOptions::default()).await
    }

    /// See [`crate::Collection::aggregate_with`].
    pub async fn aggregate_with(
        &self,
        pipeline: Vec<Document>,
        options: AggregateOptions,
    ) -> Result<Cursor<Document>> {
        self.0.run(|it| it.aggregate_with(pipeline, options).map(Cursor::new)).await
    }

    /// See [`crate::Collection::watch`].
    pub async fn watch(&self) -> Result<Feed> {
        self.watch_with(Vec::new(), WatchOptions::default()).await
    }

    /// See [`crate::Collection::watch_with`].
    pub async fn watch_with(&self, pipeline: Vec<Document>, options: WatchOptions) -> Result<Feed> {
        self.0.run(|it| Feed::start(it.watch_with(pipeline, options)?)).await
    }
}

impl<T: Serialize + Send> Collection<T> {
    forward! { "crate::Collection":
        insert_one(document: T) -> InsertOneResult;
        insert_many(documents: Vec<T>) -> InsertManyResult;
        replace_one(filter: Document, with: T) -> UpdateResult;
        replace_one_with(filter: Document, with: T, options: UpdateOptions) -> UpdateResult;
    }
}

impl<T: DeserializeOwned + Send> Collection<T> {
    /// See [`crate::Collection::get`].
    pub async fn get(&self, id: impl Into<Bson>) -> Result<Option<T>> {
        let id = id.into();
        self.0.run(|it| it.get(id)).await
    }

    forward! { "crate::Collection":
        find_one(filter: Document) -> Option<T>;
        find_one_with(filter: Document, options: FindOptions) -> Option<T>;
        find_one_and_update(filter: Document, update: impl Into<UpdateModifications> + Send + 'static) -> Option<T>;
        find_one_and_update_with(
            filter: Document,
            update: impl Into<UpdateModifications> + Send + 'static,
            options: FindOneAndUpdateOptions
        ) -> Option<T>;
        find_one_and_delete(filter: Document) -> Option<T>;
        find_one_and_delete_with(filter: Document, options: FindOneAndDeleteOptions) -> Option<T>;
    }

    /// See [`crate::Collection::find`].
    pub async fn find(&self, filter: Document) -> Result<Cursor<T>> {
        self.find_with(filter, FindOptions::default()).await
    }

    /// See [`crate::Collection::find_with`].
    pub async fn find_with(&self, filter: Document, options: FindOptions) -> Result<Cursor<T>> {
        self.0.run(|it| it.find_with(filter, options).map(Cursor::new)).await
    }

    /// See [`crate::Collection::tail`].
    pub async fn tail(&self, filter: Document) -> Result<Feed<T>> {
        self.0.run(|it| Feed::start(it.tail(filter)?)).await
    }
}

impl<T> Clone for Collection<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> fmt::Debug for Collection<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.blocking().fmt(f)
    }
}
