//! The two values that memtables and segments both deal in: a version, and a key to look one up by.

use super::ids::Order;
use bson::{RawDocument, RawDocumentBuf};
use ebbdb_index::Probe;
use std::borrow::Cow;
use std::ops::RangeInclusive;

/// One version of a document. A memtable lends it, and a segment unpacks a copy.
#[derive(Clone)]
pub struct Record<'a> {
    pub document: Cow<'a, RawDocument>,
    pub order: Order,
}

impl<'a> Record<'a> {
    /// `None` unless `document` has the length and the last byte of a BSON document.
    #[inline]
    pub fn owning(document: Vec<u8>, order: Order) -> Option<Self> {
        Some(Self { document: Cow::Owned(RawDocumentBuf::from_bytes(document).ok()?), order })
    }

    /// As [`Record::owning`].
    #[inline]
    pub fn borrowing(document: &'a [u8], order: Order) -> Option<Self> {
        Some(Self { document: Cow::Borrowed(RawDocument::from_bytes(document).ok()?), order })
    }

    /// The size of its document.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.document.as_bytes().len()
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

/// The 32 bits of an `_id`'s hash that a segment keeps for an id map: the highest 24, and the lowest 8.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct IdHash(pub u32);

impl IdHash {
    #[inline]
    pub fn of(probe: &Probe) -> Self {
        Self(((probe.hash() >> 40) as u32) << 8 | u32::from(probe.hash() as u8))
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
