//! The first byte of a key. None is `00` or `FF`, so in either direction there is room on both sides.

pub const MIN_KEY: u8 = 0x08;
pub const UNDEFINED: u8 = 0x0C;
pub const NULL: u8 = 0x10;
pub const NAN: u8 = 0x20;
pub const LEAST_NUMBER: u8 = ZERO - LARGE_CLASS;
/// Other numbers lie as far above or below this tag as the class of their size says.
pub const ZERO: u8 = 0x2B;
pub const GREATEST_NUMBER: u8 = ZERO + LARGE_CLASS;
pub const STRING: u8 = 0x40;
pub const DOCUMENT: u8 = 0x48;
pub const ARRAY: u8 = 0x50;
pub const BINARY: u8 = 0x58;
pub const OBJECT_ID: u8 = 0x60;
pub const FALSE: u8 = 0x68;
pub const TRUE: u8 = 0x69;
pub const EARLY_DATE: u8 = 0x70;
pub const DATE: u8 = 0x71;
pub const LATE_DATE: u8 = 0x72;
pub const TIMESTAMP: u8 = 0x78;
pub const REGEX: u8 = 0x80;
pub const DB_POINTER: u8 = 0x88;
pub const CODE: u8 = 0x90;
pub const CODE_WITH_SCOPE: u8 = 0x98;
pub const MAX_KEY: u8 = 0xF0;

/// Sizes below 1. The eight classes after it are those of whole parts of 1 to 8 bytes.
pub const SMALL_CLASS: u8 = 1;
/// Sizes from 2^63.
pub const LARGE_CLASS: u8 = 10;

/// The first and last tag of the values that `$lt` and `$gt` compare with a value tagged `tag`.
/// NaN compares with no other number, and MinKey and MaxKey compare with everything.
pub fn comparable_with(tag: u8) -> (u8, u8) {
    match tag {
        MIN_KEY | MAX_KEY => (MIN_KEY, MAX_KEY),
        LEAST_NUMBER..=GREATEST_NUMBER => (LEAST_NUMBER, GREATEST_NUMBER),
        FALSE..=TRUE => (FALSE, TRUE),
        EARLY_DATE..=LATE_DATE => (EARLY_DATE, LATE_DATE),
        _ => (tag, tag),
    }
}
