//! Values as text.

use super::call::Call;
use super::date;
use crate::query::value::{Datum, type_name};
use crate::{Code, Error, Result};
use bson::Bson;
use bson::spec::{BinarySubtype, ElementType};
use ebbdb_index::{Number, Value};
use std::borrow::Cow;

/// What the string operators make of a value: null is empty, and a double keeps six digits.
pub(super) fn coerced<'t>(call: Call, datum: &'t Datum) -> Result<Cow<'t, str>> {
    let Some(value) = datum.non_null() else { return Ok("".into()) };
    if let Some(text) = value.as_text() {
        return Ok(String::from_utf8_lossy(text));
    }
    match (value.as_number(), value.as_date(), value.kind()) {
        (Some(Number::Double(double)), ..) => {
            Ok(double_text(&format!("{double:.5e}"), 6).to_ascii_lowercase().into())
        }
        (Some(number), ..) => Ok(number_text(number).into()),
        (_, Some(millis), _) => date::iso_text(millis).map(Cow::Owned),
        (.., ElementType::Timestamp | ElementType::JavaScriptCode) => {
            Err(Error::unsupported(format!("{} of a {}", call.name, type_name(value))))
        }
        _ => Err(call.wrong_type(Code(16007), "a string", Some(value))),
    }
}

/// What `$toString` makes of a value.
pub(super) fn converted(value: Value) -> Result<String> {
    if let Some(number) = value.as_number() {
        return Ok(number_text(number));
    }
    let unsupported =
        || Error::unsupported(format!("converting this {} to a string", type_name(value)));
    if matches!(value.kind(), ElementType::Array | ElementType::EmbeddedDocument) {
        return Err(unsupported());
    }
    Ok(match value.to_bson() {
        Bson::String(text) => text,
        Bson::Boolean(truth) => truth.to_string(),
        Bson::ObjectId(id) => id.to_hex(),
        Bson::DateTime(date) => date::iso_text(date.timestamp_millis())?,
        Bson::Timestamp(stamp) => format!("Timestamp({}, {})", stamp.time, stamp.increment),
        Bson::RegularExpression(regex) => format!("/{}/{}", regex.pattern, regex.options),
        Bson::Binary(binary) if binary.subtype == BinarySubtype::Uuid => {
            binary.to_uuid().map_err(|_| unsupported())?.to_string()
        }
        Bson::MinKey => "MinKey".into(),
        Bson::MaxKey => "MaxKey".into(),
        _ => return Err(unsupported()),
    })
}

fn number_text(number: Number) -> String {
    match number {
        Number::Int(int) => int.to_string(),
        Number::Long(long) => long.to_string(),
        Number::Double(double) => {
            double_text(&format!("{double:e}"), 16).replace("inf", "Infinity")
        }
        Number::Decimal(decimal) => decimal.to_string(),
    }
}

/// Keeps the exponent only if the number is tiny, or has more than so many digits before the point.
fn double_text(scientific: &str, most_digits: i32) -> String {
    let Some((digits, exponent)) = scientific.split_once('e') else { return scientific.into() };
    let plain = |number: &str| number.parse::<f64>().unwrap_or(f64::NAN).to_string();
    match exponent.parse().unwrap_or(0) {
        exponent if (-4..most_digits).contains(&exponent) => plain(scientific),
        exponent if !digits.contains('.') => format!("{digits}e{exponent:+03}"),
        exponent => {
            format!("{}e{exponent:+03}", digits.trim_end_matches('0').trim_end_matches('.'))
        }
    }
}
