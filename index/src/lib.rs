//! Ordered keys for EbbDB.

mod builder;
mod compare;
mod decimal;
mod key;
mod number;
mod pattern;
mod validate;
mod value;

pub use builder::{DocumentBuilder, OwnedValue};
pub use compare::{compare, type_rank};
pub use decimal::Decimal;
pub use key::{Direction, KeyRange, decode_date, encode_key};
pub use number::Number;
pub use pattern::{KeyError, KeyPattern, Keys};
pub use validate::{
    Invalid, MAX_DEPTH, MAX_DOCUMENT_BYTES, check_depth, validate, validate_within,
};
pub use value::{Fields, Value, field, fields};
