//! Dates in the spellings of ISO 8601, or with an English month name. A date without a zone is in
//! UTC, wherever it is read.

use crate::error::excerpt;
use crate::{Error, Result};
use bson::DateTime;
use time::{Date, Month, Weekday};

const DAY_MILLIS: i64 = 86_400_000;
const DAYS_IN_400_YEARS: i64 = 146_097;
const UNIX_EPOCH_JULIAN_DAY: i64 = 2_440_588;
const BETWEEN_WORDS: [char; 3] = [' ', ',', '.'];
const EXAMPLE: &str = "write it like 2031-04-26T20:00:00Z";

/// A value, or the reason that the text holds none.
type Reading<T> = Result<T, String>;

/// Reads a date, with or without a time and a zone. Digits past the millisecond are cut.
pub fn parse_date(text: &str) -> Result<DateTime> {
    let upper = text.trim().to_ascii_uppercase().replace('\u{2212}', "-");
    Rest(&upper)
        .instant()
        .map(DateTime::from_millis)
        .map_err(|cause| Error::invalid(format!("{} is not a date: {cause}", excerpt(text))))
}

/// `new Date(year, month, ...)`, whose months count from 0.
pub(super) fn from_parts(parts: [i64; 7]) -> Result<DateTime> {
    let [year, month, day, hour, minute, second, milli] = parts;
    let millis = || {
        within("year", year, 100, 999_999)?;
        within("month (January is 0)", month, 0, 11)?;
        let time = time_of_day(hour, minute, second, within("millisecond", milli, 0, 999)?)?;
        Ok(calendar_day(year, month + 1, day)? * DAY_MILLIS + time)
    };
    millis().map(DateTime::from_millis).map_err(|cause: String| Error::invalid(cause))
}

/// The text that is still to be read.
struct Rest<'a>(&'a str);

impl<'a> Rest<'a> {
    fn eat(&mut self, prefix: &str) -> bool {
        self.0.strip_prefix(prefix).map(|rest| self.0 = rest).is_some()
    }

    fn digits(&mut self) -> &'a str {
        let (digits, rest) = self.0.split_at(self.0.bytes().take_while(u8::is_ascii_digit).count());
        self.0 = rest;
        digits
    }

    fn field(&mut self, name: &str, least_digits: usize) -> Reading<i64> {
        match self.digits() {
            digits if (least_digits..=2).contains(&digits.len()) => Ok(number(digits)),
            _ => Err(format!("the {name} needs two digits; {EXAMPLE}")),
        }
    }

    /// Takes the next word, and the punctuation after it, if it begins one of `names` with three
    /// letters or more. Gives that name's position.
    fn name(&mut self, mut names: impl Iterator<Item = impl ToString>) -> Option<usize> {
        let rest = self.0.trim_start_matches(|next: char| next.is_ascii_alphabetic());
        let word = self.0.strip_suffix(rest).filter(|word| word.len() >= 3)?;
        let position = names.position(|name| name.to_string().to_uppercase().starts_with(word))?;
        self.0 = rest.trim_start_matches(BETWEEN_WORDS);
        Some(position)
    }

    fn month_name(&mut self) -> Option<i64> {
        self.name((0..12).map(|n| Month::January.nth_next(n))).map(|position| position as i64 + 1)
    }

    fn digits_as_word(&mut self) -> &'a str {
        let digits = self.digits();
        self.0 = self.0.trim_start_matches(BETWEEN_WORDS);
        digits
    }

    /// Days since 1970 of `July 22, 2013` or `Mon, 22 Jul 2013`. `None` if no month is named.
    fn named_day(&mut self) -> Reading<Option<i64>> {
        let mut rest = Rest(self.0);
        rest.name((0..7).map(|n| Weekday::Monday.nth_next(n)));
        let (month, day) = (rest.month_name(), rest.digits_as_word());
        let Some(month) = month.or_else(|| rest.month_name()) else { return Ok(None) };
        let year = rest.digits_as_word();
        if !matches!(day.len(), 1 | 2) || year.len() != 4 {
            return Err(
                "a day and a four-digit year go with the month, as in April 26, 2031".into()
            );
        }
        *self = rest;
        calendar_day(number(year), month, number(day)).map(Some)
    }

    fn instant(&mut self) -> Reading<i64> {
        let day = self.named_day()?.map_or_else(|| self.day(), Ok)?;
        let has_time = self.eat("T") || {
            self.0 = self.0.trim_start();
            self.0.starts_with(|next: char| next.is_ascii_digit())
        };
        if !has_time && self.0.starts_with('-') {
            return Err(format!("what follows the day could be a time or a zone; {EXAMPLE}"));
        }
        let time = if has_time { self.time()? } else { 0 };
        let offset = self.zone()?;
        if !self.0.is_empty() {
            return Err(format!(
                "{} is not understood; use the 24-hour clock, and Z or an offset such as +01:00 \
                 for the zone",
                excerpt(self.0)
            ));
        }
        Ok(day * DAY_MILLIS + time - offset)
    }

    /// Days since 1970.
    fn day(&mut self) -> Reading<i64> {
        let sign = self.sign();
        let digits = self.digits();
        let year = match (sign, digits.len()) {
            (None, 8) => {
                let (year, month, day) = (&digits[..4], &digits[4..6], &digits[6..]);
                return calendar_day(number(year), number(month), number(day));
            }
            (None, 1..) if self.0.is_empty() => {
                return Err(format!(
                    "a bare number could count years, seconds or milliseconds; {EXAMPLE}"
                ));
            }
            (None, 4) | (Some(_), 6) => sign.unwrap_or(1) * number(digits),
            (None, 1 | 2) if self.0.starts_with(['/', '.', '-']) => {
                return Err(format!("the order of day, month and year is ambiguous; {EXAMPLE}"));
            }
            _ => return Err(format!("it does not begin with a four-digit year; {EXAMPLE}")),
        };
        if self.eat("-W") || self.eat("W") {
            return self.week_day(year);
        }
        let separator = ["-", "/", "."].into_iter().find(|separator| self.eat(separator));
        match (separator, self.digits()) {
            (Some("-"), ordinal) if ordinal.len() == 3 => {
                days(year, |year| Date::from_ordinal_date(year, number(ordinal) as u16).ok())
                    .ok_or_else(|| format!("{year} has no day {ordinal}"))
            }
            (Some("-"), month) if month.len() == 2 && self.0.is_empty() => {
                calendar_day(year, number(month), 1)
            }
            (Some(separator), month) if matches!(month.len(), 1 | 2) && self.eat(separator) => {
                calendar_day(year, number(month), self.field("day", 1)?)
            }
            _ => Err(format!("a month and a day must follow the year; {EXAMPLE}")),
        }
    }

    fn week_day(&mut self, year: i64) -> Reading<i64> {
        let (week, day) = match self.digits() {
            both if both.len() == 3 => (number(&both[..2]), number(&both[2..])),
            week if week.len() == 2 && self.eat("-") => (number(week), self.field("weekday", 1)?),
            _ => return Err("a week date is written like 2031-W17-6".into()),
        };
        let weekday = Weekday::Sunday.nth_next(within("weekday", day, 1, 7)? as u8);
        days(year, |year| Date::from_iso_week_date(year, week as u8, weekday).ok())
            .ok_or_else(|| format!("{year} has no week {week}"))
    }

    /// Milliseconds since midnight.
    fn time(&mut self) -> Reading<i64> {
        let digits = self.digits();
        let (hour, minute, second) = match digits.len() {
            1 | 2 if self.eat(":") => {
                let minute = self.field("minute", 2)?;
                (digits, minute, self.eat(":").then(|| self.field("second", 2)).transpose()?)
            }
            2 => (digits, 0, None),
            4 => (&digits[..2], number(&digits[2..]), None),
            6 => (&digits[..2], number(&digits[2..4]), Some(number(&digits[4..]))),
            _ => return Err(format!("the time is not hours, minutes and seconds; {EXAMPLE}")),
        };
        let mut milli = 0;
        if second.is_some() && (self.eat(".") || self.eat(",")) {
            milli = match self.digits() {
                "" => return Err("digits must follow the decimal point".into()),
                fraction => number(&format!("{fraction:0<3.3}")),
            };
        }
        time_of_day(number(hour), minute, second.unwrap_or(0), milli)
    }

    /// Milliseconds ahead of UTC.
    fn zone(&mut self) -> Reading<i64> {
        self.0 = self.0.trim_start();
        if self.eat("Z") {
            return Ok(0);
        }
        let _ = self.eat("UTC") || self.eat("GMT");
        let Some(sign) = self.sign() else { return Ok(0) };
        let (hours, minutes) = match self.digits() {
            both if both.len() == 4 => (&both[..2], number(&both[2..])),
            hours if matches!(hours.len(), 1 | 2) => {
                (hours, if self.eat(":") { self.field("zone's minute", 2)? } else { 0 })
            }
            _ => return Err("a zone is written like +01, +0100 or +01:00".into()),
        };
        // JavaScript and Go add the zone's name, which tells nothing more.
        if let Some(name) = self.0.strip_prefix(' ')
            && !["AM", "PM"].contains(&name)
            && (name.starts_with('(') && name.ends_with(')')
                || name.bytes().all(|byte| byte.is_ascii_alphabetic()))
        {
            self.0 = "";
        }
        let hours = within("zone's hour", number(hours), 0, 23)?;
        Ok(sign * (hours * 60 + within("zone's minute", minutes, 0, 59)?) * 60_000)
    }

    fn sign(&mut self) -> Option<i64> {
        if self.eat("+") { Some(1) } else { self.eat("-").then_some(-1) }
    }
}

/// The value of a few digits.
fn number(digits: &str) -> i64 {
    digits.bytes().fold(0, |value, digit| value * 10 + i64::from(digit - b'0'))
}

fn within(name: &str, value: i64, least: i64, most: i64) -> Reading<i64> {
    if (least..=most).contains(&value) {
        Ok(value)
    } else {
        Err(format!("the {name} must be from {least} to {most}, not {value}"))
    }
}

fn time_of_day(hour: i64, minute: i64, second: i64, milli: i64) -> Reading<i64> {
    if (hour, minute, second, milli) == (24, 0, 0, 0) {
        return Ok(DAY_MILLIS);
    }
    let minutes = within("hour", hour, 0, 23)? * 60 + within("minute", minute, 0, 59)?;
    Ok((minutes * 60 + within("second", second, 0, 59)?) * 1000 + milli)
}

fn calendar_day(year: i64, month: i64, day: i64) -> Reading<i64> {
    let month = Month::December.nth_next(within("month", month, 1, 12)? as u8);
    days(year, |year| Date::from_calendar_date(year, month, day.try_into().ok()?).ok())
        .ok_or_else(|| format!("{month} {year} has no day {day}"))
}

/// Days since 1970. `time` stops at the year 9999, but the calendar repeats every 400 years.
fn days(year: i64, date_in: impl Fn(i32) -> Option<Date>) -> Option<i64> {
    let julian_day = i64::from(date_in(year.rem_euclid(400) as i32)?.to_julian_day());
    Some(julian_day + year.div_euclid(400) * DAYS_IN_400_YEARS - UNIX_EPOCH_JULIAN_DAY)
}
