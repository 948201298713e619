//! Arithmetic on numbers and dates. A null or missing operand makes the result null.

use super::call::{Call, or_return_null};
use crate::query::number::{self, Operation, Rounding};
use crate::query::value::Datum;
use crate::{Code, Result};
use bson::DateTime;
use ebbdb_index::{Number, Value};

pub(super) const NOT_A_NUMBER: Code = Code(28765);

pub(super) fn add(call: Call<'_>) -> Result<Datum<'_>> {
    let mut total = Number::Int(0);
    let mut date = None;
    for operand in call.each() {
        let operand = operand?;
        let value = or_return_null!(operand);
        match (value.as_date(), date) {
            (Some(_), Some(_)) => return Err(call.fail(Code(16612), "takes at most one date")),
            (Some(millis), None) => date = Some(move_date(call, millis, Operation::Add, total)?),
            (None, Some(millis)) => {
                let span = call.number(value, Code::TYPE_MISMATCH)?;
                date = Some(move_date(call, millis, Operation::Add, span)?);
            }
            (None, None) => {
                total = Operation::Add.widening(total, call.number(value, Code::TYPE_MISMATCH)?);
            }
        }
    }
    Ok(date.map_or_else(|| Datum::new(total), |millis| Datum::new(DateTime::from_millis(millis))))
}

pub(super) fn subtract(call: Call<'_>) -> Result<Datum<'_>> {
    let (left, right) = (call.argument(0)?, call.argument(1)?);
    let (left, right) = (or_return_null!(left), or_return_null!(right));
    let number = |value| call.number(value, Code::TYPE_MISMATCH);
    Ok(match (left.as_date(), right.as_date()) {
        (Some(later), Some(earlier)) => Datum::new(later.wrapping_sub(earlier)),
        (Some(millis), None) => {
            let moved = move_date(call, millis, Operation::Subtract, number(right)?)?;
            Datum::new(DateTime::from_millis(moved))
        }
        (None, _) => Datum::new(Operation::Subtract.widening(number(left)?, number(right)?)),
    })
}

fn move_date(call: Call, millis: i64, operation: Operation, span: Number) -> Result<i64> {
    let whole_span = match span {
        // Half a millisecond goes away from zero for a double, and to even for a decimal.
        Number::Double(span) => Some(Number::Double(span.round())),
        span => number::round(span, 0, Rounding::Nearest),
    };
    whole_span
        .and_then(number::truncate)
        .and_then(|span| operation.checked(Number::Long(millis), Number::Long(span)))
        .and_then(number::as_integer)
        .ok_or_else(|| call.fail(Code::OVERFLOW, "gives a date that is out of range"))
}

pub(super) fn multiply(call: Call<'_>) -> Result<Datum<'_>> {
    let (mut product, mut in_doubles) = (Number::Int(1), 1.0);
    for operand in call.each() {
        let operand = operand?;
        let factor = call.number(or_return_null!(operand), Code::TYPE_MISMATCH)?;
        product = Operation::Multiply.widening(product, factor);
        // A product that becomes a double is what doubles would have given from the start.
        if !matches!(product, Number::Decimal(_)) {
            in_doubles *= number::to_double(factor);
        }
        if let Number::Double(product) = &mut product {
            *product = in_doubles;
        }
    }
    Ok(Datum::new(product))
}

pub(super) fn divide(call: Call<'_>) -> Result<Datum<'_>> {
    division(call, Code::TYPE_MISMATCH, [Code::BAD_VALUE; 2], number::divide)
}

pub(super) fn remainder(call: Call<'_>) -> Result<Datum<'_>> {
    division(call, Code(16611), [Code(16610), Code(5733415)], |a, b| {
        Operation::Remainder.widening(a, b)
    })
}

/// `by_zero` has a second code for decimals.
fn division(
    call: Call<'_>,
    not_number: Code,
    by_zero: [Code; 2],
    operate: fn(Number, Number) -> Number,
) -> Result<Datum<'_>> {
    let (left, right) = (call.argument(0)?, call.argument(1)?);
    let (left, right) = (or_return_null!(left), or_return_null!(right));
    let (dividend, divisor) = (call.number(left, not_number)?, call.number(right, not_number)?);
    if number::is_zero(divisor) {
        let is_decimal = |number| matches!(number, Number::Decimal(_));
        let code = by_zero[usize::from(is_decimal(dividend) || is_decimal(divisor))];
        return Err(call.fail(code, "cannot divide by zero"));
    }
    Ok(Datum::new(operate(dividend, divisor)))
}

pub(super) fn abs(call: Call<'_>) -> Result<Datum<'_>> {
    let operand = call.argument(0)?;
    let absolute = number::absolute(call.number(or_return_null!(operand), NOT_A_NUMBER)?);
    absolute.map(Datum::new).ok_or_else(|| call.fail(Code(28680), "overflows a long"))
}

pub(super) fn to_whole(call: Call<'_>, rounding: Rounding) -> Result<Datum<'_>> {
    let operand = call.argument(0)?;
    rounded(call, call.number(or_return_null!(operand), NOT_A_NUMBER)?, 0, rounding)
}

pub(super) fn to_place(call: Call<'_>, rounding: Rounding) -> Result<Datum<'_>> {
    let operand = call.argument(0)?;
    let number = call.number(or_return_null!(operand), Code(51081))?;
    if call.arguments.len() == 1 {
        return rounded(call, number, 0, rounding);
    }
    let place = call.argument(1)?;
    let place = or_return_null!(place);
    call.truncated(call.number(place, Code(16004))?)?;
    match call.int(place, Code(16004), Code(51082))? {
        places @ -20..=100 => rounded(call, number, places, rounding),
        _ => Err(call.fail(Code(51083), "needs a place from -20 to 100")),
    }
}

fn rounded(call: Call<'_>, number: Number, places: i32, rounding: Rounding) -> Result<Datum<'_>> {
    let rounded = number::round(number, places, rounding);
    rounded.map(Datum::new).ok_or_else(|| call.fail(Code(51080), "overflows a long"))
}

/// `$bitAnd`, `$bitOr` or `$bitXor`. `neutral` is the result for no operands.
pub(super) fn bitwise(
    call: Call<'_>,
    neutral: i64,
    combine: fn(i64, i64) -> i64,
) -> Result<Datum<'_>> {
    let (mut bits, mut all_ints) = (neutral, true);
    for operand in call.each() {
        let operand = operand?;
        let operand = or_return_null!(operand);
        bits = combine(bits, integer(call, operand)?);
        all_ints &= matches!(operand.as_number(), Some(Number::Int(_)));
    }
    Ok(Datum::new(number::integer(bits, all_ints)))
}

pub(super) fn bit_not(call: Call<'_>) -> Result<Datum<'_>> {
    let operand = call.argument(0)?;
    let operand = or_return_null!(operand);
    let is_int = matches!(call.number(operand, NOT_A_NUMBER)?, Number::Int(_));
    Ok(Datum::new(number::integer(!integer(call, operand)?, is_int)))
}

fn integer(call: Call, operand: Value) -> Result<i64> {
    let integer = operand.as_number().and_then(number::as_integer);
    integer.ok_or_else(|| call.wrong_type(Code::TYPE_MISMATCH, "an int or a long", Some(operand)))
}
