//! `ebb serve`: the store behind MongoDB's wire protocol, until a signal says to stop.

use super::with_store;
use crate::render::{printable, to_json};
use crate::server::{Limits, Server};
use crate::shell::Format;
use crate::{Error, Result};
use bson::bson;
use ebbdb::{Durability, Options};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

const SIGNAL_POLL: Duration = Duration::from_millis(50);

const EXAMPLES: &str = "\
Examples:
  ebb serve data
  ebb serve data --port 27018 --erase-within 10s

The address to connect to is printed once the server listens. It listens on 127.0.0.1 only, and
any user of this machine can connect. SIGINT (Ctrl-C) or SIGTERM closes the store and ends it.";

/// Serve the store to MongoDB's drivers and tools
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Arguments {
    /// The store's directory, made if it is missing
    dir: PathBuf,

    /// The port to listen on, or 0 for any free one
    #[arg(long, default_value_t = 27017, value_name = "N")]
    port: u16,

    /// How long expired documents may stay in the files, at least 1s
    #[arg(long, default_value = "60s", value_name = "TIME", value_parser = allowance)]
    erase_within: Duration,

    /// Acknowledge writes before they are synced, which follows within 100 ms
    #[arg(long)]
    buffered: bool,
}

fn allowance(text: &str) -> Result<Duration, String> {
    let allowance = humantime::parse_duration(text).map_err(|cause| cause.to_string())?;
    if allowance < Duration::from_secs(1) { Err("the least is 1s".into()) } else { Ok(allowance) }
}

pub(super) fn run(arguments: &Arguments, format: Format) -> Result<ExitCode> {
    let stop = stop_on_signals()
        .map_err(|cause| Error::invalid(format!("cannot catch signals: {cause}")))?;
    let durability = if arguments.buffered { Durability::Buffered } else { Durability::Sync };
    let options = Options::default().erase_within(arguments.erase_within).durability(durability);
    with_store(&arguments.dir, options, |store| {
        let server = Server::start(store.clone(), arguments.port, Limits::default())?;
        let uri = format!("mongodb://{}", server.address());
        let announcement = match format {
            Format::Json => to_json(&bson!({ "uri": uri })),
            Format::Human => {
                format!("serving {} at {uri}", printable(&arguments.dir.to_string_lossy()))
            }
        };
        // A server that was started with its output closed serves all the same.
        let _ = writeln!(io::stdout(), "{announcement}");
        while !stop.load(SeqCst) {
            std::thread::sleep(SIGNAL_POLL);
        }
        Ok(ExitCode::SUCCESS)
    })
}

fn stop_on_signals() -> io::Result<Arc<AtomicBool>> {
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        // A second signal does not wait for the closing, which no commit depends on.
        flag::register_conditional_shutdown(signal, 1, Arc::clone(&stop))?;
        flag::register(signal, Arc::clone(&stop))?;
    }
    Ok(stop)
}
