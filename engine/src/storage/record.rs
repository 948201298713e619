//! The two values that memtables and segments both deal in: a version, and a key to look one up by.

use super::files::Decoder;
use super::ids::Order;
use bson::RawDocument;
use ebbdb_index::Probe;
use std::ops::RangeInclusive;

/// One version of a document, where it lies.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub document: &'a RawDocument,
    pub order: Order,
}

impl<'a> Record<'a> {
    /// The intact record that `bytes` begin with, and its length.
    #[inline(always)]
    pub fn parse(bytes: &'a [u8], ordered: bool) -> Option<(Self, usize)> {
        let mut from = Decoder(bytes);
        let sum = from.u32()?;
        let order = if ordered { Order(from.u64()?) } else { Order::default() };
        let document = RawDocument::from_bytes(from.document()?).ok()?;
        let len = bytes.len() - from.0.len();
        (crc32fast::hash(&bytes[4..len]) == sum).then_some((Self { document, order }, len))
    }
}

/// A whole key with its hash and its head, which a lookup works out once and shows to every part.
#[derive(Clone, Copy)]
pub struct HashedKey<'k> {
    pub key: &'k [u8],
    pub probe: Probe,
    pub head: u128,
}

impl<'k> HashedKey<'k> {
    #[inline]
    pub fn new(key: &'k [u8]) -> Self {
        Self::probed(key, Probe::new(key))
    }

    #[inline]
    pub fn probed(key: &'k [u8], probe: Probe) -> Self {
        Self { key, probe, head: key_head(key) }
    }

    /// From the least head among `all` to the greatest.
    pub fn span(all: &[Self]) -> RangeInclusive<u128> {
        let heads = || all.iter().map(|sought| sought.head);
        heads().min().unwrap_or(0)..=heads().max().unwrap_or(0)
    }
}

/// A key's first 16 bytes, padded with zeros. A greater key never has a lesser head.
#[inline]
pub fn key_head(key: &[u8]) -> u128 {
    match key.first_chunk() {
        Some(first) => u128::from_be_bytes(*first),
        None => key.iter().rfold(0, |rest, &byte| rest >> 8 | u128::from(byte) << 120),
    }
}
