//! MongoDB's commands: their fields in, their reply shapes out.
//!
//! The work itself is in `operations`. To add a command, write its handler and list it in `table`.

mod arguments;
mod catalog;
mod clock;
mod concern;
mod cursors;
mod explain;
mod follow;
mod indexes;
mod kind;
mod misplaced;
mod reads;
mod registry;
mod reply;
mod session;
mod statistics;
mod table;
mod transaction;
mod unsupported;
mod writes;

pub(crate) use kind::writes_its_results;
pub use kind::{CommandKind, max_time, opens_change_stream};
pub(crate) use registry::CursorRegistry;
pub(crate) use session::SessionTable;
pub use session::retries::may_touch_many;

use crate::ClientId;
use crate::error::{Code, Error, Result};
use crate::open_store::OpenStore;
use crate::operations::{Access, Selection, Target, TimeLimit, collections, names};
use crate::query::{Context, Environment, Filter};
use crate::storage::{Batch, CollectionDef, Namespace};
use arguments::Arguments;
use bson::{RawDocument, RawDocumentBuf};
use ebbdb_index::{Collation, Value, fields};
use session::{Numbered, TxnId, retries, transactions};
use std::time::Duration;
use table::Command;

/// One command, as its handler sees it.
struct Request<'a> {
    store: &'a OpenStore,
    access: Access<'a>,
    client: Option<ClientId>,
    database: &'a str,
    document: &'a RawDocument,
    command: &'static Command,
    /// The value of the first field, which is usually a collection's name.
    subject: Value<'a>,
    arguments: Arguments<'a>,
    time_limit: TimeLimit,
    /// The variables of its `let`.
    environment: Environment,
    setting: Setting,
}

/// What a command is part of.
#[derive(Clone, Copy, PartialEq)]
enum Setting {
    Alone,
    /// A commit that also has its receipt, or others' commands. It replies as it would alone.
    SharedCommit,
    /// Nothing, and each of its commits notes for a retry what it has done.
    InParts(TxnId),
    /// A transaction of the Rust API or the shell.
    Program,
    /// A driver's transaction.
    Session(TxnId),
}

impl Setting {
    fn transaction(self) -> Option<TxnId> {
        if let Self::Session(id) = self { Some(id) } else { None }
    }
}

/// Runs a command whose BSON has been validated.
pub(crate) fn run(
    store: &OpenStore,
    access: Access,
    client: Option<ClientId>,
    database: &str,
    command: &RawDocument,
) -> Result<RawDocumentBuf> {
    let request = Request::parse(store, access, database, command)
        .inspect_err(|_| transactions::abort_for_refused(store, command))?;
    let request = Request { client, ..request };
    match Numbered::of(request.arguments)? {
        None => execute(&request),
        Some(Numbered::Write(id)) => retries::run(&request, id),
        Some(Numbered::Transaction { id, starts }) => transactions::run(&request, id, starts),
    }
}

/// As [`run`], for an `access` that leads through a program's transaction.
pub(crate) fn run_through(
    store: &OpenStore,
    access: Access,
    database: &str,
    command: &RawDocument,
) -> Result<RawDocumentBuf> {
    let request = Request::parse(store, access, database, command)?;
    transaction::admit(&request)?;
    execute(&Request { setting: Setting::Program, ..request })
}

/// Runs a write as part of `batch`, with the reply that it would have by itself.
pub(crate) fn run_in_shared_commit(
    store: &OpenStore,
    batch: &mut Batch,
    database: &str,
    command: &RawDocument,
) -> Result<RawDocumentBuf> {
    let request = Request::parse(store, Access::direct(store.engine()), database, command)?;
    match (request.command.kind, Numbered::of(request.arguments)?) {
        (CommandKind::DocumentWrite, None) => retries::run_shared(batch, &request, None),
        (CommandKind::DocumentWrite, Some(Numbered::Write(id))) => {
            retries::run_shared(batch, &request, Some(id))
        }
        _ => {
            Err(Error::unsupported(format!("this `{}` in a shared commit", request.command.name())))
        }
    }
}

fn execute(request: &Request) -> Result<RawDocumentBuf> {
    let store = request.store;
    store.cursors().close_idle(|| store.steady_now());
    names::check_database(request.database)?;
    if let Some(comment) = request.arguments.get("comment") {
        tracing::debug!(command = request.command.name(), comment = %comment.to_bson());
    }
    let must_sync = concern::check(request)?;
    let reply = (request.command.run)(request)?;
    // A commit that is still being planned is synced by whoever makes it.
    if must_sync && request.access.transaction.is_none() {
        concern::sync(store)?;
    }
    Ok(reply.finish())
}

impl<'a> Request<'a> {
    fn parse(
        store: &'a OpenStore,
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
        Self {
            store,
            access,
            client: None,
            database,
            document,
            command,
            subject,
            arguments,
            time_limit,
            environment: Environment::default(),
            setting: Setting::Alone,
        }
        .with_environment()
    }

    /// Works out the collation and the variables of `let`.
    fn with_environment(mut self) -> Result<Self> {
        if !matches!(self.command.kind, CommandKind::Query | CommandKind::DocumentWrite) {
            return Ok(self);
        }
        let collation = match self.arguments.collation()? {
            Some(given) => given,
            // The command itself refuses a name that is wrong.
            None if CollectionDef::any_has_had_a_collation()
                && let Ok(namespace) = self.namespace() =>
            {
                self.target(&namespace).collation()?
            }
            None => Collation::default(),
        };
        self.environment = Environment::default().with_collation(collation);
        if let Some(definitions) = self.arguments.document("let")? {
            let context = Context { now: self.store.now() };
            self.environment = self.environment.with_let(definitions, &context)?;
        }
        Ok(self)
    }

    /// The same command, run through `access`.
    fn within<'b>(&'b self, access: Access<'b>, setting: Setting) -> Request<'b> {
        let (time_limit, environment) = (self.time_limit.clone(), self.environment.clone());
        Request { access, setting, time_limit, environment, ..*self }
    }

    fn access(&self) -> Access<'a> {
        self.access
    }

    /// As [`Request::access`], and a write waits for others only until `maxTimeMS` is over.
    fn access_in_time(&self) -> Access<'_> {
        Access { time_limit: Some(&self.time_limit), ..self.access }
    }

    /// Whether it is in a program's transaction, where a command has no cursor and no `writeErrors`.
    fn is_in_transaction(&self) -> bool {
        self.setting == Setting::Program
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
        Target { access: self.access_in_time(), namespace }
    }

    /// The selection of `filter`, with the `sort` and `hint` that `arguments` may hold.
    fn selection(&self, filter: Option<&RawDocument>, arguments: Arguments) -> Result<Selection> {
        let filter =
            filter.map(|filter| Filter::parse_in(filter, &self.environment)).transpose()?;
        self.selection_of(
            filter.unwrap_or_else(|| Filter::everything(&self.environment)),
            arguments,
        )
    }

    fn selection_of(&self, filter: Filter, arguments: Arguments) -> Result<Selection> {
        let mut selection = Selection::new(filter);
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
