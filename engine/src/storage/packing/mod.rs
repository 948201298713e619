//! How documents become the records of a segment, and back. Nothing here does any I/O.
//!
//! Each record is packed by itself, so that it can be read and blanked by itself. Most of the gain
//! comes from what neighbours have in common. Up to [`MAX_GROUP_RECORDS`] records form a *group*, and
//! a byte string that several of them hold is stored once, as a *shared value* in the group's *table*.
//! It is blanked with the last record that uses it. There is no dictionary, since that would quote
//! documents which it outlives.
//!
//! For example, these two documents have the same *shape*, which is their fields' names and types:
//!
//! ```text
//! {_id: 1, level: "INFO", text: "job 4711 done"}     table   0: the shape  1: "INFO"  2: "job _ done"
//! {_id: 2, level: "INFO", text: "job 4712 done"}     record  shape 0 | 1 | value 1 | value 2 with 4711
//!                                                    record  shape 0 | 2 | value 1 | value 2 with 4712
//! ```
//!
//! `docs/formats.md` has the bytes.

mod base64;
mod frames;
mod hex;
mod packer;
mod strings;
mod table;
mod templates;
#[cfg(test)]
mod tests;
mod unpack;

pub use frames::{Frame, frames};
pub use packer::Packer;
pub use table::Table;
pub use unpack::{points_to_table, shared_values_of, unchecked_order, unpack};

/// Blanking one record reads the others of its group, so a group is small.
const MAX_GROUP_RECORDS: usize = 512;
const MAX_GROUP_BYTES: usize = 128 << 10;
/// A larger document is compressed as one piece. It has enough in common with itself.
const MAX_BYTES_BY_FIELDS: usize = 16 << 10;

/// The first byte of a record is this, and any of the two flags.
const RECORD: u8 = 0xd0;
/// The record has an insertion number.
const ORDERED: u8 = 1;
/// The record has a shape and values. Otherwise its document is one piece.
const BY_FIELDS: u8 = 2;
/// The first byte of a table.
const TABLE: u8 = 0xd4;

/// A byte string in a record is a *piece*. It begins with a number, whose lowest bits are one of these.
/// The other bits are `n`.
mod piece {
    pub const KIND_BITS: u32 = 3;
    /// `n` bytes follow.
    pub const PLAIN: u64 = 0;
    /// It is the shared value `n`.
    pub const SHARED: u64 = 1;
    /// `n` lower-case hexadecimal digits follow, two to a byte.
    pub const HEX: u64 = 2;
    /// It is `n` bytes long. The length of an LZ4 block follows, and then that block.
    pub const LZ4: u64 = 3;
    /// It is the shared value `n` as a template. A piece follows for each gap in that.
    pub const TEMPLATE: u64 = 4;
    /// `n` characters of Base64 for URLs follow, four to three bytes.
    pub const BASE64_URL: u64 = 5;
    /// The same, with the standard alphabet.
    pub const BASE64: u64 = 6;
}

/// The BSON types that are not stored as a piece of their bytes.
mod kind {
    use bson::spec::ElementType;

    pub const STRING: u8 = ElementType::String as u8;
    pub const DOCUMENT: u8 = ElementType::EmbeddedDocument as u8;
    pub const INT32: u8 = ElementType::Int32 as u8;
    pub const INT64: u8 = ElementType::Int64 as u8;
    pub const DATE: u8 = ElementType::DateTime as u8;
}

/// Maps numbers near zero, of either sign, to small ones.
fn zigzag(number: i64) -> u64 {
    (number << 1 ^ number >> 63) as u64
}

#[inline]
fn unzigzag(number: u64) -> i64 {
    (number >> 1) as i64 ^ -((number & 1) as i64)
}

/// The checksum of a record. It is that of the document, so it also covers the shared values.
#[inline]
fn checksum(document: &[u8], order: super::ids::Order) -> u32 {
    crc32fast::hash(document) ^ order.0 as u32 ^ (order.0 >> 32) as u32
}
