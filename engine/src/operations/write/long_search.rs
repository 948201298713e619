//! A write that has to scan for its document, without holding up other writers.
//!
//! Any write first searches under the writer lock, which is cheapest if an index serves it. After a few
//! thousand documents it gives up. It then runs as an open transaction, which searches with no lock and
//! is checked at its commit. So it is as atomic as before, an upsert too.

use crate::error::{Code, Result};
use crate::operations::{Access, Within};
use crate::storage::{Batch, OpenTransaction};
use parking_lot::Mutex;

/// How many documents a search may pass under the writer lock. That takes about as long as a sync.
pub(super) const BRIEF_SEARCH: u64 = 4096;

/// A write that others have foiled this often searches under the lock after all, so that it ends.
const ATTEMPTS: usize = 8;

/// How far a write may search in the batch that it is given.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Searching {
    /// It fails with `Error::long_write` if that is not enough.
    Briefly,
    Fully,
}

impl Access<'_> {
    /// Only a write that can still be made in another way searches briefly.
    pub(super) fn searching(self) -> Searching {
        match self.transaction {
            None | Some(Within::Shared(_)) => Searching::Briefly,
            Some(Within::Locked(_) | Within::Open(_)) => Searching::Fully,
        }
    }

    /// As [`Access::write`], for a `change` that searches. In a shared commit a long search is left
    /// to whoever shares it out.
    pub(super) fn write_searching<T>(
        self,
        change: impl Fn(&mut Batch, Searching) -> Result<T>,
    ) -> Result<T> {
        match self.write(|batch| change(batch, self.searching())) {
            Err(failure) if failure.is_long_write() && self.transaction.is_none() => {
                self.write_after_long_search(|batch| change(batch, Searching::Fully))
            }
            outcome => outcome,
        }
    }

    pub(super) fn write_after_long_search<T>(
        self,
        change: impl Fn(&mut Batch) -> Result<T>,
    ) -> Result<T> {
        let made = without_lock(
            self,
            |open| open.write(&change),
            |open, _| {
                if open.has_writes() { self.write(|it| open.commit_into(it)) } else { Ok(()) }
            },
        )?;
        made.map_or_else(|| self.write(&change), Ok)
    }
}

/// Runs `work` in an open transaction and has `commit` store that, again after each conflict. `None`
/// means that nothing is stored, and that the work has to be done under the writer lock.
pub(crate) fn without_lock<T>(
    access: Access,
    work: impl Fn(Access) -> Result<T>,
    commit: impl Fn(&mut OpenTransaction, &T) -> Result<()>,
) -> Result<Option<T>> {
    let mut turn = None;
    for attempt in 0..ATTEMPTS {
        // Workers that poll one queue all find the same job. Taking turns spares them scans in vain.
        if turn.is_none() {
            turn =
                access.patiently(|patience| access.engine.turn_to_search(attempt > 0, patience))?;
        }
        let mut open = Mutex::new(access.engine.begin_transaction()?);
        let outcome = work(Access { transaction: Some(Within::Open(&open)), ..access });
        let open = open.get_mut();
        if open.has_refused() {
            break;
        }
        let made = open.confirm().and(outcome).and_then(|value| {
            if open.has_writes() {
                open.catch_up()?;
            }
            commit(open, &value).map(|()| value)
        });
        match made {
            Err(failure) if failure.code() == Code::WRITE_CONFLICT => {}
            made => return made.map(Some),
        }
    }
    Ok(None)
}
