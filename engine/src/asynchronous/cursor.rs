//! The results of a query, as a stream.

use super::handle::Handle;
use crate::Result;
use futures_core::Stream;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

type Fetch<T> = Pin<Box<dyn Future<Output = Result<Option<T>>> + Send>>;

/// A [cursor](crate::Cursor) as a [`Stream`].
///
/// It reads nothing ahead, since a document must not expire on the way. So each one takes a turn on another
/// thread, and [`Cursor::into_vec`] is much faster for many.
pub struct Cursor<T: 'static> {
    cursor: Handle<Mutex<crate::Cursor<T>>>,
    /// A poll that is given up leaves this for the next, so no document is lost.
    fetch: Option<Fetch<T>>,
}

impl<T: DeserializeOwned + Send> Cursor<T> {
    pub(super) fn new(cursor: crate::Cursor<T>) -> Self {
        Self { cursor: Handle::new(cursor.into()), fetch: None }
    }

    /// All the remaining documents.
    pub async fn into_vec(self) -> Result<Vec<T>> {
        let first = match self.fetch {
            Some(fetch) => fetch.await?,
            None => None,
        };
        self.cursor
            .run(|cursor| first.into_iter().map(Ok).chain(&mut *cursor.lock()).collect())
            .await
    }
}

impl<T: DeserializeOwned + Send> Stream for Cursor<T> {
    type Item = Result<T>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<T>>> {
        let Self { cursor, fetch } = self.get_mut();
        let under_way = fetch.get_or_insert_with(|| {
            let cursor = cursor.clone();
            Box::pin(async move { cursor.run(|cursor| cursor.lock().next().transpose()).await })
        });
        let next = ready!(under_way.as_mut().poll(context));
        *fetch = None;
        Poll::Ready(next.transpose())
    }
}

impl<T> fmt::Debug for Cursor<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Cursor").finish_non_exhaustive()
    }
}
