//! The crash simulation: random work on a store, compared at every step with a trivial model.
//!
//! A seed makes one store on a [`SimDisk`](crate::disk::SimDisk) and decides all that happens to
//! it, through [`CRASHES_PER_SEED`](crate::seeds::CRASHES_PER_SEED) crashes. There are no threads: what
//! another thread might do in the middle of a flush or rewrite is done at that step's [`Pause`](ebbdb::simulation::Pause).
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

use crate::seeds::Simulation;
use world::World;

/// The simulation of one store.
pub struct OneStore(World);

impl Simulation for OneStore {
    type Tally = Tally;
    const OPTION: &str = "";

    fn begin(seed: u64, trace: bool) -> Self {
        let mut world = World::random(seed, trace);
        world.recover();
        Self(world)
    }

    fn step(&mut self) -> bool {
        self.0.act();
        self.0.restart_if_ended();
        !self.0.is_unpredictable
    }

    fn crashes(&self) -> u64 {
        self.0.tally.crashes()
    }

    fn add_to(&self, total: &mut Tally) {
        total.add(&self.0.tally);
    }
}
