//! `ebb inspect`: what is stored and when it expires.

use super::now::Now;
use crate::render::report::{print_json, print_lines};
use crate::shell::Format;
use crate::{Error, Result, progress, report};
use ebbdb::offline::{self, Inspection};
use serde::Serialize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// The rest is left to `ebb verify`.
const MAX_DAMAGE_SHOWN: usize = 10;

/// Show what a store holds and when it expires
#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The store's directory
    dir: PathBuf,

    /// What to show instead of the collections and indexes
    topic: Option<Topic>,

    #[command(flatten)]
    now: Now,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Topic {
    /// Lifetimes, what expires when, and what never will
    Ttl,
    /// Each segment's deadlines and dead share
    Segments,
    /// The records in the log
    #[value(alias = "log")]
    Wal,
}

pub(super) fn run(Arguments { dir, topic, now }: &Arguments, format: Format) -> Result<ExitCode> {
    let now = now.get();
    match topic {
        None => show(dir, &offline::inspect(dir, now)?, report::contents, format),
        Some(Topic::Ttl) => {
            let found = offline::inspect_ttl(dir, now, progress::bar("reading"))?;
            show(dir, &found, report::expiries, format)
        }
        Some(Topic::Segments) => {
            show(dir, &offline::inspect_segments(dir, now)?, report::segments, format)
        }
        Some(Topic::Wal) => show(dir, &offline::inspect_log(dir, now)?, report::log, format),
    }
}

/// Prints what was found, and then fails if any damage was.
pub(super) fn show<T: Serialize>(
    dir: &Path,
    inspection: &Inspection<T>,
    describe: fn(&Inspection<T>) -> Vec<String>,
    format: Format,
) -> Result<ExitCode> {
    let printed = match format {
        Format::Json => print_json(inspection),
        Format::Human => {
            print_lines([report::heading(dir, inspection), describe(inspection)].concat())
        }
    };
    if inspection.damage.is_empty() {
        return printed.map(|()| ExitCode::SUCCESS);
    }
    // Damage outweighs output that could not be written: `| head` must not hide it.
    for damage in inspection.damage.iter().take(MAX_DAMAGE_SHOWN) {
        Error::invalid(format!("damage in {damage}")).report();
    }
    Err(Error::invalid(
        "the store is damaged, so this is only what could be read. `ebb verify DIR` lists all \
         damage, and `ebb repair DIR --to NEW` salvages the rest",
    ))
}
