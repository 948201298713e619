//! Units of time.

use super::calendar::{DAY_MILLIS, SUNDAY, WEEKDAYS};
use crate::query::expression::call::Call;
use crate::{Code, Result};

/// A unit, by what it is a whole number of. A day is not always 24 hours.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::query::expression) enum Unit {
    Millis(i64),
    Days(i64),
    Months(i64),
}

impl Unit {
    const WEEK: Self = Self::Days(7);

    /// The unit in an argument, or `None` if it is null.
    pub(super) fn of(call: Call, index: usize) -> Result<Option<Self>> {
        Ok(call
            .prepared_or(|prepared| &prepared.unit, || Self::read(call, index))?
            .as_deref()
            .copied())
    }

    pub(super) fn read(call: Call, index: usize) -> Result<Option<Self>> {
        let name = call.argument(index)?;
        let Some(name) = name.non_null() else { return Ok(None) };
        Ok(Some(match call.string(name, Code(5439013))? {
            "millisecond" => Self::Millis(1),
            "second" => Self::Millis(1_000),
            "minute" => Self::Millis(60_000),
            "hour" => Self::Millis(3_600_000),
            "day" => Self::Days(1),
            "week" => Self::WEEK,
            "month" => Self::Months(1),
            "quarter" => Self::Months(3),
            "year" => Self::Months(12),
            name => return Err(call.fail(Code::FAILED_TO_PARSE, format!("has no unit {name:?}"))),
        }))
    }

    /// The weekday in the argument `startOfWeek`, which only weeks look at. `None` if it is null.
    pub(super) fn first_weekday(self, call: Call, index: usize) -> Result<Option<i64>> {
        if self != Self::WEEK || !call.has(index) {
            return Ok(Some(SUNDAY));
        }
        let name = call.argument(index)?;
        let Some(name) = name.non_null() else { return Ok(None) };
        let name = call.string(name, Code(5439015))?;
        let is_named =
            |day: &&str| [*day, &day[..3]].iter().any(|day| day.eq_ignore_ascii_case(name));
        let weekday = WEEKDAYS.iter().position(is_named).map(|weekday| weekday as i64);
        weekday
            .map(Some)
            .ok_or_else(|| call.fail(Code(5439016), format!("knows no weekday {name:?}")))
    }

    /// Whether so many could lie between two dates. MongoDB reckons that with years of 365 days.
    pub(super) fn can_span(self, amount: i64) -> bool {
        const YEARS: u64 = u64::MAX / (365 * DAY_MILLIS as u64);
        let most = match self {
            Self::Millis(millis) => u64::MAX / millis as u64,
            Self::Days(days) => u64::MAX / (days * DAY_MILLIS) as u64,
            Self::Months(months) => 12 * YEARS / months as u64,
        };
        amount.unsigned_abs() <= most
    }
}
