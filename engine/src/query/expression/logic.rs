//! Comparisons, truth and choices. Unlike a filter, an expression orders values of any two types.

use super::array::for_each_operand;
use super::call::Call;
use super::operators::Named;
use crate::query::filter::Comparison;
use crate::query::value::{Datum, is_null};
use crate::{Code, Result};
use ebbdb_index::{Value, compare};
use std::cmp::Ordering;

pub(super) const COND: Named =
    Named::new(16020, 17083, &[("if", Some(17080)), ("then", Some(17081)), ("else", Some(17082))]);
pub(super) const SWITCH: Named =
    Named::new(40060, 40067, &[("branches", Some(40068)), ("default", None)]);
pub(super) const BRANCH: Named =
    Named::new(40062, 40063, &[("case", Some(40064)), ("then", Some(40065))]);

/// The order of two arguments. What is missing sorts as undefined does, just below null.
pub(super) fn order(call: Call) -> Result<Ordering> {
    let (left, right) = (call.argument(0)?, call.argument(1)?);
    Ok(compare(left.value().unwrap_or(Value::UNDEFINED), right.value().unwrap_or(Value::UNDEFINED)))
}

pub(super) fn holds(call: Call<'_>, comparison: Comparison) -> Result<Datum<'_>> {
    Ok(Datum::new(comparison.holds(order(call)?)))
}

/// `$or` is true once an argument is true, and `$and` false once one is false.
pub(super) fn any_is(call: Call<'_>, decisive: bool) -> Result<Datum<'_>> {
    for operand in call.each() {
        if operand?.is_true() == decisive {
            return Ok(Datum::new(decisive));
        }
    }
    Ok(Datum::new(!decisive))
}

pub(super) fn cond(call: Call<'_>) -> Result<Datum<'_>> {
    call.argument(if call.argument(0)?.is_true() { 1 } else { 2 })
}

pub(super) fn switch(call: Call<'_>) -> Result<Datum<'_>> {
    let (branches, default) = call.arguments.as_chunks();
    for [case, then] in branches {
        if case.evaluate(call.scope)?.is_true() {
            return then.evaluate(call.scope);
        }
    }
    match default {
        [default] => default.evaluate(call.scope),
        _ => Err(call.fail(Code(40066), "has no branch for this value: give it a default")),
    }
}

pub(super) fn if_null(call: Call<'_>) -> Result<Datum<'_>> {
    let mut last = Datum::Missing;
    for operand in call.each() {
        last = operand?;
        if last.non_null().is_some() {
            break;
        }
    }
    Ok(last)
}

/// `$min` or `$max`, which pass over nulls.
pub(super) fn extreme(call: Call<'_>, wanted: Ordering) -> Result<Datum<'_>> {
    let mut best = Datum::NULL;
    for_each_operand(call, |value| {
        if !is_null(value) && best.non_null().is_none_or(|best| compare(value, best) == wanted) {
            best = Datum::copy_of(Some(value));
        }
    })?;
    Ok(best)
}
