//! Reading a date from text that comes with no format.
//!
//! MongoDB guesses at nearly anything, "last day of next month 2020" included. The usual spellings
//! are read here. Other text is refused by name, unless it cannot hold a whole date.

use super::Zone;
use super::calendar::{WEEKDAYS, weekday};
use super::reading::{Reading, Scanner};
use crate::{Error, Result};

/// Reads a year, a month and a day.
type Spelling = fn(&mut Scanner) -> Option<(i64, i64, i64)>;

const SPELLINGS: [Spelling; 7] = [
    // 2020-01-31 and 2020/01/31
    |text| {
        let (year, separator) = (text.number(4, 4)?, text.take(b"-/")?);
        let month = text.number(1, 2)?;
        text.take(&[separator])?;
        Some((year, month, text.number(1, 2)?))
    },
    // 2020-01
    |text| {
        let (year, _, month) = (text.number(4, 4)?, text.take(b"-")?, text.number(1, 2)?);
        text.0.is_empty().then_some((year, month, 1))
    },
    // 20200131
    |text| Some((text.number(4, 4)?, text.number(2, 2)?, text.number(2, 2)?)),
    // 01/31/2020, 31-01-2020 and 31.01.2020
    |text| {
        let (first, separator) = (text.number(1, 2)?, text.take(b"/-.")?);
        let (second, _, year) = (text.number(1, 2)?, text.take(&[separator])?, text.number(4, 4)?);
        Some(if separator == b'/' { (year, first, second) } else { (year, second, first) })
    },
    // January 31, 2020
    |text| {
        let (month, _, day) = (text.month()?, text.take(b" ")?, text.number(1, 2)?);
        text.take(b",");
        text.take(b" ")?;
        Some((text.number(4, 4)?, month, day))
    },
    // 31 January 2020
    |text| {
        let (day, _, month, _) =
            (text.number(1, 2)?, text.take(b" -")?, text.month()?, text.take(b" -")?);
        Some((text.number(4, 4)?, month, day))
    },
    // January 2020
    |text| {
        let (month, _, year) = (text.month()?, text.take(b" ")?, text.number(4, 4)?);
        text.0.is_empty().then_some((year, month, 1))
    },
];

/// The instant, or `None` if MongoDB finds no date in the text either.
pub(super) fn read(text: &str, zone: &Zone) -> Result<Option<i64>> {
    let Some((reading, named_weekday)) =
        scan(Scanner(text.trim_matches([' ', '\t', '\n']).as_bytes()))
    else {
        return if may_hold_date(text) {
            Err(Error::unsupported(
                "this spelling of a date, unless $dateFromString is given its format",
            ))
        } else {
            Ok(None)
        };
    };
    // A weekday moves the date on to the next such day.
    let day = reading
        .day()
        .map(|day| day + named_weekday.map_or(0, |named| (named - weekday(day)).rem_euclid(7)));
    Ok(day.and_then(|day| reading.instant_on(day, zone)))
}

/// A whole date takes a number of four digits or more, or two numbers.
fn may_hold_date(text: &str) -> bool {
    let mut numbers =
        text.split(|next: char| !next.is_ascii_digit()).filter(|digits| !digits.is_empty());
    match (numbers.next(), numbers.next()) {
        (None, _) => false,
        (Some(only), None) => text.starts_with('@') || (only.len() >= 4 && text.len() > 4),
        _ => true,
    }
}

fn scan(mut text: Scanner) -> Option<(Reading, Option<i64>)> {
    let named_weekday = text.attempt(|text| {
        let weekday = text.name(&WEEKDAYS)?;
        text.take(b",");
        text.take(b" ").and(Some(weekday))
    });
    let (year, month, day) = SPELLINGS.iter().find_map(|spelling| text.attempt(spelling))?;
    let mut reading =
        Reading { year: Some(year), month: Some(month), day: Some(day), ..Reading::default() };
    reading = text.attempt(|text| time_of_day(text, reading)).unwrap_or(reading);
    if !text.0.is_empty() {
        text.take(b" ");
        reading.offset = Some(text.zone()?);
    }
    text.0.is_empty().then_some((reading, named_weekday))
}

fn time_of_day(text: &mut Scanner, mut reading: Reading) -> Option<Reading> {
    let is_iso = text.take(b"Tt ")? != b' ';
    if let Some(time) = text.attempt(|text| text.number(6, 6).filter(|_| is_iso)) {
        return Some(Reading {
            hour: time / 10_000,
            minute: time / 100 % 100,
            second: time % 100,
            ..reading
        });
    }
    let part =
        |text: &mut Scanner| text.attempt(|text| text.take(b":").and_then(|_| text.number(1, 2)));
    reading.hour = text.number(1, 2)?;
    let Some(minute) = part(text) else { return (is_iso && text.0.is_empty()).then_some(reading) };
    reading.minute = minute;
    if let Some(second) = part(text) {
        reading.second = second;
        reading.millis = text.take(b".").map_or(Some(0), |_| text.fraction(usize::MAX))?;
    }
    let half = text.attempt(|text| {
        text.take(b" ");
        let word = text.word();
        [b"am", b"pm"].iter().position(|half| word.eq_ignore_ascii_case(*half))
    });
    if let Some(half) = half {
        let is_plain = !is_iso && reading.millis == 0 && (1..=12).contains(&reading.hour);
        reading.hour = is_plain.then_some(reading.hour % 12 + 12 * half as i64)?;
    }
    Some(reading)
}
