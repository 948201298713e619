//! A `Vec<u8>` is a list of numbers to serde, and as such it takes up to 13 bytes for each.
//!
//! A cache *joins* each such list into a binary value, and *splits* it again when it is read. A collection stores
//! it as MongoDB's driver does, and names the fix if that is too large.

mod joining;
mod marks;
mod oversize;
mod splitting;

pub(super) use joining::join;
pub(super) use marks::mark;
pub(super) use oversize::check_size;
pub(super) use splitting::deserialize_splitting;
