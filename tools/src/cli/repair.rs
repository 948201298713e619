//! `ebb repair`: salvage a damaged store into a new directory.

use super::verify::findings;
use crate::render::report::{count, counted, print_json, print_lines, table};
use crate::shell::Format;
use crate::{Result, progress};
use ebbdb::Options;
use ebbdb::offline::{self, Repair, RepairedCollection};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Copy all that can be read of a damaged store into a new one, and say what was lost
#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The store's directory, which is left as it is
    dir: PathBuf,

    /// Where the new store goes: a directory outside DIR that is missing or empty
    #[arg(long, value_name = "NEW")]
    to: PathBuf,
}

pub(super) fn run(Arguments { dir, to }: &Arguments, format: Format) -> Result<ExitCode> {
    let repair = offline::repair(dir, to, Options::default(), progress::bar("salvaging"))?;
    match format {
        Format::Json => print_json(&repair)?,
        Format::Human => print_lines(describe(&repair, to))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn describe(Repair { collections, damage, notes, .. }: &Repair, new: &Path) -> Vec<String> {
    let mut lines: Vec<_> = findings(damage, notes).collect();
    if !lines.is_empty() {
        lines.push(String::new());
    }
    let row = |collection: &RepairedCollection| {
        let RepairedCollection { namespace, documents, lost, expired, .. } = collection;
        let came_back = if collection.may_have_come_back { "may be back" } else { "stay gone" };
        [namespace.clone(), count(*documents), count(*lost), count(*expired), came_back.into()]
    };
    let titles = ["collection", ">salvaged", ">lost", ">expired", "deleted and overwritten"];
    lines.extend(table(titles, collections.iter().map(row)));
    lines.push(String::new());
    lines.extend(collections.iter().flat_map(remarks));
    let documents = collections.iter().map(|collection| collection.documents).sum();
    lines.push(format!("salvaged {} into {}", counted(documents, "document"), new.display()));
    lines
}

fn remarks(collection: &RepairedCollection) -> impl Iterator<Item = String> {
    collection.set_aside.iter().map(|aside| {
        let (documents, from) = (counted(aside.documents, "document"), &collection.namespace);
        format!("{} holds {documents} that {from} cannot take", aside.namespace)
    })
}
