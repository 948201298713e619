//! Support for the tests of EbbDB: a simulated disk, a store on it, and the conformance runner.

pub mod conformance;
pub mod disk;
pub mod fuzz;
mod rng;
mod store;

pub use rng::Rng;
pub use store::{TestStore, at};
