//! Documents in and out of a store: what `import`, `export`, `restore` and `dump` share.
//!
//! An [`Input`] gives [`Record`]s, one at a time: a [`Selection`] takes those of JSON, BSON or a
//! [`Table`], and [`Contents`] those of mongodump's directory or archive. [`load`] stores them in
//! batches and keeps a [`Tally`].

mod adapt;
mod archive;
mod bson_file;
mod dates;
mod dump_contents;
mod dump_folder;
pub(crate) mod dump_names;
mod duplicates;
mod importable;
mod input;
mod loader;
pub(crate) mod metadata;
mod rehearsal;
mod stop;
mod table;
mod tally;

pub(crate) use dates::DateField;
pub(crate) use dump_contents::{Contents, Documents, Part};
pub(crate) use importable::Selection;
use input::Replay;
pub(crate) use input::{Input, Kind};
pub(crate) use loader::load;
pub(crate) use stop::Stop;
pub(crate) use table::{Table, Type, Wishes};
pub(crate) use tally::Tally;

use crate::{Error, Position};
use bson::{Document, RawDocumentBuf};
use ebbdb::Store;
use std::fmt;

/// A document of a file, and where it begins.
pub(crate) struct Record {
    pub place: Place,
    pub document: RawDocumentBuf,
}

/// Documents of one collection that follow each other in a dump.
pub(crate) type Run<'a> = &'a mut dyn Iterator<Item = crate::Result<Record>>;

impl Record {
    pub fn validated(&self) -> crate::Result<&bson::RawDocument> {
        ebbdb_index::validate(self.document.as_bytes())
            .map_err(|invalid| self.place.locate(ebbdb::Error::from(invalid).into()))
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Place {
    Text(Position),
    /// The number counts from 1.
    Bson {
        number: u64,
        offset: u64,
    },
}

impl Place {
    fn locate(self, error: Error) -> Error {
        match self {
            Self::Text(position) => error.at(position),
            Self::Bson { .. } => error.with_lead(&self.to_string()),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(position) => write!(f, "line {}", position.line),
            Self::Bson { number, offset } => write!(f, "document {number}, at byte {offset}"),
        }
    }
}

/// A collection's full name, as a command line or a dump gives it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Name {
    pub database: String,
    pub collection: String,
}

impl std::str::FromStr for Name {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text.split_once('.').filter(|(a, b)| !a.is_empty() && !b.is_empty());
        let (database, collection) =
            parts.ok_or("name the database and the collection, as in app.tokens")?;
        Ok(Self { database: database.into(), collection: collection.into() })
    }
}

impl Name {
    /// `None` if there is no such collection.
    pub fn options_in(&self, store: &Store) -> crate::Result<Option<Document>> {
        let named = bson::doc! { "name": &self.collection };
        let entries = crate::shell::list_collections(store, &self.database, named)?;
        Ok(entries.first().and_then(|entry| entry.get_document("options").ok().cloned()))
    }

    pub fn in_store<T>(&self, store: &Store) -> ebbdb::Collection<T> {
        store.database(&self.database).collection(&self.collection)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.database, self.collection)
    }
}

/// Every collection of a store with its options, in the order of their names.
pub(crate) fn collections(store: &Store) -> crate::Result<Vec<(Name, Document)>> {
    let mut all = Vec::new();
    for database in store.list_database_names()? {
        for entry in crate::shell::list_collections(store, &database, bson::doc! {})? {
            let name =
                Name { database: database.clone(), collection: entry.get_str("name")?.into() };
            // The records of a replica set's member, which nobody could restore.
            if name.collection.starts_with("system.") {
                continue;
            }
            all.push((name, entry.get_document("options")?.clone()));
        }
    }
    Ok(all)
}
