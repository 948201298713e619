//! Support for the tests of EbbDB: a simulated disk, a store on it, the crash simulation, and the
//! conformance runner.

pub mod conformance;
pub mod disk;
pub mod fuzz;
mod rng;
pub mod simulation;
mod store;

pub use rng::Rng;
pub use store::{TestStore, at};
