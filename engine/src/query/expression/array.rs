//! Operators on arrays.

use super::Term;
use super::call::{Call, or_return_null, position};
use super::operators::Operator;
use super::parse::Parser;
use super::prepared::Prepared;
use super::shape::Named;
use crate::query::output::{Output, check_size};
use crate::query::refused;
use crate::query::value::{self, Datum, elements, slice_of};
use crate::{Code, Result};
use ebbdb_index::{OwnedValue, Value, compare, field};
use std::ops::Range;

const THIS: (&str, &str) = ("this", "as");

pub(super) const FILTER: Named = Named {
    unsupported: &["arrayIndexAs"],
    binds: Some(("cond", &[THIS])),
    ..Named::new(28646, 28647, &[("input", Some(28648)), ("cond", Some(28650)), ("limit", None)])
};
pub(super) const MAP: Named = Named {
    unsupported: &["arrayIndexAs"],
    binds: Some(("in", &[THIS])),
    ..Named::new(16878, 16879, &[("input", Some(16880)), ("in", Some(16882))])
};
pub(super) const REDUCE: Named = Named {
    unsupported: &["arrayIndexAs"],
    binds: Some(("in", &[THIS, ("value", "valueAs")])),
    ..Named::new(
        40075,
        40076,
        &[("input", Some(40077)), ("initialValue", Some(40078)), ("in", Some(40079))],
    )
};

const ZIP: Named = Named::new(
    34460,
    34464,
    &[("inputs", Some(34465)), ("useLongestLength", None), ("defaults", None)],
);

/// The least that an int takes in an array: its type, a position of one digit, and itself.
const INT_BYTES: usize = 7;

/// The operands of `$sum`, `$min` and the like: the arguments, or the elements of a lone array.
pub(super) fn for_each_operand(call: Call, mut each: impl FnMut(Value)) -> Result<()> {
    for argument in call.each() {
        let argument = argument?;
        match elements(argument.or_null()).filter(|_| call.arguments.len() == 1) {
            Some(elements) => {
                for element in elements {
                    call.scope.budget.step(element)?;
                    each(element);
                }
            }
            None => each(argument.or_null()),
        }
    }
    Ok(())
}

pub(super) fn is_array(call: Call<'_>) -> Result<Datum<'_>> {
    Ok(Datum::new(value::is_array(call.argument(0)?.or_null())))
}

pub(super) fn size(call: Call<'_>) -> Result<Datum<'_>> {
    Ok(Datum::new(call.array(call.argument(0)?.or_null(), Code(17124))?.count() as i32))
}

pub(super) fn contains(call: Call<'_>) -> Result<Datum<'_>> {
    let (wanted, array) = (call.argument(0)?, call.argument(1)?);
    let (wanted, array) =
        (wanted.value().map(|it| call.collated(it)), call.collated(array.or_null())?);
    let mut elements = call.array(array.as_value(), Code(40081))?;
    let found = (wanted.transpose()?)
        .is_some_and(|wanted| elements.any(|e| compare(e, wanted.as_value()).is_eq()));
    Ok(Datum::new(found))
}

pub(super) fn element_at(call: Call<'_>) -> Result<Datum<'_>> {
    let (array, position) = (call.argument(0)?, call.argument(1)?);
    let (array, position) = (or_return_null!(array), or_return_null!(position));
    call.array(array, Code(28689)).map(drop)?;
    nth(call, array, call.int(position, Code(28690), Code(28691))?)
}

/// `$first` or `$last`.
pub(super) fn end(call: Call<'_>, position: i32) -> Result<Datum<'_>> {
    let array = call.argument(0)?;
    nth(call, or_return_null!(array), position)
}

/// A negative position counts from the end.
fn nth<'a>(call: Call, array: Value, position: i32) -> Result<Datum<'a>> {
    let elements = || call.array(array, Code(28689));
    let distance = position.unsigned_abs() as usize;
    let index =
        if position < 0 { elements()?.count().checked_sub(distance) } else { Some(distance) };
    let mut elements = elements()?;
    Ok(Datum::copy_of(index.and_then(|index| elements.nth(index))))
}

pub(super) fn slice(call: Call<'_>) -> Result<Datum<'_>> {
    let (array, first) = (call.argument(0)?, call.argument(1)?);
    let (array, first) = (or_return_null!(array), or_return_null!(first));
    call.array(array, Code(28724)).map(drop)?;
    let first = call.int(first, Code(28725), Code(28726))?;
    let mut count = None;
    if call.arguments.len() == 3 {
        let third = call.argument(2)?;
        count = match call.int(or_return_null!(third), Code(28727), Code(28728))? {
            ..=0 => return Err(call.fail(Code(28729), "needs a count above 0")),
            count => Some(count),
        };
    }
    Output::array_of(slice_of(array, first, count)).map(Datum::Owned)
}

pub(super) fn reverse(call: Call<'_>) -> Result<Datum<'_>> {
    let array = call.argument(0)?;
    let elements: Vec<_> = call.array(or_return_null!(array), Code(34435))?.collect();
    Output::array_of(elements.into_iter().rev()).map(Datum::Owned)
}

pub(super) fn concatenate(call: Call<'_>, not_array: Code) -> Result<Datum<'_>> {
    let mut joined = Output::new();
    for array in call.each() {
        let array = array?;
        call.array(or_return_null!(array), not_array)?.try_for_each(|e| joined.push(e))?;
    }
    Ok(Datum::Owned(joined.into_array()))
}

pub(super) fn filter(call: Call<'_>) -> Result<Datum<'_>> {
    let input = call.argument(0)?;
    let elements = call.array(or_return_null!(input), Code(28651))?;
    let mut room = match call.argument(2)?.non_null() {
        Some(limit) => call.int(limit, Code(327391), Code(327391))?,
        None => i32::MAX,
    };
    if room <= 0 {
        return Err(call.fail(Code(327392), "needs a limit above 0"));
    }
    let mut kept = Output::new();
    for element in elements {
        if room > 0 && call.argument_with(1, &[Datum::Borrowed(element)])?.is_true() {
            kept.push(element)?;
            room -= 1;
        }
    }
    Ok(Datum::Owned(kept.into_array()))
}

pub(super) fn map(call: Call<'_>) -> Result<Datum<'_>> {
    let input = call.argument(0)?;
    let mut mapped = Output::new();
    for element in call.array(or_return_null!(input), Code(16883))? {
        mapped.push(call.argument_with(1, &[Datum::Borrowed(element)])?.or_null())?;
    }
    Ok(Datum::Owned(mapped.into_array()))
}

pub(super) fn reduce(call: Call<'_>) -> Result<Datum<'_>> {
    let input = call.argument(0)?;
    let elements = call.array(or_return_null!(input), Code(40080))?;
    let mut so_far = call.argument(1)?;
    for element in elements {
        so_far = call.argument_with(2, &[Datum::Borrowed(element), so_far])?;
    }
    Ok(so_far)
}

pub(super) fn check_index_of(call: Call) -> Result<Prepared> {
    check_constants(call, 0..1, true, Code(50809))
}

pub(super) fn index_of(call: Call<'_>) -> Result<Datum<'_>> {
    let array = call.argument(0)?;
    let array = call.collated(or_return_null!(array))?;
    let elements = call.array(array.as_value(), Code(40090))?;
    let (start, end) = call.search_bounds(Code(9711600), Code(9711601))?;
    let wanted = call.argument(1)?;
    let wanted = call.collated(wanted.value().unwrap_or(Value::UNDEFINED))?;
    let wanted = wanted.as_value();
    let mut searched = elements.enumerate().take(end).skip(start);
    Ok(position(searched.find(|(_, element)| compare(*element, wanted).is_eq()).map(|(at, _)| at)))
}

pub(super) fn range(call: Call<'_>) -> Result<Datum<'_>> {
    let int =
        |value: Datum, code| call.int(value.or_null(), Code(code), Code(code + 1)).map(i64::from);
    let (start, end) = (call.argument(0)?, call.argument(1)?);
    let (start, end) = (int(start, 34443)?, int(end, 34445)?);
    let step = if call.has(2) { int(call.argument(2)?, 34447)? } else { 1 };
    if step == 0 {
        return Err(call.fail(Code(34449), "needs a step other than 0"));
    }
    let count = ((end - start + step - step.signum()) / step).max(0);
    let least_bytes = usize::try_from(count).unwrap_or(usize::MAX).saturating_mul(INT_BYTES);
    check_size(least_bytes)?;
    call.scope.budget.steps(count as usize)?;
    let mut array = Output::new();
    for index in 0..count {
        array.push(OwnedValue::from((start + index * step) as i32).as_value())?;
    }
    Ok(Datum::Owned(array.into_array()))
}

/// The arguments of `$zip` are its inputs, and then a default for each if the longest input counts.
/// A constant before them tells whether it does.
pub(super) fn parse_zip(
    parser: &mut Parser,
    operator: &'static Operator,
    operand: Value,
) -> Result<Term> {
    let given = ZIP.check(operator.name, operand)?;
    let mut list = |name, code| match field(given, name).map(elements) {
        Some(None) => Err(refused(code, format!("$zip needs an array of expressions as {name}"))),
        list => parser.terms(list.flatten().into_iter().flatten()),
    };
    let (inputs, mut defaults) = (list("inputs", 34461)?, list("defaults", 34462)?);
    let longest = field(given, "useLongestLength").map_or(Some(false), Value::as_bool);
    let (code, problem) = match longest {
        None => (34463, "true or false as useLongestLength"),
        _ if inputs.is_empty() => (34465, "at least one input"),
        Some(false) if !defaults.is_empty() => (34466, "useLongestLength to use defaults"),
        _ if ![0, inputs.len()].contains(&defaults.len()) => (34467, "a default for each input"),
        Some(longest) => {
            defaults.resize(if longest { inputs.len() } else { 0 }, Term::Missing);
            let arguments =
                [Term::Constant(longest.into())].into_iter().chain(inputs).chain(defaults);
            return Ok(Term::call(operator, arguments.collect()));
        }
    };
    Err(refused(code, format!("$zip needs {problem}")))
}

pub(super) fn zip(call: Call<'_>) -> Result<Datum<'_>> {
    let (longest, terms) = (call.argument(0)?.is_true(), &call.arguments[1..]);
    let (inputs, defaults) = terms.split_at(if longest { terms.len() / 2 } else { terms.len() });
    let inputs = super::evaluate_all(inputs, call.scope)?;
    let (mut columns, mut lengths) = (Vec::new(), Vec::new());
    for input in &inputs {
        let input = or_return_null!(input);
        lengths.push(call.array(input, Code(34468))?.count());
        columns.push(call.array(input, Code(34468))?);
    }
    let [least, most] = [lengths.iter().min(), lengths.iter().max()].map(|n| n.map_or(0, |n| *n));
    let defaults = super::evaluate_all(if least < most { defaults } else { &[] }, call.scope)?;
    let mut rows = Output::new();
    for _ in 0..if longest { most } else { least } {
        call.scope.budget.steps(columns.len() + 1)?;
        let cells = columns.iter_mut().enumerate();
        let cells =
            cells.map(|(at, column)| column.next().unwrap_or_else(|| defaults[at].or_null()));
        rows.push(Output::array_of(cells)?.as_value())?;
    }
    Ok(Datum::Owned(rows.into_array()))
}

/// Checks the constants among some arguments, for which MongoDB has a code apart.
pub(super) fn check_constants(
    call: Call,
    indexes: Range<usize>,
    takes_null: bool,
    code: Code,
) -> Result<Prepared> {
    for index in indexes {
        let constant = call.if_constant(&[index], || call.argument(index).map(Some))?;
        if let Some(constant) =
            constant.filter(|constant| !takes_null || constant.non_null().is_some())
        {
            call.array(constant.or_null(), code).map(drop)?;
        }
    }
    Ok(Prepared::default())
}
