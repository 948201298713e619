//! Iterating over results.

use super::{Scope, codec};
use crate::Store;
use crate::error::Result;
use crate::operations::cursor::{Demand, Results};
use serde::de::DeserializeOwned;
use std::fmt;
use std::iter::FusedIterator;
use std::marker::PhantomData;

/// Small, for a reader that wants only the first few. It grows with what has been taken.
pub(super) const FIRST_READ_AHEAD: usize = 32;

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
/// A document that is not a `T` gives an error and the cursor goes on. Any other error ends it.
pub struct Cursor<T, S = Store> {
    scope: S,
    results: Results,
    taken: usize,
    documents: PhantomData<fn() -> T>,
}

impl<T, S> Cursor<T, S> {
    pub(super) fn new(scope: S, mut results: Results) -> Self {
        results.end_call();
        Self { scope, results, taken: 0, documents: PhantomData }
    }

    /// The same results, decoded as `U`.
    pub fn with_type<U>(self) -> Cursor<U, S> {
        Cursor::new(self.scope, self.results)
    }
}

impl<T: DeserializeOwned + Send + 'static, S: Scope> Iterator for Cursor<T, S> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        let read_ahead = self.taken.saturating_mul(2).max(FIRST_READ_AHEAD);
        let demand = Demand { documents: 1, bytes: usize::MAX, read_ahead };
        self.taken = self.taken.saturating_add(1);
        let mut next = None;
        match self.results.deliver(self.scope.route().0, demand, |document| next = Some(document)) {
            Ok(()) => next.map(|document| codec::decode(document.into())),
            Err(failure) => Some(Err(failure)),
        }
    }
}

impl<T: DeserializeOwned + Send + 'static, S: Scope> FusedIterator for Cursor<T, S> {}

impl<T, S> fmt::Debug for Cursor<T, S> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Cursor").finish_non_exhaustive()
    }
}
