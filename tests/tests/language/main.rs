//! What the store accepts and answers: the catalog, patterns, and the advice in refusals.

mod advice;
mod catalog;
mod patterns;
mod round_trip;

use bson::{Document, doc};

/// A document of this many levels.
fn nested(levels: usize) -> Document {
    (1..levels).fold(doc! { "a": 1 }, |inner, _| doc! { "a": inner })
}
