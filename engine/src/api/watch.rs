//! Hearing of changes: change streams, and following a capped collection.

use super::options::Settings;
use super::{Collection, Database, codec};
use crate::Store;
use crate::error::{Code, Error, Result};
use crate::operations::cursor::Demand;
use crate::operations::follow::{
    self, ChangeOptions, Changes, Endless, FullDocument, Start, Tail, Watched,
};
use crate::operations::values::encode_request;
use bson::{Document, RawDocumentBuf};
use serde::de::DeserializeOwned;
use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

/// Options of `watch_with`.
#[derive(Clone, Debug, Default)]
pub struct WatchOptions {
    start_after: Option<Result<RawDocumentBuf>>,
    full_document: FullDocument,
}

impl WatchOptions {
    /// Begins after the event that has this `_id`, or at a [`Feed::resume_token`], instead of now.
    ///
    /// Within half of [`erase_within`](crate::Options::erase_within) nothing is missed, even if the
    /// store was reopened. Later it may fail with [`Code::CHANGE_STREAM_HISTORY_LOST`].
    #[must_use]
    pub fn start_after(mut self, token: Document) -> Self {
        self.start_after = Some(encode_request(token));
        self
    }

    /// Gives each `update` event a `fullDocument`: the document as it is when the event is read, or
    /// null if it is gone by then.
    #[must_use]
    pub fn update_lookup(mut self, looks_up: bool) -> Self {
        self.full_document = if looks_up { FullDocument::Lookup } else { FullDocument::Nothing };
        self
    }
}

fn watch(
    store: &Store,
    watched: Watched,
    pipeline: impl IntoIterator<Item = Document>,
    options: WatchOptions,
) -> Result<Feed> {
    let stages = codec::encode_value(pipeline.into_iter().collect())?;
    let stages = stages.as_value().as_array().unwrap_or_default().map(|(_, stage)| stage);
    let token = options.start_after.transpose()?;
    let start = token.as_deref().map_or(Start::Now, Start::After);
    let options =
        ChangeOptions { start, full_document: options.full_document, ..Default::default() };
    Ok(Feed::new(store, Changes::open(store.engine(), watched, stages, options)?))
}

impl Store {
    /// As [`Collection::watch`], for all collections.
    pub fn watch(&self) -> Result<Feed> {
        self.watch_with([], WatchOptions::default())
    }

    /// As [`Collection::watch_with`], for all collections.
    pub fn watch_with(
        &self,
        pipeline: impl IntoIterator<Item = Document>,
        options: WatchOptions,
    ) -> Result<Feed> {
        watch(self, Watched::Store, pipeline, options)
    }
}

impl Database {
    /// As [`Collection::watch`], for all its collections. It ends when the database is dropped.
    pub fn watch(&self) -> Result<Feed> {
        self.watch_with([], WatchOptions::default())
    }

    /// As [`Collection::watch_with`], for all its collections.
    pub fn watch_with(
        &self,
        pipeline: impl IntoIterator<Item = Document>,
        options: WatchOptions,
    ) -> Result<Feed> {
        watch(&self.collection::<()>("").scope, Watched::Database(self.name()), pipeline, options)
    }
}

impl<T> Collection<T> {
    /// Gives an event for each change from now on, in the order of the commits, as MongoDB's change
    /// streams do. It ends when the collection is dropped or renamed.
    ///
    /// An expiry is a `delete` event that has the deadline in `expiredAt`. It comes within 100 ms.
    ///
    /// ```
    /// use ebbdb::{Index, Store, bson::{DateTime, Document, doc}};
    /// use std::time::Duration;
    ///
    /// # let dir = tempfile::tempdir()?;
    /// let locks = Store::open(dir.path())?.database("app").collection::<Document>("locks");
    /// locks.create_index(Index::new(doc! { "until": 1 }).expire_after(Duration::ZERO))?;
    /// let changes = locks.watch()?;
    /// locks.insert_one(doc! { "_id": "printer", "until": DateTime::now() })?;
    ///
    /// for event in changes {
    ///     let event = event?;
    ///     if event.contains_key("expiredAt") {
    ///         assert_eq!(event.get_document("documentKey")?, &doc! { "_id": "printer" });
    ///         break;
    ///     }
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn watch(&self) -> Result<Feed> {
        self.watch_with([], WatchOptions::default())
    }

    /// [`watch`](Self::watch) with options, and with stages that filter and reshape the events:
    /// `$match`, `$project`, `$set`, `$unset` and `$replaceWith`.
    pub fn watch_with(
        &self,
        pipeline: impl IntoIterator<Item = Document>,
        options: WatchOptions,
    ) -> Result<Feed> {
        watch(&self.scope, Watched::Collection(self.target()?.namespace), pipeline, options)
    }

    /// The documents of a capped collection that match `filter`, in the order of insertion, and then
    /// those that are inserted later. If it falls so far behind that documents may have been
    /// evicted unread, it fails with [`Code::CAPPED_POSITION_LOST`].
    pub fn tail(&self, filter: Document) -> Result<Feed<T>> {
        let selection = Settings::default().select(self.target()?, filter)?;
        let tail = Tail::open(self.target()?, selection, None)?.ok_or_else(|| {
            let message = "there is no such collection: create it as a capped one first";
            Error::refused(Code::NAMESPACE_NOT_FOUND, message)
        })?;
        Ok(Feed::new(&self.scope, tail))
    }
}

/// What [`Collection::watch`] or [`Collection::tail`] gives. As an iterator, it waits for each result.
///
/// It keeps the store open and holds up nobody, however slowly it is read. It never skips a result
/// in silence. One that is not a `T` gives an error, and the feed goes on. Any other error ends it.
pub struct Feed<T = Document> {
    store: Store,
    cursor: Box<dyn Endless>,
    has_failed: bool,
    results: PhantomData<fn() -> T>,
}

impl<T> Feed<T> {
    fn new(store: &Store, cursor: impl Endless + 'static) -> Self {
        let (store, cursor) = (store.clone(), Box::new(cursor));
        Self { store, cursor, has_failed: false, results: PhantomData }
    }

    /// The same results, decoded as `U`.
    pub fn with_type<U>(self) -> Feed<U> {
        let Self { store, cursor, has_failed, .. } = self;
        Feed { store, cursor, has_failed, results: PhantomData }
    }

    /// Where a change stream stands, for [`WatchOptions::start_after`]. `None` for a tail.
    pub fn resume_token(&self) -> Option<Document> {
        Document::try_from(&self.cursor.resume_token()?).ok()
    }

    /// Whether no result will come any more.
    pub fn has_ended(&self) -> bool {
        self.has_failed || self.cursor.has_ended()
    }
}

impl<T: DeserializeOwned + Send + 'static> Feed<T> {
    /// The next result, if there is one already.
    pub fn try_next(&mut self) -> Result<Option<T>> {
        self.next_within(Duration::ZERO)
    }

    /// The next result, if one comes within `patience`. That is real time, whatever the store's clock.
    pub fn next_within(&mut self, patience: Duration) -> Result<Option<T>> {
        if self.has_ended() {
            return Ok(None);
        }
        let one = Demand { documents: 1, bytes: usize::MAX, read_ahead: 1 };
        let results = follow::next_results(&mut *self.cursor, self.store.engine(), one, patience);
        self.has_failed = results.is_err();
        results?.pop().map(|result| codec::decode(result.into())).transpose()
    }
}

impl<T: DeserializeOwned + Send + 'static> Iterator for Feed<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        self.next_within(Duration::MAX).transpose()
    }
}

impl<T> fmt::Debug for Feed<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Feed").finish_non_exhaustive()
    }
}
