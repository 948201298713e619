//! The mongo shell's statements, run against a store. It is not JavaScript.
//!
//! A statement is read whole, then evaluated. Each method becomes one of MongoDB's commands, so
//! the shell has no behaviour of its own beneath them.

mod backend;
mod confirm;
mod cursor;
mod functions;
mod handle;
mod help;
mod history;
mod methods;
mod output;
mod prompt;
mod statement;
mod subject;
mod transaction;

pub use output::Format;

use crate::text::{Decoded, Pipe, Source};
use crate::{Error, Result};
use backend::Backend;
use cursor::Cursor;
use ebbdb::Store;
use handle::Database;
use output::Output;
use statement::{Action, Statement, Statements};
use std::io::{Read, Write};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use subject::Subject;

/// How a run of statements ended without an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The text ran out.
    EndOfText,
    /// `exit` or `quit(status)`.
    Exit(u8),
}

/// Runs statements, and remembers the current database from one run to the next.
///
/// ```
/// use ebbdb::{ManualClock, Options, Store, bson::DateTime};
/// use ebbdb_tools::shell::Shell;
///
/// let dir = tempfile::tempdir()?;
/// let clock = ManualClock::new(DateTime::now());
/// let store = Store::open_with(dir.path(), Options::default().clock(clock.clone()))?;
/// let mut printed = Vec::new();
/// let script = "
///     db.codes.createIndex({ at: 1 }, { expireAfterSeconds: 60 })
///     db.codes.insertOne({ _id: 7, at: new Date() })
///     sleep(60 * 1000)
///     db.codes.findOne({ _id: 7 })";
/// Shell::new(&store, &mut printed).sleep_with(|time| clock.advance(time)).run(script.as_bytes())?;
/// assert!(printed.ends_with(b"null\n"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Shell<'a> {
    database: Database,
    output: Output<'a>,
    sleep: Box<dyn FnMut(Duration) + 'a>,
    /// How many documents of a cursor are shown at a time, if not all.
    page_size: Option<usize>,
    /// What `it` goes on with.
    paused: Option<Cursor>,
    exit_status: Option<u8>,
    /// Set by Ctrl-C at a prompt. Elsewhere Ctrl-C ends the process.
    interrupt: Option<Arc<AtomicBool>>,
}

impl<'a> Shell<'a> {
    /// A shell in the database `test` that prints its results to `output`.
    pub fn new(store: &Store, output: impl Write + 'a) -> Self {
        Self::on(Database::new(Backend::Store(store.clone()), "test"), output)
    }

    /// A shell that sends its commands to a server. It begins in the database that the URI names.
    #[cfg(feature = "server")]
    pub fn of_server(remote: crate::Remote, output: impl Write + 'a) -> Self {
        let name = remote.database.clone().unwrap_or_else(|| "test".into());
        Self::on(Database::new(Backend::Server(remote.into()), &name), output)
    }

    fn on(database: Database, output: impl Write + 'a) -> Self {
        Self {
            database,
            output: Output::new(output),
            sleep: Box::new(std::thread::sleep),
            page_size: None,
            paused: None,
            exit_status: None,
            interrupt: None,
        }
    }

    /// Sets how results are printed.
    pub fn format(mut self, format: Format) -> Self {
        self.output.format = format;
        self
    }

    /// Replaces the waiting of `sleep(ms)`, for instance by advancing a manual clock.
    pub fn sleep_with(mut self, sleep: impl FnMut(Duration) + 'a) -> Self {
        self.sleep = Box::new(sleep);
        self
    }

    /// Shows this many documents of a cursor, and the next ones after `it`, as the prompt does.
    pub fn page_size(mut self, documents: usize) -> Self {
        self.page_size = Some(documents.max(1));
        self
    }

    /// Puts a question to `ask` before a `createIndex` or `collMod` that would expire documents at
    /// once, as the prompt does. Unless it says true, the statement fails and changes nothing.
    pub fn confirm_with(mut self, ask: impl Fn(&str) -> bool + 'static) -> Self {
        self.database.ask = Some(Rc::new(ask));
        self
    }

    /// Runs a script in UTF-8, or in UTF-16 with a byte-order mark, up to its first error.
    pub fn run(&mut self, script: impl Read) -> Result<Ending> {
        self.run_source(Decoded::new(script))
    }

    /// Like [`Shell::run`], for a writer that may wait for one result before it sends more.
    pub fn run_piped(&mut self, script: impl Read + Send + 'static) -> Result<Ending> {
        self.run_source(Pipe::new(script))
    }

    fn run_source(&mut self, source: impl Source) -> Result<Ending> {
        let mut statements = Statements::new(source);
        while let Some(Statement { at, action }) = statements.next()? {
            // Status 0 must mean that the whole script ran.
            if self.output.is_closed() {
                return Err(
                    Error::invalid("the output was closed, so the script stops here").at(at)
                );
            }
            let done = self.execute(action);
            match done.and(self.output.flush()) {
                Err(error) if !error.is_closed_pipe() => return Err(error.at(at)),
                _ => {}
            }
            if let Some(status) = self.exit_status.take() {
                return Ok(Ending::Exit(status));
            }
        }
        Ok(Ending::EndOfText)
    }

    fn execute(&mut self, action: Action) -> Result<()> {
        self.check_interrupt()?;
        match action {
            Action::Use(name) => self.switch_to(self.database.sibling(&name)),
            Action::AssignDatabase(expression) => match self.subject(expression)? {
                Subject::Database(database) => self.switch_to(database),
                _ => Err(Error::not_javascript("`db` can only be set to a database")),
            },
            Action::ShowDatabases => {
                self.output.databases(methods::database::list(&self.database)?)
            }
            Action::ShowCollections => {
                self.output.names(methods::database::collection_names(&self.database)?)
            }
            Action::Transaction(body) => self.transact(body),
            Action::Evaluate(expression) => {
                let subject = self.subject(expression)?;
                self.show(subject)
            }
        }
    }

    fn switch_to(&mut self, database: Database) -> Result<()> {
        // The store alone knows which names are valid.
        methods::database::collection_names(&database)?;
        self.database = database;
        self.output.remark(&format!("switched to db {}", self.database.name))
    }

    fn check_interrupt(&self) -> Result<()> {
        match &self.interrupt {
            Some(flag) if flag.load(Ordering::Relaxed) => Err(Error::interrupted()),
            _ => Ok(()),
        }
    }
}

/// Reads a script without running any of it, and gives the number of its statements.
pub fn check_syntax(script: impl Read) -> Result<usize> {
    let mut statements = Statements::new(Decoded::new(script));
    let mut count = 0;
    while statements.next()?.is_some() {
        count += 1;
    }
    Ok(count)
}

/// A database's entries in `listCollections`.
pub(crate) fn list_collections(
    store: &Store,
    database: &str,
    filter: bson::Document,
) -> Result<Vec<bson::Document>> {
    let entries = methods::database::collection_infos(
        &Database::new(Backend::Store(store.clone()), database),
        filter,
    )?;
    Ok(entries.iter().filter_map(bson::Bson::as_document).cloned().collect())
}
