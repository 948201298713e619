//! Conversions between types. Each gives `None` for a value that MongoDB cannot convert either.

use super::call::{Call, or_return_null};
use crate::query::number;
use crate::query::value::{Datum, is_true, type_name};
use crate::{Code, Error, Result};
use bson::spec::ElementType;
use bson::{Bson, DateTime};
use ebbdb_index::{Number, OwnedValue, Value};
use time::UtcDateTime;

type Converted = Result<Option<OwnedValue>>;

pub(super) fn with(call: Call<'_>, convert: fn(Value) -> Converted) -> Result<Datum<'_>> {
    let operand = call.argument(0)?;
    convert(or_return_null!(operand))?.map(Datum::Owned).ok_or_else(|| {
        call.fail(Code::CONVERSION_FAILURE, format!("cannot convert this {}", operand.type_name()))
    })
}

pub(super) fn to_bool(value: Value) -> Converted {
    Ok(Some(is_true(value).into()))
}

pub(super) fn to_int(value: Value) -> Converted {
    let whole = number_of(value)?.filter(|_| value.as_date().is_none()).and_then(number::truncate);
    Ok(whole.and_then(|whole| i32::try_from(whole).ok()).map(Into::into))
}

pub(super) fn to_long(value: Value) -> Converted {
    Ok(number_of(value)?.and_then(number::truncate).map(Into::into))
}

pub(super) fn to_double(value: Value) -> Converted {
    let double = match value.as_str() {
        // Digits that parse to infinity have overflowed.
        Some(text) => text.parse().ok().filter(|double: &f64| {
            !double.is_infinite() || !text.contains(|c: char| c.is_ascii_digit())
        }),
        None => number_of(value)?.and_then(number::to_double_in_range),
    };
    Ok(double.map(Into::into))
}

pub(super) fn to_date(value: Value) -> Converted {
    if let Some(text) = value.as_str() {
        let other_format = |_| Error::unsupported("$toDate of a string that is not RFC 3339");
        return Ok(Some(DateTime::parse_rfc3339_str(text).map_err(other_format)?.into()));
    }
    let millis = match value.as_number() {
        Some(Number::Int(_)) => None,
        Some(number) => number::truncate(number),
        None => instant_of(value),
    };
    Ok(millis.map(|millis| DateTime::from_millis(millis).into()))
}

pub(super) fn to_string(value: Value) -> Converted {
    let text = match value.kind() {
        ElementType::Boolean => Some(is_true(value).to_string()),
        ElementType::ObjectId => value.to_bson().as_object_id().map(|id| id.to_hex()),
        _ => text_of(value),
    };
    let unsupported = || Error::unsupported(format!("$toString of this {}", type_name(value)));
    Ok(Some(text.ok_or_else(unsupported)?.as_str().into()))
}

fn number_of(value: Value) -> Result<Option<Number>> {
    Ok(match value.kind() {
        ElementType::Boolean => Some(Number::Int(is_true(value).into())),
        ElementType::DateTime => value.as_date().map(Number::Long),
        ElementType::String => value.as_str().and_then(|text| text.parse().ok()).map(Number::Long),
        ElementType::Binary => return Err(Error::unsupported("converting binData to a number")),
        _ => value.as_number(),
    })
}

/// The time in a date, a timestamp or an ObjectId, in milliseconds.
pub(super) fn instant_of(value: Value) -> Option<i64> {
    if !matches!(value.kind(), ElementType::ObjectId | ElementType::Timestamp) {
        return value.as_date();
    }
    match value.to_bson() {
        Bson::ObjectId(id) => Some(id.timestamp().timestamp_millis()),
        Bson::Timestamp(stamp) => Some(i64::from(stamp.time) * 1_000),
        _ => None,
    }
}

/// A string, a number or a date as text.
pub(super) fn text_of(value: Value) -> Option<String> {
    match value.as_number() {
        Some(Number::Int(int)) => Some(int.to_string()),
        Some(Number::Long(long)) => Some(long.to_string()),
        Some(Number::Double(double)) => Some(double_text(double)),
        Some(Number::Decimal(decimal)) => Some(decimal.to_string()),
        None => value.as_str().map(String::from).or_else(|| date_text(value.as_date()?)),
    }
}

fn double_text(double: f64) -> String {
    let scientific = format!("{double:e}");
    let parts = scientific.split_once('e');
    match parts.and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((_, -4..16)) => double.to_string(),
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None => scientific.replace("inf", "Infinity"),
    }
}

fn date_text(millis: i64) -> Option<String> {
    let moment = UtcDateTime::from_unix_timestamp(millis.div_euclid(1_000)).ok()?;
    let (hour, minute, second) = moment.as_hms();
    let (date, fraction) = (moment.date(), millis.rem_euclid(1_000));
    (date.year() >= 0).then(|| format!("{date}T{hour:02}:{minute:02}:{second:02}.{fraction:03}Z"))
}
