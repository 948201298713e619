//! An embedded document store for data that expires.

mod clock;
mod error;
mod query;

pub use bson;
pub use clock::{Clock, ManualClock};
pub use error::{Code, DuplicateKey, Error, Result};
