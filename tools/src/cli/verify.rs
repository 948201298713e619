//! `ebb verify`: check everything, and name all damage.

use crate::render::report::{counted, print_json, print_lines};
use crate::shell::Format;
use crate::{Error, Result, progress};
use ebbdb::Options;
use ebbdb::offline::{self, Damage, Verification};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Check every checksum, and the indexes against the documents
#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The store's directory
    dir: PathBuf,
}

pub(super) fn run(Arguments { dir }: &Arguments, format: Format) -> Result<ExitCode> {
    let found = offline::verify(dir, Options::default(), progress::bar("verifying"))?;
    let printed = match format {
        Format::Json => print_json(&found),
        Format::Human => {
            print_lines(findings(&found.damage, &found.notes).chain([summary(dir, &found)]))
        }
    };
    if found.damage.is_empty() {
        return printed.map(|()| ExitCode::SUCCESS);
    }
    // Damage outweighs output that could not be written: `| head` must not hide it.
    Err(Error::invalid(format!(
        "{} is damaged: keep it, and salvage it with `ebb repair DIR --to NEW` or restore a backup elsewhere",
        dir.display()
    )))
}

/// A line for each damaged place and each note.
pub(super) fn findings(damage: &[Damage], notes: &[String]) -> impl Iterator<Item = String> {
    let damage = damage.iter().map(|damage| format!("damage in {damage}"));
    damage.chain(notes.iter().map(|note| format!("note: {note}")))
}

fn summary(dir: &Path, found: &Verification) -> String {
    let verdict = match found.damage.len() {
        0 => "no damage".into(),
        places => format!("damage in {}", counted(places as u64, "place")),
    };
    format!(
        "checked {} in {} and {} in the log of {}: {verdict}",
        counted(found.versions, "document version"),
        counted(found.segments, "segment"),
        counted(found.commits, "commit"),
        dir.display()
    )
}
