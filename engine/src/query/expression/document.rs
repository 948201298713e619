//! Operators on documents. They take field names literally, dots and dollars included.

use super::call::{Call, or_return_null};
use super::operators::Operator;
use super::parse::Parser;
use super::shape::Named;
use super::{Term, evaluate_all};
use crate::query::output::Output;
use crate::query::value::{Datum, elements, is_array, is_null, leading_operator, text};
use crate::query::{OrderedMap, output};
use crate::{Code, Error, Result};
use ebbdb_index::{OwnedValue, Value, field, fields};

const GET_FIELD: Named =
    Named::new(3041704, 3041701, &[("field", Some(3041702)), ("input", Some(3041703))]);
const SET_FIELD: Named = Named::new(
    4161100,
    4161101,
    &[("field", Some(4161102)), ("value", Some(4161103)), ("input", Some(4161109))],
);
const UNSET_FIELD: Named =
    Named::new(4161100, 4161101, &[("field", Some(4161102)), ("input", Some(4161109))]);

/// `$getField` may be given the field alone, which it takes from the document.
pub(super) fn parse_get_field(
    parser: &mut Parser,
    operator: &'static Operator,
    operand: Value,
) -> Result<Term> {
    let arguments = if operand.as_document().is_some() && leading_operator(operand).is_none() {
        parser.named(operator.name, &GET_FIELD, operand)?
    } else {
        vec![parser.term(operand)?, parser.reference("$CURRENT")?]
    };
    Ok(Term::call(operator, arguments))
}

pub(super) fn parse_set_field(
    parser: &mut Parser,
    operator: &'static Operator,
    operand: Value,
) -> Result<Term> {
    parse_change(parser, operator, &SET_FIELD, operand)
}

pub(super) fn parse_unset_field(
    parser: &mut Parser,
    operator: &'static Operator,
    operand: Value,
) -> Result<Term> {
    parse_change(parser, operator, &UNSET_FIELD, operand)
}

/// The field that `$setField` or `$unsetField` changes must be written as a constant.
fn parse_change(
    parser: &mut Parser,
    operator: &'static Operator,
    shape: &Named,
    operand: Value,
) -> Result<Term> {
    let arguments = parser.named(operator.name, shape, operand)?;
    let code = match arguments.first() {
        Some(Term::Constant(name)) => match name.as_value().as_str() {
            Some(name) if name.contains('\0') => 9534700,
            Some(_) => return Ok(Term::call(operator, arguments)),
            None => 4161107,
        },
        Some(Term::Path(..) | Term::Given(..) | Term::Now | Term::Missing) => 4161108,
        _ => 4161106,
    };
    let rule = "needs a constant string with no zero byte as its field; $literal protects a $";
    Err(Error::refused(Code(code), format!("{} {rule}", operator.name)))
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

pub(super) fn size(call: Call<'_>) -> Result<Datum<'_>> {
    let input = call.argument(0)?;
    let input = or_return_null!(input);
    let not_document = || call.wrong_type(Code(31393), "a document", Some(input));
    Ok(Datum::new(input.as_document().ok_or_else(not_document)?.as_bytes().len() as i32))
}

/// `$objectToArray`.
pub(super) fn to_pairs(call: Call<'_>) -> Result<Datum<'_>> {
    let input = call.argument(0)?;
    let input = or_return_null!(input);
    let not_document = || call.wrong_type(Code(40390), "a document", Some(input));
    let mut pairs = Output::new();
    for (name, value) in fields(input.as_document().ok_or_else(not_document)?) {
        call.scope.budget.step(value)?;
        let name = OwnedValue::from(&*text(name));
        let pair = Output::document_of([(&b"k"[..], name.as_value()), (b"v", value)])?;
        pairs.push(Value::of_document(&pair))?;
    }
    Ok(Datum::Owned(pairs.into_array()))
}

/// `$arrayToObject`. The first pair decides whether all are arrays or documents.
pub(super) fn from_pairs(call: Call<'_>) -> Result<Datum<'_>> {
    let input = call.argument(0)?;
    let input = or_return_null!(input);
    let mut pairs = call.array(input, Code(40386))?.peekable();
    call.pay_to_arrange(input)?;
    let (read, not_string, zero_byte): (ReadPair, _, _) = match pairs.peek() {
        Some(first) if is_array(*first) => (array_pair, 40395, 4940400),
        Some(first) if first.as_document().is_none() => {
            return Err(call.wrong_type(Code(40398), "arrays or documents", Some(*first)));
        }
        _ => (document_pair, 40394, 4940401),
    };
    let mut latest = OrderedMap::default();
    for pair in pairs {
        let wanted = "needs pairs that are all [name, value] or all {k: name, v: value}";
        let (name, value) = read(pair).map_err(|code| call.fail(code, wanted))?;
        let name = call.string(name, Code(not_string))?;
        if name.contains('\0') {
            return Err(call.fail(Code(zero_byte), "cannot put a zero byte in a name"));
        }
        latest.insert(name.as_bytes(), value);
    }
    Output::document_of(latest).map(Datum::new)
}

type ReadPair = fn(Value<'_>) -> Result<(Value<'_>, Value<'_>), Code>;

fn array_pair(pair: Value<'_>) -> Result<(Value<'_>, Value<'_>), Code> {
    let mut parts = elements(pair).ok_or(Code(40396))?;
    match (parts.next(), parts.next(), parts.next()) {
        (Some(name), Some(value), None) => Ok((name, value)),
        _ => Err(Code(40397)),
    }
}

fn document_pair(pair: Value<'_>) -> Result<(Value<'_>, Value<'_>), Code> {
    let pair = pair.as_document().ok_or(Code(40391))?;
    if fields(pair).count() != 2 {
        return Err(Code(40392));
    }
    field(pair, "k").zip(field(pair, "v")).ok_or(Code(40393))
}
