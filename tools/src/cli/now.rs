//! The option `--now`, which shows a store at another time.

use crate::literal::{Numbers, Values, parse_date};
use bson::{Bson, DateTime};
use ebbdb::{ManualClock, Options};

#[derive(clap::Args)]
pub(super) struct Now {
    /// Show the store as it will be at this time if nothing is written or erased: a date such as
    /// 2031-04-26T20:00Z, or a time from now such as +2h or +1d12h
    #[arg(long, value_name = "TIME", value_parser = parse, allow_hyphen_values = true)]
    now: Option<DateTime>,
}

impl Now {
    pub(super) fn get(&self) -> DateTime {
        self.now.unwrap_or_else(DateTime::now)
    }
}

/// For reading a store as it is at one moment, however long that takes.
pub(super) fn frozen() -> Options {
    Options::default().read_only(true).clock(ManualClock::new(DateTime::now()))
}

fn parse(text: &str) -> Result<DateTime, String> {
    let (text, now) = (text.trim(), DateTime::now());
    let (sign, span) = text.strip_prefix('-').map_or((1, text), |span| (-1, span));
    if let Ok(span) = humantime::parse_duration(span.strip_prefix('+').unwrap_or(span)) {
        let millis = i64::try_from(span.as_millis()).ok();
        let then = millis.and_then(|millis| now.timestamp_millis().checked_add(sign * millis));
        return then.map(DateTime::from_millis).ok_or_else(|| "that is too far from now".into());
    }
    match Values::new(text.as_bytes(), Numbers::Shell, now)
        .collect::<Result<Vec<_>, _>>()
        .as_deref()
    {
        Ok([Bson::DateTime(date)]) => Ok(*date),
        Err(error) if text.ends_with(')') => Err(error.to_string()),
        _ if text == "now" => Ok(now),
        _ => parse_date(text).map_err(|error| match text.starts_with(['+', '-']) {
            true => "a time from now is a number and a unit, as in +90s, +15m, +2h or +7d".into(),
            false => format!("{error}. A time from now is written like +2h"),
        }),
    }
}
