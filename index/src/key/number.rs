//! The keys of numbers.

use super::{Direction, Sink, tag};
use crate::number::{Binary, Exact, Magnitude};
use std::cmp::Reverse;

#[inline]
pub fn put(number: Exact, out: &mut impl Sink) {
    let start = out.len();
    out.push(tag::ZERO);
    match number {
        Exact::NaN => out[start] = tag::NAN,
        Exact::Zero => {}
        Exact::Positive(magnitude) => out[start] += put_magnitude(magnitude, out),
        Exact::Negative(Reverse(magnitude)) => {
            out[start] -= put_magnitude(magnitude, out);
            Direction::Descending.apply(&mut out[start + 1..]);
        }
    }
}

/// Writes the body, and returns the class that says how to read it.
#[inline]
fn put_magnitude(Magnitude { floor, digits }: Magnitude, out: &mut impl Sink) -> u8 {
    let (class, bits, len, fraction) = match floor {
        Binary::Small(bits) => (tag::SMALL_CLASS, bits, 8, None),
        Binary::Large(bits) => (tag::LARGE_CLASS, bits, 8, None),
        Binary::Middle { whole, fraction } => {
            let len = 8 - (whole << 1).leading_zeros() as u8 / 8;
            let fraction = (fraction != 0 || digits.is_some()).then_some(fraction);
            (tag::SMALL_CLASS + len, whole, len, fraction)
        }
    };
    put_flagged(bits, fraction.is_some() || digits.is_some(), len, out);
    if let Some(fraction) = fraction {
        put_flagged(fraction, digits.is_some(), 7, out);
    }
    if let Some(digits) = digits {
        out.extend_from_slice(&(digits.exponent ^ i16::MIN).to_be_bytes());
        out.extend_from_slice(&digits.significand.to_be_bytes()[1..]);
    }
    class
}

#[inline]
fn put_flagged(bits: u64, more_follows: bool, len: u8, out: &mut impl Sink) {
    let bytes = (bits << 1 | u64::from(more_follows)).to_be_bytes();
    out.extend_from_slice(&bytes[usize::from(8 - len)..]);
}
