//! Operators that take a date apart, or put one together.

use super::calendar::{Date, Local, day_of_iso, weekday};
use super::{NOT_A_DATE, Zone, date, instant};
use crate::query::expression::Term;
use crate::query::expression::call::{Call, or_return_null, some_or_return_null};
use crate::query::expression::operators::Operator;
use crate::query::expression::parse::Parser;
use crate::query::expression::shape::{List, Named};
use crate::query::output::Output;
use crate::query::refused;
use crate::query::value::{Datum, leading_operator, whole_number};
use crate::{Code, Result};
use ebbdb_index::{OwnedValue, Value};
use std::ops::RangeInclusive;

const PART: Named = Named::new(0, 40535, &[("date", Some(40539)), ("timezone", None)]);
pub(in crate::query::expression) const TO_PARTS: Named =
    Named::new(40524, 40520, &[("date", Some(40522)), ("timezone", None), ("iso8601", None)]);
const FROM_PARTS: Named = Named::new(
    40519,
    40518,
    &[
        ("timezone", None),
        ("hour", None),
        ("minute", None),
        ("second", None),
        ("millisecond", None),
        ("year", None),
        ("month", None),
        ("day", None),
        ("isoWeekYear", None),
        ("isoWeek", None),
        ("isoDayOfWeek", None),
    ],
);

/// Where the three arguments begin that give `$dateFromParts` its day, in either calendar.
const YEAR: usize = 5;
const ISO_YEAR: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::query::expression) enum Part {
    Year,
    Month,
    DayOfMonth,
    /// From 1 for Sunday.
    DayOfWeek,
    DayOfYear,
    /// Week 1 begins on the year's first Sunday.
    Week,
    IsoWeekYear,
    IsoWeek,
    IsoDayOfWeek,
    Hour,
    Minute,
    Second,
    Millisecond,
}

impl Part {
    #[inline]
    pub(super) fn of(self, local: Local) -> i64 {
        match self {
            Self::Year => local.date().year,
            Self::Month => local.date().month,
            Self::DayOfMonth => local.date().day,
            Self::DayOfWeek => weekday(local.day) + 1,
            Self::DayOfYear => local.day_of_year(),
            Self::Week => (local.day_of_year() + 6 - weekday(local.day)) / 7,
            Self::IsoWeekYear => local.iso_thursday().date().year,
            Self::IsoWeek => (local.iso_thursday().day_of_year() + 6) / 7,
            Self::IsoDayOfWeek => local.iso_weekday(),
            Self::Hour => local.millis / 3_600_000,
            Self::Minute => local.millis / 60_000 % 60,
            Self::Second => local.millis / 1_000 % 60,
            Self::Millisecond => local.millis % 1_000,
        }
    }
}

/// `$hour` and its kin take a date, or a document with a date and a time zone.
pub(in crate::query::expression) fn parse_part(
    parser: &mut Parser,
    operator: &'static Operator,
    operand: Value,
) -> Result<Term> {
    let arguments = if operand.as_document().is_some() && leading_operator(operand).is_none() {
        parser.named(operator.name, &PART, operand)?
    } else {
        parser.list(operator.name, &List { least: 1, most: 1, code: 40536 }, operand)?
    };
    Ok(Term::call(operator, arguments))
}

pub(in crate::query::expression) fn part(call: Call<'_>, part: Part) -> Result<Datum<'_>> {
    let input = call.argument(0)?;
    let instant = instant(call, or_return_null!(input), NOT_A_DATE)?;
    let number = part.of(some_or_return_null!(Zone::of(call, 1)?).local(instant));
    Ok(if part == Part::IsoWeekYear { Datum::new(number) } else { Datum::new(number as i32) })
}

pub(in crate::query::expression) fn to_parts(call: Call<'_>) -> Result<Datum<'_>> {
    use Part::*;
    let input = call.argument(0)?;
    let zone = some_or_return_null!(Zone::of(call, 1)?);
    let is_iso = call.has(2) && {
        let flag = call.argument(2)?;
        let not_bool = || call.wrong_type(Code(40521), "true or false as iso8601", flag.value());
        or_return_null!(flag).as_bool().ok_or_else(not_bool)?
    };
    let local = zone.local(instant(call, or_return_null!(input), NOT_A_DATE)?);
    let day = match is_iso {
        true => {
            [("isoWeekYear", IsoWeekYear), ("isoWeek", IsoWeek), ("isoDayOfWeek", IsoDayOfWeek)]
        }
        false => [("year", Year), ("month", Month), ("day", DayOfMonth)],
    };
    let time =
        [("hour", Hour), ("minute", Minute), ("second", Second), ("millisecond", Millisecond)];
    let mut parts = Output::new();
    for (name, part) in day.into_iter().chain(time) {
        parts.append(name, Some(OwnedValue::from(part.of(local) as i32).as_value()))?;
    }
    Ok(Datum::new(parts.into_document()))
}

pub(in crate::query::expression) fn parse_from_parts(
    parser: &mut Parser,
    operator: &'static Operator,
    operand: Value,
) -> Result<Term> {
    let arguments = parser.named(operator.name, &FROM_PARTS, operand)?;
    let has_any = |first: usize, count| {
        arguments[first..][..count].iter().any(|term| !matches!(term, Term::Absent))
    };
    let code = match (has_any(YEAR, 1), has_any(ISO_YEAR, 1)) {
        (false, false) => 40516,
        (true, _) if has_any(ISO_YEAR, 3) => 40489,
        (_, true) if has_any(YEAR, 3) => 40525,
        _ => return Ok(Term::call(operator, arguments)),
    };
    Err(refused(
        code,
        "$dateFromParts needs either year or isoWeekYear, and no part of the other calendar",
    ))
}

/// A part that is out of its usual range carries over.
pub(in crate::query::expression) fn from_parts(call: Call<'_>) -> Result<Datum<'_>> {
    let short = |index, default| number(call, index, default, -32_768..=32_767, 31034);
    // MongoDB counts milliseconds in microseconds.
    let long = |index| {
        number(call, index, 0, i64::MIN / 1_000..=i64::MAX / 1_000, Code::DURATION_OVERFLOW.0)
    };
    let (hour, minute) = (some_or_return_null!(short(1, 0)?), some_or_return_null!(short(2, 0)?));
    let (second, millis) = (some_or_return_null!(long(3)?), some_or_return_null!(long(4)?));
    let zone = some_or_return_null!(Zone::of(call, 0)?);
    let (first, code) = if call.has(YEAR) { (YEAR, 40523) } else { (ISO_YEAR, 31095) };
    let year = some_or_return_null!(number(call, first, 0, 1..=9_999, code)?);
    let (middle, day) =
        (some_or_return_null!(short(first + 1, 1)?), some_or_return_null!(short(first + 2, 1)?));
    let day = match first {
        YEAR => Date { year, month: middle, day }.to_day(),
        _ => day_of_iso(year, middle, day),
    };
    let millis =
        (i128::from(3_600 * hour + 60 * minute) + i128::from(second)) * 1_000 + i128::from(millis);
    zone.instant(day, millis, None)
        .map(date)
        .ok_or_else(|| call.fail(Code::DURATION_OVERFLOW, "leaves the calendar"))
}

/// One of the parts, or `None` if it is null.
fn number(
    call: Call,
    index: usize,
    default: i64,
    range: RangeInclusive<i64>,
    outside: i32,
) -> Result<Option<i64>> {
    if !call.has(index) {
        return Ok(Some(default));
    }
    let name = FROM_PARTS.parameters[index].0;
    match call.argument(index)?.non_null().map(whole_number) {
        Some(None) => Err(call.fail(Code(40515), format!("needs a whole number as {name}"))),
        Some(Some(number)) if !range.contains(&number) => Err(call.fail(
            Code(outside),
            format!("needs {name} from {} to {}", range.start(), range.end()),
        )),
        number => Ok(number.flatten()),
    }
}
