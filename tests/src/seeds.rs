//! Running a simulation seed after seed, on any number of threads.

use parking_lot::Mutex;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{fmt, thread};

/// How many crashes one seed's stores live through, at most.
pub const CRASHES_PER_SEED: u64 = 100;

/// What one seed makes.
pub trait Simulation {
    /// Counts of what has been exercised.
    type Tally: Default + Send;
    /// What chooses it on the command line of `simulate`.
    const OPTION: &str;

    fn begin(seed: u64, trace: bool) -> Self;
    /// Panics if a check fails. False if it cannot go on.
    fn step(&mut self) -> bool;
    fn crashes(&self) -> u64;
    fn add_to(&self, total: &mut Self::Tally);
}

/// A run of a simulation. What it does is the same on any number of threads.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    /// The first store's seed. Each further store has the next number.
    pub seed: u64,
    pub crashes: u64,
    pub threads: usize,
    /// Whether to print each step.
    pub trace: bool,
}

/// A check that failed, or a panic in the store.
pub struct Failure {
    seed: u64,
    crashes: u64,
    cause: String,
    option: &'static str,
}

impl Run {
    /// Calls `progress` with the number of crashes after each seed, and stops at the first failure.
    pub fn simulate<S: Simulation>(
        self,
        progress: impl Fn(u64) + Sync,
    ) -> Result<S::Tally, Failure> {
        let (begun, total) = (AtomicU64::new(0), Mutex::new(Ok((0, S::Tally::default()))));
        let work = || {
            loop {
                let store = begun.fetch_add(1, Relaxed);
                let left = self.crashes.saturating_sub(store * CRASHES_PER_SEED);
                if left == 0 {
                    return;
                }
                let lived =
                    self.live::<S>(self.seed.wrapping_add(store), left.min(CRASHES_PER_SEED));
                let mut total = total.lock();
                let Ok((crashes, sum)) = &mut *total else { return };
                match lived {
                    Ok(lived) => {
                        lived.add_to(sum);
                        *crashes += lived.crashes();
                        progress(*crashes);
                    }
                    Err(failure) => return *total = Err(failure),
                }
            }
        };
        thread::scope(|scope| (0..self.threads).for_each(|_| drop(scope.spawn(work))));
        total.into_inner().map(|(_, tally)| tally)
    }

    fn live<S: Simulation>(self, seed: u64, crashes: u64) -> Result<S, Failure> {
        let mut survived = 0;
        let lived = catch_unwind(AssertUnwindSafe(|| {
            let mut simulation = S::begin(seed, self.trace);
            while survived < crashes && simulation.step() {
                survived = simulation.crashes();
            }
            simulation
        }));
        lived.map_err(|panic| {
            let text = panic.downcast_ref::<&str>().map(|&text| text.to_owned());
            let cause = text.or(panic.downcast_ref().cloned()).unwrap_or_default();
            Failure { seed, crashes: survived, cause, option: S::OPTION }
        })
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { seed, crashes, cause, option } = self;
        writeln!(f, "seed {seed} failed after {crashes} crashes: {cause}")?;
        write!(
            f,
            "Replay it with: cargo run -p ebbdb-tests --bin simulate -- --seed {seed} --crashes {} \
             --trace{option}",
            crashes + 1
        )
    }
}
