//! Reads a real log: CSV with a header if the file's name ends in `.csv`, and otherwise JSON lines.

use crate::shapes;
use anyhow::{Context, Result, ensure};
use ebbdb::bson::{Bson, Document, RawDocumentBuf, serialize_to_document};
use serde_json::Value;
use std::fs;
use std::path::Path;

/// The first `most` events, each with an `_id` and a deadline before its own fields. If it has fields
/// of those names, they get the prefix `log_`.
pub fn read(path: &Path, most: u64) -> Result<Vec<RawDocumentBuf>> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let text = String::from_utf8_lossy(&bytes);
    let text = text.trim_start_matches('\u{feff}');
    let is_csv = path.extension().is_some_and(|end| end.eq_ignore_ascii_case("csv"));
    let events = if is_csv { csv(text, most as usize)? } else { json_lines(text, most as usize)? };
    ensure!(!events.is_empty(), "{} has no events", path.display());
    let complete = |(i, fields): (u64, Document)| {
        let mut event = shapes::event_head(i);
        for (name, value) in fields {
            let name = if event.contains_key(&name) { format!("log_{name}") } else { name };
            event.insert(name, value);
        }
        RawDocumentBuf::try_from(&event).with_context(|| format!("event {}", i + 1))
    };
    (0..).zip(events).map(complete).collect()
}

fn json_lines(text: &str, most: usize) -> Result<Vec<Document>> {
    let parse = |line| anyhow::Ok(serialize_to_document(&serde_json::from_str::<Value>(line)?)?);
    let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
    lines.take(most).map(|(at, line)| parse(line).with_context(|| format!("line {at}"))).collect()
}

fn csv(text: &str, most: usize) -> Result<Vec<Document>> {
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    let names = reader.headers()?.clone();
    let field = |(name, cell): (&str, &str)| (name.to_string(), typed(cell.to_string()));
    reader
        .records()
        .take(most)
        .map(|row| Ok(names.iter().zip(&row?).map(field).collect()))
        .collect()
}

/// A cell is a number if that loses nothing, such as a leading zero.
fn typed(cell: String) -> Bson {
    match cell.parse::<i64>() {
        Ok(number) if number.to_string() == cell => {
            i32::try_from(number).map_or(Bson::Int64(number), Bson::Int32)
        }
        _ => Bson::String(cell),
    }
}
