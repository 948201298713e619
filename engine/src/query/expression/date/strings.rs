//! `$dateToString` and `$dateFromString`.

use super::format::Text;
use super::{Format, NOT_A_DATE, Zone, date, free_text, instant, reading};
use crate::query::expression::call::{Call, some_or_return_null};
use crate::query::expression::prepared::Prepared;
use crate::query::expression::shape::Named;
use crate::query::value::Datum;
use crate::{Code, Result};
use std::sync::LazyLock;

pub(in crate::query::expression) const TO_STRING: Named = Named::new(
    18629,
    18534,
    &[("date", Some(18628)), ("format", None), ("timezone", None), ("onNull", None)],
);
pub(in crate::query::expression) const FROM_STRING: Named = Named::new(
    40540,
    40541,
    &[
        ("dateString", Some(40542)),
        ("format", None),
        ("timezone", None),
        ("onNull", None),
        ("onError", None),
    ],
);

static ISO: LazyLock<Format> = LazyLock::new(|| match Format::parse("%Y-%m-%dT%H:%M:%S.%L", "") {
    Ok(format) => format,
    Err(error) => unreachable!("{error}"),
});

/// The argument `format`, unless it is null or left out.
fn format(call: Call, not_string: Code, lacking: &str) -> Result<Option<Format>> {
    let format = call.argument(1)?;
    format
        .non_null()
        .map(|format| Format::parse(call.string(format, not_string)?, lacking))
        .transpose()
}

fn writing_format(call: Call) -> Result<Option<Format>> {
    format(call, Code(18533), "")
}

fn reading_format(call: Call) -> Result<Option<Format>> {
    format(call, Code(40684), "Uw")
}

fn prepare(call: Call, read: fn(Call) -> Result<Option<Format>>) -> Result<Prepared> {
    let zone = Zone::prepare(call, 2)?;
    // A mistake in the format shows only once there is a document.
    let format = call.if_constant(&[1], || read(call)).unwrap_or_default();
    Ok(Prepared { zone, format, ..Prepared::default() })
}

pub(in crate::query::expression) fn prepare_writing(call: Call) -> Result<Prepared> {
    prepare(call, writing_format)
}

pub(in crate::query::expression) fn prepare_reading(call: Call) -> Result<Prepared> {
    prepare(call, reading_format)
}

pub(in crate::query::expression) fn to_string(call: Call<'_>) -> Result<Datum<'_>> {
    let input = call.argument(0)?;
    let format = call.prepared_or(|prepared| &prepared.format, || writing_format(call))?;
    let zone = Zone::of(call, 2)?;
    let Some(input) = input.non_null() else { return call.argument_or_null(3) };
    let zone = some_or_return_null!(zone);
    let format = if call.has(1) { some_or_return_null!(format.as_deref()) } else { &ISO };
    call.scope.budget.steps(format.0.len())?;
    let mut text = Text::new();
    format.write(zone.local(instant(call, input, NOT_A_DATE)?), &mut text)?;
    if !call.has(1) && zone.is_utc() {
        text.push(b'Z');
    }
    Ok(Datum::new(as_str(&text)))
}

/// The instant as other operators write it.
pub(in crate::query::expression) fn iso_text(instant: i64) -> Result<String> {
    let mut text = Text::new();
    ISO.write(Zone::UTC.local(instant), &mut text)?;
    Ok([as_str(&text), "Z"].concat())
}

fn as_str(text: &Text) -> &str {
    str::from_utf8(text).unwrap_or_else(|_| unreachable!("a format's bytes are kept in order"))
}

pub(in crate::query::expression) fn from_string(call: Call<'_>) -> Result<Datum<'_>> {
    let input = call.argument(0)?;
    let format = call.prepared_or(|prepared| &prepared.format, || reading_format(call))?;
    let zone = Zone::of(call, 2)?;
    let Some(input) = input.non_null() else { return call.argument_or_null(3) };
    let instant = match (input.as_str(), zone, format) {
        (None, ..) => None,
        (Some(text), Some(zone), Some(format)) => reading::read(text, &format, &zone)?,
        (Some(text), Some(zone), None) if !call.has(1) => free_text::read(text, &zone)?,
        _ => return Ok(Datum::NULL),
    };
    match instant {
        Some(instant) => Ok(date(instant)),
        None if call.has(4) => call.argument(4),
        None => Err(call.fail(
            Code::CONVERSION_FAILURE,
            "needs a string with a whole, valid date, and one time zone at most",
        )),
    }
}

/// What `$toDate` makes of a string, or `None` if it is no date.
pub(in crate::query::expression) fn from_text(text: &str) -> Result<Option<i64>> {
    free_text::read(text, &Zone::UTC)
}
