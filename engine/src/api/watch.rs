//! Hearing of changes: change streams, and following a capped collection.

use super::scope::Route;
use super::{Collection, Database, codec};
use crate::Store;
use crate::calls::feeds::{Await, Follow, Source};
use crate::error::Result;
use crate::operations::follow::FullDocument;
use crate::operations::values::encode_request;
use crate::sharing::Kept;
use crate::storage::Namespace;
use bson::{Document, RawDocumentBuf};
use serde::de::DeserializeOwned;
use std::fmt;
use std::marker::PhantomData;
use std::time::{Duration, Instant};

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
    /// store was reopened. Later it may fail with [`Code::CHANGE_STREAM_HISTORY_LOST`](crate::Code::CHANGE_STREAM_HISTORY_LOST).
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

/// Watches `collection` if that is given, or else `database`, or else the store.
fn watch(
    store: &Store,
    (database, collection): (Option<&str>, Option<&Namespace>),
    pipeline: impl IntoIterator<Item = Document>,
    WatchOptions { start_after, full_document }: WatchOptions,
) -> Result<Feed> {
    let stages = codec::encode_value(pipeline.into_iter().collect())?;
    let source = Source::Changes { database: database.map(Into::into), stages, full_document };
    Feed::open(store, collection, Follow { source, place: start_after.transpose()? })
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
        watch(self, (None, None), pipeline, options)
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
        watch(&self.store, (Some(self.name()), None), pipeline, options)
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
        watch(&self.scope, (None, Some(self.namespace()?)), pipeline, options)
    }

    /// The documents of a capped collection that match `filter`, in the order of insertion, and then
    /// those that are inserted later. If it falls so far behind that documents may have been
    /// evicted unread, it fails with [`Code::CAPPED_POSITION_LOST`](crate::Code::CAPPED_POSITION_LOST).
    pub fn tail(&self, filter: Document) -> Result<Feed<T>> {
        let source = Source::Tail(codec::encode_filter(filter)?);
        Feed::open(&self.scope, Some(self.namespace()?), Follow { source, place: None })
    }
}

/// What [`Collection::watch`] or [`Collection::tail`] gives. As an iterator, it waits for each result.
///
/// It keeps the store open and holds up nobody, however slowly it is read. It never skips a result
/// in silence, and goes on when the store changes hands. A result that is not a `T` gives an error, and
/// the feed goes on. Any other error ends it.
pub struct Feed<T = Document> {
    following: Following,
    results: PhantomData<fn() -> T>,
}

struct Following {
    store: Store,
    collection: Option<Namespace>,
    /// The call that opens it again, at the place that it has reached.
    follow: Follow,
    kept: Kept,
}

impl Following {
    fn open(&mut self) -> Result<()> {
        let (route, collection) = (Route::Alone(&self.store), self.collection.as_ref());
        let place = route.call(self.follow.clone(), collection, None, Some(&mut self.kept))?;
        self.follow.place = Some(place);
        Ok(())
    }

    fn next_within(&mut self, patience: Duration) -> Result<Option<RawDocumentBuf>> {
        let began = Instant::now();
        while self.kept.is_alive() {
            let wait = Await { patience: patience.saturating_sub(began.elapsed()) };
            match Route::Alone(&self.store).call(wait, None, None, Some(&mut self.kept)) {
                Ok((result, place)) => {
                    self.follow.place = Some(place);
                    if result.is_some() || began.elapsed() >= patience {
                        return Ok(result);
                    }
                }
                Err(lost) if lost.is_state_lost() => self.open()?,
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }
}

impl<T> Feed<T> {
    fn open(store: &Store, collection: Option<&Namespace>, follow: Follow) -> Result<Self> {
        let (store, collection) = (store.clone(), collection.cloned());
        let mut following = Following { store, collection, follow, kept: Kept::default() };
        following.open().map(|()| Self { following, results: PhantomData })
    }

    /// The same results, decoded as `U`.
    pub fn with_type<U>(self) -> Feed<U> {
        Feed { following: self.following, results: PhantomData }
    }

    /// Where a change stream stands, for [`WatchOptions::start_after`]. `None` for a tail.
    pub fn resume_token(&self) -> Option<Document> {
        let Follow { source: Source::Changes { .. }, place } = &self.following.follow else {
            return None;
        };
        Document::try_from(place.as_ref()?).ok()
    }

    /// Whether no result will come any more.
    pub fn has_ended(&self) -> bool {
        !self.following.kept.is_alive()
    }
}

impl<T: DeserializeOwned + Send + 'static> Feed<T> {
    /// The next result, if there is one already.
    pub fn try_next(&mut self) -> Result<Option<T>> {
        self.next_within(Duration::ZERO)
    }

    /// The next result, if one comes within `patience`. That is real time, whatever the store's clock.
    pub fn next_within(&mut self, patience: Duration) -> Result<Option<T>> {
        let result = self.following.next_within(patience);
        result
            .inspect_err(|_| self.following.kept = Kept::default())?
            .map(codec::decode)
            .transpose()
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
