//! Runs the crash simulation for as long as is asked, or replays one seed.

use clap::Parser;
use ebbdb_tests::seeds::{Run, Simulation};
use ebbdb_tests::set_simulation::ThreeMembers;
use ebbdb_tests::simulation::OneStore;
use std::fmt::Display;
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
    /// Simulate replica sets of three, in place of single stores
    #[arg(long)]
    set: bool,
    /// Print each step
    #[arg(long)]
    trace: bool,
}

fn main() -> ExitCode {
    let Arguments { crashes, seed, threads, set, trace } = Arguments::parse();
    let run = Run { seed, crashes, threads: threads.get(), trace };
    if set { simulate::<ThreeMembers>(run) } else { simulate::<OneStore>(run) }
}

fn simulate<S: Simulation<Tally: Display>>(run: Run) -> ExitCode {
    let (started, so_far) = (Instant::now(), AtomicU64::new(0));
    let progress = |crashes: u64| {
        if so_far.swap(crashes, Relaxed) / REPORT_EVERY < crashes / REPORT_EVERY {
            eprintln!("{crashes} crashes in {:.0?}", started.elapsed());
        }
    };
    match run.simulate::<S>(progress) {
        Ok(tally) => {
            let (crashes, time) = (so_far.into_inner(), started.elapsed());
            println!("{tally}{crashes} crashes in {time:.1?}, all clean");
            ExitCode::SUCCESS
        }
        Err(failure) => {
            eprintln!("{failure}");
            ExitCode::FAILURE
        }
    }
}
