//! Numerals, and the BSON types that they get.

use super::scanner::Scanner;
use crate::error::excerpt;
use crate::{Error, Result};
use bson::{Bson, Decimal128};

/// Up to here a double holds every integer.
pub(crate) const MAX_SAFE_INTEGER: i64 = (1 << 53) - 1;

/// Which BSON type a bare numeral gets. Neither way rounds an integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Numbers {
    /// By value, as in mongosh: `2` and `2.0` are int32, `3000000000` is a double. An integer too
    /// large for a double to hold is an int64.
    Shell,
    /// By spelling, as in Extended JSON: `2.0` is a double, `3000000000` is an int64.
    Json,
}

/// Reads a numeral. The scanner stands at its first digit or its point.
pub(super) fn numeral(scanner: &mut Scanner, negative: bool, numbers: Numbers) -> Result<Bson> {
    let mut text = scanner.take_while(|next| next.is_alphanumeric() || matches!(next, '.' | '_'));
    if text.ends_with(['e', 'E']) && radix(&text).0 == 10 {
        text.extend(scanner.take_if(|next| matches!(next, '+' | '-')));
        text += &scanner.take_while(char::is_alphanumeric);
    }
    // A file cannot be asked to spell it otherwise, and a decimal holds 34 digits.
    let as_decimal = || {
        let is_integer = text.bytes().all(|byte| byte.is_ascii_digit()) && !text.starts_with('0');
        let signed = format!("{}{text}", if negative { "-" } else { "" });
        (scanner.is_data && is_integer).then(|| parse_decimal(&signed))?.map(Bson::Decimal128)
    };
    typed(&text.replace('_', ""), negative, numbers)
        .or_else(|cause| as_decimal().ok_or(cause))
        .map_err(|cause| Error::invalid(format!("{} {cause}", excerpt(&text))))
}

fn radix(text: &str) -> (u32, &str) {
    match text.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ => (10, text),
    }
}

fn typed(text: &str, negative: bool, numbers: Numbers) -> Result<Bson, &'static str> {
    const TOO_LARGE: &str =
        "is too large to keep exactly: write NumberDecimal(\"...\") or a string";
    if matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..]) {
        return Err("could be octal or decimal: leave out the leading zero, or quote it");
    }
    let (radix, digits) = radix(text.strip_suffix('n').unwrap_or(text));
    let integer = i128::from_str_radix(digits, radix)
        .ok()
        .and_then(|size| i64::try_from(if negative { -size } else { size }).ok());
    match integer {
        Some(integer) if text.ends_with('n') => return Ok(Bson::Int64(integer)),
        Some(0) if negative => return Ok(Bson::Double(-0.0)),
        Some(integer) if numbers == Numbers::Shell => return Ok(from_integer(integer)),
        Some(integer) => return Ok(i32::try_from(integer).map_or(integer.into(), Bson::Int32)),
        None => {}
    }
    let size: f64 = text.parse().map_err(|_| "is not a number, or not one that fits 64 bits")?;
    let is_integer = text.bytes().all(|byte| byte.is_ascii_digit());
    if size.is_infinite()
        || (is_integer && size.to_string() != text && format!("{size:.0}") != text)
    {
        return Err(TOO_LARGE);
    }
    let value = if negative { -size } else { size };
    Ok(if numbers == Numbers::Shell { from_double(value) } else { Bson::Double(value) })
}

/// The decimal that `text` spells. The library alone reads "", "." and "e5" as 0, and "0+5" as 5.
pub(crate) fn parse_decimal(text: &str) -> Option<Decimal128> {
    // A double has the same grammar, but for the signalling NaN.
    let is_numeral = text.parse::<f64>().is_ok()
        || text.strip_prefix(['+', '-']).unwrap_or(text).eq_ignore_ascii_case("snan");
    is_numeral.then(|| text.parse().ok())?
}

/// The double that `text` spells. Digits that are too large for one do not become infinity.
pub(crate) fn parse_double(text: &str) -> Option<f64> {
    let has_digits = text.contains(|next: char| next.is_ascii_digit());
    text.parse().ok().filter(|value: &f64| value.is_finite() || !has_digits)
}

/// The type that the shell gives to this integer.
pub(crate) fn from_integer(value: i64) -> Bson {
    if (-MAX_SAFE_INTEGER..=MAX_SAFE_INTEGER).contains(&value) {
        from_double(value as f64)
    } else {
        Bson::Int64(value)
    }
}

/// The type that mongosh gives to this JavaScript number.
pub(crate) fn from_double(value: f64) -> Bson {
    let small = value as i32;
    // Comparing bits keeps -0 a double.
    if f64::from(small).to_bits() == value.to_bits() { small.into() } else { value.into() }
}

/// The value of a whole number, whatever its type.
pub(crate) fn as_integer(value: &Bson) -> Option<i64> {
    match *value {
        Bson::Int32(value) => Some(value.into()),
        Bson::Int64(value) => Some(value),
        Bson::Double(value) if value.fract() == 0.0 => i64::try_from(value as i128).ok(),
        _ => None,
    }
}

/// The value of a number as JavaScript would hold it.
pub(crate) fn as_double(value: &Bson) -> Option<f64> {
    value.as_f64().or_else(|| as_integer(value).map(|value| value as f64))
}
