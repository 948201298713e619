//! Several reads and writes as one commit.

use super::Collection;
use super::scope::{Demands, Route};
use crate::Store;
use crate::calls::store::Command;
use crate::error::{Code, Error, Result};
use crate::operations::values::{check_request, encode_request};
use crate::sharing::Locked;
use bson::{Document, RawDocument, RawDocumentBuf};
use std::cell::Cell;
use std::fmt;

impl Store {
    /// Runs `body` as one commit: all of its writes take effect if it returns `Ok`, and none if it
    /// returns `Err` or panics.
    ///
    /// Transactions are serializable, may span collections and databases, and read their own
    /// writes. Other writers wait until `body` returns and its writes are held in memory, so keep
    /// it short. Readers do not wait. A call that fails inside changes nothing, except that
    /// `update_many` keeps what it had changed, and `body` may go on.
    ///
    /// If a document that `body` read has expired by the commit, nothing is written and the error
    /// has [`Code::WRITE_CONFLICT`]: run the transaction again. The same holds if another process owned
    /// the store, and has died. In a guest a transaction may take 10 s, and is then undone.
    ///
    /// ```
    /// use ebbdb::{Error, Store, bson::{Document, doc}};
    ///
    /// # let dir = tempfile::tempdir()?;
    /// let store = Store::open(dir.path())?;
    /// let invites = store.database("app").collection::<Document>("invites");
    /// let members = store.database("app").collection::<Document>("members");
    /// invites.insert_one(doc! { "_id": "k7", "name": "Ada" })?;
    ///
    /// store.transaction(|tx| {
    ///     if let Some(invite) = tx.collection(&invites).find_one_and_delete(doc! { "_id": "k7" })? {
    ///         tx.collection(&members).insert_one(invite)?;
    ///     }
    ///     Ok::<_, Error>(())
    /// })?;
    /// assert_eq!(members.count_documents(doc! {})?, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn transaction<T, E: From<Error>>(
        &self,
        body: impl FnOnce(Transaction<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let demands = &Cell::new(Demands::of(self));
        self.seat().transact(|locked| {
            let value = body(Transaction { store: self, locked, demands })?;
            Ok((value, demands.get().durability))
        })
    }
}

/// An open [transaction](Store::transaction).
#[derive(Clone, Copy)]
pub struct Transaction<'a> {
    pub(super) store: &'a Store,
    pub(super) locked: Locked<'a>,
    pub(super) demands: &'a Cell<Demands>,
}

impl Transaction<'_> {
    /// `collection`, read and written inside this transaction.
    ///
    /// The handle that was passed in stays outside: its reads do not see the transaction's writes,
    /// and its writes are refused on this thread until the transaction ends.
    pub fn collection<T>(self, collection: &Collection<T>) -> Collection<T, Self> {
        inside(collection, self, self.store)
    }

    /// Runs `find`, `count`, `distinct`, `aggregate`, `insert`, `update`, `delete` or
    /// `findAndModify` inside this transaction. Other commands, and a `writeConcern`, are refused.
    ///
    /// It differs from [`Database::run_command`](crate::Database::run_command) in two ways. No
    /// cursor stays open: the first batch has all the results whatever the `batchSize`, and more
    /// than 16 MiB of them is an error. And a statement that fails is an `Err`, not an entry in
    /// `writeErrors`; what the command's other statements did is undone if the body passes it on.
    ///
    /// ```
    /// use ebbdb::{Store, bson::doc};
    ///
    /// # let dir = tempfile::tempdir()?;
    /// let store = Store::open(dir.path())?;
    /// let reply = store.transaction(|tx| {
    ///     tx.run_command("app", doc! { "insert": "seats", "documents": [{ "_id": 1 }] })?;
    ///     tx.run_command("app", doc! { "count": "seats" })
    /// })?;
    /// assert_eq!(reply.get_i32("n")?, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn run_command(self, database: &str, command: Document) -> Result<Document> {
        let command = &encode_request(command)?;
        let reply =
            Route::Locked(self).call_plainly(Command { client: None, database, command })?;
        Ok(Document::try_from(&reply)?)
    }

    /// [`run_command`](Self::run_command) without encoding or decoding.
    pub fn run_raw_command(self, database: &str, command: &RawDocument) -> Result<RawDocumentBuf> {
        check_request(command)?;
        Route::Locked(self).call_plainly(Command { client: None, database, command })
    }
}

/// `collection` in the `scope` of one of `store`'s transactions.
pub(super) fn inside<T, S>(
    collection: &Collection<T>,
    scope: S,
    store: &Store,
) -> Collection<T, S> {
    let mut inside = collection.in_scope(scope);
    if !collection.scope.is_same(store) {
        let message = "the collection belongs to another store than the transaction";
        inside.fault = Some(Box::new(Error::refused(Code::ILLEGAL_OPERATION, message)));
    }
    inside
}

impl fmt::Debug for Transaction<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Transaction").finish_non_exhaustive()
    }
}
