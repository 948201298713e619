//! `ebb top`: a running store, again and again.

use super::with_store;
use crate::render::report::{print_json, print_lines};
use crate::shell::Format;
use crate::{Error, Result, report};
use ebbdb::Options;
use std::io::{self, IsTerminal, Write};
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";
const SHORTEST_INTERVAL: Duration = Duration::from_millis(10);

/// Show a running store: its operations, what expires next, the backlog and the disk
#[derive(clap::Args)]
#[command(after_help = "Ctrl-C ends it. With --json, each line has the store's whole statistics.")]
pub(super) struct Arguments {
    /// The store's directory
    dir: PathBuf,

    /// The time between two displays, which the rates are measured over
    #[arg(long, default_value = "1s", value_name = "TIME", value_parser = interval)]
    interval: Duration,

    /// End after this many displays
    #[arg(long, short = 'n', value_name = "N")]
    count: Option<NonZeroU64>,
}

fn interval(text: &str) -> Result<Duration, String> {
    let interval = humantime::parse_duration(text).map_err(|cause| cause.to_string())?;
    if interval < SHORTEST_INTERVAL { Err("the least is 10ms".into()) } else { Ok(interval) }
}

pub(super) fn run(
    Arguments { dir, interval, count }: &Arguments,
    format: Format,
) -> Result<ExitCode> {
    let between = if io::stdout().is_terminal() { [CLEAR_SCREEN; 2] } else { ["", "\n"] };
    with_store(dir, Options::default().read_only(true), |store| {
        let (mut before, mut taken) = (store.stats()?, Instant::now());
        for shown in 0..count.map_or(u64::MAX, NonZeroU64::get) {
            std::thread::sleep(*interval);
            let stats = store.stats()?;
            let elapsed = std::mem::replace(&mut taken, Instant::now()).elapsed();
            if format == Format::Json {
                print_json(&stats)?;
            } else {
                write!(io::stdout(), "{}", between[usize::from(shown > 0)])
                    .map_err(Error::output)?;
                print_lines(report::top(dir, &stats, &before, elapsed))?;
            }
            before = stats;
        }
        Ok(ExitCode::SUCCESS)
    })
}
