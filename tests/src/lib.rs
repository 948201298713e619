//! Support for the tests of EbbDB: a simulated disk, a store on it, the crash simulations, the
//! conformance runner, and processes that share a store.

mod boot_clock;
pub mod conformance;
pub mod disk;
pub mod fuzz;
mod rng;
pub mod seeds;
#[cfg(feature = "sets")]
pub mod set_simulation;
pub mod sharing;
pub mod simulation;
mod store;

pub use boot_clock::ManualBootClock;
pub use rng::Rng;
pub use store::{TestStore, at, fixture, noise};
