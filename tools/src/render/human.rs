//! Values as mongosh prints them. Pasted into the shell, the text gives the same value and type.

use super::escape::{is_unsafe, push_quoted};
use super::to_json;
use crate::literal::number::{MAX_SAFE_INTEGER, from_double};
use crate::literal::parser::{continues_name, starts_name};
use crate::literal::quoted;
use crate::literal::scanner::Scanner;
use crate::text::Decoded;
use base64::prelude::{BASE64_STANDARD, Engine};
use bson::{Binary, Bson, DateTime, Regex};
use time::OffsetDateTime;

const LINE_WIDTH: usize = 80;
const INDENT: usize = 2;

/// The value as mongosh would print it: on one line if it fits, or else indented.
pub fn to_human(value: &Bson) -> String {
    let mut out = String::new();
    write_human(&mut out, value, 0);
    out
}

/// The value as `print` shows it and as `+` joins it to a string. Strings are not escaped.
pub(crate) fn plain_text(value: &Bson) -> String {
    match value {
        Bson::String(text) => text.clone(),
        Bson::Int64(number) => number.to_string(),
        Bson::Double(number) => numeral(*number),
        Bson::Decimal128(number) => number.to_string(),
        Bson::ObjectId(id) => id.to_hex(),
        Bson::DateTime(date) => iso_date(*date).unwrap_or_else(|| to_human(value)),
        _ => to_human(value),
    }
}

/// Appends a value to a line that is indented `depth` times.
pub(crate) fn write_human(out: &mut String, value: &Bson, depth: usize) {
    let Some(([opener, closer], entries)) = container(value) else {
        return write_scalar(out, value);
    };
    let start = out.len();
    let line_start = out.rfind('\n').map_or(0, |line_end| line_end + 1);
    if write_flat(out, value, line_start + LINE_WIDTH) {
        return;
    }
    out.truncate(start);
    out.push(opener);
    for (index, (name, value)) in entries.enumerate() {
        out.push_str(if index == 0 { "\n" } else { ",\n" });
        out.extend(std::iter::repeat_n(' ', (depth + 1) * INDENT));
        write_name(out, name);
        write_human(out, value, depth + 1);
    }
    out.push('\n');
    out.extend(std::iter::repeat_n(' ', depth * INDENT));
    out.push(closer);
}

type Entries<'a> = Box<dyn Iterator<Item = (Option<&'a str>, &'a Bson)> + 'a>;

/// The brackets and the entries of a document or an array that has any.
fn container(value: &Bson) -> Option<([char; 2], Entries<'_>)> {
    match value {
        Bson::Document(document) if !document.is_empty() => Some((
            ['{', '}'],
            Box::new(document.iter().map(|(name, value)| (Some(&**name), value))),
        )),
        Bson::Array(items) if !items.is_empty() => {
            Some((['[', ']'], Box::new(items.iter().map(|item| (None, item)))))
        }
        _ => None,
    }
}

/// Tries to write the value on one line, and gives up as soon as `out` is longer than `limit`.
fn write_flat(out: &mut String, value: &Bson, limit: usize) -> bool {
    if let Some(([opener, closer], entries)) = container(value) {
        out.push(opener);
        for (index, (name, value)) in entries.enumerate() {
            if out.len() + name.map_or(0, str::len) > limit {
                return false;
            }
            out.push_str(if index == 0 { " " } else { ", " });
            write_name(out, name);
            if !write_flat(out, value, limit) {
                return false;
            }
        }
        out.extend([' ', closer]);
    } else if value.as_str().is_some_and(|text| text.len() > LINE_WIDTH) {
        return false;
    } else {
        write_scalar(out, value);
    }
    out.len() <= limit
}

fn write_name(out: &mut String, name: Option<&str>) {
    let Some(name) = name else { return };
    // mongosh quotes operators, although it need not.
    if name.starts_with(starts_name) && name.chars().all(continues_name) && !name.contains('$') {
        out.push_str(name);
    } else {
        write_string(out, name);
    }
    out.push_str(": ");
}

fn write_string(out: &mut String, text: &str) {
    push_quoted(out, text, if text.contains('\'') && !text.contains('"') { '"' } else { '\'' });
}

fn write_scalar(out: &mut String, value: &Bson) {
    let text = match value {
        Bson::String(text) => return write_string(out, text),
        Bson::RegularExpression(regex) => return write_regex(out, regex),
        Bson::Int32(number) => number.to_string(),
        Bson::Int64(number) => format!("Long('{number}')"),
        // Bare, it would be read back as an int32.
        Bson::Double(number) if from_double(*number).as_i32().is_some() => {
            format!("Double({number})")
        }
        Bson::Double(number) => numeral(*number),
        Bson::Decimal128(number) => format!("Decimal128('{number}')"),
        Bson::ObjectId(id) => format!("ObjectId('{id}')"),
        Bson::DateTime(date) => match iso_date(*date) {
            Some(iso) => format!("ISODate('{iso}')"),
            None => format!("new Date({})", date.timestamp_millis()),
        },
        Bson::Binary(binary) => binary_text(binary),
        Bson::Timestamp(stamp) => {
            format!("Timestamp({{ t: {}, i: {} }})", stamp.time, stamp.increment)
        }
        Bson::MinKey => "MinKey()".into(),
        Bson::MaxKey => "MaxKey()".into(),
        other => to_json(other),
    };
    out.push_str(&text);
}

fn numeral(number: f64) -> String {
    if number.is_infinite() {
        if number < 0.0 { "-Infinity" } else { "Infinity" }.into()
    } else if number.abs() > MAX_SAFE_INTEGER as f64 || (number != 0.0 && number.abs() < 1e-6) {
        format!("{number:e}")
    } else {
        number.to_string()
    }
}

fn binary_text(binary: &Binary) -> String {
    if let Ok(uuid) = binary.to_uuid() {
        return format!("UUID('{uuid}')");
    }
    let base64 = BASE64_STANDARD.encode(&binary.bytes);
    format!("Binary.createFromBase64('{base64}', {})", u8::from(binary.subtype))
}

fn write_regex(out: &mut String, regex: &Regex) {
    let literal = format!("/{}/{}", regex.pattern, regex.options);
    // A slash in the pattern would end the literal early, and what follows would be evaluated.
    let reads_back = !literal.contains(is_unsafe)
        && matches!(
            quoted::regex_literal(&mut Scanner::new(Decoded::new(literal.as_bytes()))),
            Ok(Bson::RegularExpression(read)) if read == *regex
        );
    if reads_back && !literal.starts_with("//") && !literal.starts_with("/*") {
        return out.push_str(&literal);
    }
    out.push_str("BSONRegExp(");
    write_string(out, regex.pattern.as_str());
    out.push_str(", ");
    write_string(out, regex.options.as_str());
    out.push(')');
}

/// Like `2031-04-26T20:00:00.000Z`, if the year has four digits.
pub(crate) fn iso_date(date: DateTime) -> Option<String> {
    let millis = date.timestamp_millis();
    let time = OffsetDateTime::from_unix_timestamp(millis.div_euclid(1000)).ok()?;
    let (year, month, day) = time.to_calendar_date();
    let (month, (hour, minute, second)) = (u8::from(month), time.to_hms());
    let milli = millis.rem_euclid(1000);
    (0..=9999).contains(&year).then(|| {
        format!("{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}.{milli:03}Z")
    })
}
