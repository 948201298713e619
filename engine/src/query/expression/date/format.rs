//! Formats such as `%Y-%m-%d`, and writing a date in one.

use super::Part;
use super::calendar::{Local, MONTHS};
use crate::Result;
use crate::query::output::check_size;
use crate::query::refused;
use smallvec::SmallVec;

/// Text that is mostly short enough to need no allocation.
pub(super) type Text = SmallVec<[u8; 64]>;

#[derive(Clone, Debug)]
pub(in crate::query::expression) struct Format(pub(super) Vec<Piece>);

#[derive(Clone, Copy, Debug)]
pub(super) enum Piece {
    Byte(u8),
    /// With at least so many digits.
    Number(Part, u8),
    ShortMonth,
    LongMonth,
    /// `+HHMM`.
    Offset,
    OffsetMinutes,
}

impl Format {
    /// `lacking` holds the letters that have no meaning where the format will be used.
    pub(super) fn parse(format: &str, lacking: &str) -> Result<Self> {
        let (mut pieces, mut bytes) = (Vec::new(), format.bytes());
        while let Some(byte) = bytes.next() {
            if byte != b'%' {
                pieces.push(Piece::Byte(byte));
                continue;
            }
            let letter = bytes
                .next()
                .ok_or_else(|| refused(18535, "a date's format ends in %: write %%"))?;
            let piece = Piece::of(letter).filter(|_| !lacking.as_bytes().contains(&letter));
            let unknown = || {
                refused(18536, format!("a date's format cannot hold %{}", letter.escape_ascii()))
            };
            pieces.push(piece.ok_or_else(unknown)?);
        }
        Ok(Self(pieces))
    }

    pub(super) fn write(&self, local: Local, text: &mut Text) -> Result<()> {
        let date = local.date();
        let month = MONTHS[date.month as usize - 1].as_bytes();
        for piece in &self.0 {
            match *piece {
                Piece::Byte(byte) => text.push(byte),
                Piece::Number(Part::Year, width) => write_number(date.year, width, text)?,
                Piece::Number(Part::Month, width) => write_number(date.month, width, text)?,
                Piece::Number(Part::DayOfMonth, width) => write_number(date.day, width, text)?,
                Piece::Number(part, width) => write_number(part.of(local), width, text)?,
                Piece::ShortMonth => text.extend_from_slice(&month[..3]),
                Piece::LongMonth => text.extend_from_slice(month),
                Piece::Offset => {
                    text.push(if local.offset < 0 { b'-' } else { b'+' });
                    write_number(local.offset.abs() / 3_600, 2, text)?;
                    write_number(local.offset.abs() / 60 % 60, 2, text)?;
                }
                Piece::OffsetMinutes => {
                    text.extend((local.offset <= -60).then_some(b'-'));
                    write_number(local.offset.abs() / 60, 1, text)?;
                }
            }
        }
        check_size(text.len())
    }
}

impl Piece {
    fn of(letter: u8) -> Option<Self> {
        Some(match letter {
            b'%' => Self::Byte(b'%'),
            b'Y' => Self::Number(Part::Year, 4),
            b'm' => Self::Number(Part::Month, 2),
            b'd' => Self::Number(Part::DayOfMonth, 2),
            b'H' => Self::Number(Part::Hour, 2),
            b'M' => Self::Number(Part::Minute, 2),
            b'S' => Self::Number(Part::Second, 2),
            b'L' => Self::Number(Part::Millisecond, 3),
            b'j' => Self::Number(Part::DayOfYear, 3),
            b'w' => Self::Number(Part::DayOfWeek, 1),
            b'U' => Self::Number(Part::Week, 2),
            b'G' => Self::Number(Part::IsoWeekYear, 4),
            b'V' => Self::Number(Part::IsoWeek, 2),
            b'u' => Self::Number(Part::IsoDayOfWeek, 1),
            b'b' => Self::ShortMonth,
            b'B' => Self::LongMonth,
            b'z' => Self::Offset,
            b'Z' => Self::OffsetMinutes,
            _ => return None,
        })
    }
}

#[inline]
fn write_number(number: i64, width: u8, text: &mut Text) -> Result<()> {
    let Ok(number @ ..10_000) = u32::try_from(number) else {
        return Err(refused(18537, "only a date in the years 0 to 9999 can be written as text"));
    };
    for (place, unit) in [(4, 1_000), (3, 100), (2, 10), (1, 1)] {
        if place <= width || number >= unit {
            text.push(b'0' + (number / unit % 10) as u8);
        }
    }
    Ok(())
}
