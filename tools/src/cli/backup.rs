//! `ebb backup`: a consistent copy.

use super::warn;
use crate::render::report::{counted, instant, print_json, print_lines, size};
use crate::shell::Format;
use crate::{Result, progress, report};
use ebbdb::offline;
use std::path::PathBuf;
use std::process::ExitCode;

/// Copy a store's live documents and its indexes into a new store
#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The store's directory
    dir: PathBuf,

    /// Where the copy goes: a directory outside DIR that is missing or empty
    new: PathBuf,
}

pub(super) fn run(Arguments { dir, new }: &Arguments, format: Format) -> Result<ExitCode> {
    let backup = offline::backup(dir, new, progress::bar("copying"))?;
    if let Some(doubt) = &backup.clock_doubt {
        warn(&format!("the {}. The copy includes what it hides", report::clock_doubt(doubt)));
    }
    let expired = match backup.expired {
        0 => String::new(),
        expired => format!(", by when {} had expired", counted(expired, "other document")),
    };
    match format {
        Format::Json => print_json(&backup)?,
        Format::Human => print_lines([format!(
            "copied {} in {} to {}: {}, as of {}{expired}",
            counted(backup.documents, "document"),
            counted(backup.collections, "collection"),
            new.display(),
            size(backup.bytes),
            instant(backup.as_of)
        )])?,
    }
    Ok(ExitCode::SUCCESS)
}
