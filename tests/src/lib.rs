//! Support for the tests of EbbDB: a simulated disk, a store on it, the crash simulation, and the
//! conformance runner.

mod boot_clock;
pub mod conformance;
pub mod disk;
pub mod fuzz;
mod rng;
pub mod simulation;
mod store;

pub use boot_clock::ManualBootClock;
pub use rng::Rng;
pub use store::{TestStore, at, fixture, noise};
