//! Index keys: BSON values as bytes whose order is that of [`compare`](crate::compare).
//!
//! Equal values give equal bytes, and no key is a prefix of another, so a compound key is its parts
//! one after the other. A descending key is the ascending one with every bit inverted. A key does
//! not tell 1 from 1.0 or a string from a symbol, so values are read from documents, not from keys.
//!
//! # Format
//!
//! A key is a tag and a body. Integers are big-endian.
//!
//! | Tag | Value | Body |
//! | --- | --- | --- |
//! | `08`, `0C`, `10` | MinKey, undefined, null | |
//! | `20` | NaN | |
//! | `21`..=`2A` | number below zero | that of its size, inverted; the tags mirror around `2B` |
//! | `2B` | zero | |
//! | `2C` | number below 1 | 8 bytes: the bits of a double, *flagged* if digits follow |
//! | `2D`..=`34` | number below 2^63 | 1 to 8 bytes: the whole part, flagged if a fraction follows |
//! | `35` | larger number, infinity | as `2C` |
//! | `40` | string, symbol | *text* |
//! | `48` | document | for each field its [`type_rank`], name, `00` and key; then `00` |
//! | `50` | array | the key of each element; then `00` |
//! | `58` | binary | *sized*: the subtype and the bytes |
//! | `60` | ObjectId | 12 bytes |
//! | `68`, `69` | false, true | |
//! | `70`, `71`, `72` | date before 1970, below 2^48 ms, later | milliseconds in 8, 6 and 8 bytes |
//! | `78` | timestamp | 4 bytes of seconds, 4 of increment |
//! | `80` | regular expression | pattern, `00`, options, `00` |
//! | `88` | DBPointer | sized: the namespace, `00` and the ObjectId |
//! | `90` | code | text |
//! | `98` | code with scope | text, then the body of a document |
//! | `F0` | MaxKey | |
//!
//! - *Flagged* is shifted left by one bit, with the flag in the lowest.
//! - A *fraction* is 7 bytes that count units of 2^-55, flagged if digits follow.
//! - *Digits* follow only for a decimal that lies above the binary value before them: its power of
//!   ten plus 2^15 in 2 bytes, then its 34 digits as an integer in 15.
//! - *Text* has `00` written as `01 01` and `01` as `01 02`, and ends with `00`.
//! - *Sized* bytes follow their count: one byte if below 255, else `FF` and 4 bytes.

mod buffer;
mod number;
mod range;
mod tag;

pub use buffer::Key;
pub use range::{KeyRange, is_in_ranges, ranges_below};

use crate::value::text_of;
use crate::{Fields, Value, type_rank};
use bson::spec::ElementType;
use buffer::Sink;
use std::cmp::Ordering;

/// Ends text, a name, a document or an array. It is below whatever else could come next.
const END: u8 = 0;
const ESCAPE: u8 = 1;
const SHORT_DATE_LIMIT: i64 = 1 << 48;

/// The order of an indexed field, or of a scan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    /// Least first.
    Ascending,
    /// Greatest first.
    Descending,
}

impl Direction {
    /// The other direction.
    pub fn reversed(self) -> Self {
        match self {
            Self::Ascending => Self::Descending,
            Self::Descending => Self::Ascending,
        }
    }

    /// Turns ascending bytes into this direction's, or back.
    #[inline]
    fn apply(self, bytes: &mut [u8]) {
        if self == Self::Descending {
            bytes.iter_mut().for_each(|byte| *byte = !*byte);
        }
    }
}

/// Appends the key of `value` to `out`.
#[inline]
pub fn encode_key(value: Value<'_>, direction: Direction, out: &mut Vec<u8>) {
    let start = out.len();
    // Enough for nearly every key, so that a new buffer is allocated once.
    out.reserve(value.payload().len() + 2);
    put_value(value, out);
    direction.apply(&mut out[start..]);
}

/// The order of two keys. That of dates and numbers takes less time than a call of `memcmp`.
#[inline]
pub fn compare_keys(a: &[u8], b: &[u8]) -> Ordering {
    if a.len().min(b.len()) > 8 { a.cmp(b) } else { a.iter().cmp(b) }
}

/// Appends the ascending key of the date with these milliseconds to `out`.
#[inline]
pub fn encode_date(millis: i64, out: &mut Vec<u8>) {
    put_date(millis, out);
}

/// The milliseconds of a key that is exactly one date.
#[inline]
pub fn decode_date(key: &[u8], direction: Direction) -> Option<i64> {
    let mask = if direction == Direction::Descending { u8::MAX } else { 0 };
    let (tag, body) = key.split_first()?;
    match (tag ^ mask, body.len()) {
        (tag::DATE, 6) | (tag::EARLY_DATE | tag::LATE_DATE, 8) => {
            Some(body.iter().fold(0, |millis, byte| millis << 8 | i64::from(byte ^ mask)))
        }
        _ => None,
    }
}

/// The length of the first value in `key`, if all of it is there and it is of a kind that owners and
/// groups are named by: null, a boolean, a whole number, text, short binary, an ObjectId or a date.
/// All keys that begin with those bytes give the same answer.
pub fn first_value_len(key: &[u8], direction: Direction) -> Option<usize> {
    let mask = if direction == Direction::Descending { u8::MAX } else { 0 };
    let byte = |at: usize| key.get(at).map(|byte| byte ^ mask);
    let len = match byte(0)? {
        tag::NULL | tag::ZERO | tag::FALSE | tag::TRUE => 1,
        tag::STRING => key.iter().position(|&byte| byte ^ mask == END)? + 1,
        tag::BINARY => 2 + usize::from(byte(1).filter(|&count| count < u8::MAX)?),
        tag::OBJECT_ID => 13,
        tag::DATE => 7,
        number if (tag::ZERO + tag::SMALL_CLASS + 1..tag::GREATEST_NUMBER).contains(&number) => {
            let last = usize::from(number - tag::ZERO - tag::SMALL_CLASS);
            byte(last).filter(|flagged| flagged & 1 == 0).map(|_| last + 1)?
        }
        _ => return None,
    };
    (len <= key.len()).then_some(len)
}

fn put_value<S: Sink>(value: Value<'_>, out: &mut S) {
    use ElementType::*;
    let payload = value.payload();
    let mut tagged = |tag: u8, put_body: fn(&[u8], &mut S), body: &[u8]| {
        out.push(tag);
        put_body(body, out);
    };
    match value.kind() {
        MinKey => out.push(tag::MIN_KEY),
        Undefined => out.push(tag::UNDEFINED),
        Null => out.push(tag::NULL),
        Int32 | Int64 | Double | Decimal128 => match value.as_number() {
            Some(number) => number::put(number.into(), out),
            None => out.push(tag::NAN),
        },
        String | Symbol => tagged(tag::STRING, put_text, text_of(payload)),
        EmbeddedDocument => tagged(tag::DOCUMENT, put_fields, payload),
        Array => tagged(tag::ARRAY, put_elements, payload),
        Binary => tagged(tag::BINARY, put_sized, payload),
        ObjectId => tagged(tag::OBJECT_ID, put_bytes, payload),
        Boolean => out.push(if value.as_bool() == Some(true) { tag::TRUE } else { tag::FALSE }),
        DateTime => put_date(value.as_date().unwrap_or_default(), out),
        Timestamp => tagged(tag::TIMESTAMP, put_bytes, &value.timestamp_order().to_be_bytes()),
        RegularExpression => tagged(tag::REGEX, put_bytes, payload),
        DbPointer => tagged(tag::DB_POINTER, put_sized, payload),
        JavaScriptCode => tagged(tag::CODE, put_text, text_of(payload)),
        JavaScriptCodeWithScope => {
            let (code, scope) = value.code_and_scope();
            tagged(tag::CODE_WITH_SCOPE, put_text, code);
            put_fields(scope, out);
        }
        MaxKey => out.push(tag::MAX_KEY),
    }
}

fn put_bytes(bytes: &[u8], out: &mut impl Sink) {
    out.extend_from_slice(bytes);
}

#[inline]
fn needs_no_escape(text: &[u8]) -> bool {
    // A fold has no early exit, so it compiles to vector instructions.
    text.iter().fold(true, |plain, &byte| plain & (byte > ESCAPE))
}

fn put_text(text: &[u8], out: &mut impl Sink) {
    if needs_no_escape(text) {
        out.extend_from_slice(text);
    } else {
        for &byte in text {
            match byte {
                END | ESCAPE => out.extend_from_slice(&[ESCAPE, byte + 1]),
                _ => out.push(byte),
            }
        }
    }
    out.push(END);
}

fn put_fields(document: &[u8], out: &mut impl Sink) {
    for (name, value) in Fields::of_bytes(document) {
        // The type decides before the name does, and the value's tag would say too much: it tells
        // numbers of different sizes apart.
        out.push(type_rank(value.kind()));
        out.extend_from_slice(name);
        out.push(END);
        put_value(value, out);
    }
    out.push(END);
}

fn put_elements(array: &[u8], out: &mut impl Sink) {
    Fields::of_bytes(array).for_each(|(_, value)| put_value(value, out));
    out.push(END);
}

/// Replaces BSON's little-endian length with one that sorts.
fn put_sized(payload: &[u8], out: &mut impl Sink) {
    let bytes = payload.get(4..).unwrap_or_default();
    match u8::try_from(bytes.len()) {
        Ok(count) if count < u8::MAX => out.push(count),
        _ => {
            out.push(u8::MAX);
            out.extend_from_slice(&(bytes.len() as u32).to_be_bytes());
        }
    }
    out.extend_from_slice(bytes);
}

fn put_date(millis: i64, out: &mut impl Sink) {
    let bytes = millis.to_be_bytes();
    let (tag, body) = match millis {
        ..0 => (tag::EARLY_DATE, &bytes[..]),
        0..SHORT_DATE_LIMIT => (tag::DATE, &bytes[2..]),
        SHORT_DATE_LIMIT.. => (tag::LATE_DATE, &bytes[..]),
    };
    out.push(tag);
    out.extend_from_slice(body);
}
