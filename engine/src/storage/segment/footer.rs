//! A segment's footer: where its trees are, and enough about each to skip it unread.

use crate::storage::files::{Decoder, Encoder};
use crate::storage::ids::{IndexId, Order};
use crate::storage::record::key_head;
use crate::storage::time::UnixMillis;
use ebbdb_index::{Blocks, FrozenTree, KeyFilter, KeyRange};
use std::ops::{Range, RangeInclusive};

pub struct Footer {
    pub documents: u32,
    pub document_bytes: u64,
    pub last_order: Order,
    /// The index area, which holds the records' offsets, then the trees and filters.
    pub index: Range<usize>,
    /// That of `_id_` comes first.
    pub trees: Vec<Tree>,
}

/// One index's share of a segment.
pub struct Tree {
    pub index: IndexId,
    /// The [`key_head`]s of its first and last key.
    pub heads: RangeInclusive<u128>,
    pub filter: KeyFilter,
    pub entries: FrozenTree,
    pub multikey: bool,
    pub dates: Dates,
}

/// The dates that a single-field index counts its documents' lifetimes from.
///
/// They are not deadlines, which `collMod` can change, and they are kept for indexes without a
/// TTL too, since `collMod` can give them one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Dates {
    /// How many documents have a date.
    pub documents: u32,
    pub earliest: UnixMillis,
    pub latest: UnixMillis,
}

impl Dates {
    pub const NONE: Self =
        Self { documents: 0, earliest: UnixMillis::NEVER, latest: UnixMillis::MIN };

    pub fn add(&mut self, date: UnixMillis) {
        self.documents += 1;
        (self.earliest, self.latest) = (self.earliest.min(date), self.latest.max(date));
    }
}

/// The [`key_head`]s that a key in `range` can have.
#[inline]
pub fn heads_of(range: &KeyRange) -> RangeInclusive<u128> {
    key_head(&range.start)..=range.end.as_deref().map_or(u128::MAX, key_head)
}

impl Footer {
    /// The footer's fields, then their length and CRC.
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        out.u32(self.documents);
        out.u64(self.document_bytes);
        out.u64(self.last_order.0);
        out.u64(self.index.start as u64);
        out.u64(self.index.end as u64);
        out.list(&self.trees, |out, tree| tree.encode(out));
        out.u32(out.len() as u32);
        out.u32(crc32fast::hash(&out));
        out
    }

    /// The footer that `file` ends with, unless it is damaged.
    pub fn decode(file: &[u8]) -> Option<(Self, Blocks)> {
        let (summed, sum) = file.split_last_chunk()?;
        let (before, len) = summed.split_last_chunk()?;
        let start = before.len().checked_sub(u32::from_le_bytes(*len) as usize)?;
        if crc32fast::hash(&summed[start..]) != u32::from_le_bytes(*sum) {
            return None;
        }
        let from = &mut Decoder(&before[start..]);
        let footer = Self {
            documents: from.u32().filter(|&documents| documents <= super::MAX_DOCUMENTS)?,
            document_bytes: from.u64().filter(|&bytes| bytes <= file.len() as u64)?,
            last_order: Order(from.u64()?),
            index: from.offset()?..from.offset()?,
            trees: from.list(Tree::decode)?,
        };
        let blocks = Blocks::new(footer.index.clone(), start)?;
        (footer.trees.first()?.index == IndexId::PRIMARY).then_some((footer, blocks))
    }
}

impl Tree {
    fn encode(&self, out: &mut Vec<u8>) {
        out.u32(self.index.0);
        out.bytes(&self.heads.start().to_be_bytes());
        out.bytes(&self.heads.end().to_be_bytes());
        out.u64(self.filter.at as u64);
        out.u32(self.filter.blocks);
        self.entries.description().into_iter().for_each(|number| out.u64(number));
        out.u8(self.multikey.into());
        out.u32(self.dates.documents);
        out.time(self.dates.earliest);
        out.time(self.dates.latest);
    }

    fn decode(from: &mut Decoder<'_>) -> Option<Self> {
        Some(Self {
            index: IndexId(from.u32()?),
            heads: u128::from_be_bytes(from.array()?)..=u128::from_be_bytes(from.array()?),
            filter: KeyFilter { at: from.offset()?, blocks: from.u32()? },
            entries: FrozenTree::from_description([
                from.u64()?,
                from.u64()?,
                from.u64()?,
                from.u64()?,
            ])?,
            multikey: from.u8()? != 0,
            dates: Dates { documents: from.u32()?, earliest: from.time()?, latest: from.time()? },
        })
    }
}
