//! Comparing the store and its files with the model. A check that fails panics.

mod contents;
mod erasure;
mod leaks;

pub use contents::{Contents, assert_same, open_long_ago};
pub use erasure::Erasure;
