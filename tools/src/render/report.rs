//! The pieces that the tools' reports are made of: numbers, times, tables and JSON.

use super::{iso_date, printable, to_human, to_json};
use crate::{Error, Result};
use bson::{Bson, DateTime};
use comfy_table::{CellAlignment, Table, presets};
use serde::Serialize;
use std::io::{self, Write};
use std::time::Duration;

/// In milliseconds, with the full and the short name.
const UNITS: [(u128, &str, &str); 5] = [
    (86_400_000, "day", "d"),
    (3_600_000, "hour", "h"),
    (60_000, "minute", "min"),
    (1000, "second", "s"),
    (1, "millisecond", "ms"),
];

/// Prints a report as one line of relaxed Extended JSON.
pub(crate) fn print_json(report: &impl Serialize) -> Result<()> {
    print_lines([to_json(&bson::serialize_to_bson(report)?)])
}

/// Prints lines on standard output, with any character that could drive a terminal escaped.
pub(crate) fn print_lines(lines: impl IntoIterator<Item = String>) -> Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    let written = lines.into_iter().try_for_each(|line| writeln!(out, "{}", printable(&line)));
    written.and_then(|()| out.flush()).map_err(Error::output)
}

/// Like `1,234,567`.
pub(crate) fn count(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

/// Like `1 document` or `2,000 documents`.
pub(crate) fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// Like `512 B` or `1.5 MiB`.
pub(crate) fn size(bytes: u64) -> String {
    super::byte_size(bytes.try_into().unwrap_or(i64::MAX))
}

/// How many of each unit a span has, from the largest of which it has any.
fn in_units(span: Duration) -> impl Iterator<Item = (u64, &'static str, &'static str)> {
    let mut rest = span.as_millis();
    let parts = UNITS.into_iter().map(move |(unit, name, short)| {
        let number = rest / unit;
        rest %= unit;
        (number as u64, name, short)
    });
    parts.skip_while(|(number, ..)| *number == 0)
}

/// Exactly, like `1 hour 30 minutes`. Empty for no time.
pub(crate) fn in_words(span: Duration) -> String {
    let parts = in_units(span).filter(|(number, ..)| *number > 0);
    parts.map(|(number, name, _)| counted(number, name)).collect::<Vec<_>>().join(" ")
}

/// In its two largest units, like `2 h 5 min`.
pub(crate) fn roughly(span: Duration) -> String {
    let whole_seconds = Some(Duration::from_secs(span.as_secs())).filter(|s| !s.is_zero());
    let parts = in_units(whole_seconds.unwrap_or(span)).take(2).filter(|(number, ..)| *number > 0);
    let parts: Vec<_> =
        parts.map(|(number, _, short)| format!("{} {short}", count(number))).collect();
    if parts.is_empty() { "0 s".into() } else { parts.join(" ") }
}

/// Like `2031-04-26T20:00:00Z`, with milliseconds if it has any.
pub(crate) fn instant(date: DateTime) -> String {
    iso_date(date).map_or_else(|| to_human(&date.into()), |iso| iso.replace(".000Z", "Z"))
}

/// Like `in 5 min` or `2 h 5 min ago`.
pub(crate) fn relative(date: DateTime, now: DateTime) -> String {
    let apart = date.timestamp_millis().abs_diff(now.timestamp_millis());
    let span = roughly(Duration::from_millis(apart));
    if date > now { format!("in {span}") } else { format!("{span} ago") }
}

/// The value as the shell prints it, but on one line.
pub(crate) fn one_line(value: impl Into<Bson>) -> String {
    to_human(&value.into()).lines().map(str::trim_start).collect::<Vec<_>>().join(" ")
}

/// As [`one_line`], cut to about `width` characters.
pub(crate) fn brief(value: impl Into<Bson>, width: usize) -> String {
    let line = one_line(value);
    match line.char_indices().nth(width) {
        Some((end, _)) => format!("{}...", &line[..end]),
        None => line,
    }
}

/// Lines of aligned columns. A title that begins with `>` puts its column to the right.
pub(crate) fn table<const N: usize>(
    titles: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Vec<String> {
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .set_header(titles.map(|title| title.trim_start_matches('>')));
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| printable(&cell).into_owned())));
    for (column, title) in table.column_iter_mut().zip(titles) {
        let right = title.starts_with('>');
        column.set_cell_alignment(if right { CellAlignment::Right } else { CellAlignment::Left });
        column.set_padding((0, 2));
    }
    table.lines().map(|line| line.trim_end().to_owned()).filter(|line| !line.is_empty()).collect()
}
