//! Little-endian fields, for the manifest, segments and log records.

use crate::storage::time::UnixMillis;

/// Appends fields to a buffer.
pub trait Encoder {
    fn bytes(&mut self, bytes: &[u8]);

    fn u8(&mut self, value: u8) {
        self.bytes(&[value]);
    }

    fn u32(&mut self, value: u32) {
        self.bytes(&value.to_le_bytes());
    }

    fn u64(&mut self, value: u64) {
        self.bytes(&value.to_le_bytes());
    }

    fn time(&mut self, time: UnixMillis) {
        self.bytes(&time.0.to_le_bytes());
    }

    /// Seven bits to a byte, lowest first. The top bit says that another byte follows.
    #[inline]
    fn varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.u8(value as u8 | 0x80);
            value >>= 7;
        }
        self.u8(value as u8);
    }

    /// `bytes` after their length, which is a varint.
    #[inline]
    fn sized(&mut self, bytes: &[u8]) {
        self.varint(bytes.len() as u64);
        self.bytes(bytes);
    }

    /// A count, and then each item.
    fn list<T>(&mut self, items: &[T], mut each: impl FnMut(&mut Self, &T)) {
        self.u32(items.len() as u32);
        items.iter().for_each(|item| each(self, item));
    }
}

impl Encoder for Vec<u8> {
    #[inline]
    fn bytes(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }
}

impl Encoder for ebbdb_wal::LogRecord {
    fn bytes(&mut self, bytes: &[u8]) {
        self.extend(bytes);
    }
}

/// Takes fields off the front of some bytes. Each method gives `None` if too few are left.
pub struct Decoder<'a>(pub &'a [u8]);

impl<'a> Decoder<'a> {
    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (field, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*field)
    }

    pub fn u8(&mut self) -> Option<u8> {
        self.array().map(u8::from_le_bytes)
    }

    pub fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }

    #[inline(always)]
    pub fn varint(&mut self) -> Option<u64> {
        let mut byte = self.u8()?;
        if byte < 0x80 {
            return Some(byte.into());
        }
        let (mut value, mut shift) = (u64::from(byte & 0x7f), 0);
        while byte >= 0x80 {
            (byte, shift) = (self.u8()?, shift + 7);
            // No number is written with a needless last byte, so one that has it is damaged.
            (byte != 0).then_some(())?;
            value |= u64::from(byte & 0x7f).checked_shl(shift)?;
        }
        Some(value)
    }

    /// A varint that counts bytes.
    #[inline(always)]
    pub fn length(&mut self) -> Option<usize> {
        self.varint()?.try_into().ok()
    }

    #[inline(always)]
    pub fn take(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    /// What [`Encoder::sized`] wrote.
    #[inline(always)]
    pub fn sized(&mut self) -> Option<&'a [u8]> {
        let len = self.length()?;
        self.take(len)
    }

    pub fn offset(&mut self) -> Option<usize> {
        self.u64()?.try_into().ok()
    }

    pub fn time(&mut self) -> Option<UnixMillis> {
        self.array().map(i64::from_le_bytes).map(UnixMillis)
    }

    /// The bytes of a BSON document, which begins with its own length. They are not validated.
    pub fn document(&mut self) -> Option<&'a [u8]> {
        let len = u32::from_le_bytes(*self.0.first_chunk()?);
        self.take((len as usize).max(5))
    }

    /// What [`Encoder::list`] wrote. Memory grows with the items found, not with the count.
    pub fn list<T>(&mut self, mut each: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..self.u32()?).map(|_| each(self)).collect()
    }
}
