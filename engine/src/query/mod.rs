//! MongoDB's language of filters, updates, projections, sorts and pipelines, as pure functions
//! over raw BSON. Nothing here knows of storage.
//!
//! Everything is parsed once from validated BSON and then applied to many documents. Mistakes get
//! MongoDB's error codes; most of those in pipelines have no name there, and are numbers here.

mod distinct;
mod environment;
mod expression;
mod filter;
mod limits;
mod number;
mod output;
mod path;
mod pipeline;
mod projection;
mod set;
mod sort;
mod spill;
#[cfg(test)]
mod tests;
mod update;
mod value;
mod work;

pub(crate) use distinct::distinct_values;
pub(crate) use environment::Environment;
pub(crate) use filter::{Clause, Comparison, Demand, Filter, Test, Unproven};
pub(crate) use limits::SHELF_MEMORY_BYTES;
pub(crate) use pipeline::{
    Aggregation, Collections, Destination, FindPrefix, Input, Merge, Moment, Pipeline, Reading,
    Stamp, Stored, Visit, WhenNotMatched,
};
pub(crate) use projection::Projection;
pub(crate) use set::ValueSet;
pub(crate) use sort::{Sort, SpillingSorter};
pub(crate) use spill::{PAGE_BYTES, Page, Pages, Shelf, ShelfReader, Spill, take_array};
pub(crate) use update::{Update, Updated};
pub(crate) use work::{WorkMark, record_update};

use crate::{Code, Error};

/// What an operation knows besides the document.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Context {
    /// The value of `$$NOW` and `$currentDate`.
    pub now: bson::DateTime,
}

/// A hash map that remembers the order of insertion, as a document does.
type OrderedMap<K, V> = indexmap::IndexMap<K, V, foldhash::fast::RandomState>;

/// A mistake whose code has no name in MongoDB.
fn refused(code: i32, message: impl Into<String>) -> Error {
    Error::refused(Code(code), message)
}

/// The error for a name that EbbDB lacks. `unsupported` lists, between spaces, those that MongoDB
/// has; any other is a mistake, and gets MongoDB's code.
fn unknown_name(kind: &str, name: &str, unsupported: &str, code: Code) -> Error {
    if unsupported.split_whitespace().any(|known| known == name) {
        return Error::unsupported(format!("the {kind} {name}"));
    }
    Error::refused(code, format!("unknown {kind} {name:?}"))
}
