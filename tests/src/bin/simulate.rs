//! Runs the crash simulation for as long as is asked, or replays one seed.

use clap::Parser;
use ebbdb_tests::simulation::{Run, Tally};
use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

const REPORT_EVERY: u64 = 50_000;

/// Crashes simulated stores, and checks each recovery against a model.
#[derive(Parser)]
struct Arguments {
    /// How many crashes to simulate
    #[arg(long)]
    crashes: u64,
    /// The seed of the first store; the next has the next number
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many stores to simulate at a time
    #[arg(long, default_value = "1")]
    threads: NonZeroUsize,
    /// Print each step
    #[arg(long)]
    trace: bool,
}

fn main() -> ExitCode {
    let Arguments { crashes, seed, threads, trace } = Arguments::parse();
    let (started, reported) = (Instant::now(), AtomicU64::new(0));
    let progress = |tally: &Tally| {
        let reports = tally.crashes() / REPORT_EVERY;
        if reported.swap(reports, Relaxed) < reports {
            eprintln!("{} crashes in {:.0?}", tally.crashes(), started.elapsed());
        }
    };
    match (Run { seed, crashes, threads: threads.get(), trace }).simulate(progress) {
        Ok(tally) => {
            println!("{tally}{} crashes in {:.1?}, all clean", tally.crashes(), started.elapsed());
            ExitCode::SUCCESS
        }
        Err(failure) => {
            eprintln!("{failure}");
            ExitCode::FAILURE
        }
    }
}
