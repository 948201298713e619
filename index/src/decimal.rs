//! The parts of a `Decimal128`, which the `bson` crate keeps to itself.

use bson::Decimal128;

/// How many digits a `Decimal128` holds.
pub(crate) const DIGITS: u32 = 34;
const COEFFICIENT_LIMIT: u128 = 10u128.pow(DIGITS);
const COEFFICIENT_BITS: u32 = 113;
const MIN_EXPONENT: i64 = -6176;
const MAX_EXPONENT: i64 = 6111;
const EXPONENT_MASK: u128 = 0x3FFF;
const SIGN: u128 = 1 << 127;
const INFINITY: u128 = 0b11110 << 122;
const NAN: u128 = 0b11111 << 122;
/// Marks the layout for coefficients of 2^113 and more, which the standard reads as zero.
const OVERSIZED: u128 = 0b11 << 125;

/// A decimal number taken apart. `==` compares the parts, so 1.0 differs from 1.00.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decimal {
    /// Not a number.
    NaN,
    /// An infinity.
    Infinite {
        /// Whether it is the one below zero.
        negative: bool,
    },
    /// `coefficient` times ten to the power of `exponent`.
    Finite {
        /// The sign, which zero has too.
        negative: bool,
        /// The digits.
        coefficient: u128,
        /// The power of ten.
        exponent: i32,
    },
}

impl From<Decimal128> for Decimal {
    fn from(packed: Decimal128) -> Self {
        let bits = u128::from_le_bytes(packed.bytes());
        let negative = bits & SIGN != 0;
        let (biased, coefficient) = match bits & NAN {
            NAN => return Self::NaN,
            INFINITY => return Self::Infinite { negative },
            _ if bits & OVERSIZED == OVERSIZED => (bits >> (COEFFICIENT_BITS - 2), 0),
            _ => (bits >> COEFFICIENT_BITS, bits & ((1 << COEFFICIENT_BITS) - 1)),
        };
        Self::Finite {
            negative,
            coefficient: if coefficient < COEFFICIENT_LIMIT { coefficient } else { 0 },
            exponent: (biased & EXPONENT_MASK) as i32 + MIN_EXPONENT as i32,
        }
    }
}

/// Rounds half to even where the digits do not fit, and overflows to infinity.
impl From<Decimal> for Decimal128 {
    fn from(decimal: Decimal) -> Self {
        let (negative, magnitude) = match decimal {
            Decimal::NaN => (false, NAN),
            Decimal::Infinite { negative } => (negative, INFINITY),
            Decimal::Finite { negative, coefficient, exponent } => {
                (negative, pack(coefficient, exponent.into()))
            }
        };
        Self::from_bytes((magnitude | if negative { SIGN } else { 0 }).to_le_bytes())
    }
}

pub(crate) fn digit_count(coefficient: u128) -> u32 {
    coefficient.checked_ilog10().map_or(0, |log| log + 1)
}

fn pack(coefficient: u128, exponent: i64) -> u128 {
    let surplus = i64::from(digit_count(coefficient).saturating_sub(DIGITS));
    let dropped = surplus.max(MIN_EXPONENT - exponent);
    let (mut coefficient, mut exponent) = (drop_digits(coefficient, dropped), exponent + dropped);
    if coefficient == COEFFICIENT_LIMIT {
        (coefficient, exponent) = (coefficient / 10, exponent + 1);
    }
    if coefficient == 0 {
        exponent = exponent.min(MAX_EXPONENT);
    }
    while exponent > MAX_EXPONENT {
        (coefficient, exponent) = (coefficient * 10, exponent - 1);
        if coefficient >= COEFFICIENT_LIMIT {
            return INFINITY;
        }
    }
    ((exponent - MIN_EXPONENT) as u128) << COEFFICIENT_BITS | coefficient
}

fn drop_digits(coefficient: u128, count: i64) -> u128 {
    let Some(unit) = u32::try_from(count).ok().and_then(|count| 10u128.checked_pow(count)) else {
        return 0;
    };
    let (kept, lost) = (coefficient / unit, coefficient % unit);
    let rounds_up = lost > unit - lost || (lost == unit - lost && kept % 2 == 1);
    kept + u128::from(rounds_up)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn packed(coefficient: u128, exponent: i32) -> String {
        Decimal128::from(Decimal::Finite { negative: false, coefficient, exponent }).to_string()
    }

    #[test]
    fn parts_match_the_text_and_pack_to_the_same_bytes() {
        let finite =
            |negative, coefficient, exponent| Decimal::Finite { negative, coefficient, exponent };
        for (text, parts) in [
            ("1.50", finite(false, 150, -2)),
            ("-0", finite(true, 0, 0)),
            ("1E-6176", finite(false, 1, -6176)),
            ("9999999999999999999999999999999999E+6111", finite(false, 10u128.pow(34) - 1, 6111)),
            ("-Infinity", Decimal::Infinite { negative: true }),
            ("NaN", Decimal::NaN),
        ] {
            let number: Decimal128 = text.parse().unwrap();
            assert_eq!(Decimal::from(number), parts);
            assert_eq!(Decimal128::from(parts), number);
        }
    }

    #[test]
    fn an_oversized_coefficient_is_zero() {
        for bits in [COEFFICIENT_LIMIT, OVERSIZED | 7] {
            let parts = Decimal::from(Decimal128::from_bytes(bits.to_le_bytes()));
            assert_eq!(parts, Decimal::Finite { negative: false, coefficient: 0, exponent: -6176 });
        }
    }

    #[test]
    fn packing_rounds_half_to_even() {
        assert_eq!(packed(COEFFICIENT_LIMIT + 5, -34), "1.000000000000000000000000000000000");
        assert_eq!(packed(COEFFICIENT_LIMIT + 15, -34), "1.000000000000000000000000000000002");
        assert_eq!(packed(COEFFICIENT_LIMIT * 10 - 1, -35), "1.000000000000000000000000000000000");
        assert_eq!(packed(26, -6177), "3E-6176");
    }

    #[test]
    fn packing_keeps_the_exponent_in_range() {
        assert_eq!(packed(1, 6113), "1.00E+6113");
        assert_eq!(packed(1, 6145), "Infinity");
        assert_eq!(packed(0, i32::MAX), "0E+6111");
        assert_eq!(packed(u128::MAX, i32::MIN), "0E-6176");
    }
}
