//! The Gregorian calendar, extended to every year. Days are counted from 1970-01-01.

pub(super) const DAY_SECONDS: i64 = 86_400;
pub(super) const DAY_MILLIS: i64 = 1_000 * DAY_SECONDS;

/// The calendar repeats every 400 years, weekdays included.
pub(super) const CYCLE_DAYS: i64 = 146_097;

/// From 0000-03-01. A year that begins in March has its leap day last.
const DAYS_TO_EPOCH: i64 = 719_468;

pub(super) const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub(super) const WEEKDAYS: [&str; 7] =
    ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];
pub(super) const SUNDAY: i64 = 0;
const MONDAY: i64 = 1;

/// What a clock and a calendar show somewhere.
#[derive(Clone, Copy)]
pub(super) struct Local {
    pub day: i64,
    /// Since midnight.
    pub millis: i64,
    /// The seconds by which the clock is ahead of UTC.
    pub offset: i64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Date {
    pub year: i64,
    pub month: i64,
    pub day: i64,
}

impl Date {
    #[inline]
    pub fn of_day(day: i64) -> Self {
        let since = day + DAYS_TO_EPOCH;
        let (cycle, in_cycle) = (since.div_euclid(CYCLE_DAYS), since.rem_euclid(CYCLE_DAYS) as u32);
        // In quarters of a day, every century is equally long, and so is every year within one.
        let (century, in_century) =
            ((4 * in_cycle + 3) / 146_097, (4 * in_cycle + 3) % 146_097 / 4);
        let (year, in_year) = ((4 * in_century + 3) / 1_461, (4 * in_century + 3) % 1_461 / 4);
        // From March on, every five months have 153 days.
        let (month, day) = ((5 * in_year + 2) / 153, (5 * in_year + 2) % 153 / 5);
        let year = 400 * cycle + i64::from(100 * century + year + u32::from(month >= 10));
        Self { year, month: i64::from((month + 2) % 12 + 1), day: i64::from(day + 1) }
    }

    /// A month or a day that is out of range carries over.
    pub fn to_day(self) -> i64 {
        let months = self.months() - 2;
        let (year, month) = (months.div_euclid(12), months.rem_euclid(12));
        let leap_days = year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
        365 * year + leap_days + (153 * month + 2) / 5 + self.day - 1 - DAYS_TO_EPOCH
    }

    /// The whole months since the year 0 began.
    pub fn months(self) -> i64 {
        12 * self.year + self.month - 1
    }
}

/// The first day of the month that is so many after the start of the year 0.
pub(super) fn start_of_month(months: i64) -> i64 {
    Date { year: 0, month: months + 1, day: 1 }.to_day()
}

/// From 0 for Sunday.
pub(super) fn weekday(day: i64) -> i64 {
    (day + 4).rem_euclid(7)
}

/// The last day, up to this one, that is the weekday `first`.
pub(super) fn start_of_week(day: i64, first: i64) -> i64 {
    day - (weekday(day) - first).rem_euclid(7)
}

/// The first week of an ISO year holds January 4. A week or a weekday out of range carries over.
pub(super) fn day_of_iso(year: i64, week: i64, weekday: i64) -> i64 {
    start_of_week(Date { year, month: 1, day: 4 }.to_day(), MONDAY) + 7 * (week - 1) + weekday - 1
}

impl Local {
    #[inline]
    pub fn new(instant: i64, offset: i64) -> Self {
        let millis = instant.rem_euclid(DAY_MILLIS) + 1_000 * offset;
        let day = instant.div_euclid(DAY_MILLIS) + millis.div_euclid(DAY_MILLIS);
        Self { day, millis: millis.rem_euclid(DAY_MILLIS), offset }
    }

    #[inline]
    pub fn date(self) -> Date {
        Date::of_day(self.day)
    }

    /// Since 1970 began on this clock.
    pub fn seconds(self) -> i64 {
        self.day * DAY_SECONDS + self.millis / 1_000
    }

    /// From 1.
    pub fn day_of_year(self) -> i64 {
        self.day - start_of_month(12 * self.date().year) + 1
    }

    /// From 1 for Monday.
    pub fn iso_weekday(self) -> i64 {
        self.day - start_of_week(self.day, MONDAY) + 1
    }

    /// An ISO week has its year and its number from its Thursday.
    pub fn iso_thursday(self) -> Self {
        Self { day: start_of_week(self.day, MONDAY) + 3, ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_another_calendar_and_reaches_the_first_and_last_instant() {
        for day in (-4_000_000..2_900_000).step_by(173).chain(10_900..11_400) {
            let other = time::UtcDateTime::from_unix_timestamp(day * DAY_SECONDS).unwrap();
            let (year, month, day_of_month) = other.to_calendar_date();
            let date = Date { year: year.into(), month: month as i64, day: day_of_month.into() };
            assert_eq!((Date::of_day(day), date.to_day()), (date, day));
            let (year, week, weekday) = other.to_iso_week_date();
            assert_eq!(
                day_of_iso(year.into(), week.into(), weekday.number_from_monday().into()),
                day
            );
        }
        assert_eq!(Local::new(i64::MIN, 0).date(), Date { year: -292_275_055, month: 5, day: 16 });
        assert_eq!(Local::new(i64::MAX, 0).date(), Date { year: 292_278_994, month: 8, day: 17 });
    }
}
