//! Operators on arrays.

use super::call::{Call, or_return_null};
use super::operators::Named;
use crate::query::output::Output;
use crate::query::set::SortedValues;
use crate::query::value::{self, Datum, elements, slice_of};
use crate::{Code, Result};
use ebbdb_index::{OwnedValue, Value, compare};

const THIS: (&str, &str) = ("this", "as");

pub(super) const FILTER: Named = Named {
    binds: Some(("cond", &[THIS])),
    ..Named::new(28646, 28647, &[("input", Some(28648)), ("cond", Some(28650)), ("limit", None)])
};
pub(super) const MAP: Named = Named {
    binds: Some(("in", &[THIS])),
    ..Named::new(16878, 16879, &[("input", Some(16880)), ("in", Some(16882))])
};
pub(super) const REDUCE: Named = Named {
    binds: Some(("in", &[THIS, ("value", "valueAs")])),
    ..Named::new(
        40075,
        40076,
        &[("input", Some(40077)), ("initialValue", Some(40078)), ("in", Some(40079))],
    )
};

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
    let mut elements = call.array(array.or_null(), Code(40081))?;
    let found = wanted.value().is_some_and(|wanted| elements.any(|e| compare(e, wanted).is_eq()));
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

pub(super) fn union(call: Call<'_>) -> Result<Datum<'_>> {
    let joined = concatenate(call, Code(17043))?;
    call.pay_to_arrange(joined.or_null())?;
    let members = SortedValues::new(elements(or_return_null!(joined)).into_iter().flatten());
    Output::array_of(members.as_slice().iter().map(OwnedValue::as_value)).map(Datum::Owned)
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
