//! `--date FIELD[:UNIT]`: turning strings and numbers into dates, which alone can expire.

use crate::error::excerpt;
use crate::literal::members::describe;
use crate::literal::number::as_double;
use crate::literal::parse_date;
use crate::render::report::{instant, one_line};
use crate::{Error, Result};
use bson::{Bson, DateTime, Document};
use std::str::FromStr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Each unit's name and nanoseconds.
const UNITS: [(&str, i128); 4] = [("s", 1_000_000_000), ("ms", 1_000_000), ("us", 1000), ("ns", 1)];
/// A time in one unit, read in the next smaller, falls before 1971. Read in the next larger, it
/// falls after 9999. A number near 0 is more likely a lifetime, or stands for "never".
const PLAUSIBLE_MILLIS: std::ops::Range<i128> = 31_536_000_000..253_402_300_800_000;

pub(crate) struct DateField {
    pub path: String,
    unit: Option<(&'static str, i128)>,
    was_met: AtomicBool,
}

impl Clone for DateField {
    fn clone(&self) -> Self {
        Self { path: self.path.clone(), unit: self.unit, was_met: self.was_met().into() }
    }
}

impl FromStr for DateField {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (path, unit) = match text.rsplit_once(':') {
            None => (text, None),
            Some((path, "")) => (path, None),
            Some((path, name)) => match UNITS.into_iter().find(|(unit, _)| *unit == name) {
                None => {
                    return Err(format!("{} is not a unit: write s, ms, us or ns", excerpt(name)));
                }
                unit => (path, unit),
            },
        };
        if path.split('.').any(str::is_empty) {
            return Err("name a field, such as createdAt or session.expires".into());
        }
        Ok(Self { path: path.into(), unit, was_met: false.into() })
    }
}

impl DateField {
    /// Whether any document has had the field.
    pub fn was_met(&self) -> bool {
        self.was_met.load(Relaxed)
    }

    /// The path leads through arrays, as an index's does. Null stays null.
    pub(super) fn convert(&self, document: &mut Document) -> Result<()> {
        self.convert_in(document, &self.path)
    }

    fn convert_in(&self, document: &mut Document, path: &str) -> Result<()> {
        let (name, rest) = path.split_once('.').map_or((path, None), |(a, b)| (a, Some(b)));
        document.get_mut(name).map_or(Ok(()), |value| self.convert_value(value, rest))
    }

    fn convert_value(&self, value: &mut Bson, rest: Option<&str>) -> Result<()> {
        match (value, rest) {
            // It expires as it is, by its earliest date.
            (Bson::Array(items), None) if items.iter().any(|item| item.as_datetime().is_some()) => {
                self.was_met.store(true, Relaxed);
                items.iter_mut().for_each(|item| _ = self.convert_value(item, None));
                Ok(())
            }
            (Bson::Array(items), _) => {
                items.iter_mut().try_for_each(|v| self.convert_value(v, rest))
            }
            (Bson::Document(inner), Some(rest)) => self.convert_in(inner, rest),
            (_, Some(_)) => Ok(()),
            (value, None) => {
                self.was_met.store(true, Relaxed);
                if !matches!(value, Bson::Null | Bson::DateTime(_)) {
                    let date =
                        self.date_of(value).map_err(|e| e.with_lead(&excerpt(&self.path)))?;
                    *value = date.into();
                }
                Ok(())
            }
        }
    }

    fn date_of(&self, value: &Bson) -> Result<DateTime> {
        let number = match value {
            // Eight digits are a day, as ISO 8601 has it.
            Bson::String(text) => match (parse_date(text), number_in(text.trim())) {
                (Err(_), Some(number)) => number,
                (date, _) => return date,
            },
            other => other.clone(),
        };
        let Some(size) = as_double(&number) else {
            return Err(Error::invalid(format!("{} cannot become a date", describe(value))));
        };
        let shown =
            || number.as_i64().map_or_else(|| one_line(number.clone()), |whole| whole.to_string());
        let Some((unit, nanos)) = self.unit else {
            return Err(Error::invalid(format!(
                "the number {} needs a unit: write --date {1}:s for seconds since 1970, or --date \
                 {1}:ms",
                shown(),
                self.path
            )));
        };
        let millis = match number {
            Bson::Int64(whole) => (i128::from(whole) * nanos).div_euclid(1_000_000),
            _ => (size * nanos as f64 / 1e6).round() as i128,
        };
        let date = DateTime::from_millis(millis.clamp(i64::MIN.into(), i64::MAX.into()) as i64);
        // The wrong unit would make every document expire at once, or none ever.
        if !size.is_finite() || !PLAUSIBLE_MILLIS.contains(&millis.saturating_abs()) {
            let (number, date) = (shown(), instant(date));
            return Err(Error::invalid(format!(
                "{number} {unit} after 1970 is {date}: check the unit, and that it is a time"
            )));
        }
        Ok(date)
    }
}

fn number_in(text: &str) -> Option<Bson> {
    let fraction = || text.parse().ok().filter(|n: &f64| n.is_finite()).map(Bson::Double);
    text.parse().ok().map(Bson::Int64).or_else(fraction)
}
