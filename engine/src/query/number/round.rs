//! Rounding to a decimal place.

use super::{decimal, from_decimal, integer, to_decimal, to_double};
use ebbdb_index::Number;

/// Which way a number goes when it loses digits.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::query) enum Rounding {
    /// Ties go to the even digit.
    Nearest,
    TowardZero,
    Down,
    Up,
}

/// The number, in its own type, with `places` digits after the point; negative places round to
/// tens, hundreds and so on. `None` if an integer overflows a long.
pub(in crate::query) fn round(number: Number, places: i32, rounding: Rounding) -> Option<Number> {
    let quantize = |value| decimal::quantize(value, -places, rounding).unwrap_or(value);
    Some(match number {
        Number::Int(_) | Number::Long(_) if places >= 0 => number,
        Number::Int(_) | Number::Long(_) => {
            let rounded = decimal::truncate(quantize(to_decimal(number)))?;
            integer(rounded, matches!(number, Number::Int(_)))
        }
        Number::Double(double) if places == 0 => Number::Double(match rounding {
            Rounding::Nearest => double.round_ties_even(),
            Rounding::TowardZero => double.trunc(),
            Rounding::Down => double.floor(),
            Rounding::Up => double.ceil(),
        }),
        Number::Double(double) => {
            let rounded = quantize(decimal::from_double_exactly(double));
            Number::Double(to_double(from_decimal(rounded)))
        }
        Number::Decimal(value) => from_decimal(quantize(value.into())),
    })
}
