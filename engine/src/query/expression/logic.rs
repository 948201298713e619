//! Comparisons, truth and choices. Unlike a filter, an expression orders values of any two types.

use super::array::for_each_operand;
use super::call::Call;
use super::operators::Operator;
use super::parse::Parser;
use super::shape::{List, Named};
use super::{Term, evaluate_all};
use crate::query::filter::Comparison;
use crate::query::refused;
use crate::query::value::{Datum, elements, is_null};
use crate::{Code, Result};
use ebbdb_index::{Value, field};
use std::cmp::Ordering;

const COND: Named =
    Named::new(16020, 17083, &[("if", Some(17080)), ("then", Some(17081)), ("else", Some(17082))]);
const SWITCH: Named = Named::new(40060, 40067, &[("branches", Some(40068)), ("default", None)]);
const BRANCH: Named = Named::new(40062, 40063, &[("case", Some(40064)), ("then", Some(40065))]);

pub(super) fn parse_cond(
    parser: &mut Parser,
    operator: &'static Operator,
    operand: Value,
) -> Result<Term> {
    let arguments = match operand.as_document() {
        Some(_) => parser.named(operator.name, &COND, operand)?,
        None => parser.list(operator.name, &List::exactly(3), operand)?,
    };
    Ok(Term::call(operator, arguments))
}

/// The arguments are each case and its result, and then the default if there is one.
pub(super) fn parse_switch(
    parser: &mut Parser,
    operator: &'static Operator,
    operand: Value,
) -> Result<Term> {
    let given = SWITCH.check(operator.name, operand)?;
    let branches = field(given, "branches").and_then(elements);
    let mut terms = Vec::new();
    for branch in branches.ok_or_else(|| refused(40061, "$switch needs an array of branches"))? {
        terms.extend(parser.named("a branch of $switch", &BRANCH, branch)?);
    }
    if terms.is_empty() {
        return Err(refused(40068, "$switch needs at best_key one branch"));
    }
    terms.extend(parser.terms(field(given, "default").into_iter())?);
    Ok(Term::call(operator, terms))
}

/// `$let`.
pub(super) fn bind(call: Call<'_>) -> Result<Datum<'_>> {
    let body = call.arguments.len() - 1;
    call.argument_with(body, &evaluate_all(&call.arguments[..body], call.scope)?)
}

/// The order of two arguments. What is missing sorts as undefined does, just below null.
pub(super) fn order(call: Call) -> Result<Ordering> {
    let (left, right) = (call.argument(0)?, call.argument(1)?);
    call.compare(
        left.value().unwrap_or(Value::UNDEFINED),
        right.value().unwrap_or(Value::UNDEFINED),
    )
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
        // MongoDB has another code if every case was a constant, and so has been dropped.
        _ if branches.is_empty() => Err(call.fail(Code(40069), "has no branch that can be taken")),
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
    let (mut best, mut paid) = (Datum::NULL, Ok(()));
    for_each_operand(call, |value| {
        match best.non_null().map_or(Ok(wanted), |best| call.compare(value, best)) {
            Ok(order) if order == wanted && !is_null(value) => best = Datum::copy_of(Some(value)),
            Ok(_) => {}
            Err(exhausted) => paid = Err(exhausted),
        }
    })?;
    paid?;
    Ok(best)
}
