//! Powers, logarithms and trigonometry. They work on doubles, and refuse decimals.

use super::Term;
use super::arithmetic::NOT_A_NUMBER;
use super::call::{Call, or_return_null};
use super::operators::Operator;
use super::parse::Parser;
use crate::query::value::{Datum, children, wrong_type};
use crate::query::{number, refused};
use crate::{Code, Error, Result};
use ebbdb_index::{Number, Value};

/// The numbers that a function takes, besides NaN.
pub(super) struct Domain {
    holds: fn(f64) -> bool,
    wanted: &'static str,
    code: i32,
}

pub(super) const UNIT: Domain =
    Domain { holds: |x| x.abs() <= 1.0, wanted: "a number from -1 to 1", code: 50989 };
pub(super) const FROM_ONE: Domain =
    Domain { holds: |x| x >= 1.0, wanted: "a number of 1 or more", code: 50989 };
pub(super) const FINITE: Domain =
    Domain { holds: f64::is_finite, wanted: "a finite number", code: 50989 };
pub(super) const SQRT: Domain =
    Domain { holds: |x| x >= 0.0, wanted: "a number of 0 or more", code: 28714 };
pub(super) const LN: Domain =
    Domain { holds: |x| x > 0.0, wanted: "a number above 0", code: 28766 };
pub(super) const LOG10: Domain = Domain { code: 28761, ..LN };
const LOG: Domain = Domain { code: 28758, ..LN };
const BASE: Domain =
    Domain { holds: |x| x > 0.0 && x != 1.0, wanted: "a base above 0, other than 1", code: 28759 };

impl Domain {
    fn check(&self, call: Call, x: f64) -> Result<f64> {
        if (self.holds)(x) || x.is_nan() {
            return Ok(x);
        }
        Err(call.fail(Code(self.code), format!("needs {}", self.wanted)))
    }
}

/// MongoDB's last digits for a decimal come from Intel's library, which does not round correctly.
fn double(call: Call, number: Number) -> Result<f64> {
    match number {
        Number::Decimal(_) => {
            Err(Error::unsupported(format!("{} of a decimal, unless through $toDouble", call.name)))
        }
        _ => Ok(number::to_double(number)),
    }
}

pub(super) fn apply(call: Call<'_>, function: fn(f64) -> f64) -> Result<Datum<'_>> {
    within(call, Domain { holds: |_| true, ..FINITE }, function)
}

pub(super) fn within(
    call: Call<'_>,
    domain: Domain,
    function: fn(f64) -> f64,
) -> Result<Datum<'_>> {
    let operand = call.argument(0)?;
    let x = double(call, call.number(or_return_null!(operand), NOT_A_NUMBER)?)?;
    Ok(Datum::new(function(domain.check(call, x)?)))
}

pub(super) fn atan2(call: Call<'_>) -> Result<Datum<'_>> {
    let y = call.argument(0)?;
    let y = call.number(or_return_null!(y), Code(51044))?;
    let x = call.argument(1)?;
    let x = call.number(or_return_null!(x), Code(51045))?;
    Ok(Datum::new(double(call, y)?.atan2(double(call, x)?)))
}

pub(super) fn log(call: Call<'_>) -> Result<Datum<'_>> {
    let (x, base) = (call.argument(0)?, call.argument(1)?);
    let (x, base) = (or_return_null!(x), or_return_null!(base));
    let (x, base) = (call.number(x, Code(28756))?, call.number(base, Code(28757))?);
    let (x, base) = (double(call, x)?, double(call, base)?);
    Ok(Datum::new(LOG.check(call, x)?.ln() / BASE.check(call, base)?.ln()))
}

/// A power of integers is an integer if it is whole and fits a long.
pub(super) fn power(call: Call<'_>) -> Result<Datum<'_>> {
    let (base, exponent) = (call.argument(0)?, call.argument(1)?);
    let (base, exponent) = (or_return_null!(base), or_return_null!(exponent));
    let (base, exponent) = (call.number(base, Code(28762))?, call.number(exponent, Code(28763))?);
    let (x, y) = (double(call, base)?, double(call, exponent)?);
    if x == 0.0 && y < 0.0 {
        return Err(call.fail(Code(28764), "cannot raise 0 to a negative power"));
    }
    let exact =
        number::as_integer(base).zip(number::as_integer(exponent)).and_then(|pair| match pair {
            (-1, exponent) if exponent % 2 == 0 => Some(1),
            (base @ (-1 | 1), _) | (base @ 0, 1..) => Some(base),
            (base, exponent) => base.checked_pow(exponent.try_into().ok()?),
        });
    let both_ints = matches!((base, exponent), (Number::Int(_), Number::Int(_)));
    Ok(Datum::new(
        exact.map_or_else(|| Number::Double(x.powf(y)), |exact| number::integer(exact, both_ints)),
    ))
}

pub(super) fn parse_random(
    _: &mut Parser,
    operator: &'static Operator,
    operand: Value,
) -> Result<Term> {
    match children(operand).map(Iterator::count) {
        Some(0) => Ok(Term::call(operator, Vec::new())),
        Some(_) => Err(refused(3040501, "$rand takes no arguments: write {$rand: {}}")),
        None => Err(wrong_type(Code(10065), operator.name, "{}", Some(operand))),
    }
}
