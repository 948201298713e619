//! Comparing the store and its files with the model. A check that fails panics.

mod contents;
mod deliveries;
mod erasure;
mod leaks;

pub use contents::{Contents, assert_same, open_long_ago};
pub use deliveries::Queue;
pub use erasure::Erasure;
