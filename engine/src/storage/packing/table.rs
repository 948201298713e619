//! A group's shared values.
//!
//! ```text
//! tag | CRC of the next two | count u16 | where each value ends, u16 | the values
//! ```

use super::TABLE;
use crate::storage::files::{Decoder, Encoder};
use std::ops::Range;

/// All values of a table together take no more.
pub(super) const MAX_VALUE_BYTES: usize = u16::MAX as usize;
/// The tag and the CRC.
const SUM_END: usize = 5;

#[derive(Clone, Copy, Default)]
pub struct Table<'a> {
    ends: &'a [[u8; 2]],
    /// The bytes from the first value on, to the end of all records.
    values: &'a [u8],
}

impl<'a> Table<'a> {
    pub(super) fn write<'v>(values: impl Iterator<Item = &'v [u8]> + Clone, out: &mut Vec<u8>) {
        let start = out.len();
        out.u8(TABLE);
        out.u32(0);
        out.bytes(&(values.clone().count() as u16).to_le_bytes());
        let mut end = 0;
        for value in values.clone() {
            end += value.len() as u16;
            out.bytes(&end.to_le_bytes());
        }
        let sum = crc32fast::hash(&out[start + SUM_END..]);
        out[start + 1..start + SUM_END].copy_from_slice(&sum.to_le_bytes());
        values.for_each(|value| out.bytes(value));
    }

    /// The table that `bytes` begin with, for a reader whose own checksum shows any damage.
    #[inline]
    pub(super) fn unchecked(bytes: &'a [u8]) -> Option<Self> {
        let mut from = Decoder(bytes.get(SUM_END..)?);
        let count = usize::from(u16::from_le_bytes(from.array()?));
        Some(Self { ends: from.take(2 * count)?.as_chunks().0, values: from.0 })
    }

    /// The table that `bytes` begin with, if all but its values is intact.
    pub fn checked(bytes: &'a [u8]) -> Option<Self> {
        let table = Self::unchecked(bytes.first().filter(|&&tag| tag == TABLE).and(Some(bytes))?)?;
        let sum = crc32fast::hash(&bytes[SUM_END..table.first_value()]);
        let is_sound = || table.ends.is_sorted_by_key(|end| u16::from_le_bytes(*end));
        (bytes[1..SUM_END] == sum.to_le_bytes() && is_sound() && table.byte_len() <= bytes.len())
            .then_some(table)
    }

    pub fn count(&self) -> usize {
        self.ends.len()
    }

    pub fn byte_len(&self) -> usize {
        self.first_value() + self.count().checked_sub(1).map_or(0, |last| self.end(last))
    }

    /// Where the value `number` lies, counted from the table's first byte.
    pub fn place_of(&self, number: usize) -> Range<usize> {
        let Range { start, end } = self.among_values(number);
        self.first_value() + start..self.first_value() + end
    }

    /// The bytes from the value `number` on, and its length.
    #[inline(always)]
    pub(super) fn value(&self, number: usize) -> Option<(&'a [u8], usize)> {
        self.ends.get(number)?;
        let Range { start, end } = self.among_values(number);
        Some((self.values.get(start..)?, end.checked_sub(start)?))
    }

    #[inline(always)]
    fn among_values(&self, number: usize) -> Range<usize> {
        number.checked_sub(1).map_or(0, |before| self.end(before))..self.end(number)
    }

    #[inline(always)]
    fn end(&self, number: usize) -> usize {
        u16::from_le_bytes(self.ends[number]).into()
    }

    fn first_value(&self) -> usize {
        SUM_END + 2 + 2 * self.count()
    }
}
