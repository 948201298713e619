//! Extended JSON on one line.

use super::escape::push_quoted;
use super::human::iso_date;
use crate::literal::reads_as_a_value;
use bson::{Bson, Document};

#[derive(Clone, Copy, PartialEq)]
enum Style {
    Relaxed,
    /// Relaxed wherever that loses nothing.
    Exact,
}

/// The value as one line of relaxed Extended JSON.
pub fn to_json(value: &Bson) -> String {
    let mut out = String::new();
    write_value(&mut out, value, Style::Relaxed);
    out
}

/// Appends Extended JSON that an import reads back to the same document.
pub(crate) fn write_exact_json(out: &mut String, document: &Document) {
    write_document(out, document, Style::Exact);
}

fn write_value(out: &mut String, value: &Bson, style: Style) {
    match value {
        Bson::Document(document) => write_document(out, document, style),
        Bson::Array(items) => {
            write_list(out, ['[', ']'], items, |out, v| write_value(out, v, style))
        }
        Bson::Int64(number) if style == Style::Exact => {
            out.push_str(&format!(r#"{{"$numberLong":"{number}"}}"#))
        }
        Bson::String(text) => push_quoted(out, text, '"'),
        Bson::Int32(number) => out.push_str(&number.to_string()),
        // The library writes `-NaN`, which is not Extended JSON, and clamps years past 9999.
        Bson::Double(number) if number.is_nan() => out.push_str(r#"{"$numberDouble":"NaN"}"#),
        Bson::DateTime(date) => {
            let millis = date.timestamp_millis();
            out.push_str(&match iso_date(*date).filter(|_| millis >= 0) {
                Some(iso) => format!(r#"{{"$date":"{}"}}"#, iso.replace(".000Z", "Z")),
                None => format!(r#"{{"$date":{{"$numberLong":"{millis}"}}}}"#),
            });
        }
        Bson::JavaScriptCodeWithScope(script) => {
            out.push_str(r#"{"$code":"#);
            push_quoted(out, &script.code, '"');
            out.push_str(r#","$scope":"#);
            write_document(out, &script.scope, style);
            out.push('}');
        }
        other => out.push_str(&super::printable(&other.clone().into_relaxed_extjson().to_string())),
    }
}

fn write_document(out: &mut String, document: &Document, style: Style) {
    let is_mistakable = style == Style::Exact && reads_as_a_value(document);
    write_list(out, ['{', '}'], document, |out, (name, value)| {
        let start = out.len();
        push_quoted(out, name, '"');
        if is_mistakable && name.starts_with('$') {
            out.replace_range(start + 1..start + 2, "\\u0024");
        }
        out.push(':');
        write_value(out, value, style);
    });
}

fn write_list<T>(
    out: &mut String,
    [opener, closer]: [char; 2],
    items: impl IntoIterator<Item = T>,
    write_item: impl Fn(&mut String, T),
) {
    out.push(opener);
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.push(',');
        }
        write_item(out, item);
    }
    out.push(closer);
}
