//! The handle of a collection. Its methods are in `read`, `write` and `manage`.

use super::Scope;
use crate::calls::Call;
use crate::error::{Error, Result};
use crate::operations::names;
use crate::sharing::Kept;
use crate::storage::Namespace;
use crate::{Durability, Store};
use std::fmt;
use std::marker::PhantomData;

/// A collection whose documents are read and written as `T`.
///
/// `T` is [`Document`](bson::Document), [`RawDocumentBuf`](bson::RawDocumentBuf), which skips
/// decoding, or any serde type. Methods have the names of MongoDB's Rust driver, and each that has
/// options has a `_with` twin that takes them. No method sees a document from its deadline on.
///
/// A handle keeps the store open, and is cheap to clone and share. `S` is other than [`Store`]
/// only inside a [transaction](Store::transaction).
///
/// ```
/// use ebbdb::{FindOptions, Index, Store, bson::{DateTime, doc}};
/// use std::time::Duration;
///
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Login {
///     user: String,
///     seen: DateTime,
/// }
///
/// # let dir = tempfile::tempdir()?;
/// let logins = Store::open(dir.path())?.database("app").collection::<Login>("logins");
/// logins.create_index(Index::new(doc! { "seen": 1 }).expire_after(Duration::from_secs(1800)))?;
/// logins.insert_one(Login { user: "ada".into(), seen: DateTime::now() })?;
/// logins.update_one(doc! { "user": "ada" }, doc! { "$currentDate": { "seen": true } })?;
///
/// let newest = FindOptions::default().sort(doc! { "seen": -1 }).limit(10);
/// for login in logins.find_with(doc! {}, newest)? {
///     assert_eq!(login?.user, "ada");
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Collection<T, S = Store> {
    pub(super) scope: S,
    namespace: Namespace,
    /// Why the handle cannot be used. Making one never fails, so each call reports this.
    pub(super) fault: Option<Box<Error>>,
    pub(super) bypasses_validator: bool,
    durability: Option<Durability>,
    documents: PhantomData<fn() -> T>,
}

impl<T> Collection<T> {
    pub(super) fn new(store: Store, database: &str, name: &str) -> Self {
        let (namespace, fault) = match names::namespace(database, name) {
            Ok(namespace) => (namespace, None),
            Err(fault) => (Namespace::new(database, name), Some(Box::new(fault))),
        };
        Self {
            scope: store,
            namespace,
            fault,
            bypasses_validator: false,
            durability: None,
            documents: PhantomData,
        }
    }
}

impl<T, S: Scope> Collection<T, S> {
    /// The collection's name, without its database's.
    pub fn name(&self) -> &str {
        self.namespace.collection()
    }

    /// The same collection, read and written as `U`. A projection usually needs this.
    pub fn clone_with_type<U>(&self) -> Collection<U, S> {
        self.in_scope(self.scope.clone())
    }

    /// The same collection, with writes that its validator does not check, as with MongoDB's
    /// `bypassDocumentValidation`. Every other check stays, `requireExpiry` too.
    #[must_use]
    pub fn bypassing_validator(&self) -> Self {
        Self { bypasses_validator: true, ..self.clone() }
    }

    /// The same collection, with writes that are this durable, whatever the store's
    /// [`Options`](crate::Options::durability) say. The new handle is cheap, so it may serve one call.
    ///
    /// A transaction is as durable as the store, and is synced if any of its writes asks for that.
    ///
    /// ```
    /// # use ebbdb::{Durability, Store, bson::{Document, doc}};
    /// # let dir = tempfile::tempdir()?;
    /// let app = Store::open(&dir)?.database("app");
    /// let hits = app.collection::<Document>("hits").with_durability(Durability::Buffered);
    /// hits.insert_one(doc! { "path": "/" })?; // waits for no sync
    /// app.collection::<Document>("payments").insert_one(doc! { "cents": 950 })?; // is synced
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[must_use]
    pub fn with_durability(&self, durability: Durability) -> Self {
        Self { durability: Some(durability), ..self.clone() }
    }

    pub(super) fn in_scope<U, R>(&self, scope: R) -> Collection<U, R> {
        let (namespace, fault) = (self.namespace.clone(), self.fault.clone());
        let Self { bypasses_validator, durability, .. } = *self;
        Collection {
            scope,
            namespace,
            fault,
            bypasses_validator,
            durability,
            documents: PhantomData,
        }
    }

    #[inline]
    pub(super) fn namespace(&self) -> Result<&Namespace> {
        self.fault.as_deref().map_or(Ok(&self.namespace), |fault| Err(fault.clone()))
    }

    #[inline]
    pub(super) fn call<'a, C: Call<'a>>(&self, call: C) -> Result<C::Reply> {
        self.call_with(call, None, None)
    }

    /// `durability` is that of the call's options.
    #[inline]
    pub(super) fn call_with<'a, C: Call<'a>>(
        &self,
        call: C,
        durability: Option<Durability>,
        kept: Option<&mut Kept>,
    ) -> Result<C::Reply> {
        self.scope.route().0.call(
            call,
            Some(self.namespace()?),
            durability.or(self.durability),
            kept,
        )
    }
}

impl<T, S: Scope> Clone for Collection<T, S> {
    fn clone(&self) -> Self {
        self.clone_with_type()
    }
}

impl<T, S> fmt::Debug for Collection<T, S> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Collection").field(&self.namespace.to_string()).finish()
    }
}
