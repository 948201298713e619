//! The values that a join looks for, and the filter that finds them.

use crate::Result;
use crate::query::output::Output;
use crate::query::path::{Path, position};
use crate::query::value::{elements, is_null};
use crate::query::{Environment, Filter};
use bson::spec::ElementType;
use ebbdb_index::{OwnedValue, Value, field};

/// Collects the values at a path. It goes into each document of an array unless the next part is a
/// position, and an array at its end gives its elements.
pub(super) fn values_at<'a>(value: Value<'a>, parts: &[String], found: &mut Vec<Value<'a>>) {
    match (parts.split_first(), elements(value)) {
        (None, Some(all)) => found.extend(all),
        (None, None) => found.push(value),
        (Some((part, rest)), Some(mut all)) => match position(part) {
            Some(at) => all.nth(at).into_iter().for_each(|element| values_at(element, rest, found)),
            None => all
                .filter(|element| element.as_document().is_some())
                .for_each(|element| values_at(element, parts, found)),
        },
        (Some((part, rest)), None) => {
            let child = value.as_document().and_then(|document| field(document, part));
            child.into_iter().for_each(|child| values_at(child, rest, found));
        }
    }
}

/// The filter for a field that equals one of `values`. A regular expression is a value like another.
pub(super) fn equals_any(
    path: &Path,
    values: &[Value],
    environment: &Environment,
) -> Result<Filter> {
    let pair = |name: &str, value: Value| {
        Output::document_of([(name.as_bytes(), value)]).map(OwnedValue::from)
    };
    let test = |operator, operand: Value| pair(path.as_str(), pair(operator, operand)?.as_value());
    let values = values.iter().map(|&value| if is_null(value) { Value::NULL } else { value });
    let (mut singly, mut together): (Vec<_>, Vec<_>) = values.partition(|&value| {
        value.kind() == ElementType::RegularExpression
            || crate::query::value::leading_operator(value).is_some()
    });
    if together.len() == 1 {
        singly.append(&mut together);
    }
    let mut tests =
        singly.into_iter().map(|value| test("$eq", value)).collect::<Result<Vec<_>>>()?;
    if !together.is_empty() || tests.is_empty() {
        tests.push(test("$in", Output::array_of(together)?.as_value())?);
    }
    let filter = match <[_; 1]>::try_from(tests) {
        Ok([only]) => only,
        Err(all) => {
            pair("$or", Output::array_of(all.iter().map(OwnedValue::as_value))?.as_value())?
        }
    };
    let Some(filter) = filter.as_value().as_document() else {
        unreachable!("a pair is a document")
    };
    Filter::parse_in(filter, environment)
}
