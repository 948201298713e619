//! A server that `ebb shell` or `ebb ping` talks to, through MongoDB's driver.

use crate::{Error, Result};
use bson::{Document, RawDocument, RawDocumentBuf, doc};
use ebbdb::Code;
use mongodb::error::ErrorKind;
use mongodb::options::{ClientOptions, ReadPreference, SelectionCriteria};
use mongodb::sync::{Client, ClientSession};
use parking_lot::Mutex;
use std::io::{self, IsTerminal};
use std::time::Duration;

/// A connection to a server or a replica set.
pub struct Remote {
    client: Client,
    /// One for all commands, since a cursor or a transaction belongs to the session that began it.
    session: Mutex<ClientSession>,
    /// The database that the URI names.
    pub(crate) database: Option<String>,
}

/// The server's refusal as the store would give it, or else why it could not be asked.
fn failure(error: mongodb::error::Error) -> ebbdb::Error {
    match *error.kind {
        ErrorKind::Command(refusal) => ebbdb::Error::refused(Code(refusal.code), refusal.message),
        ErrorKind::Authentication { message, .. } => {
            let message = format!("cannot log in: {message} Check the name and the password");
            ebbdb::Error::refused(Code::AUTHENTICATION_FAILED, message)
        }
        other => {
            let message =
                format!("cannot reach the server: {other}. Check the URI and its `tls` options");
            ebbdb::Error::refused(Code::NETWORK_TIMEOUT, message)
        }
    }
}

fn parse(uri: &str) -> Result<ClientOptions> {
    let wrong =
        |error: mongodb::error::Error| Error::invalid(format!("the URI is wrong: {}", error.kind));
    let mut options = ClientOptions::parse(uri).run().map_err(wrong)?;
    // As in mongosh, one host means that server, even if it is a member of a set.
    if options.hosts.len() == 1
        && options.repl_set_name.is_none()
        && options.load_balanced.is_none()
    {
        options.direct_connection.get_or_insert(true);
    }
    if let Some(login) = options.credential.as_mut().filter(|it| it.password.is_none())
        && io::stdin().is_terminal()
    {
        let typed = rpassword::prompt_password("Password: ");
        login.password =
            Some(typed.map_err(|cause| Error::invalid(format!("no password: {cause}")))?);
    }
    Ok(options)
}

impl Remote {
    /// Connects and logs in, so that a mistake shows before the first statement. It looks for a server
    /// for as long as the URI says, or else for `patience`.
    pub fn connect(uri: &str, patience: Duration) -> Result<Self> {
        let mut options = parse(uri)?;
        options.server_selection_timeout.get_or_insert(patience);
        let on_primary = SelectionCriteria::ReadPreference(ReadPreference::Primary);
        if options.selection_criteria.as_ref().is_some_and(|given| *given != on_primary) {
            let message =
                "ebb does not support `readPreference`: to read from a secondary, name it alone";
            return Err(Error::invalid(message));
        }
        let database = options.default_database.clone();
        let client = Client::with_options(options).map_err(failure)?;
        let session = client.start_session().run().map_err(failure)?.into();
        let remote = Self { client, session, database };
        remote.run("admin", &bson::rawdoc! { "ping": 1 })?;
        Ok(remote)
    }

    pub(crate) fn run(
        &self,
        database: &str,
        command: &RawDocument,
    ) -> ebbdb::Result<RawDocumentBuf> {
        let (database, session) = (self.client.database(database), &mut *self.session.lock());
        let reply = database.run_raw_command(command.to_owned()).session(session).run();
        Ok(RawDocumentBuf::try_from(&reply.map_err(failure)?)?)
    }

    /// The commands that are run during `body` are one transaction.
    pub(crate) fn transaction(&self, body: impl FnOnce() -> Result<()>) -> Result<()> {
        self.session.lock().start_transaction().run().map_err(failure)?;
        // The server may have ended it already.
        body().inspect_err(|_| drop(self.session.lock().abort_transaction().run()))?;
        Ok(self.session.lock().commit_transaction().run().map_err(failure)?)
    }

    /// Fails unless the server takes writes, or is a secondary.
    pub(crate) fn check_health(&self) -> Result<()> {
        let hello: Document = self
            .client
            .database("admin")
            .run_command(doc! { "hello": 1 })
            .run()
            .map_err(failure)?;
        if ["isWritablePrimary", "secondary"]
            .iter()
            .any(|role| hello.get_bool(role).unwrap_or(false))
        {
            return Ok(());
        }
        Err(Error::invalid(
            "the server answers, but has halted or lacks its set's data: see its log",
        ))
    }
}
