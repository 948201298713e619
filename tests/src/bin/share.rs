//! Runs processes that share a store, while its owners are closed, killed and stopped.

use clap::Parser;
use ebbdb_tests::sharing::{Setup, supervise, work};
use std::path::PathBuf;
use std::time::Duration;

/// Checks one store that real processes share. It ends with a panic if a promise is broken.
#[derive(Parser)]
struct Arguments {
    #[arg(long, default_value_t = 60)]
    seconds: u64,

    /// It chooses what is done. The timing differs from run to run
    #[arg(long, default_value_t = 0)]
    seed: u64,

    #[arg(long, default_value_t = 4, value_name = "SECONDS")]
    erase_within: u64,

    /// Owners only close, and no call may fail
    #[arg(long)]
    gentle: bool,

    #[arg(long, hide = true)]
    work_on: Option<PathBuf>,
}

fn main() {
    let Arguments { seconds, seed, erase_within, gentle, work_on } = Arguments::parse();
    let [duration, erase_within] = [seconds, erase_within].map(Duration::from_secs);
    match work_on {
        Some(dir) => work(&dir, seed, erase_within),
        None => {
            println!("{}", supervise(&Setup { seed, duration, erase_within, is_gentle: gentle }))
        }
    }
}
