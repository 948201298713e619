//! The option `--now`, which shows a store at another time, and opening a store only to read it.

use super::{warn, with_store};
use crate::literal::{Numbers, Values, parse_date};
use crate::render::report::instant;
use crate::report;
use bson::{Bson, DateTime};
use ebbdb::{Options, Store, offline};
use std::path::Path;

#[derive(clap::Args)]
pub(super) struct Now {
    /// Judge what has expired by this time: a date such as 2031-04-26T20:00Z, or a time from now
    /// such as +2h or -7d. An earlier time does not bring back what was swept
    #[arg(long, value_name = "TIME", value_parser = parse, allow_hyphen_values = true)]
    now: Option<DateTime>,
}

/// What the clock of a store does when no `--now` is given.
#[derive(Clone, Copy)]
pub(super) enum Present {
    /// It stands still, so that all is read as of one moment, however long that takes.
    Frozen,
    /// It runs, so that documents go on expiring.
    Running,
}

impl Now {
    pub(super) fn get(&self) -> DateTime {
        self.now.unwrap_or_else(DateTime::now)
    }

    pub(super) fn is_given(&self) -> bool {
        self.now.is_some()
    }

    /// Opens the store read-only for `work`. Its clock stands at `--now`, if that is given.
    /// Otherwise it warns if the clock is in doubt, since `work` would then miss documents.
    pub(super) fn read_store<T>(
        &self,
        dir: &Path,
        present: Present,
        work: impl FnOnce(&Store) -> crate::Result<T>,
    ) -> crate::Result<T> {
        let options = Options::default().read_only(true);
        let options = match (self.now, present) {
            (None, Present::Running) => options,
            _ => options.as_of(self.get()),
        };
        with_store(dir, options, |store| {
            if !self.is_given()
                && let Some(doubt) = offline::clock_doubt(dir)?
            {
                let (trouble, witnessed) = (report::clock_doubt(&doubt), instant(doubt.witnessed));
                warn(&format!("the {trouble}. To include what it hides, add --now {witnessed}"));
            }
            work(store)
        })
    }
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
