//! Relaxed Extended JSON on one line.

use super::escape::push_quoted;
use super::human::iso_date;
use bson::{Bson, Document};

/// The value as one line of relaxed Extended JSON.
pub fn to_json(value: &Bson) -> String {
    let mut out = String::new();
    write_value(&mut out, value);
    out
}

fn write_value(out: &mut String, value: &Bson) {
    match value {
        Bson::Document(document) => write_document(out, document),
        Bson::Array(items) => write_list(out, ['[', ']'], items, write_value),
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
            write_document(out, &bson::doc! { "$code": &script.code, "$scope": &script.scope });
        }
        other => out.push_str(&super::printable(&other.clone().into_relaxed_extjson().to_string())),
    }
}

fn write_document(out: &mut String, document: &Document) {
    write_list(out, ['{', '}'], document, |out, (name, value)| {
        push_quoted(out, name, '"');
        out.push(':');
        write_value(out, value);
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
