//! Where the shell's commands go: to a store, or to a server.

#[cfg(feature = "server")]
use crate::Remote;
use crate::Result;
use bson::{DateTime, Document, RawDocument, RawDocumentBuf};
use ebbdb::Store;
#[cfg(feature = "server")]
use std::sync::Arc;

/// Runs a command on the database that is named.
pub(super) type Runner<'a> = &'a dyn Fn(&str, &RawDocument) -> ebbdb::Result<RawDocumentBuf>;

#[derive(Clone)]
pub(super) enum Backend {
    Store(Store),
    #[cfg(feature = "server")]
    Server(Arc<Remote>),
}

impl Backend {
    pub fn now(&self) -> DateTime {
        match self {
            Self::Store(store) => store.now(),
            #[cfg(feature = "server")]
            Self::Server(_) => DateTime::now(),
        }
    }

    pub fn run(&self, database: &str, command: Document) -> Result<Document> {
        match self {
            Self::Store(store) => Ok(store.database(database).run_command(command)?),
            #[cfg(feature = "server")]
            Self::Server(_) => {
                Ok(self.run_raw(database, &RawDocumentBuf::try_from(&command)?)?.try_into()?)
            }
        }
    }

    pub fn run_raw(&self, database: &str, command: &RawDocument) -> Result<RawDocumentBuf> {
        Ok(match self {
            Self::Store(store) => store.database(database).run_raw_command(command)?,
            #[cfg(feature = "server")]
            Self::Server(remote) => remote.run(database, command)?,
        })
    }

    /// Commits what `body` has run, if it succeeds.
    pub fn transaction(&self, body: impl FnOnce(Runner) -> Result<()>) -> Result<()> {
        match self {
            Self::Store(store) => store.transaction(|inside| {
                body(&|database, command| inside.run_raw_command(database, command))
            }),
            #[cfg(feature = "server")]
            Self::Server(remote) => {
                remote.transaction(|| body(&|database, command| remote.run(database, command)))
            }
        }
    }
}
