//! A named group of collections.

use super::Collection;
use crate::Store;
use crate::calls::Silent;
use crate::calls::catalog::{ListNames, Redefine};
use crate::calls::store::Command;
use crate::error::Result;
use crate::operations::values::{check_request, encode_request};
use bson::{Document, RawDocument, RawDocumentBuf, doc};
use std::fmt;

impl Store {
    /// The database of this name. It comes to exist with its first collection.
    ///
    /// A name that MongoDB would refuse is reported by the first call that uses it.
    pub fn database(&self, name: &str) -> Database {
        Database { store: self.clone(), name: name.to_owned() }
    }

    /// The names of the databases that have a collection, in order.
    pub fn list_database_names(&self) -> Result<Vec<String>> {
        self.call(ListNames { database: None }, &mut Silent)
    }
}

/// Tells a server's clients apart in [`Database::run_raw_command_for`]. The server picks the numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ClientId(pub i64);

/// A named group of collections. It keeps the store open, and is cheap to clone and share.
#[derive(Clone)]
pub struct Database {
    pub(super) store: Store,
    name: String,
}

impl Database {
    /// The database's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The collection of this name, read and written as `T`. The first write creates it.
    pub fn collection<T>(&self, name: &str) -> Collection<T> {
        Collection::new(self.store.clone(), &self.name, name)
    }

    /// Creates an empty collection. Does nothing if it exists and has no options.
    pub fn create_collection(&self, name: &str) -> Result<()> {
        self.collection::<()>(name).call(Redefine::Create)
    }

    /// Creates a collection with the `options` of MongoDB's `create`, such as a `validator`, or
    /// `timeseries` and `expireAfterSeconds`. Does nothing if it exists with the same ones.
    ///
    /// ```
    /// # use ebbdb::{Code, Store, bson::{Document, doc}};
    /// # let dir = tempfile::tempdir()?;
    /// # let app = Store::open(&dir)?.database("app");
    /// let series = doc! { "timeseries": { "timeField": "at" }, "expireAfterSeconds": 3600 };
    /// app.create_collection_with("readings", series)?;
    ///
    /// app.create_collection_with("users", doc! { "validator": { "age": { "$gte": 0 } } })?;
    /// let refusal = app.collection::<Document>("users").insert_one(doc! { "age": -1 });
    /// assert_eq!(refusal.unwrap_err().code(), Code::DOCUMENT_VALIDATION_FAILURE);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn create_collection_with(&self, name: &str, options: Document) -> Result<()> {
        self.run_with_options("create", name, options)
    }

    /// Changes a collection's options as MongoDB's `collMod` does: its `validator`, say, or the
    /// `expireAfterSeconds` of a time series. A new validator leaves stored documents as they are.
    pub fn modify_collection(&self, name: &str, changes: Document) -> Result<()> {
        self.run_with_options("collMod", name, changes)
    }

    fn run_with_options(&self, verb: &str, collection: &str, options: Document) -> Result<()> {
        let mut command = doc! { verb: collection };
        command.extend(options);
        // An option of that name must not redirect the command.
        command.insert(verb, collection);
        self.run_command(command).map(|_| ())
    }

    /// Creates a collection that keeps insertion order, and evicts its oldest documents to stay
    /// within `max_bytes` and `max_documents`. It cannot have a TTL index.
    pub fn create_capped_collection(
        &self,
        name: &str,
        max_bytes: u64,
        max_documents: Option<u32>,
    ) -> Result<()> {
        let (bytes, documents) =
            (max_bytes.try_into().unwrap_or(i64::MAX), max_documents.map(i64::from));
        self.collection::<()>(name).call(Redefine::CreateCapped { bytes, documents })
    }

    /// The names of the collections, in order.
    pub fn list_collection_names(&self) -> Result<Vec<String>> {
        self.store.call(ListNames { database: Some(&self.name) }, &mut Silent)
    }

    /// Drops every collection, in one commit.
    pub fn drop(&self) -> Result<()> {
        self.store.call(Redefine::DropDatabase(&self.name), &mut Silent)
    }

    /// Runs a MongoDB command of up to 64 MiB, and gives MongoDB's reply.
    ///
    /// A command that fails is an `Err` with MongoDB's [code](crate::Error::code). As in MongoDB,
    /// `insert`, `update` and `delete` succeed and list the statements that failed in
    /// `writeErrors`. With `ordered: false` that is every statement that was not done, also when
    /// `maxTimeMS` or a full disk stops the command.
    ///
    /// `find` and `aggregate` reply with a first batch and a cursor id for `getMore`. A store keeps
    /// up to 1,000 such cursors and 256 MiB for them. At either limit the session (`lsid`) that has
    /// the most loses its longest idle one. A cursor that has been idle for 10 minutes is closed.
    ///
    /// ```
    /// # use ebbdb::{Code, Store, bson::doc};
    /// # let dir = tempfile::tempdir()?;
    /// let app = Store::open(&dir)?.database("app");
    /// app.run_command(doc! { "insert": "tokens", "documents": [{ "_id": "k7" }] })?;
    /// let stats = app.run_command(doc! { "collStats": "tokens" })?;
    /// assert_eq!(stats.get_document("expiry")?.get_i32("liveDocuments")?, 1);
    ///
    /// let missing = app.run_command(doc! { "collStats": "other" }).unwrap_err();
    /// assert_eq!(missing.code(), Code::NAMESPACE_NOT_FOUND);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn run_command(&self, command: Document) -> Result<Document> {
        Ok(Document::try_from(&self.run(None, &encode_request(command)?)?)?)
    }

    /// [`run_command`](Self::run_command) without encoding or decoding.
    pub fn run_raw_command(&self, command: &RawDocument) -> Result<RawDocumentBuf> {
        check_request(command)?;
        self.run(None, command)
    }

    /// [`run_raw_command`](Self::run_raw_command) for a server. At the limits on open cursors,
    /// those of one `client` count together, whatever their sessions.
    pub fn run_raw_command_for(
        &self,
        client: ClientId,
        command: &RawDocument,
    ) -> Result<RawDocumentBuf> {
        check_request(command)?;
        self.run(Some(client), command)
    }

    fn run(&self, client: Option<ClientId>, command: &RawDocument) -> Result<RawDocumentBuf> {
        self.store.call(Command { client, database: &self.name, command }, &mut Silent)
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Database").field(&self.name).finish()
    }
}
