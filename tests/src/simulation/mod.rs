//! The crash simulation: random work on a store, compared at every step with a trivial model.
//!
//! A seed makes one store on a [`SimDisk`](crate::disk::SimDisk) and decides all that happens to
//! it, through [`CRASHES_PER_SEED`] crashes. There are no threads: what another thread might do in
//! the middle of a flush or rewrite is done at that step's [`Pause`](ebbdb::simulation::Pause).
//!
//! | To change | See |
//! | --- | --- |
//! | what is done to the store | the table in `operations/mod.rs` |
//! | what the store should then hold | `model/` |
//! | what is compared with the model | `checks/` |
//! | how a process ends, and what the next one must find | `recovery.rs` |
//! | how the model follows a call that is interrupted or fails | `world.rs` |

mod checks;
mod every_call;
mod model;
mod operations;
mod recovery;
mod tally;
mod world;

pub use every_call::fail_every_call;
pub use tally::Tally;

use parking_lot::Mutex;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{fmt, thread};
use world::World;

/// How many crashes one store lives through, at most.
pub const CRASHES_PER_SEED: u64 = 100;

/// A run of the simulation. What it does is the same on any number of threads.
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
}

impl Run {
    /// Calls `progress` with the totals after each store, and stops at the first failure.
    pub fn simulate(self, progress: impl Fn(&Tally) + Sync) -> Result<Tally, Failure> {
        let (begun, total) = (AtomicU64::new(0), Mutex::new(Ok(Tally::default())));
        let work = || {
            loop {
                let store = begun.fetch_add(1, Relaxed);
                let left = self.crashes.saturating_sub(store * CRASHES_PER_SEED);
                if left == 0 {
                    return;
                }
                let lived = self.live(self.seed.wrapping_add(store), left.min(CRASHES_PER_SEED));
                let mut total = total.lock();
                let Ok(sum) = &mut *total else { return };
                match lived {
                    Ok(tally) => progress(sum.add(&tally)),
                    Err(failure) => return *total = Err(failure),
                }
            }
        };
        thread::scope(|scope| (0..self.threads).for_each(|_| drop(scope.spawn(work))));
        total.into_inner()
    }

    fn live(self, seed: u64, crashes: u64) -> Result<Tally, Failure> {
        let mut survived = 0;
        let lived = catch_unwind(AssertUnwindSafe(|| {
            let mut world = World::random(seed, self.trace);
            world.recover();
            while survived < crashes && !world.is_unpredictable {
                world.act();
                world.restart_if_ended();
                survived = world.tally.crashes();
            }
            world.tally
        }));
        lived.map_err(|panic| {
            let text = panic.downcast_ref::<&str>().map(|&text| text.to_owned());
            let cause = text.or(panic.downcast_ref().cloned()).unwrap_or_default();
            Failure { seed, crashes: survived, cause }
        })
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { seed, crashes, cause } = self;
        writeln!(f, "seed {seed} failed after {crashes} crashes: {cause}")?;
        write!(
            f,
            "Replay it with: cargo run -p ebbdb-tests --bin simulate -- --seed {seed} --crashes {} \
             --trace",
            crashes + 1
        )
    }
}
