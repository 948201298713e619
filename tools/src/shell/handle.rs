//! A database and a collection by name, and the commands sent to them.

use super::backend::Backend;
use super::confirm::{Ask, confirm};
use super::transaction::Link;
use crate::error::excerpt;
use crate::{Error, Result};
use bson::{Document, RawDocument, RawDocumentBuf, doc};

/// The name of the cursor of such an `aggregate`, which no collection can have.
const WHOLE_DATABASE: &str = "$cmd.aggregate";

#[derive(Clone)]
pub(super) struct Database {
    pub backend: Backend,
    pub name: String,
    /// Where commands go instead of to the store.
    pub transaction: Option<Link>,
    /// Who is asked before documents are made to expire.
    pub ask: Option<Ask>,
}

impl Database {
    pub(super) fn new(backend: Backend, name: &str) -> Self {
        Self { backend, name: name.into(), transaction: None, ask: None }
    }

    pub(super) fn sibling(&self, name: &str) -> Self {
        Self { name: name.into(), ..self.clone() }
    }

    pub(super) fn admin(&self) -> Self {
        self.sibling("admin")
    }

    pub(super) fn collection(&self, name: String) -> Collection {
        Collection { database: self.clone(), name }
    }

    /// What an `aggregate` on the database itself runs on.
    pub(super) fn whole(&self) -> Collection {
        self.collection(WHOLE_DATABASE.into())
    }

    pub(super) fn run(&self, command: Document) -> Result<Document> {
        if let (Some(ask), None) = (&self.ask, &self.transaction) {
            confirm(self, &command, ask)?;
        }
        let mut reply = match self.transaction {
            Some(_) => self.run_raw(&RawDocumentBuf::try_from(&command)?)?,
            None => self.backend.run(&self.name, command)?,
        };
        // The double 1.0 would be shown as `Double(1)`.
        if let Some(ok) = reply.get_mut("ok") {
            *ok = 1.into();
        }
        Ok(reply)
    }

    pub(super) fn run_raw(&self, command: &RawDocument) -> Result<Document> {
        let reply = match &self.transaction {
            Some(link) => link.run(&self.name, command.to_owned())?,
            None => self.backend.run_raw(&self.name, command)?,
        };
        Ok(reply.try_into()?)
    }
}

#[derive(Clone)]
pub(super) struct Collection {
    pub database: Database,
    pub name: String,
}

impl Collection {
    pub(super) fn namespace(&self) -> String {
        format!("{}.{}", self.database.name, self.name)
    }

    /// `{ verb: <this collection>, ...fields }`.
    pub(super) fn command(&self, verb: &str, fields: Document) -> Result<Document> {
        let is_whole = verb == "aggregate" && self.name == WHOLE_DATABASE;
        joined(
            if is_whole {
                doc! { verb: 1 }
            } else {
                doc! { verb: &self.name }
            },
            fields,
        )
    }

    pub(super) fn run(&self, verb: &str, fields: Document) -> Result<Document> {
        self.database.run(self.command(verb, fields)?)
    }
}

/// Moves those of `names` that `from` has into a document of their own.
pub(super) fn split_off(from: &mut Document, names: &[&str]) -> Document {
    names.iter().filter_map(|&name| Some((name.to_owned(), from.remove(name)?))).collect()
}

/// Adds options to what the arguments have set. Neither may silently override the other.
pub(super) fn joined(mut fields: Document, options: Document) -> Result<Document> {
    if let Some(name) = options.keys().find(|name| fields.contains_key(name)) {
        let message = format!("the option {} repeats an argument: leave it out", excerpt(name));
        return Err(Error::invalid(message));
    }
    fields.extend(options);
    Ok(fields)
}
