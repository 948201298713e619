//! Reading a date from text that follows a format.

use super::calendar::{Date, MONTHS, day_of_iso};
use super::format::{Format, Piece};
use super::{Part, Zone};
use crate::{Error, Result};

/// The abbreviations of time zones that are understood, with their hours ahead of UTC.
const ABBREVIATIONS: [(&str, i64); 13] = [
    ("Z", 0),
    ("UTC", 0),
    ("GMT", 0),
    ("CET", 1),
    ("CEST", 2),
    ("EST", -5),
    ("EDT", -4),
    ("CST", -6),
    ("CDT", -5),
    ("MST", -7),
    ("MDT", -6),
    ("PST", -8),
    ("PDT", -7),
];

/// What a text has said of a date.
#[derive(Clone, Copy, Default)]
pub(super) struct Reading {
    pub year: Option<i64>,
    pub month: Option<i64>,
    pub day: Option<i64>,
    pub hour: i64,
    pub minute: i64,
    pub second: i64,
    pub millis: i64,
    /// In seconds.
    pub offset: Option<i64>,
}

impl Reading {
    /// `None` if the date is incomplete or does not exist.
    pub fn day(&self) -> Option<i64> {
        let date = Date { year: self.year?, month: self.month?, day: self.day? };
        Some(date.to_day()).filter(|day| Date::of_day(*day) == date)
    }

    /// `None` if the time does not exist, or both the text and the caller name a zone.
    pub fn instant_on(&self, day: i64, zone: &Zone) -> Option<i64> {
        if self.hour > 23
            || self.minute > 59
            || self.second > 59
            || (self.offset.is_some() && !zone.is_utc())
        {
            return None;
        }
        let millis = ((self.hour * 60 + self.minute) * 60 + self.second) * 1_000 + self.millis;
        self.offset.map(Zone::fixed).as_ref().unwrap_or(zone).instant(day, millis.into(), None)
    }
}

/// The text that is left to read. A method that gives `None` may have read some of it.
#[derive(Clone, Copy)]
pub(super) struct Scanner<'t>(pub &'t [u8]);

impl<'t> Scanner<'t> {
    pub fn take_while(&mut self, most: usize, is_wanted: impl Fn(&u8) -> bool) -> &'t [u8] {
        let count = self.0.iter().take(most).take_while(|byte| is_wanted(byte)).count();
        let taken;
        (taken, self.0) = self.0.split_at(count);
        taken
    }

    /// Takes the next byte if it is one of these.
    pub fn take(&mut self, any: &[u8]) -> Option<u8> {
        self.take_while(1, |byte| any.contains(byte)).first().copied()
    }

    /// What `read` gives. If that is `None`, nothing is read.
    pub fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut ahead = *self;
        read(&mut ahead).inspect(|_| *self = ahead)
    }

    pub fn number(&mut self, least_digits: usize, most_digits: usize) -> Option<i64> {
        let digits = self.take_while(most_digits, u8::is_ascii_digit);
        (digits.len() >= least_digits).then(|| value_of(digits.iter()))
    }

    /// The digits after a second's point, as milliseconds.
    pub fn fraction(&mut self, most_digits: usize) -> Option<i64> {
        let digits = self.take_while(most_digits, u8::is_ascii_digit);
        (!digits.is_empty()).then(|| value_of(digits.iter().chain(b"00").take(3)))
    }

    pub fn word(&mut self) -> &'t [u8] {
        self.take_while(usize::MAX, u8::is_ascii_alphabetic)
    }

    /// The place among `names` of the next word, which may be the first three letters of one.
    pub fn name(&mut self, names: &[&str]) -> Option<i64> {
        let word = self.word();
        let word = if word.eq_ignore_ascii_case(b"sept") { &word[..3] } else { word };
        let is_named = |name: &&str| {
            [*name, &name[..3]].iter().any(|name| word.eq_ignore_ascii_case(name.as_bytes()))
        };
        names.iter().position(is_named).map(|at| at as i64)
    }

    pub fn month(&mut self) -> Option<i64> {
        Some(self.name(&MONTHS)? + 1)
    }

    fn sign(&mut self) -> Option<i64> {
        Some(if self.take(b"+-")? == b'-' { -1 } else { 1 })
    }

    /// An offset or an abbreviation, in seconds.
    pub fn zone(&mut self) -> Option<i64> {
        let word = self.word();
        if !(word.is_empty() || (word == b"GMT" && matches!(self.0, [b'+' | b'-', ..]))) {
            let known =
                ABBREVIATIONS.iter().find(|(name, _)| word.eq_ignore_ascii_case(name.as_bytes()));
            return Some(known?.1 * 3_600);
        }
        let sign = self.sign()?;
        let (hours, minutes) = match self.attempt(|text| text.number(3, 4)) {
            Some(both) => (both / 100, both % 100),
            None => (self.number(1, 2)?, self.take(b":").map_or(Some(0), |_| self.number(2, 2))?),
        };
        (hours <= 24 && minutes < 60).then_some(sign * (hours * 3_600 + minutes * 60))
    }
}

fn value_of<'d>(digits: impl Iterator<Item = &'d u8>) -> i64 {
    digits.fold(0, |value, digit| 10 * value + i64::from(digit - b'0'))
}

/// The instant, or `None` if the text does not follow the format or names no date.
pub(super) fn read(text: &str, format: &Format, zone: &Zone) -> Result<Option<i64>> {
    let (mut text, mut reading, mut iso) =
        (Scanner(text.as_bytes()), Reading::default(), [None; 3]);
    for piece in &format.0 {
        let before = text;
        if read_piece(*piece, &mut text, &mut reading, &mut iso).is_none() {
            // MongoDB knows many more abbreviations.
            if matches!(piece, Piece::Offset) && (1..=5).contains(&{ before }.word().len()) {
                return Err(Error::unsupported("this abbreviation of a time zone in a date"));
            }
            return Ok(None);
        }
    }
    let day = match iso {
        _ if !text.0.is_empty() => None,
        [None, None, None] => reading.day(),
        [Some(year), week, weekday] if reading.year.or(reading.month).or(reading.day).is_none() => {
            Some(day_of_iso(year, week.unwrap_or(1), weekday.unwrap_or(1)))
        }
        _ => None,
    };
    Ok(day.and_then(|day| reading.instant_on(day, zone)))
}

/// `iso` is the year, the week and the weekday.
fn read_piece(
    piece: Piece,
    text: &mut Scanner,
    reading: &mut Reading,
    iso: &mut [Option<i64>; 3],
) -> Option<()> {
    match piece {
        Piece::Byte(byte) => _ = text.take(&[byte])?,
        Piece::ShortMonth | Piece::LongMonth => reading.month = Some(text.month()?),
        Piece::Offset => reading.offset = Some(text.zone()?),
        Piece::OffsetMinutes => reading.offset = Some(text.sign()? * text.number(1, 9)? * 60),
        Piece::Number(Part::Minute, _) => reading.minute = text.number(2, 2)?,
        Piece::Number(Part::Second, _) => reading.second = text.number(2, 2)?,
        Piece::Number(Part::Millisecond, _) => reading.millis = text.fraction(3)?,
        Piece::Number(part, width) => match (part, text.number(1, width.into())?) {
            (Part::Year, year) => reading.year = Some(year),
            (Part::Month, month) => reading.month = Some(month),
            (Part::DayOfMonth, day) => reading.day = Some(day),
            (Part::Hour, hour) => reading.hour = hour,
            (Part::IsoWeekYear, year) => iso[0] = Some(year),
            (Part::IsoWeek, week @ 1..=53) => iso[1] = Some(week),
            (Part::IsoDayOfWeek, weekday @ 1..=7) => iso[2] = Some(weekday),
            // MongoDB writes it from 1, and reads it from 0.
            (Part::DayOfYear, days) => {
                let date =
                    Date::of_day(Date { year: reading.year?, month: 1, day: days + 1 }.to_day());
                (reading.year, reading.month, reading.day) =
                    (Some(date.year), Some(date.month), Some(date.day));
            }
            _ => return None,
        },
    }
    Some(())
}
