//! What collections and indexes there are.
//!
//! Options and index specifications are kept as the documents that `listCollections` and
//! `listIndexes` show. The layer above has checked them; here they are only interpreted.

mod collection;
mod entry;
mod index;
mod namespace;

pub use collection::{Cap, CollectionDef, EXPIRE_INTO, MAX_BYTES, NEVER_EVICT, REQUIRE_EXPIRY};
pub use index::{BuildState, Compile, IndexDef, PRIMARY_NAME, Predicate};
pub use namespace::Namespace;

use crate::{Code, Error};
use bson::Bson;

fn malformed(what: &str) -> Error {
    Error::refused(Code::BAD_VALUE, format!("a catalog entry has a malformed {what}"))
}

fn whole_number(value: Option<&Bson>) -> Option<u64> {
    let value = value?;
    u64::try_from(value.as_i64().or(value.as_i32().map(i64::from))?).ok()
}
