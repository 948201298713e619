//! Ordered keys for EbbDB, with no I/O.
//!
//! [`Value`] reads BSON in place, [`encode_key`] turns values into bytes that sort as MongoDB sorts
//! them, and [`KeyPattern`] gives a document's keys for one index. [`MutableTree`] holds keys in
//! memory; [`Column`], [`Locator`] and [`KeyFilter`] are read from a file's bytes through [`Blocks`].

mod blocks;
mod builder;
mod collation;
mod column;
mod compare;
mod decimal;
mod encode;
mod filter;
mod key;
mod locator;
mod number;
mod object_id;
mod pattern;
mod tree;
mod validate;
mod value;

pub use blocks::{Blocks, Checked, Damage};
pub use builder::{DocumentBuilder, OwnedValue};
pub use collation::{Collated, Collation, holds_text};
pub use column::Column;
pub use compare::{compare, type_rank};
pub use decimal::Decimal;
pub use encode::encode_usual;
pub use filter::{FilterBlock, KeyFilter, Probe};
pub use key::{
    Direction, Key, KeyRange, compare_keys, decode_date, encode_date, encode_key, first_value_len,
    is_in_ranges, ranges_below,
};
pub use locator::{Locator, Lookup, Slot};
pub use number::Number;
pub use object_id::new_object_id;
pub use pattern::{KeyError, KeyPattern, Keys};
pub use tree::{Entry, KeyedTree, MutableTree, Position, TreeCursor};
pub use validate::{
    Invalid, MAX_DEPTH, MAX_DOCUMENT_BYTES, check_depth, validate, validate_within,
};
pub use value::{Fields, Value, field, fields, only_field, same_name};
