//! Arithmetic across BSON's four numeric types. A result takes the wider type of its operands, in
//! the order int, long, double, decimal.

mod decimal;
mod deviation;
mod percentile;
mod round;
mod sum;

pub(super) use deviation::{Deviation, Population};
pub(super) use percentile::{Ranks, Samples};
pub(super) use round::{Rounding, round};
pub(super) use sum::Sum;

use ebbdb_index::{Decimal, Number, Value};

/// Two operands, converted to the wider of their types.
enum Pair {
    Integers { a: i64, b: i64, both_ints: bool },
    Doubles(f64, f64),
    Decimals(Decimal, Decimal),
}

impl Pair {
    fn of(a: Number, b: Number) -> Self {
        if matches!(a, Number::Decimal(_)) || matches!(b, Number::Decimal(_)) {
            return Self::Decimals(to_decimal(a), to_decimal(b));
        }
        let both_ints = matches!((a, b), (Number::Int(_), Number::Int(_)));
        match (as_integer(a), as_integer(b)) {
            (Some(a), Some(b)) => Self::Integers { a, b, both_ints },
            _ => Self::Doubles(to_double(a), to_double(b)),
        }
    }
}

/// An operation on two numbers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Operation {
    Add,
    Subtract,
    Multiply,
    Remainder,
}

impl Operation {
    /// The result, or `None` if integers overflow a long or are divided by zero.
    pub fn checked(self, a: Number, b: Number) -> Option<Number> {
        Some(match Pair::of(a, b) {
            Pair::Integers { a, b, both_ints } => integer(self.on_integers(a, b)?, both_ints),
            Pair::Doubles(a, b) => Number::Double(self.on_doubles(a, b)),
            Pair::Decimals(a, b) => from_decimal(self.on_decimals(a, b)),
        })
    }

    /// The result, as a double if integers overflow a long.
    pub fn widening(self, a: Number, b: Number) -> Number {
        self.checked(a, b)
            .unwrap_or_else(|| Number::Double(self.on_doubles(to_double(a), to_double(b))))
    }

    fn on_integers(self, a: i64, b: i64) -> Option<i64> {
        match self {
            Self::Add => a.checked_add(b),
            Self::Subtract => a.checked_sub(b),
            Self::Multiply => a.checked_mul(b),
            Self::Remainder => (b != 0).then(|| a.wrapping_rem(b)),
        }
    }

    fn on_doubles(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Remainder => a % b,
        }
    }

    fn on_decimals(self, a: Decimal, b: Decimal) -> Decimal {
        match self {
            Self::Add => decimal::add(a, b),
            Self::Subtract => decimal::add(a, decimal::with_sign(b, |negative| !negative)),
            Self::Multiply => decimal::multiply(a, b),
            Self::Remainder => decimal::remainder(a, b),
        }
    }
}

/// A quotient is a double, unless an operand is a decimal.
pub(super) fn divide(a: Number, b: Number) -> Number {
    match Pair::of(a, b) {
        Pair::Decimals(a, b) => from_decimal(decimal::divide(a, b)),
        _ => Number::Double(to_double(a) / to_double(b)),
    }
}

/// `None` for the least long, whose opposite is no long.
pub(super) fn absolute(number: Number) -> Option<Number> {
    Some(match number {
        Number::Int(int) => integer(i64::from(int).abs(), true),
        Number::Long(long) => Number::Long(long.checked_abs()?),
        Number::Double(double) => Number::Double(double.abs()),
        Number::Decimal(value) => from_decimal(decimal::with_sign(value.into(), |_| false)),
    })
}

pub(super) fn is_zero(number: Number) -> bool {
    match number {
        Number::Decimal(value) => matches!(value.into(), Decimal::Finite { coefficient: 0, .. }),
        _ => to_double(number) == 0.0,
    }
}

pub(super) fn is_nan(value: Value) -> bool {
    match value.as_number() {
        Some(Number::Double(double)) => double.is_nan(),
        Some(Number::Decimal(value)) => matches!(value.into(), Decimal::NaN),
        _ => false,
    }
}

/// The value of an int or a long.
pub(super) fn as_integer(number: Number) -> Option<i64> {
    match number {
        Number::Int(int) => Some(int.into()),
        Number::Long(long) => Some(long),
        Number::Double(_) | Number::Decimal(_) => None,
    }
}

/// The number without its fraction, if that fits a long.
pub(super) fn truncate(number: Number) -> Option<i64> {
    match number {
        Number::Double(double) => {
            (i64::MIN as f64..i64::MAX as f64).contains(&double).then_some(double as i64)
        }
        Number::Decimal(value) => decimal::truncate(value.into()),
        _ => as_integer(number),
    }
}

/// The number as a long, if that loses nothing.
pub(super) fn exact_integer(number: Number) -> Option<i64> {
    truncate(number).filter(|&whole| Number::Long(whole).compare(number).is_eq())
}

pub(super) fn to_double(number: Number) -> f64 {
    match number {
        Number::Int(int) => int.into(),
        Number::Long(long) => long as f64,
        Number::Double(double) => double,
        Number::Decimal(value) => value.to_string().parse().unwrap_or(f64::NAN),
    }
}

/// `None` for a decimal that is too large or too small to be a double.
pub(super) fn to_double_in_range(number: Number) -> Option<f64> {
    let double = to_double(number);
    let vanished_or_overflowed =
        (double == 0.0 || double.is_infinite()) && Number::Double(double).compare(number).is_ne();
    (!vanished_or_overflowed).then_some(double)
}

/// An int if that is wanted and the value fits one, or else a long.
pub(super) fn integer(value: i64, prefer_int: bool) -> Number {
    i32::try_from(value).ok().filter(|_| prefer_int).map_or(Number::Long(value), Number::Int)
}

pub(super) fn to_decimal(number: Number) -> Decimal {
    match number {
        Number::Int(int) => decimal::from_integer(int.into()),
        Number::Long(long) => decimal::from_integer(long.into()),
        Number::Double(double) => decimal::from_double(double, decimal::DOUBLE_DIGITS),
        Number::Decimal(value) => value.into(),
    }
}

fn from_decimal(value: Decimal) -> Number {
    Number::Decimal(value.into())
}

/// The number's first 34 digits. `None` if the text is no number, or one that overflows or vanishes.
pub(super) fn parse_decimal(text: &str) -> Option<Number> {
    decimal::parse(text).map(from_decimal)
}
