//! `ebb compact`: reclaim and erase now.

use super::{warn, with_store};
use crate::render::{byte_size, printable, to_json};
use crate::shell::Format;
use crate::{Error, Result, progress, report};
use bson::bson;
use ebbdb::Options;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Erase expired, deleted and overwritten documents now, and free the space that is worth a copy
#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The store's directory
    dir: PathBuf,

    /// Believe a clock that is in doubt because it has jumped ahead, and erase what it hides
    #[arg(long)]
    trust_clock: bool,
}

pub(super) fn run(Arguments { dir, trust_clock }: &Arguments, format: Format) -> Result<ExitCode> {
    // Opening may reclaim already, so this comes first. Its failure is better named by the opening.
    let before = directory_bytes(dir);
    with_store(dir, Options::default().create(false), |store| {
        if *trust_clock {
            store.trust_clock()?;
        } else if let Some(doubt) = &store.stats()?.clock_doubt {
            warn(&format!("the {}. {}", report::clock_doubt(doubt), report::end_of_doubt(doubt)));
        }
        Ok(store.compact_with_progress(progress::bar("compacting"))?)
    })?;
    let (before, after) = (before?, directory_bytes(dir)?);
    let report = match format {
        Format::Json => to_json(&bson!({ "bytesBefore": before, "bytesAfter": after })),
        Format::Human => {
            let (before, after) = (byte_size(before), byte_size(after));
            format!("compacted {}: {before} before, {after} now", printable(&dir.to_string_lossy()))
        }
    };
    writeln!(io::stdout(), "{report}").map_err(Error::output)?;
    Ok(ExitCode::SUCCESS)
}

fn directory_bytes(dir: &Path) -> Result<i64> {
    Ok(ebbdb::offline::directory_bytes(dir)?.cast_signed())
}
