//! Operators on documents. They take field names literally, dots and dollars included.

use super::call::{Call, or_return_null};
use super::operators::Named;
use super::{Term, evaluate_all};
use crate::query::output::Output;
use crate::query::value::{Datum, elements, is_null};
use crate::query::{OrderedMap, output};
use crate::{Code, Error, Result};
use ebbdb_index::{Value, field, fields};

pub(super) const GET_FIELD: Named =
    Named::new(3041704, 3041701, &[("field", Some(3041702)), ("input", Some(3041703))]);
pub(super) const SET_FIELD: Named = Named::new(
    4161100,
    4161101,
    &[("field", Some(4161102)), ("value", Some(4161103)), ("input", Some(4161109))],
);
pub(super) const UNSET_FIELD: Named =
    Named::new(4161100, 4161101, &[("field", Some(4161102)), ("input", Some(4161109))]);

/// The field that `$setField` or `$unsetField` changes must be a constant.
pub(super) fn check_field_name(operator: &str, arguments: &[Term]) -> Result<()> {
    let code = match arguments.first() {
        Some(Term::Constant(name)) => match name.as_value().as_str() {
            Some(name) if name.contains('\0') => 9534700,
            Some(_) => return Ok(()),
            None => 4161107,
        },
        Some(Term::Path(..)) => 4161108,
        _ => 4161106,
    };
    let rule = "needs a constant string with no zero byte as its field; $literal protects a $";
    Err(Error::refused(Code(code), format!("{operator} {rule}")))
}

pub(super) fn get_field(call: Call<'_>) -> Result<Datum<'_>> {
    let name = call.argument(0)?;
    let not_string = || call.wrong_type(Code(3041704), "a string as its field", name.value());
    let name = name.or_null().as_str().ok_or_else(not_string)?;
    Ok(match call.argument(1)?.value() {
        Some(input) if is_null(input) => Datum::NULL,
        input => Datum::copy_of(input.and_then(|input| field(input.as_document()?, name))),
    })
}

/// `$setField`, or `$unsetField`, which has no value between the field and the input.
pub(super) fn set_field(call: Call<'_>) -> Result<Datum<'_>> {
    let last = call.arguments.len() - 1;
    let (name, input) = (call.argument(0)?, call.argument(last)?);
    let name = name.or_null().as_str().unwrap_or_default();
    let input = or_return_null!(input);
    let not_document = || call.wrong_type(Code(4161105), "a document as its input", Some(input));
    let document = input.as_document().ok_or_else(not_document)?;
    let value = if last == 2 { call.argument(1)? } else { Datum::Missing };
    output::with_field(document, name, value.value()).map(Datum::new)
}

pub(super) fn merge(call: Call<'_>) -> Result<Datum<'_>> {
    let arguments = evaluate_all(call.arguments, call.scope)?;
    let mut inputs: Vec<Value> = arguments.iter().map(Datum::or_null).collect();
    if let [only] = inputs[..]
        && let Some(elements) = elements(only)
    {
        inputs = elements.collect();
    }
    let mut latest = OrderedMap::default();
    for input in inputs.into_iter().filter(|input| !is_null(*input)) {
        let not_document = || call.wrong_type(Code(40400), "documents", Some(input));
        call.pay_to_arrange(input)?;
        latest.extend(fields(input.as_document().ok_or_else(not_document)?));
    }
    Output::document_of(latest).map(Datum::new)
}
