//! A transaction that its program owns, and that holds up nobody.

use super::Collection;
use super::scope::{Demands, Route};
use super::transaction::inside;
use crate::Store;
use crate::calls::store::Command;
use crate::calls::transactions::{Begin, Commit, Confirm};
use crate::error::{Code, Error, Result};
use crate::operations::values::encode_request;
use crate::sharing::Kept;
use bson::Document;
use parking_lot::Mutex;
use std::fmt;
use std::time::{Duration, Instant};

/// How long [`Store::retry_transaction`] keeps trying, as MongoDB's drivers do.
const RETRY_FOR: Duration = Duration::from_secs(120);
const FIRST_PAUSE: Duration = Duration::from_micros(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);

impl Store {
    /// Begins a transaction that takes no lock. It may be kept for any time and sent to another
    /// thread, and holds up no writer, no expiry and no erasure. Dropping it stores nothing.
    ///
    /// It is serializable, and reads its own writes. If another writer changes what it has read, or
    /// a document that it has read expires, its next call or its commit fails with
    /// [`Code::WRITE_CONFLICT`], as it does when the store changes hands. [`retry_transaction`](Self::retry_transaction) then runs it again.
    ///
    /// ```
    /// use ebbdb::{Store, bson::{Document, doc}};
    ///
    /// # let dir = tempfile::tempdir()?;
    /// let store = Store::open(dir.path())?;
    /// let seats = store.database("app").collection::<Document>("seats");
    ///
    /// let tx = store.begin_transaction()?;
    /// tx.collection(&seats).insert_one(doc! { "_id": "7A", "name": "Ada" })?;
    /// assert_eq!(seats.count_documents(doc! {})?, 0);
    /// tx.commit()?;
    /// assert_eq!(seats.count_documents(doc! {})?, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn begin_transaction(&self) -> Result<OpenTransaction> {
        let mut kept = Kept::default();
        Route::Alone(self).call(Begin {}, None, None, Some(&mut kept))?;
        Ok(OpenTransaction { store: self.clone(), open: Mutex::new((kept, Demands::of(self))) })
    }

    /// Runs `body` in an [`OpenTransaction`], and commits that if `body` returns `Ok`. After a
    /// conflict it runs `body` again, for up to two minutes, so `body` must change nothing else.
    ///
    /// ```
    /// use ebbdb::{Error, Store, bson::{Document, doc}};
    ///
    /// # let dir = tempfile::tempdir()?;
    /// let store = Store::open(dir.path())?;
    /// let accounts = store.database("app").collection::<Document>("accounts");
    /// accounts.insert_many([doc! { "_id": 1, "sum": 10 }, doc! { "_id": 2, "sum": 0 }])?;
    ///
    /// store.retry_transaction(|tx| {
    ///     let accounts = tx.collection(&accounts);
    ///     accounts.update_one(doc! { "_id": 1 }, doc! { "$inc": { "sum": -5 } })?;
    ///     accounts.update_one(doc! { "_id": 2 }, doc! { "$inc": { "sum": 5 } })?;
    ///     Ok::<_, Error>(())
    /// })?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn retry_transaction<T, E: From<Error>>(
        &self,
        mut body: impl FnMut(&OpenTransaction) -> Result<T, E>,
    ) -> Result<T, E> {
        let is_conflict = |failure: &Error| failure.code() == Code::WRITE_CONFLICT;
        let (began, mut pause) = (Instant::now(), FIRST_PAUSE);
        loop {
            let tx = self.begin_transaction()?;
            // The body's error may be of any type, so the transaction is asked whether it conflicted.
            let (conflicts, outcome) = match body(&tx) {
                Ok(value) => match tx.commit() {
                    Ok(()) => return Ok(value),
                    Err(failure) => (is_conflict(&failure), failure.into()),
                },
                Err(failure) => {
                    let confirmed = Route::Open(&tx).call_plainly(Confirm {});
                    drop(tx);
                    (confirmed.is_err_and(|it| is_conflict(&it)), failure)
                }
            };
            if !conflicts || began.elapsed() >= RETRY_FOR {
                return Err(outcome);
            }
            // At random, so that two rivals do not meet again.
            std::thread::sleep(pause.mul_f64(fastrand::f64()));
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }
}

/// A transaction from [`Store::begin_transaction`]. It keeps its writes in memory until its commit.
///
/// A call that fails changes nothing, except that `update_many` keeps what it had changed, and the
/// transaction may go on unless that was a conflict. It cannot write to a capped collection.
pub struct OpenTransaction {
    pub(super) store: Store,
    pub(super) open: Mutex<(Kept, Demands)>,
}

impl OpenTransaction {
    /// `collection`, read and written inside this transaction. The handle that was passed in stays
    /// outside.
    pub fn collection<T>(&self, collection: &Collection<T>) -> Collection<T, &Self> {
        inside(collection, self, &self.store)
    }

    /// Runs a command inside this transaction, as [`Transaction::run_command`](crate::Transaction::run_command) does.
    pub fn run_command(&self, database: &str, command: Document) -> Result<Document> {
        let command = &encode_request(command)?;
        let reply = Route::Open(self).call_plainly(Command { client: None, database, command })?;
        Ok(Document::try_from(&reply)?)
    }

    /// Stores all its writes as one commit, or none of them.
    pub fn commit(self) -> Result<()> {
        let (mut kept, Demands { may_write, durability }) = self.open.into_inner();
        Route::Alone(&self.store)
            .call(Commit { may_write }, None, Some(durability), Some(&mut kept))
            .map_err(|error| if error.is_state_lost() { Error::transaction_lost() } else { error })
    }
}

impl fmt::Debug for OpenTransaction {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("OpenTransaction").finish_non_exhaustive()
    }
}
