//! The phrases that several reports share: lifetimes, and why a document has no deadline.

use crate::render::report::{brief, counted, in_words, instant, one_line, relative, roughly, size};
use bson::DateTime;
use ebbdb::offline::{FutureDate, Lifetime, NoDeadline, NoDeadlineCause};
use ebbdb::stats::Usage;
use std::time::Duration;

/// How much of an `_id` or another value is shown.
pub(super) const VALUE_WIDTH: usize = 60;

pub(super) const FIX_WARNING: &str =
    "Run a fix in `ebb shell`. What it gives a deadline in the past is gone at once.";

/// Like ``30 minutes after `seen` ``.
pub(super) fn lifetime(lifetime: &Lifetime) -> String {
    let field = &lifetime.field;
    let mut words = match lifetime.expire_after_seconds {
        0 => format!("at the date in `{field}`"),
        seconds => format!("{} after `{field}`", in_words(Duration::from_secs(seconds.into()))),
    };
    if let Some(filter) = &lifetime.filter {
        words += &format!(" if {}", brief(filter, 2 * VALUE_WIDTH));
    }
    if !lifetime.in_force {
        words += ", once the index is built";
    }
    words
}

/// Like `2031-04-26T20:05:00Z (in 5 min)`.
pub(super) fn when(date: DateTime, now: DateTime) -> String {
    format!("{} ({})", instant(date), relative(date, now))
}

pub(super) fn next_deadline(usage: &Usage, now: DateTime) -> String {
    let next = usage.next_deadline.map_or_else(|| "none".into(), |next| when(next, now));
    format!("Next deadline: {next}")
}

pub(super) fn backlog(usage: &Usage) -> String {
    if usage.backlog.count == 0 {
        return "Backlog:       none".into();
    }
    let (versions, bytes) = (counted(usage.backlog.count, "version"), size(usage.backlog.bytes));
    let lag = roughly(usage.erasure_lag);
    format!("Backlog:       {versions} ({bytes}) waiting to be erased, the oldest for {lag}")
}

/// What a creation date in the future is likely to mean.
pub(super) fn suspicion(future: &FutureDate) -> [String; 2] {
    let cause = if future.fits_a_time_zone {
        "local time was probably stored as UTC."
    } else {
        "it is wrong by more than a time zone."
    };
    [
        format!("If `{}` tells when something happened, {cause}", future.field),
        "Check the writer's clock and time zone: a deadline counted from it comes that much late."
            .into(),
    ]
}

/// Like `seen: '2031-04-26'`, if the value has something to do with the reason.
pub(crate) fn evidence(reason: &NoDeadline) -> Option<String> {
    let telling = !matches!(
        reason.cause,
        NoDeadlineCause::Null | NoDeadlineCause::Filtered | NoDeadlineCause::Building
    );
    let value = reason.value.as_ref().filter(|_| telling)?;
    let field = reason.spelled.as_ref().unwrap_or(&reason.field);
    Some(format!("{field}: {}", brief(value, VALUE_WIDTH)))
}

/// What to do about a missing deadline that is plainly a mistake.
pub(super) fn fix(namespace: &str, reason: &NoDeadline) -> Vec<String> {
    let Some(fix) = &reason.fix else {
        let advice =
            "Fix: write it as a date, such as ISODate('2031-04-26T20:00:00Z') or bson::DateTime.";
        return (reason.cause == NoDeadlineCause::DateLikeString)
            .then(|| advice.into())
            .into_iter()
            .collect();
    };
    let how = if reason.cause == NoDeadlineCause::OtherCase {
        "write the index's spelling"
    } else {
        "write a date"
    };
    vec![
        format!("Fix: {how} from now on, and mend what is stored with"),
        format!("  {}.updateMany(", in_shell(namespace)),
        format!("    {},", one_line(&fix.filter)),
        format!("    {})", one_line(&fix.update)),
    ]
}

/// The collection as a shell statement names it, whatever database is in use.
pub(crate) fn in_shell(namespace: &str) -> String {
    let (database, collection) = namespace.split_once('.').unwrap_or_default();
    format!("db.getSiblingDB({}).getCollection({})", one_line(database), one_line(collection))
}
