//! The type of a column, and the value of a cell in it.

use crate::error::excerpt;
use crate::literal::number::{MAX_SAFE_INTEGER, parse_decimal, parse_double};
use crate::literal::parse_date;
use crate::{Error, Result};
use bson::Bson;
use bson::oid::ObjectId;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Type {
    String,
    /// An int32 where that holds it, or else an int64. All are small enough for a double too.
    Integer,
    /// The same, but some are too large for a double.
    LargeInteger,
    Double,
    Boolean,
    ObjectId,
    // Only a header gives these.
    Int32,
    Int64,
    Decimal,
    Date,
}

impl Type {
    /// The type that keeps the value of `text`. `007` and `+15550100` are strings. Where numbers
    /// may have decimal commas, so is `1.234`, which could be a thousand times as much.
    pub(super) fn of(text: &str, may_have_decimal_commas: bool) -> Self {
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        let (mantissa, exponent) = split(unsigned, ['e', 'E']);
        let (whole, fraction) = split(mantissa, ['.']);
        let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit());
        let is_numeral = is_digits(whole)
            && (whole == "0" || !whole.starts_with('0'))
            && fraction.is_none_or(is_digits)
            // Without the sign, it may be a token in hexadecimal.
            && exponent.is_none_or(|power| power.strip_prefix(['+', '-']).is_some_and(is_digits));
        if !is_numeral {
            return match (boolean(text), object_id(text)) {
                (Some(_), _) => Self::Boolean,
                (_, Some(_)) => Self::ObjectId,
                _ => Self::String,
            };
        }
        let fraction = fraction.unwrap_or_default();
        if may_have_decimal_commas && fraction.len() == 3 && whole.len() <= 3 && whole != "0" {
            return Self::String;
        }
        match integer(text) {
            Some(value) if value.unsigned_abs() <= MAX_SAFE_INTEGER.unsigned_abs() => Self::Integer,
            Some(_) => Self::LargeInteger,
            None => {
                // This is the shortest spelling that gives the same double.
                let back =
                    parse_double(text).map(|value| significant_digits(&format!("{value:e}")));
                if back == Some(significant_digits(text)) { Self::Double } else { Self::String }
            }
        }
    }

    /// The type of a column that has cells of both.
    pub(super) fn with(self, other: Self) -> Self {
        match (self, other) {
            _ if self == other => self,
            (Self::Integer, wider @ (Self::LargeInteger | Self::Double))
            | (wider @ (Self::LargeInteger | Self::Double), Self::Integer) => wider,
            _ => Self::String,
        }
    }

    pub(super) fn is_number(self) -> bool {
        matches!(self, Self::Integer | Self::LargeInteger | Self::Double)
    }

    pub(super) fn value(self, text: String) -> Result<Bson> {
        let narrowest = |value: i64| i32::try_from(value).map_or(value.into(), Bson::Int32);
        let value = match self {
            Self::String => return Ok(text.into()),
            Self::Date => return parse_date(&text).map(Bson::from),
            Self::Integer | Self::LargeInteger => integer(&text).map(narrowest),
            Self::Int32 => integer(&text).and_then(|value| value.try_into().ok()).map(Bson::Int32),
            Self::Int64 => integer(&text).map(Bson::Int64),
            Self::Double => parse_double(&text).map(Bson::Double),
            Self::Decimal => parse_decimal(&text).map(Bson::Decimal128),
            Self::Boolean if text == "0" || text == "1" => Some((text == "1").into()),
            Self::Boolean => boolean(&text).map(Bson::Boolean),
            Self::ObjectId => object_id(&text).map(Bson::ObjectId),
        };
        value.ok_or_else(|| {
            Error::invalid(format!("{} is not of the type {}", excerpt(&text), self.name()))
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::String => "string",
            Self::Integer | Self::LargeInteger => "integer",
            Self::Double => "double",
            Self::Boolean => "boolean",
            Self::ObjectId => "ObjectId",
            Self::Int32 => "int32",
            Self::Int64 => "int64",
            Self::Decimal => "decimal",
            Self::Date => "date",
        }
    }
}

/// How the numerals of a column spell what follows their point.
#[derive(Clone, Default)]
pub(super) struct Fractions {
    first_len: Option<usize>,
    differ_in_len: bool,
    has_last_zero: bool,
}

impl Fractions {
    pub(super) fn add(&mut self, numeral: &str) {
        let (_, Some(fraction)) = split(split(numeral, ['e', 'E']).0, ['.']) else { return };
        self.differ_in_len |= *self.first_len.get_or_insert(fraction.len()) != fraction.len();
        // A lone `.0` is only how programs write a whole number.
        self.has_last_zero |= fraction.len() > 1 && fraction.ends_with('0');
    }

    /// Beside `1.9`, `1.10` may be a version, and then it is not `1.1`. Beside `19.95`, the zero of
    /// `19.90` only fills the width.
    pub(super) fn may_be_versions(&self) -> bool {
        self.has_last_zero && self.differ_in_len
    }
}

/// Without the zeros at either end.
fn significant_digits(numeral: &str) -> String {
    split(numeral, ['e', 'E']).0.replace(['-', '.'], "").trim_matches('0').into()
}

fn split<const N: usize>(text: &str, marks: [char; N]) -> (&str, Option<&str>) {
    text.split_once(marks).map_or((text, None), |(before, after)| (before, Some(after)))
}

/// Data frames write `12.0` for 12 once a column has a blank.
fn integer(text: &str) -> Option<i64> {
    text.strip_suffix(".0").unwrap_or(text).parse().ok()
}

fn boolean(text: &str) -> Option<bool> {
    let is = |word: &str| text.eq_ignore_ascii_case(word);
    (is("true") || is("false")).then(|| is("true"))
}

/// As mongoexport writes one.
fn object_id(text: &str) -> Option<ObjectId> {
    ObjectId::parse_str(text.strip_prefix("ObjectId(")?.strip_suffix(')')?).ok()
}
