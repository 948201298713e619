//! IEEE 754 decimal128 arithmetic: the exact result, rounded to 34 digits with ties to even.
//!
//! A decimal keeps its trailing zeros (1.10 + 2 is 3.10), so each operation also picks the
//! exponent that the standard prefers.

use super::Rounding;
use bson::Decimal128;
use ebbdb_index::Decimal::{self, Finite, Infinite, NaN};
use num_bigint::BigUint;

const DIGITS: usize = 34;
/// The digits of a double that MongoDB keeps when it meets a decimal.
pub(super) const DOUBLE_DIGITS: usize = 15;
const MIN_EXPONENT: i32 = -6176;

/// A finite number of any precision.
struct Exact {
    negative: bool,
    coefficient: BigUint,
    exponent: i32,
}

impl Exact {
    fn of(value: Decimal) -> Option<Self> {
        let Finite { negative, coefficient, exponent } = value else { return None };
        Some(Self { negative, coefficient: coefficient.into(), exponent })
    }

    fn is_zero(&self) -> bool {
        self.coefficient == BigUint::ZERO
    }

    fn digits(&self) -> i32 {
        self.coefficient.to_string().len() as i32
    }

    /// The same number with another exponent, rounded if that drops digits.
    fn rescaled(self, exponent: i32, rounding: Rounding) -> Self {
        let scale = power_of_ten(self.exponent.abs_diff(exponent));
        if exponent <= self.exponent {
            return Self { coefficient: self.coefficient * scale, exponent, ..self };
        }
        let (kept, dropped) = (&self.coefficient / &scale, &self.coefficient % &scale);
        let away_from_zero = dropped != BigUint::ZERO
            && match rounding {
                Rounding::TowardZero => false,
                Rounding::Down => self.negative,
                Rounding::Up => !self.negative,
                Rounding::Nearest => (dropped * 2_u8 + u8::from(kept.bit(0))) > scale,
            };
        Self { coefficient: kept + u8::from(away_from_zero), exponent, ..self }
    }

    /// The nearest decimal128.
    fn fit(self) -> Decimal {
        // Cut down to what a u128 holds. A last digit of 1 stands for whatever that drops, so that
        // the real rounding cannot mistake it for a tie.
        let excess = (self.digits() - DIGITS as i32 - 2).max(0);
        let scale = power_of_ten(excess as u32);
        let Ok(mut coefficient) = u128::try_from(&self.coefficient / &scale) else { return NaN };
        let mut exponent = self.exponent + excess;
        if self.coefficient % scale != BigUint::ZERO {
            (coefficient, exponent) = (coefficient * 10 + 1, exponent - 1);
        }
        Decimal128::from(Finite { negative: self.negative, coefficient, exponent }).into()
    }
}

fn power_of_ten(exponent: u32) -> BigUint {
    BigUint::from(10_u8).pow(exponent)
}

fn aligned(a: Decimal, b: Decimal) -> Option<(Exact, Exact)> {
    let (a, b) = (Exact::of(a)?, Exact::of(b)?);
    let exponent = a.exponent.min(b.exponent);
    Some((a.rescaled(exponent, Rounding::Nearest), b.rescaled(exponent, Rounding::Nearest)))
}

fn is_negative(value: Decimal) -> bool {
    matches!(value, Finite { negative: true, .. } | Infinite { negative: true })
}

pub(super) fn with_sign(mut value: Decimal, negative_from: fn(bool) -> bool) -> Decimal {
    if let Finite { negative, .. } | Infinite { negative } = &mut value {
        *negative = negative_from(*negative);
    }
    value
}

pub(super) fn from_integer(value: i128) -> Decimal {
    Exact { negative: value < 0, coefficient: value.unsigned_abs().into(), exponent: 0 }.fit()
}

/// The double, rounded or padded to exactly `digits` digits.
pub(super) fn from_double(value: f64, digits: usize) -> Decimal {
    let negative = value.is_sign_negative();
    if value.is_infinite() {
        return Infinite { negative };
    }
    if value == 0.0 {
        return Finite { negative, coefficient: 0, exponent: 0 };
    }
    let places = digits - 1;
    let parse = |text: String| {
        let (coefficient, exponent) = text.split_once('e')?;
        let coefficient = coefficient.replace('.', "").parse().ok()?;
        let exponent = exponent.parse::<i32>().ok()? - places as i32;
        Some(Finite { negative, coefficient, exponent })
    };
    parse(format!("{:.places$e}", value.abs())).unwrap_or(NaN)
}

/// The double with all the digits that a decimal can hold, less the zeros that end its fraction.
pub(super) fn from_double_exactly(value: f64) -> Decimal {
    let mut decimal = from_double(value, DIGITS);
    while let Finite { coefficient, exponent: exponent @ ..0, .. } = &mut decimal
        && coefficient.is_multiple_of(10)
    {
        *coefficient /= 10;
        *exponent += 1;
    }
    decimal
}

pub(super) fn add(a: Decimal, b: Decimal) -> Decimal {
    let Some((a, b)) = aligned(a, b) else {
        return match (a, b) {
            (Infinite { negative }, Infinite { negative: other }) if negative != other => NaN,
            (NaN, _) | (_, NaN) => NaN,
            (Finite { .. }, infinite) | (infinite, _) => infinite,
        };
    };
    if a.negative == b.negative {
        return Exact { coefficient: a.coefficient + b.coefficient, ..a }.fit();
    }
    let (large, small) = if a.coefficient >= b.coefficient { (a, b) } else { (b, a) };
    let negative = large.negative && large.coefficient != small.coefficient;
    Exact { negative, coefficient: large.coefficient - small.coefficient, ..large }.fit()
}

pub(super) fn multiply(a: Decimal, b: Decimal) -> Decimal {
    let negative = is_negative(a) != is_negative(b);
    if let (Some(a), Some(b)) = (Exact::of(a), Exact::of(b)) {
        let exponent = a.exponent + b.exponent;
        return Exact { negative, coefficient: a.coefficient * b.coefficient, exponent }.fit();
    }
    let spoils_infinity = |factor| matches!(factor, NaN | Finite { coefficient: 0, .. });
    if spoils_infinity(a) || spoils_infinity(b) { NaN } else { Infinite { negative } }
}

pub(super) fn divide(a: Decimal, b: Decimal) -> Decimal {
    let negative = is_negative(a) != is_negative(b);
    let (Some(dividend), Some(divisor)) = (Exact::of(a), Exact::of(b).filter(|b| !b.is_zero()))
    else {
        return match (a, b) {
            (Finite { .. }, Infinite { .. }) => {
                Finite { negative, coefficient: 0, exponent: MIN_EXPONENT }
            }
            (Infinite { .. } | Finite { coefficient: 1.., .. }, Finite { .. }) => {
                Infinite { negative }
            }
            _ => NaN,
        };
    };
    let preferred = dividend.exponent - divisor.exponent;
    let extra_digits = 2 * DIGITS as u32 + 2;
    let scaled = dividend.coefficient * power_of_ten(extra_digits);
    let mut coefficient = &scaled / &divisor.coefficient;
    let mut exponent = preferred - extra_digits as i32;
    if scaled % divisor.coefficient == BigUint::ZERO {
        while exponent < preferred && &coefficient % 10_u8 == BigUint::ZERO {
            coefficient /= 10_u8;
            exponent += 1;
        }
    } else {
        // One more digit stands for the remainder, so that it cannot be taken for a tie.
        coefficient = coefficient * 10_u8 + 1_u8;
        exponent -= 1;
    }
    Exact { negative, coefficient, exponent }.fit()
}

pub(super) fn remainder(a: Decimal, b: Decimal) -> Decimal {
    match aligned(a, b) {
        Some((a, b)) if !b.is_zero() => {
            Exact { coefficient: a.coefficient % b.coefficient, ..a }.fit()
        }
        _ if matches!((a, b), (Finite { .. }, Infinite { .. })) => a,
        _ => NaN,
    }
}

/// The number with exactly this exponent, or `None` if that takes more than 34 digits.
pub(super) fn quantize(value: Decimal, exponent: i32, rounding: Rounding) -> Option<Decimal> {
    let Some(exact) = Exact::of(value) else { return Some(value) };
    let rescaled = exact.rescaled(exponent, rounding);
    (rescaled.digits() <= DIGITS as i32).then(|| rescaled.fit())
}

pub(super) fn truncate(value: Decimal) -> Option<i64> {
    let whole = Exact::of(value)?.rescaled(0, Rounding::TowardZero);
    let magnitude = i128::try_from(&whole.coefficient).ok()?;
    i64::try_from(if whole.negative { -magnitude } else { magnitude }).ok()
}

pub(super) fn parse(text: &str) -> Option<Decimal> {
    let negative = text.starts_with('-');
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text).to_ascii_lowercase();
    let (digits, exponent) = match unsigned.as_str() {
        "inf" | "infinity" => return Some(Infinite { negative }),
        "nan" => return Some(NaN),
        number => number.split_once('e').unwrap_or((number, "0")),
    };
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let digits = [whole, fraction].concat();
    if digits.is_empty() || !digits.bytes().all(|digit| digit.is_ascii_digit()) {
        return None;
    }
    let digits = digits.trim_start_matches('0');
    let (kept, dropped) = digits.split_at(digits.len().min(DIGITS));
    let coefficient = kept.parse().unwrap_or(0);
    let exponent =
        exponent.parse::<i32>().ok()?.checked_add(dropped.len() as i32 - fraction.len() as i32)?;
    match Decimal128::from(Finite { negative, coefficient, exponent }).into() {
        Infinite { .. } => None,
        Finite { coefficient: 0, .. } if coefficient > 0 => None,
        decimal => Some(decimal),
    }
}
