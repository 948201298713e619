//! Iterating over results.

use super::restart::Restart;
use super::scope::Route;
use super::{Collection, Scope, codec};
use crate::Store;
use crate::calls::cursors::{Next, Open};
use crate::error::{Error, Result};
use crate::sharing::Kept;
use bson::RawDocumentBuf;
use serde::de::DeserializeOwned;
use std::fmt;
use std::iter::FusedIterator;
use std::marker::PhantomData;

/// The results of a find or an aggregation, read from the store as they are taken.
///
/// A cursor blocks nothing and may stay open for any time. It is not a snapshot: each document
/// comes as it is at that moment, and one that has expired or been deleted does not come. One that
/// is inserted meanwhile may come or not.
///
/// No document comes twice, whatever is written meanwhile, so a loop may extend the deadline of
/// each one that it meets. Without a sort or a skip, every document that matches all the while
/// comes, if need be at the end. A sorted cursor never goes back: it leaves out a document whose
/// sort key is moved to a place that it has passed, and one that it has read ahead keeps its place.
///
/// The output of `$group` and `$count` describes one moment, that of the call, and so has each
/// transaction in full or not at all.
///
/// In a guest each document takes one exchange with the store's owner. If the store changes hands, a
/// find without a sort, a skip or a projection goes on. Any other cursor goes on if the query still
/// begins with what it has given, and otherwise fails with
/// [`Code::CURSOR_NOT_FOUND`](crate::Code::CURSOR_NOT_FOUND).
///
/// A document that is not a `T` gives an error and the cursor goes on. Any other error ends it.
pub struct Cursor<T, S = Store> {
    scope: S,
    reading: Reading,
    documents: PhantomData<fn() -> T>,
}

#[derive(Default)]
struct Reading {
    kept: Kept,
    taken: u64,
    /// Results that came together with an earlier one.
    ahead: std::vec::IntoIter<RawDocumentBuf>,
    /// `None` if the store cannot change hands, or the cursor could not go on then.
    restart: Option<Box<Restart>>,
}

impl<T, S: Scope> Cursor<T, S> {
    pub(super) fn open<U>(collection: &Collection<U, S>, open: Open) -> Result<Self> {
        let (scope, mut reading) = (collection.scope.clone(), Reading::default());
        reading.restart = Restart::of(scope.route().0, collection.namespace()?, &open);
        collection.call_with(open, None, Some(&mut reading.kept))?;
        Ok(Self { scope, reading, documents: PhantomData })
    }
}

impl<T, S> Cursor<T, S> {
    /// The same results, decoded as `U`.
    pub fn with_type<U>(self) -> Cursor<U, S> {
        Cursor { scope: self.scope, reading: self.reading, documents: PhantomData }
    }
}

impl Reading {
    #[inline]
    fn next(&mut self, route: Route) -> Result<Option<RawDocumentBuf>> {
        let Some(mut restart) = self.restart.take() else { return self.fetch(route) };
        let outcome = self.next_with(&mut restart, route);
        self.restart = Some(restart);
        outcome
    }

    fn next_with(&mut self, restart: &mut Restart, route: Route) -> Result<Option<RawDocumentBuf>> {
        loop {
            match self.fetch(route) {
                Ok(Some(document)) if restart.is_new(&document)? => return Ok(Some(document)),
                Ok(Some(_)) => {}
                Ok(None) if restart.is_behind() => return Err(Error::state_lost()),
                Err(lost) if lost.is_state_lost() => {
                    restart.open_again(route, &mut self.kept)?;
                }
                outcome => return outcome,
            }
        }
    }

    #[inline]
    fn fetch(&mut self, route: Route) -> Result<Option<RawDocumentBuf>> {
        if self.ahead.len() > 0 || !self.kept.is_alive() {
            return Ok(self.ahead.next());
        }
        let page = route.call(Next { taken: self.taken }, None, None, Some(&mut self.kept))?;
        self.taken += 1;
        if !page.rest.is_empty() {
            self.ahead = page.rest.into_iter();
        }
        Ok(page.first)
    }
}

impl<T: DeserializeOwned + Send + 'static, S: Scope> Iterator for Cursor<T, S> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        match self.reading.next(self.scope.route().0) {
            Ok(next) => next.map(codec::decode),
            Err(error) => {
                self.reading = Reading::default();
                Some(Err(error))
            }
        }
    }
}

impl<T: DeserializeOwned + Send + 'static, S: Scope> FusedIterator for Cursor<T, S> {}

impl<T, S> fmt::Debug for Cursor<T, S> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Cursor").finish_non_exhaustive()
    }
}
