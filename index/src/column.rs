//! A list of numbers that is read in place, each in as few bytes as the largest needs.

use crate::{Checked, Damage};

/// Where a column lies. Its number at `n` is `base + step * n`, plus the `width` bytes stored for it.
///
/// So numbers that are all equal, or that count up from zero, take no bytes at all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Column {
    base: u64,
    at: u32,
    len: u32,
    width: u8,
    step: u8,
}

impl Column {
    /// The length of [`Column::description`].
    pub const DESCRIPTION_BYTES: usize = 18;

    /// Appends a column of `numbers` to `out`, which stays below 4 GiB.
    pub fn write(numbers: impl Iterator<Item = u64> + Clone, out: &mut Vec<u8>) -> Self {
        let (mut len, mut least, mut most, mut counts_up) = (0, u64::MAX, 0, true);
        for number in numbers.clone() {
            counts_up &= number == len;
            (len, least, most) = (len + 1, least.min(number), most.max(number));
        }
        assert!(out.len() as u64 + 8 * len <= u32::MAX.into(), "the caller limits the size");
        let column = Self { at: out.len() as u32, len: len as u32, ..Self::default() };
        if counts_up {
            return Self { step: 1, ..column };
        }
        let width = (most - least).checked_ilog2().map_or(0, |bit| bit as usize / 8 + 1);
        out.reserve(width * len as usize + 8);
        for number in numbers {
            // Appending all eight bytes takes one instruction.
            out.extend_from_slice(&(number - least).to_le_bytes());
            out.truncate(out.len() - (8 - width));
        }
        Self { base: least, width: width as u8, ..column }
    }

    /// A column of `len` plain `u32`s that lie at `at`.
    pub fn of_u32s(at: u32, len: u32) -> Self {
        Self { at, len, width: 4, ..Self::default() }
    }

    /// How many numbers it has.
    #[inline]
    pub fn len(&self) -> usize {
        self.len as usize
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The number at `n`.
    #[inline(always)]
    pub fn get(&self, bytes: Checked<'_>, n: usize) -> Result<u64, Damage> {
        if n >= self.len() {
            return Err(bytes.damage(self.at as usize));
        }
        let width = usize::from(self.width);
        let stored = match width {
            0 => n as u64 * u64::from(self.step),
            _ => match *bytes.get(self.at as usize + n * width, width)? {
                [a, b] => u16::from_le_bytes([a, b]).into(),
                [a, b, c] => u32::from_le_bytes([a, b, c, 0]).into(),
                [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
                ref other => other.iter().rfold(0, |high, &byte| high << 8 | u64::from(byte)),
            },
        };
        Ok(self.base.wrapping_add(stored))
    }

    /// The bytes that [`Column::from_description`] needs.
    pub fn description(&self) -> [u8; Self::DESCRIPTION_BYTES] {
        let mut bytes = [0; Self::DESCRIPTION_BYTES];
        bytes[..8].copy_from_slice(&self.base.to_le_bytes());
        bytes[8..12].copy_from_slice(&self.at.to_le_bytes());
        bytes[12..16].copy_from_slice(&self.len.to_le_bytes());
        (bytes[16], bytes[17]) = (self.width, self.step);
        bytes
    }

    /// The column that was described so, unless the description is impossible.
    pub fn from_description(bytes: [u8; Self::DESCRIPTION_BYTES]) -> Option<Self> {
        let (base, rest) = bytes.split_first_chunk()?;
        let (at, rest) = rest.split_first_chunk()?;
        let (len, &[width @ 0..=8, step @ 0..=1]) = rest.split_first_chunk()? else { return None };
        let (at, len) = (u32::from_le_bytes(*at), u32::from_le_bytes(*len));
        Some(Self { base: u64::from_le_bytes(*base), at, len, width, step })
    }
}
