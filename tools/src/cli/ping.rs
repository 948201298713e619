//! `ebb ping`: a health check.

use super::place::Place;
use crate::render::report::{print_json, print_lines, roughly};
use crate::shell::Format;
use crate::{Error, Result};
use bson::doc;
use ebbdb::offline::check_owner;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::mpsc;
use std::time::Duration;

/// A store that is changing hands has no owner for a moment.
const WAIT_FOR_TAKEOVER: Duration = Duration::from_millis(200);

const EXAMPLES: &str = "\
Examples:
  ebb ping data
  ebb ping mongodb://127.0.0.1:27017

The status is 0 if a process has the store open and it has not halted, and otherwise 1. A member of
a replica set must be its primary or a secondary. No login is needed.";

/// Check that a running store or server answers, and is healthy
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Arguments {
    /// The store's directory, or a server's mongodb:// URI
    #[arg(value_name = "DIR|URI")]
    place: PathBuf,

    /// How long to wait for the answer
    #[arg(long, default_value = "5s", value_name = "TIME", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

pub(super) fn run(Arguments { place, timeout }: Arguments, format: Format) -> Result<ExitCode> {
    let (answer, answered) = mpsc::channel();
    std::thread::spawn(move || answer.send(ask(&place, timeout)));
    let silence = |_| Error::invalid(format!("no answer came within {}", roughly(timeout)));
    let owner = answered.recv_timeout(timeout).map_err(silence)??;
    match (format, owner) {
        (Format::Json, Some(owner)) => print_json(&doc! { "ok": true, "owner": i64::from(owner) })?,
        (Format::Json, None) => print_json(&doc! { "ok": true })?,
        (Format::Human, Some(owner)) => print_lines([format!("ok: open in process {owner}")])?,
        (Format::Human, None) => print_lines(["ok".to_owned()])?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Gives the process that owns a directory.
fn ask(place: &Path, timeout: Duration) -> Result<Option<u32>> {
    match Place::of(place)? {
        Place::Directory(dir) => {
            if let Some(owner) = check_owner(dir)? {
                return Ok(Some(owner));
            }
            std::thread::sleep(WAIT_FOR_TAKEOVER.min(timeout / 2));
            let nobody = || Error::invalid("no process has the store open").in_file(dir.display());
            check_owner(dir)?.map(Some).ok_or_else(nobody)
        }
        // Sooner than the whole check, so that the driver can say what it has met.
        #[cfg(feature = "server")]
        Place::Server(uri) => {
            crate::Remote::connect(uri, timeout / 2)?.check_health().map(|()| None)
        }
    }
}
