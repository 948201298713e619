//! `ebb export`: a collection as JSON Lines.

use super::now::{Now, Present};
use super::undelivered::warn_of_undelivered;
use crate::literal::{Numbers, Values};
use crate::render::report::counted;
use crate::render::write_exact_json;
use crate::transfer::Name;
use crate::{Error, Result, progress};
use bson::{Bson, DateTime, Document};
use ebbdb::Store;
use ebbdb::offline::Progress;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

const EXAMPLES: &str = "\
Examples:
  ebb export data app.logins > logins.jsonl
  ebb export data app.logins --filter '{ user: \"ada\" }' | gzip > ada.jsonl.gz
  ebb export backup app.logins --now -7d

The lines are Extended JSON that `ebb import` reads back to the same documents, and that
mongoimport takes. They carry no indexes: `ebb dump` does.";

/// Write a collection's live documents to standard output as JSON Lines
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Arguments {
    /// The store's directory
    dir: PathBuf,

    /// The database and the collection, such as app.tokens
    #[arg(value_name = "DB.COLL")]
    name: Name,

    /// Only the documents that match this filter, written as in the shell
    #[arg(long, alias = "query", value_name = "FILTER", value_parser = check_filter)]
    filter: Option<String>,

    #[command(flatten)]
    now: Now,
}

/// The filter stays text until the store is open, since its `new Date()` is the store's time.
fn check_filter(text: &str) -> Result<String> {
    parse_filter(text, DateTime::now()).map(|_| text.into())
}

fn parse_filter(text: &str, now: DateTime) -> Result<Document> {
    let values = Values::new(text.as_bytes(), Numbers::Shell, now);
    match <[Bson; 1]>::try_from(values.collect::<Result<Vec<_>>>()?) {
        Ok([Bson::Document(filter)]) => Ok(filter),
        _ => Err(Error::invalid("a filter is one document, such as '{ user: \"ada\" }'")),
    }
}

pub(super) fn run(Arguments { dir, name, filter, now }: Arguments) -> Result<ExitCode> {
    now.read_store(&dir, Present::Frozen, |store| {
        let filter = filter.map(|text| parse_filter(&text, store.now())).transpose()?;
        check_exists(store, &name)?;
        let collection = name.in_store::<Document>(store);
        // With a filter nothing tells how far it has come, and a terminal shows that by itself.
        let shows_progress = filter.is_none() && !io::stdout().is_terminal();
        let (total, mut progress) =
            (collection.estimated_document_count()?, progress::bar("exporting"));
        let (mut out, mut line, mut done) = (BufWriter::new(io::stdout().lock()), String::new(), 0);
        for document in collection.find(filter.unwrap_or_default())? {
            line.clear();
            write_exact_json(&mut line, &document?);
            writeln!(out, "{line}").map_err(Error::output)?;
            done += 1;
            if shows_progress && done % 1024 == 0 {
                progress(Progress { done, total });
            }
        }
        out.flush().map_err(Error::output)?;
        drop(progress);
        super::remark(&format!("exported {} from {name}", counted(done, "document")));
        if !store.has_kept_its_moment() {
            super::warn(
                "the store changed hands meanwhile, so later lines may show later writes. For one \
                 moment, use `ebb dump`, or export from a backup",
            );
        }
        warn_of_undelivered(store, &now, |source, target| [source, target].contains(&&name))
    })?;
    Ok(ExitCode::SUCCESS)
}

/// A mistyped name would otherwise give an empty file and status 0.
fn check_exists(store: &Store, name: &Name) -> Result<()> {
    if store.database(&name.database).list_collection_names()?.contains(&name.collection) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "there is no collection {name}: `ebb inspect DIR` lists those there are"
    )))
}
