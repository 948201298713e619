//! Operators that count in units of time: `$dateAdd`, `$dateSubtract`, `$dateDiff` and `$dateTrunc`.

use super::calendar::{Date, Local, start_of_month, start_of_week};
use super::{Unit, Zone, date, instant};
use crate::query::expression::call::{Call, or_return_null, some_or_return_null};
use crate::query::expression::prepared::Prepared;
use crate::query::expression::shape::Named;
use crate::query::value::{Datum, whole_number};
use crate::{Code, Result};

const REQUIRED: Option<i32> = Some(5166402);
pub(in crate::query::expression) const SHIFT: Named = Named::new(
    5166400,
    5166401,
    &[("startDate", REQUIRED), ("unit", REQUIRED), ("amount", REQUIRED), ("timezone", None)],
);
pub(in crate::query::expression) const DIFFERENCE: Named = Named::new(
    5166301,
    5166302,
    &[
        ("startDate", Some(5166303)),
        ("endDate", Some(5166304)),
        ("unit", Some(5166305)),
        ("timezone", None),
        ("startOfWeek", None),
    ],
);
pub(in crate::query::expression) const TRUNCATE: Named = Named::new(
    5439007,
    5439008,
    &[
        ("date", Some(5439009)),
        ("unit", Some(5439010)),
        ("binSize", None),
        ("timezone", None),
        ("startOfWeek", None),
    ],
);

const NOT_A_DATE: Code = Code(5166307);

/// Bins are counted from this day's local midnight.
const FIRST_BIN: Date = Date { year: 2000, month: 1, day: 1 };
const MAX_CALENDAR_BIN: i64 = 100_000_000_000;

/// For an operator whose arguments at `UNIT` and `ZONE` are a unit and a time zone.
pub(in crate::query::expression) fn prepare_span<const UNIT: usize, const ZONE: usize>(
    call: Call,
) -> Result<Prepared> {
    let unit = call.if_constant(&[UNIT], || Unit::read(call, UNIT))?;
    Ok(Prepared { unit, zone: Zone::prepare(call, ZONE)?, ..Prepared::default() })
}

/// `$dateAdd` with a sign of 1, or `$dateSubtract` with -1.
pub(in crate::query::expression) fn shift(call: Call<'_>, sign: i64) -> Result<Datum<'_>> {
    let start = call.argument(0)?;
    let start = or_return_null!(start);
    let unit = some_or_return_null!(Unit::of(call, 1)?);
    let amount = call.argument(2)?;
    let amount = or_return_null!(amount);
    let zone = some_or_return_null!(Zone::of(call, 3)?);
    let start = instant(call, start, Code(5166403))?;
    let amount =
        whole_number(amount).ok_or_else(|| call.fail(Code(5166405), "needs a whole amount"))?;
    let too_large = |code| call.fail(Code(code), "has too large an amount");
    let amount = amount.checked_mul(sign).ok_or_else(|| too_large(6045000))?;
    if !unit.can_span(amount) {
        return Err(too_large(5976500));
    }
    let moved = add(start, unit, amount, &zone);
    moved.map(date).ok_or_else(|| call.fail(Code(5166406), "leaves the calendar"))
}

fn add(start: i64, unit: Unit, amount: i64, zone: &Zone) -> Option<i64> {
    let local = || zone.local(start);
    let (local, day) = match unit {
        Unit::Millis(size) => {
            return i64::try_from(i128::from(start) + i128::from(amount) * i128::from(size)).ok();
        }
        Unit::Days(size) => (local(), local().day + amount * size),
        Unit::Months(size) => {
            let from = local().date();
            let month = from.months() + amount * size;
            // A day that the new month lacks becomes its last day.
            (local(), (start_of_month(month) + from.day).min(start_of_month(month + 1)) - 1)
        }
    };
    zone.instant(day, local.millis.into(), Some(local.offset))
}

/// `$dateDiff`: how many starts of a unit lie between two dates.
pub(in crate::query::expression) fn difference(call: Call<'_>) -> Result<Datum<'_>> {
    let start = call.argument(0)?;
    let start = or_return_null!(start);
    let end = call.argument(1)?;
    let end = or_return_null!(end);
    let unit = some_or_return_null!(Unit::of(call, 2)?);
    let first_weekday = some_or_return_null!(unit.first_weekday(call, 4)?);
    let zone = some_or_return_null!(Zone::of(call, 3)?);
    let (start, end) = (instant(call, start, NOT_A_DATE)?, instant(call, end, NOT_A_DATE)?);
    let (from, to) = (zone.local(start), zone.local(end));
    let count = |number: &dyn Fn(Local) -> i64, size| {
        number(to).div_euclid(size) - number(from).div_euclid(size)
    };
    Ok(Datum::new(match unit {
        Unit::Millis(1) => {
            end.checked_sub(start).ok_or_else(|| call.fail(Code(5166308), "overflows a long"))?
        }
        Unit::Millis(size) => {
            count(&Local::seconds, size / 1_000) + (from.offset - to.offset) / (size / 1_000)
        }
        Unit::Days(1) => to.day - from.day,
        Unit::Days(size) => count(&|local| start_of_week(local.day, first_weekday), size),
        Unit::Months(size) => count(&|local| local.date().months(), size),
    }))
}

/// The equal spans into which `$dateTrunc` divides time.
#[derive(Clone, Debug)]
pub(in crate::query::expression) struct Bins {
    /// Or the code for its being too large, which shows only once there is a date.
    width: Result<Unit, Code>,
    /// Where one of them begins: an instant, a day or a month, as the width has it.
    origin: i64,
    zone: Zone,
}

impl Bins {
    fn read(call: Call) -> Result<Option<Self>> {
        let Some(unit) = Unit::of(call, 1)? else { return Ok(None) };
        let Some(count) = bin_size(call)? else { return Ok(None) };
        let Some(first_weekday) = unit.first_weekday(call, 4)? else { return Ok(None) };
        let Some(zone) = Zone::of(call, 3)? else { return Ok(None) };
        let (day, zone) = (FIRST_BIN.to_day(), zone.into_owned());
        let (width, origin) = match unit {
            Unit::Millis(size) => {
                let width = size.checked_mul(count).map(Unit::Millis).ok_or(Code(5439002));
                (width, zone.instant(day, 0, None).unwrap_or_default())
            }
            _ if count > MAX_CALENDAR_BIN => (Err(Code(5439006)), 0),
            Unit::Days(1) => (Ok(Unit::Days(count)), day),
            Unit::Days(size) => {
                (Ok(Unit::Days(size * count)), start_of_week(day + 6, first_weekday))
            }
            Unit::Months(size) => (Ok(Unit::Months(size * count)), FIRST_BIN.months()),
        };
        Ok(Some(Self { width, origin, zone }))
    }

    #[inline]
    fn start_of(&self, instant: i64) -> Result<i64, Code> {
        let floor = |number: i64, width| number - (number - self.origin).rem_euclid(width);
        let day = match self.width? {
            Unit::Millis(1) => return Ok(instant),
            Unit::Millis(width) => {
                let since = instant.checked_sub(self.origin).ok_or(Code(5439000))?;
                return instant.checked_sub(since.rem_euclid(width)).ok_or(Code(5439001));
            }
            Unit::Days(width) => floor(self.zone.local(instant).day, width),
            Unit::Months(width) => {
                start_of_month(floor(self.zone.local(instant).date().months(), width))
            }
        };
        self.zone.instant(day, 0, None).ok_or(Code(5166406))
    }
}

fn bin_size(call: Call) -> Result<Option<i64>> {
    if !call.has(2) {
        return Ok(Some(1));
    }
    match call.argument(2)?.non_null().map(whole_number) {
        None => Ok(None),
        Some(Some(size @ 1..)) => Ok(Some(size)),
        Some(Some(_)) => Err(call.fail(Code(5439018), "needs a binSize above 0")),
        Some(None) => Err(call.fail(Code(5439017), "needs a whole number as binSize")),
    }
}

pub(in crate::query::expression) fn prepare_bins(call: Call) -> Result<Prepared> {
    let span = prepare_span::<1, 3>(call)?;
    call.if_constant(&[2], || bin_size(call))?;
    Ok(Prepared { bins: call.if_constant(&[1, 2, 3, 4], || Bins::read(call))?, ..span })
}

pub(in crate::query::expression) fn truncate(call: Call<'_>) -> Result<Datum<'_>> {
    let input = call.argument(0)?;
    let input = or_return_null!(input);
    let bins =
        some_or_return_null!(call.prepared_or(|prepared| &prepared.bins, || Bins::read(call))?);
    let start = bins.start_of(instant(call, input, NOT_A_DATE)?);
    start.map(date).map_err(|code| call.fail(code, "leaves the calendar: use a smaller binSize"))
}
