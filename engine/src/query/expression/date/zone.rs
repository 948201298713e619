//! Time zones: between instants and what a local clock shows.

use super::calendar::{DAY_MILLIS, Local};
use super::named_zone::NamedZone;
use crate::query::expression::call::Call;
use crate::query::expression::prepared::Prepared;
use crate::{Code, Result};
use std::borrow::Cow;

/// Finding a zone by its name, in steps.
const LOOKUP_STEPS: usize = 16;

/// How far a clock goes back when summer time ends, at most.
const LONGEST_REPEAT_SECONDS: i64 = 7_200;

#[derive(Clone, Debug)]
pub(in crate::query::expression) struct Zone(Rules);

#[derive(Clone, Debug)]
enum Rules {
    /// So many seconds ahead of UTC.
    Fixed(i64),
    /// The same as UTC, but that a date in it is written with no `Z`.
    Gmt,
    Named(NamedZone),
}

impl Zone {
    pub(super) const UTC: Self = Self::fixed(0);

    pub(super) const fn fixed(offset: i64) -> Self {
        Self(Rules::Fixed(offset))
    }

    /// The zone in an optional argument: UTC if it is left out, and `None` if it is null.
    #[inline]
    pub(super) fn of(call: Call<'_>, index: usize) -> Result<Option<Cow<'_, Self>>> {
        call.prepared_or(|prepared| &prepared.zone, || Self::read(call, index))
    }

    pub(super) fn prepare(call: Call, index: usize) -> Result<Option<Self>> {
        call.if_constant(&[index], || Self::read(call, index))
    }

    fn read(call: Call, index: usize) -> Result<Option<Self>> {
        if !call.has(index) {
            return Ok(Some(Self::UTC));
        }
        let name = call.argument(index)?;
        let Some(name) = name.non_null() else { return Ok(None) };
        let name = call.string(name, Code(40517))?;
        call.scope.budget.steps(LOOKUP_STEPS)?;
        let zone = match name {
            "UTC" => Some(Self::UTC),
            "GMT" => Some(Self(Rules::Gmt)),
            _ if name.starts_with(['+', '-']) => parse_offset(name).map(Self::fixed),
            _ => NamedZone::find(name)?.map(|zone| Self(Rules::Named(zone))),
        };
        let advice = "use one like \"Europe/Paris\" or \"+01:00\"";
        zone.map(Some)
            .ok_or_else(|| call.fail(Code(40485), format!("knows no time zone {name:?}: {advice}")))
    }

    pub(super) fn is_utc(&self) -> bool {
        matches!(self.0, Rules::Fixed(0))
    }

    #[inline]
    fn offset_at(&self, second: i64) -> i64 {
        match &self.0 {
            Rules::Fixed(offset) => *offset,
            Rules::Gmt => 0,
            Rules::Named(zone) => zone.offset_at(second),
        }
    }

    #[inline]
    pub(super) fn local(&self, instant: i64) -> Local {
        Local::new(instant, self.offset_at(instant.div_euclid(1_000)))
    }

    /// When the clock shows so many milliseconds after a midnight, or `None` if no date can say.
    ///
    /// A time that the clock skips is read as if it had not been put forward. One that it shows
    /// twice is read with the `preferred` offset. Failing that, as in MongoDB, it is the second.
    pub(super) fn instant(&self, day: i64, millis: i128, preferred: Option<i64>) -> Option<i64> {
        let shown = i128::from(day) * i128::from(DAY_MILLIS) + millis;
        let second = i64::try_from(shown).ok()?.div_euclid(1_000);
        let fits = |offset: &i64| self.offset_at(second - offset) == *offset;
        let offset = preferred.filter(fits).unwrap_or_else(|| {
            let guess = self.offset_at(second);
            let better = self.offset_at(second - guess);
            let later = self.offset_at(second - better + LONGEST_REPEAT_SECONDS);
            if guess == better && better == later {
                return guess;
            }
            [later, better].into_iter().find(fits).unwrap_or(guess.min(better))
        });
        i64::try_from(shown - i128::from(1_000 * offset)).ok()
    }
}

/// For an operator whose argument at `ZONE` is a time zone.
pub(in crate::query::expression) fn prepare_zone<const ZONE: usize>(
    call: Call,
) -> Result<Prepared> {
    Ok(Prepared { zone: Zone::prepare(call, ZONE)?, ..Prepared::default() })
}

/// `+HH`, `+HHMM` or `+HH:MM`, in seconds.
fn parse_offset(text: &str) -> Option<i64> {
    let (sign, digits) = match *text.as_bytes() {
        [sign, a, b] => (sign, [a, b, b'0', b'0']),
        [sign, a, b, c, d] | [sign, a, b, b':', c, d] => (sign, [a, b, c, d]),
        _ => return None,
    };
    let [a, b, c, d] = digits.map(|digit| char::from(digit).to_digit(10).map(i64::from));
    let seconds = (10 * a? + b?) * 3_600 + (10 * c? + d?) * 60;
    Some(if sign == b'-' { -seconds } else { seconds })
}
