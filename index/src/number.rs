//! BSON's four numeric types, and the one exact form through which they are ordered.

use crate::decimal::{DIGITS, Decimal, digit_count};
use bson::Decimal128;
use std::cmp::{Ordering, Reverse};

/// A BSON number. `==` tells the types apart; [`Number::compare`] does not.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    /// A 32-bit integer.
    Int(i32),
    /// A 64-bit integer.
    Long(i64),
    /// A binary floating-point number.
    Double(f64),
    /// A decimal floating-point number.
    Decimal(Decimal128),
}

impl Number {
    /// Orders by exact value, whatever the types. NaN is lowest and equals itself; -0 equals 0.
    #[inline]
    pub fn compare(self, other: Self) -> Ordering {
        let plain = match (self, other) {
            (Self::Int(a), Self::Int(b)) => Some(a.cmp(&b)),
            (Self::Long(a), Self::Long(b)) => Some(a.cmp(&b)),
            (Self::Int(a), Self::Long(b)) => Some(i64::from(a).cmp(&b)),
            (Self::Long(a), Self::Int(b)) => Some(a.cmp(&b.into())),
            (Self::Double(a), Self::Double(b)) => a.partial_cmp(&b),
            (Self::Double(a), Self::Int(b)) => a.partial_cmp(&b.into()),
            (Self::Int(a), Self::Double(b)) => f64::from(a).partial_cmp(&b),
            _ => None,
        };
        plain.unwrap_or_else(|| Exact::from(self).cmp(&other.into()))
    }
}

/// A number in a form that depends on its value alone. The derived order is the numeric one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Exact {
    NaN,
    Negative(Reverse<Magnitude>),
    Zero,
    Positive(Magnitude),
}

/// A size above zero: a binary value, and for a decimal that binary cannot express, its digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Magnitude {
    /// The size itself, or the nearest below it.
    pub floor: Binary,
    /// Present when the size is above `floor`. Orders the decimals that share a floor.
    pub digits: Option<Digits>,
}

/// Every integer and double is exactly one of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Binary {
    /// Below 1, as the bits of a double.
    Small(u64),
    /// From 1 to below 2^63, with the fraction in units of 2^-[`FRACTION_BITS`].
    Middle { whole: u64, fraction: u64 },
    /// From 2^63 to infinity, as the bits of a double.
    Large(u64),
}

/// A decimal in scientific notation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Digits {
    /// The power of ten of the first digit.
    pub exponent: i16,
    /// Exactly 34 digits.
    pub significand: u128,
}

/// Enough for any double of 1 or more, whose fraction has at most 52 bits.
const FRACTION_BITS: u32 = 55;
const MIDDLE_LIMIT: u64 = 1 << 63;

impl From<Number> for Exact {
    #[inline]
    fn from(number: Number) -> Self {
        match number {
            Number::Int(n) => Self::of_integer(n.into()),
            Number::Long(n) => Self::of_integer(n),
            Number::Double(n) => Self::of_double(n),
            Number::Decimal(n) => Self::of_decimal(n.into()),
        }
    }
}

impl Exact {
    #[inline]
    fn signed(negative: bool, floor: Binary, digits: Option<Digits>) -> Self {
        let magnitude = Magnitude { floor, digits };
        if negative { Self::Negative(Reverse(magnitude)) } else { Self::Positive(magnitude) }
    }

    #[inline]
    fn of_integer(n: i64) -> Self {
        match n.unsigned_abs() {
            0 => Self::Zero,
            MIDDLE_LIMIT => Self::of_double(n as f64),
            whole => Self::signed(n < 0, Binary::Middle { whole, fraction: 0 }, None),
        }
    }

    fn of_double(n: f64) -> Self {
        if n.is_nan() {
            Self::NaN
        } else if n == 0.0 {
            Self::Zero
        } else {
            Self::signed(n < 0.0, Binary::of_double(n.abs()), None)
        }
    }

    fn of_decimal(decimal: Decimal) -> Self {
        match decimal {
            Decimal::NaN => Self::NaN,
            Decimal::Infinite { negative } => {
                Self::signed(negative, Binary::of_double(f64::INFINITY), None)
            }
            Decimal::Finite { coefficient: 0, .. } => Self::Zero,
            Decimal::Finite { negative, coefficient, exponent } => {
                let digits = Digits::new(coefficient, exponent);
                let (floor, is_exact) =
                    digits.middle_floor().unwrap_or_else(|| digits.double_floor());
                Self::signed(negative, floor, (!is_exact).then_some(digits))
            }
        }
    }
}

impl Binary {
    fn of_double(size: f64) -> Self {
        if size < 1.0 {
            Self::Small(size.to_bits())
        } else if size < MIDDLE_LIMIT as f64 {
            let whole = size as u64;
            let fraction = (size - whole as f64) * (1u64 << FRACTION_BITS) as f64;
            Self::Middle { whole, fraction: fraction as u64 }
        } else {
            Self::Large(size.to_bits())
        }
    }
}

impl Digits {
    fn new(coefficient: u128, exponent: i32) -> Self {
        let count = digit_count(coefficient);
        Self {
            exponent: (exponent + count as i32 - 1) as i16,
            significand: coefficient * 10u128.pow(DIGITS - count),
        }
    }

    /// The floor and whether it is exact, if the number is in the middle range.
    fn middle_floor(self) -> Option<(Binary, bool)> {
        let fraction_digits = (DIGITS - 1).checked_sub(self.exponent.try_into().ok()?)?;
        let one = 10u128.pow(fraction_digits);
        let whole = u64::try_from(self.significand / one).ok().filter(|&n| n < MIDDLE_LIMIT)?;
        // Long division, a few bits at a time: `one` has up to 110 bits, and the shift must fit.
        const STEP: u32 = 11;
        let (mut fraction, mut rest) = (0, self.significand % one);
        for _ in 0..FRACTION_BITS / STEP {
            fraction = fraction << STEP | ((rest << STEP) / one) as u64;
            rest = (rest << STEP) % one;
        }
        Some((Binary::Middle { whole, fraction }, rest == 0))
    }

    /// The floor among doubles and whether it is exact. The standard library's conversions to and
    /// from text are exact, and do the long arithmetic.
    fn double_floor(self) -> (Binary, bool) {
        let text = format!("{}e{}", self.significand, self.exponent - (DIGITS as i16 - 1));
        let nearest = text.parse().unwrap_or(f64::MAX).min(f64::MAX);
        let order = self.compare_with_double(nearest);
        let floor = if order.is_lt() { nearest.next_down() } else { nearest };
        (Binary::of_double(floor), order.is_eq())
    }

    fn compare_with_double(self, double: f64) -> Ordering {
        if double == 0.0 {
            return Ordering::Greater;
        }
        // No double has more than 767 significant digits.
        let text = format!("{double:.766e}").replace('.', "");
        let (digits, exponent) = text.split_once('e').unwrap_or_default();
        let (first, rest) = digits.split_at(DIGITS as usize);
        let cut = Self {
            exponent: exponent.parse().unwrap_or_default(),
            significand: first.parse().unwrap_or_default(),
        };
        (self, false).cmp(&(cut, rest.bytes().any(|digit| digit != b'0')))
    }
}
