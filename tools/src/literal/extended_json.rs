//! Extended JSON's wrappers, such as `{"$date": "..."}`, read as the values that they stand for.
//!
//! Left as a document, a pasted date would never expire. `$regex` and `$type` stay what they are,
//! since they are query operators too; only in a data file is `{$regex, $options}` a value.

use super::date::parse_date;
use super::number::{as_integer, parse_decimal, parse_double};
use crate::{Error, Result};
use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::general_purpose::{GeneralPurpose, PAD};
use bson::{Binary, Bson, DateTime, Document, JavaScriptCodeWithScope, doc};

const WRAPPERS: [&str; 16] = [
    "$binary",
    "$code",
    "$date",
    "$dbPointer",
    "$maxKey",
    "$minKey",
    "$numberDecimal",
    "$numberDouble",
    "$numberInt",
    "$numberLong",
    "$oid",
    "$regularExpression",
    "$symbol",
    "$timestamp",
    "$undefined",
    "$uuid",
];

fn wrapper_in(document: &Document) -> Option<&'static str> {
    let mut names = document.keys().filter(|name| name.starts_with('$'));
    names.find_map(|name| WRAPPERS.into_iter().find(|wrapper| wrapper == name))
}

/// The pattern and flags of a regular expression as old versions of mongoexport write it.
fn old_regex(document: &Document) -> Option<(&str, &str)> {
    let pair = (document.len() == 2).then_some(document)?;
    Some((pair.get("$regex")?.as_str()?, pair.get("$options")?.as_str()?))
}

/// Whether a data file would not give this document back as a document.
pub(crate) fn reads_as_a_value(document: &Document) -> bool {
    wrapper_in(document).is_some() || old_regex(document).is_some()
}

/// The value of a document whose own fields have been unwrapped already.
pub(super) fn unwrap(document: Document, is_data: bool) -> Result<Bson> {
    if is_data && let Some((pattern, flags)) = old_regex(&document) {
        return Ok(super::quoted::regex(pattern.into(), flags).unwrap_or_else(|_| document.into()));
    }
    // For mongoimport too, a document that begins with an ordinary field is an ordinary document.
    let is_special = |name: &str| WRAPPERS.contains(&name) || ["$scope", "$type"].contains(&name);
    let is_ordinary = is_data && document.keys().next().is_some_and(|name| !is_special(name));
    let Some(wrapper) = wrapper_in(&document).filter(|_| !is_ordinary) else {
        return Ok(document.into());
    };
    let mut rest = document;
    let value = rest.remove(wrapper).unwrap_or(Bson::Null);
    let companion = match wrapper {
        "$code" => rest.remove("$scope"),
        "$binary" => rest.remove("$type"),
        _ => None,
    };
    if !rest.is_empty() {
        return Err(Error::invalid(format!("`{wrapper}` must be the only field of its document")));
    }
    let unwrapped = match (wrapper, value, companion) {
        ("$date", Bson::String(text), _) => Some(parse_date(&text)?.into()),
        ("$date", millis, _) => {
            as_integer(&millis).map(|millis| DateTime::from_millis(millis).into())
        }
        ("$code", Bson::String(code), Some(Bson::Document(scope))) => {
            Some(JavaScriptCodeWithScope { code, scope }.into())
        }
        ("$numberDecimal", Bson::String(text), _) => parse_decimal(&text).map(Bson::Decimal128),
        ("$numberDouble", Bson::String(text), _) => parse_double(&text).map(Bson::Double),
        ("$binary", base64, Some(subtype)) => binary(doc! { "base64": base64, "subType": subtype }),
        ("$binary", Bson::Document(parts), None) => binary(parts),
        ("$timestamp", Bson::Document(parts), _) => {
            // The shell reads a time past 2038 as a double.
            let whole = |(name, part)| (name, as_integer(&part).map_or(part, Bson::Int64));
            by_library(wrapper, parts.into_iter().map(whole).collect::<Document>().into())
        }
        (_, value, None) => by_library(wrapper, value),
        _ => None,
    };
    unwrapped.ok_or_else(|| Error::invalid(format!("this `{wrapper}` is not valid Extended JSON")))
}

/// As mongoimport reads it: base64 may be broken into lines, and the subtype may have one digit.
fn binary(parts: Document) -> Option<Bson> {
    const BASE64: GeneralPurpose =
        GeneralPurpose::new(&STANDARD, PAD.with_decode_allow_trailing_bits(true));
    let bytes = BASE64.decode(parts.get_str("base64").ok()?.replace(['\r', '\n'], "")).ok()?;
    let subtype = u8::from_str_radix(parts.get_str("subType").ok()?, 16).ok()?.into();
    (parts.len() == 2).then(|| Binary { subtype, bytes }.into())
}

fn by_library(wrapper: &str, value: Bson) -> Option<Bson> {
    let json = serde_json::Map::from_iter([(wrapper.to_owned(), value.into_relaxed_extjson())]);
    Bson::try_from(json).ok()
}
