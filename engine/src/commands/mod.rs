//! MongoDB's commands: their fields in, their reply shapes out.
//!
//! The work itself is in `operations`. To add a command, write its handler and list it in `table`.

mod arguments;
mod catalog;
mod clock;
mod concern;
mod cursors;
mod explain;
mod indexes;
mod kind;
mod misplaced;
mod reads;
mod registry;
mod reply;
mod statistics;
mod table;
mod transaction;
mod unsupported;
mod writes;

pub use kind::CommandKind;
pub(crate) use registry::CursorRegistry;

use crate::error::{Code, Error, Result};
use crate::operations::{Access, Selection, Target, TimeLimit, collections, names};
use crate::query::{Context, Environment, Filter};
use crate::storage::Namespace;
use crate::{ClientId, Store};
use arguments::Arguments;
use bson::{RawDocument, RawDocumentBuf};
use ebbdb_index::{Value, fields};
use std::time::Duration;
use table::Command;

/// One command, as its handler sees it.
struct Request<'a> {
    store: &'a Store,
    access: Access<'a>,
    client: Option<ClientId>,
    database: &'a str,
    command: &'static Command,
    /// The value of the first field, which is usually a collection's name.
    subject: Value<'a>,
    arguments: Arguments<'a>,
    time_limit: TimeLimit,
    /// The variables of its `let`.
    environment: Environment,
    /// Whether it shares its commit with others' commands, and is yet no part of a transaction.
    is_in_shared_commit: bool,
}

/// Runs a command whose BSON has been validated.
pub(crate) fn run(
    store: &Store,
    client: Option<ClientId>,
    database: &str,
    command: &RawDocument,
) -> Result<RawDocumentBuf> {
    let request = Request::parse(store, Access::direct(store.engine()), database, command)?;
    execute(Request { client, ..request })
}

/// As [`run`], but `access` may lead through a transaction.
pub(crate) fn run_through(
    store: &Store,
    access: Access,
    database: &str,
    command: &RawDocument,
) -> Result<RawDocumentBuf> {
    execute(Request::parse(store, access, database, command)?)
}

/// As [`run_through`], with the reply that the command would have by itself.
pub(crate) fn run_in_shared_commit(
    store: &Store,
    access: Access,
    database: &str,
    command: &RawDocument,
) -> Result<RawDocumentBuf> {
    let request = Request::parse(store, access, database, command)?;
    if request.command.kind != CommandKind::DocumentWrite {
        return Err(Error::unsupported(format!("`{}` in a shared commit", request.command.name())));
    }
    execute(Request { is_in_shared_commit: true, ..request })
}

fn execute(request: Request) -> Result<RawDocumentBuf> {
    let store = request.store;
    store.engine().health.check_process()?;
    store.cursors().close_idle(|| store.steady_now());
    names::check_database(request.database)?;
    if request.is_in_transaction() {
        transaction::admit(&request)?;
    }
    if let Some(comment) = request.arguments.get("comment") {
        tracing::debug!(command = request.command.name(), comment = %comment.to_bson());
    }
    let must_sync = concern::check(request.arguments)? && !store.engine().is_read_only();
    let reply = (request.command.run)(&request)?;
    if must_sync {
        store.engine().files.sync()?;
    }
    Ok(reply.finish())
}

impl<'a> Request<'a> {
    fn parse(
        store: &'a Store,
        access: Access<'a>,
        database: &'a str,
        document: &'a RawDocument,
    ) -> Result<Self> {
        let (name, subject) = fields(document).next().unwrap_or((b"", Value::NULL));
        let command = table::find(name)?;
        let arguments = Arguments::of_command(command, document)?;
        let limit_ms = arguments.count("maxTimeMS")?.unwrap_or(0);
        if i32::try_from(limit_ms).is_err() {
            return Err(Error::refused(Code::BAD_VALUE, "`maxTimeMS` is at most 2147483647"));
        }
        let time_limit = TimeLimit::start(store.engine().clock(), Duration::from_millis(limit_ms));
        let mut environment = Environment::default();
        if let Some(definitions) = arguments.document("let")? {
            environment = environment.with_let(definitions, &Context { now: store.now() })?;
        }
        Ok(Self {
            store,
            access,
            client: None,
            database,
            command,
            subject,
            arguments,
            time_limit,
            environment,
            is_in_shared_commit: false,
        })
    }

    fn access(&self) -> Access<'a> {
        self.access
    }

    fn is_in_transaction(&self) -> bool {
        self.access.transaction.is_some() && !self.is_in_shared_commit
    }

    /// The collection that the command's first field names.
    fn namespace(&self) -> Result<Namespace> {
        let name = self.subject.as_str().ok_or_else(|| {
            let message = format!("`{}` takes the name of a collection", self.command.name());
            Error::refused(Code::INVALID_NAMESPACE, message)
        })?;
        collections::behind_buckets(self.access, names::namespace(self.database, name)?)
    }

    fn target<'b>(&'b self, namespace: &'b Namespace) -> Target<'b> {
        Target { access: self.access(), namespace }
    }

    /// The selection of `filter`, with the `sort` and `hint` that `arguments` may hold.
    fn selection(&self, filter: Option<&RawDocument>, arguments: Arguments) -> Result<Selection> {
        let filter = filter.map(|filter| Filter::parse_in(filter, &self.environment));
        let mut selection = Selection::new(filter.transpose()?.unwrap_or_default());
        selection.time_limit = self.time_limit.clone();
        selection.set_order(arguments.document("sort")?, arguments.get("hint"))?;
        Ok(selection)
    }

    fn require_admin(&self) -> Result<()> {
        if self.database != "admin" {
            let message = format!("run `{}` on the `admin` database", self.command.name());
            return Err(Error::refused(Code::UNAUTHORIZED, message));
        }
        Ok(())
    }
}
