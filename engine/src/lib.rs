//! An embedded document store for data that expires.

mod clock;
mod error;
mod options;
mod query;
#[cfg(feature = "simulation")]
pub mod simulation;
mod storage;
mod store;

pub use bson;
pub use clock::{Clock, ManualClock};
pub use error::{Code, DuplicateKey, Error, Result};
pub use options::{Durability, Options};
pub use store::Store;
