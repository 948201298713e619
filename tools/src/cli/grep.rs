//! `ebb grep`: prove that a text is in none of a store's files.

use super::remark;
use crate::render::printable;
use crate::render::report::{counted, print_json, print_lines};
use crate::shell::Format;
use crate::{Error, Result};
use ebbdb::offline::{self, Occurrence, Search};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// The exit statuses of grep.
const NOT_FOUND: u8 = 1;
const TROUBLE: u8 = 2;
const EXAMPLES: &str = "\
The status is 0 if the text is found, 1 if it is not, and 2 if anything could not be read.

Examples:
  ebb grep data ada@example.com
  ebb grep data -- -1608999687";

/// Search every byte of every file for a text, compressed or not, even while the store is in use
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Arguments {
    /// The store's directory
    dir: PathBuf,

    /// The exact text; it is no pattern
    text: OsString,
}

pub(super) fn run(Arguments { dir, text }: &Arguments, format: Format) -> ExitCode {
    let mut printed = Ok(());
    let search = offline::grep(dir, text.as_encoded_bytes(), |found| {
        printed = print(&found, format);
        printed.is_ok()
    });
    match search.map_err(Error::from).and_then(|search| conclude(dir, &search, printed)) {
        Ok(status) => ExitCode::from(status),
        Err(error) => {
            error.report();
            ExitCode::from(TROUBLE)
        }
    }
}

fn print(found: &Occurrence, format: Format) -> Result<()> {
    let how = if found.packed { ": in the compressed record that begins here" } else { "" };
    match format {
        Format::Json => print_json(found),
        Format::Human => print_lines([format!("{}:{}{how}", printable(&found.file), found.offset)]),
    }
}

fn conclude(dir: &Path, search: &Search, printed: Result<()>) -> Result<u8> {
    for unsearched in &search.unsearched {
        Error::invalid(format!("{}: {}", unsearched.file, unsearched.cause)).report();
    }
    if !search.unsearched.is_empty() {
        return Err(Error::invalid(format!(
            "{} of {} could not be wholly searched: `ebb verify` tells whether the store is damaged, and \
             opening it clears up after a crash",
            counted(search.unsearched.len() as u64, "file"),
            dir.display()
        )));
    }
    if search.occurrences == 0 {
        remark(&format!("not found in {}", counted(search.files, "file")));
        return Ok(NOT_FOUND);
    }
    // The text has been found, whether or not anybody has read the rest: `| head` is no trouble.
    printed.or_else(|error| if error.is_closed_pipe() { Ok(()) } else { Err(error) }).map(|()| 0)
}
