//! Operators on strings.

use super::call::{Call, or_return_null};
use super::convert;
use crate::query::output::check_size;
use crate::query::value::Datum;
use crate::{Code, Error, Result};
use ebbdb_index::Number;

pub(super) fn concatenate(call: Call<'_>) -> Result<Datum<'_>> {
    let mut joined = String::new();
    for operand in call.each() {
        let operand = operand?;
        let piece = or_return_null!(operand).as_str();
        let piece =
            piece.ok_or_else(|| call.wrong_type(Code(16702), "strings", operand.value()))?;
        check_size(joined.len() + piece.len())?;
        joined.push_str(piece);
    }
    Ok(Datum::new(joined.as_str()))
}

pub(super) fn length(call: Call<'_>, code: Code, measure: fn(&str) -> usize) -> Result<Datum<'_>> {
    let operand = call.argument(0)?;
    let text = operand.or_null().as_str();
    let text = text.ok_or_else(|| call.wrong_type(code, "a string", operand.value()))?;
    Ok(Datum::new(measure(text) as i32))
}

/// `$toLower` or `$toUpper`. They take numbers and dates as text, and null as the empty string.
pub(super) fn recase(call: Call<'_>, change: fn(&str) -> String) -> Result<Datum<'_>> {
    let operand = call.argument(0)?;
    if let Some(Number::Double(_)) = operand.or_null().as_number() {
        return Err(Error::unsupported(format!(
            "{} of a double, unless through $toString",
            call.name
        )));
    }
    let text = operand.non_null().map_or(Some(String::new()), convert::text_of);
    let text = text.ok_or_else(|| call.wrong_type(Code(16007), "a string", operand.value()))?;
    Ok(Datum::new(change(&text).as_str()))
}
