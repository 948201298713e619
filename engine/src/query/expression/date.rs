//! Moving a date by calendar units, in UTC.

use super::call::{Call, or_return_null};
use super::convert;
use super::operators::Named;
use crate::query::value::{Datum, whole_number};
use crate::{Code, Error, Result};
use bson::DateTime;
use time::{Date, Month, UtcDateTime};

const REQUIRED: Option<i32> = Some(5166402);
pub(super) const SHIFT: Named = Named::new(
    5166400,
    5166401,
    &[("startDate", REQUIRED), ("unit", REQUIRED), ("amount", REQUIRED), ("timezone", None)],
);

/// Adds to a time so many milliseconds, or so many months.
type Add = fn(i64, i64) -> Option<i64>;

const DAY_MILLIS: i64 = 86_400_000;

/// `$dateAdd` with a sign of 1, or `$dateSubtract` with -1.
pub(super) fn shift(call: Call<'_>, sign: i64) -> Result<Datum<'_>> {
    let (start, unit, amount) = (call.argument(0)?, call.argument(1)?, call.argument(2)?);
    let (start, unit) = (or_return_null!(start), or_return_null!(unit));
    let amount = or_return_null!(amount);
    let zone = call.argument(3)?;
    if zone.value().is_some() && !matches!(or_return_null!(zone).as_str(), Some("UTC" | "GMT")) {
        return Err(Error::unsupported(format!("a timezone other than UTC in {}", call.name)));
    }
    let unit = unit.as_str().ok_or_else(|| call.wrong_type(Code(5439013), "a unit", Some(unit)))?;
    let (add, size): (Add, i64) = match unit {
        "millisecond" => (i64::checked_add, 1),
        "second" => (i64::checked_add, 1_000),
        "minute" => (i64::checked_add, 60_000),
        "hour" => (i64::checked_add, 3_600_000),
        "day" => (i64::checked_add, DAY_MILLIS),
        "week" => (i64::checked_add, 7 * DAY_MILLIS),
        "month" => (add_months, 1),
        "quarter" => (add_months, 3),
        "year" => (add_months, 12),
        _ => return Err(call.fail(Code::FAILED_TO_PARSE, format!("has no unit {unit:?}"))),
    };
    let start = convert::instant_of(start)
        .ok_or_else(|| call.wrong_type(Code(5166403), "a date to start from", Some(start)))?;
    let amount =
        whole_number(amount).ok_or_else(|| call.fail(Code(5166405), "needs a whole amount"))?;
    let span = amount.checked_mul(sign * size);
    let span = span.ok_or_else(|| call.fail(Code(5976500), "has too large an amount"))?;
    let moved = add(start, span).ok_or_else(|| call.fail(Code(5166406), "leaves the calendar"))?;
    Ok(Datum::new(DateTime::from_millis(moved)))
}

/// A day that the new month lacks becomes its last day.
fn add_months(millis: i64, months: i64) -> Option<i64> {
    let from = UtcDateTime::from_unix_timestamp(millis.div_euclid(1_000)).ok()?.date();
    let month = (i64::from(from.year()) * 12 + from.month() as i64 - 1).checked_add(months)?;
    let year = i32::try_from(month.div_euclid(12)).ok()?;
    let month = Month::January.nth_next(month.rem_euclid(12) as u8);
    let to = Date::from_calendar_date(year, month, from.day().min(month.length(year))).ok()?;
    Some(millis + (to - from).whole_days() * DAY_MILLIS)
}
