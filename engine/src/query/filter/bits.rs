//! `$bitsAllSet`, `$bitsAllClear`, `$bitsAnySet` and `$bitsAnyClear`.

use crate::query::value::{bad_value, elements, whole_number, wrong_type};
use crate::{Code, Error, Result};
use ebbdb_index::Value;
use std::collections::BTreeMap;

/// A test of some bits of a whole number or of binary data.
#[derive(Clone, Debug)]
pub(crate) struct Bits {
    /// The 64-bit words of the mask that are not zero, each with its place.
    mask: Vec<(usize, u64)>,
    /// Whether the bits are to be ones.
    set: bool,
    /// Whether all of them must be so, or one is enough.
    all: bool,
}

impl Bits {
    pub(super) fn parse(operator: &str, operand: Value) -> Result<Self> {
        let mut mask = if let Some(bytes) = operand.as_binary() {
            (0..bytes.len().div_ceil(8)).map(|place| (place, word(bytes, place))).collect()
        } else if let Some(positions) = elements(operand) {
            mask_of_positions(operator, positions)?
        } else if operand.as_number().is_some() {
            let mask = whole_number(operand).and_then(|mask| u64::try_from(mask).ok());
            let message = || format!("the mask of {operator} must be a whole number from 0 up");
            vec![(0, mask.ok_or_else(|| Error::refused(Code::FAILED_TO_PARSE, message()))?)]
        } else {
            let wanted = "a number, binary data or an array of positions";
            return Err(wrong_type(Code::BAD_VALUE, operator, wanted, Some(operand)));
        };
        mask.retain(|&(_, bits)| bits != 0);
        Ok(Self { mask, set: operator.ends_with("Set"), all: operator.starts_with("$bitsAll") })
    }

    /// A number goes on with its sign for ever, and binary data with zeros.
    pub(super) fn accepts(&self, value: Value) -> bool {
        match (whole_number(value), value.as_binary()) {
            (Some(number), _) => {
                self.holds(|place| if place == 0 { number } else { number >> 63 }.cast_unsigned())
            }
            (_, Some(bytes)) => self.holds(|place| word(bytes, place)),
            _ => false,
        }
    }

    fn holds(&self, word_at: impl Fn(usize) -> u64) -> bool {
        let wanted = |place| if self.set { word_at(place) } else { !word_at(place) };
        if self.all {
            self.mask.iter().all(|&(place, bits)| wanted(place) & bits == bits)
        } else {
            self.mask.iter().any(|&(place, bits)| wanted(place) & bits != 0)
        }
    }
}

fn mask_of_positions<'a>(
    operator: &str,
    positions: impl Iterator<Item = Value<'a>>,
) -> Result<Vec<(usize, u64)>> {
    let mut words = BTreeMap::new();
    for position in positions {
        let Some(position @ 0..=0x7FFF_FFFF) = whole_number(position) else {
            let rule = "must be whole numbers from 0 to 2147483647";
            return Err(bad_value(format!("the positions of {operator} {rule}")));
        };
        *words.entry(position as usize / 64).or_default() |= 1 << (position % 64);
    }
    Ok(words.into_iter().collect())
}

fn word(bytes: &[u8], place: usize) -> u64 {
    let bytes = bytes.chunks(8).nth(place).unwrap_or_default();
    bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte))
}
