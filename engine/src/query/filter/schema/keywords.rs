//! The keywords that hold no schema of their own.

use super::{Check, unordered};
use crate::query::filter::parse::{NUMBER_TYPES, type_named};
use crate::query::filter::{Comparison, Test};
use crate::query::number;
use crate::query::path::Path;
use crate::query::value::{bad_value, elements, whole_number, wrong_type};
use crate::{Code, Error, Result};
use ebbdb_index::{Number, Value};
use foldhash::HashSet;

/// The names that `type` knows. The others belong to `bsonType`.
const JSON_TYPES: [&str; 6] = ["object", "array", "number", "boolean", "string", "null"];

pub(super) fn invalid(keyword: &str, problem: &str) -> Error {
    Error::refused(Code::FAILED_TO_PARSE, format!("{keyword:?} in $jsonSchema {problem}"))
}

/// `found`, or else the error for a keyword whose `operand` is not what is `wanted`.
pub(super) fn typed<T>(keyword: &str, wanted: &str, operand: Value, found: Option<T>) -> Result<T> {
    found.ok_or_else(|| {
        let place = format!("{keyword:?} in $jsonSchema");
        wrong_type(Code::TYPE_MISMATCH, &place, wanted, Some(operand))
    })
}

pub(super) fn boolean(keyword: &str, operand: Value) -> Result<bool> {
    typed(keyword, "a boolean", operand, operand.as_bool())
}

/// `type` or `bsonType`.
pub(super) fn types(keyword: &str, operand: Value) -> Result<Check> {
    let names = operand.as_str().map_or_else(|| names(keyword, operand), |name| Ok(vec![name]))?;
    let mut kinds = Vec::new();
    for name in names {
        let kind = match (keyword, name) {
            (_, "integer") => {
                return Err(invalid(keyword, "has no \"integer\": use the bsonType int or long"));
            }
            (_, "number") => {
                kinds.extend(NUMBER_TYPES);
                continue;
            }
            ("type", "boolean") => type_named("bool"),
            ("type", _) => type_named(name).filter(|_| JSON_TYPES.contains(&name)),
            _ => type_named(name),
        };
        let unknown = || bad_value(format!("{name:?} is no {keyword} in $jsonSchema"));
        kinds.push(kind.ok_or_else(unknown)?);
    }
    Ok(Check::Test(Test::Type(kinds)))
}

/// The fields that `required` or a dependency lists.
pub(super) fn required(keyword: &str, operand: Value) -> Result<Check> {
    names(keyword, operand)?.into_iter().map(Path::new).collect::<Result<_>>().map(Check::Required)
}

fn names<'a>(keyword: &str, operand: Value<'a>) -> Result<Vec<&'a str>> {
    let names = typed(keyword, "an array", operand, elements(operand))?
        .map(|name| typed(keyword, "strings", name, name.as_str()))
        .collect::<Result<Vec<_>>>()?;
    distinct(keyword, names.iter())?;
    Ok(names)
}

pub(super) fn enumeration(operand: Value) -> Result<Check> {
    let members = typed("enum", "an array", operand, elements(operand))?;
    distinct("enum", members.map(unordered::key)).map(Check::Enum)
}

fn distinct<T: Eq + std::hash::Hash>(
    keyword: &str,
    mut members: impl Iterator<Item = T>,
) -> Result<HashSet<T>> {
    let mut set = HashSet::default();
    if !members.all(|member| set.insert(member)) {
        return Err(invalid(keyword, "lists a value twice"));
    }
    if set.is_empty() { Err(invalid(keyword, "needs at least one value")) } else { Ok(set) }
}

/// `minimum` or `maximum`, with the keyword that may make it exclusive.
pub(super) fn bound(keyword: &str, operand: Value, is_exclusive: bool) -> Result<Check> {
    typed(keyword, "a number", operand, operand.as_number())?;
    let comparison = match (keyword, is_exclusive) {
        ("minimum", false) => Comparison::Gte,
        ("minimum", true) => Comparison::Gt,
        (_, false) => Comparison::Lte,
        (_, true) => Comparison::Lt,
    };
    Ok(Check::Test(Test::Compare(comparison, operand.to_owned())))
}

pub(super) fn multiple_of(operand: Value) -> Result<Check> {
    let divisor = typed("multipleOf", "a number", operand, operand.as_number())?;
    if number::is_nan(operand) || divisor.compare(Number::Double(f64::INFINITY)).is_eq() {
        return Err(bad_value("\"multipleOf\" in $jsonSchema must be finite"));
    }
    if divisor.compare(Number::Int(0)).is_le() {
        return Err(invalid("multipleOf", "must be above 0"));
    }
    Ok(Check::MultipleOf(divisor))
}

/// `minLength`, `maxItems` and their kin.
pub(super) fn length(keyword: &str, operand: Value) -> Result<Check> {
    let length = whole_number(operand).and_then(|length| usize::try_from(length).ok());
    let length = length.ok_or_else(|| invalid(keyword, "needs a whole number from 0 up"))?;
    Ok(Check::Length(if keyword.starts_with("min") { length..=usize::MAX } else { 0..=length }))
}
