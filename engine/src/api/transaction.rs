//! Several reads and writes as one commit.

use super::Collection;
use crate::error::{Code, Error, Result};
use crate::operations::values::{check_request, encode_request};
use crate::operations::{Access, LockedBatch, Within, transact};
use crate::{Store, commands};
use bson::{Document, RawDocument, RawDocumentBuf};
use std::fmt;
use std::sync::Arc;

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
    /// has [`Code::WRITE_CONFLICT`]: run the transaction again.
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
        transact(self.engine(), |batch| body(Transaction { store: self, batch }))
    }
}

/// An open [transaction](Store::transaction).
#[derive(Clone, Copy)]
pub struct Transaction<'a> {
    store: &'a Store,
    batch: &'a dyn LockedBatch,
}

impl<'a> Transaction<'a> {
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
        let command = encode_request(command)?;
        let reply = commands::run_through(self.store, self.access(), database, &command)?;
        Ok(Document::try_from(&reply)?)
    }

    /// [`run_command`](Self::run_command) without encoding or decoding.
    pub fn run_raw_command(self, database: &str, command: &RawDocument) -> Result<RawDocumentBuf> {
        check_request(command)?;
        commands::run_through(self.store, self.access(), database, command)
    }

    fn access(self) -> Access<'a> {
        let transaction = Some(Within::Locked(self.batch));
        Access { transaction, ..Access::direct(self.store.engine()) }
    }
}

/// `collection` in the `scope` of one of `store`'s transactions.
pub(super) fn inside<T, S>(
    collection: &Collection<T>,
    scope: S,
    store: &Store,
) -> Collection<T, S> {
    let mut inside = collection.in_scope(scope);
    if !Arc::ptr_eq(collection.scope.engine(), store.engine()) {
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

/// Where a [`Collection`]'s calls run: on a [`Store`], in a [`Transaction`] or in an
/// [`OpenTransaction`](crate::OpenTransaction).
///
/// A function that takes `&Collection<T, impl Scope>` works in each.
pub trait Scope: Clone + sealed::Sealed {}

impl Scope for Store {}
impl Scope for Transaction<'_> {}

pub(super) mod sealed {
    use super::{Access, Store, Transaction};

    pub struct Route<'a>(pub(crate) Access<'a>);

    pub trait Sealed {
        fn route(&self) -> Route<'_>;
    }

    impl Sealed for Store {
        fn route(&self) -> Route<'_> {
            Route(Access::direct(self.engine()))
        }
    }

    impl Sealed for Transaction<'_> {
        fn route(&self) -> Route<'_> {
            Route(self.access())
        }
    }
}
