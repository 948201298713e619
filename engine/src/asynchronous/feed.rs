//! A change stream or a tail, as a stream.
//!
//! It waits on a thread of its own. On one of Tokio's, a few hundred idle feeds would leave none for other calls.

use crate::{Code, Error, Result};
use bson::Document;
use futures_core::Stream;
use serde::de::DeserializeOwned;
use std::pin::Pin;
use std::sync::mpsc;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use std::{fmt, thread};
use tokio::sync::oneshot;

/// How soon the thread ends after its stream is dropped.
const LOOK_FOR_DROP_EVERY: Duration = Duration::from_millis(250);

/// A result or the end, and the resume token after it.
type Answer<T> = (Option<Result<T>>, Option<Document>);

/// A [feed](crate::Feed) as a [`Stream`]. Each has a thread.
///
/// It reads a result only when it is polled, and a poll that is given up loses none.
pub struct Feed<T = Document> {
    requests: mpsc::Sender<oneshot::Sender<Answer<T>>>,
    awaited: Option<oneshot::Receiver<Answer<T>>>,
    resume_token: Option<Document>,
}

impl<T: DeserializeOwned + Send + 'static> Feed<T> {
    pub(super) fn start(mut feed: crate::Feed<T>) -> Result<Self> {
        let (resume_token, (requests, arriving)) = (feed.resume_token(), mpsc::channel());
        let serve = move || arriving.into_iter().for_each(|request| answer(&mut feed, request));
        thread::Builder::new().name("ebbdb-feed".into()).spawn(serve).map_err(|cause| {
            Error::refused(
                Code::INTERNAL_ERROR,
                format!("cannot start a thread for a feed: {cause}"),
            )
        })?;
        Ok(Self { requests, awaited: None, resume_token })
    }
}

fn answer<T: DeserializeOwned + Send + 'static>(
    feed: &mut crate::Feed<T>,
    request: oneshot::Sender<Answer<T>>,
) {
    while !request.is_closed() {
        let next = feed.next_within(LOOK_FOR_DROP_EVERY).transpose();
        if next.is_some() || feed.has_ended() {
            return drop(request.send((next, feed.resume_token())));
        }
    }
}

impl<T> Feed<T> {
    /// Where a change stream stands after its last result. See [`crate::Feed::resume_token`].
    pub fn resume_token(&self) -> Option<Document> {
        self.resume_token.clone()
    }
}

impl<T> Stream for Feed<T> {
    type Item = Result<T>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<T>>> {
        let Self { requests, awaited, resume_token } = self.get_mut();
        let answer = awaited.get_or_insert_with(|| {
            let (request, answer) = oneshot::channel();
            // If the thread has gone, the request is dropped and so answered.
            drop(requests.send(request));
            answer
        });
        let answer = ready!(Pin::new(answer).poll(context));
        *awaited = None;
        // The thread ends early only by a panic, in the `Deserialize` of a user's type.
        let Ok((next, token)) = answer else { panic!("a feed's thread has panicked") };
        *resume_token = token;
        Poll::Ready(next)
    }
}

impl<T> fmt::Debug for Feed<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Feed").finish_non_exhaustive()
    }
}
