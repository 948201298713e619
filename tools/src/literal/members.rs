//! The fields, items and methods of plain values: `.name`, `[0]`, `.length`, `.getTime()`.

use super::call::{Table, Usage, lookup};
use super::number::{as_integer, from_integer};
use crate::error::excerpt;
use crate::render::{iso_date, plain_text};
use crate::{Error, Result};
use bson::Bson;

/// Gives `None` for a value of a type that lacks the method.
type Method = fn(&Bson) -> Option<Bson>;

const METHODS: Table<Method> = &[
    ("getTime()", millis),
    ("valueOf()", millis),
    ("toISOString()", |value| iso_date(*value.as_datetime()?).map(Bson::String)),
    ("getTimestamp()", |value| Some(value.as_object_id()?.timestamp().into())),
    ("toHexString()", |value| Some(value.as_object_id()?.to_hex().into())),
    ("toString()", |value| Some(plain_text(value).into())),
    ("pretty()", |value| Some(value.clone())),
];

fn millis(value: &Bson) -> Option<Bson> {
    Some(from_integer(value.as_datetime()?.timestamp_millis()))
}

pub(crate) fn method(name: &str) -> Result<(Usage, Method)> {
    lookup(METHODS, name)
        .ok_or_else(|| Error::not_javascript(format!("this value has no method {}", excerpt(name))))
}

pub(super) fn member(value: Bson, key: &Bson) -> Result<Bson> {
    let owner = describe(&value);
    let found = match (value, key.as_str()) {
        (Bson::Document(mut document), _) => document.remove(plain_text(key)),
        (Bson::Array(items), Some("length")) => Some(from_integer(items.len() as i64)),
        (Bson::Array(items), None) => {
            let index = as_integer(key).and_then(|index| usize::try_from(index).ok());
            index.and_then(|index| items.into_iter().nth(index))
        }
        _ => None,
    };
    found.ok_or_else(|| {
        Error::invalid(format!("there is no {} in {owner}", excerpt(&plain_text(key))))
    })
}

/// A value's type, as it reads in a message.
pub(crate) fn describe(value: &Bson) -> &'static str {
    match value {
        Bson::Int32(_) | Bson::Int64(_) | Bson::Double(_) => "a number",
        Bson::Decimal128(_) => "a decimal",
        Bson::String(_) => "a string",
        Bson::Document(_) => "a document",
        Bson::Array(_) => "an array",
        Bson::DateTime(_) => "a date",
        Bson::ObjectId(_) => "an ObjectId",
        Bson::Boolean(_) => "a boolean",
        Bson::Null => "null",
        _ => "a value of this type",
    }
}
