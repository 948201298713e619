//! `+ - * / %`, as JavaScript computes them, except that an int64 is never rounded and that the
//! conversions which hide mistakes are refused.

use super::members::describe;
use super::number::{as_double, as_integer, from_double, from_integer};
use crate::render::plain_text;
use crate::{Error, Result};
use bson::Bson;

pub(super) fn apply(left: Bson, operator: char, right: Bson) -> Result<Bson> {
    match (left, operator, right) {
        (Bson::String(text), '+', right) => Ok((text + &plain_text(&right)).into()),
        (left, '+', Bson::String(text)) => Ok((plain_text(&left) + &text).into()),
        (Bson::DateTime(_), '+', _) | (_, '+', Bson::DateTime(_)) => Err(Error::invalid(
            "adding to a date makes a string in JavaScript, and a string never expires: write \
             `new Date(Date.now() + 1000)` or `new Date(date.getTime() + 1000)`",
        )),
        (left, _, right) => numeric(&date_as_number(left), operator, &date_as_number(right)),
    }
}

fn date_as_number(value: Bson) -> Bson {
    match value {
        Bson::DateTime(date) => from_integer(date.timestamp_millis()),
        other => other,
    }
}

fn numeric(left: &Bson, operator: char, right: &Bson) -> Result<Bson> {
    let has_int64 = left.as_i64().or(right.as_i64()).is_some();
    if let (true, Some(left), Some(right)) = (has_int64, as_integer(left), as_integer(right))
        && let Some(exact) = exactly(left.into(), operator, right.into())
    {
        let overflow = |_| Error::invalid(format!("the result, {exact}, does not fit 64 bits"));
        return i64::try_from(exact).map(Bson::Int64).map_err(overflow);
    }
    let (Some(left), Some(right)) = (as_double(left), as_double(right)) else {
        let (left, right) = (describe(left), describe(right));
        return Err(Error::not_javascript(format!("`{operator}` cannot join {left} and {right}")));
    };
    Ok(from_double(match operator {
        '+' => left + right,
        '-' => left - right,
        '*' => left * right,
        '/' => left / right,
        _ => left % right,
    }))
}

/// The result, if it is a whole number.
fn exactly(left: i128, operator: char, right: i128) -> Option<i128> {
    match operator {
        '+' => Some(left + right),
        '-' => Some(left - right),
        '*' => Some(left * right),
        '/' => (left.checked_rem(right)? == 0).then(|| left / right),
        _ => left.checked_rem(right),
    }
}
