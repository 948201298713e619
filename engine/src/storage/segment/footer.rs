//! A segment's footer: where its columns and trees are. It quotes no key.

use super::{MAX_DOCUMENTS, format_1};
use crate::storage::files::{Decoder, Encoder};
use crate::storage::ids::{IndexId, Order, SegmentId};
use crate::storage::time::UnixMillis;
use ebbdb_index::{Blocks, Column, KeyFilter, KeyedTree, Locator, MAX_DOCUMENT_BYTES};
use std::ops::{Range, RangeInclusive};

/// A footer of format 1 begins with a count, which is never this large.
const MAGIC: [u8; 8] = *b"EBBDBEND";

pub struct Footer {
    pub documents: u32,
    pub document_bytes: u64,
    pub last_order: Order,
    pub records: Range<usize>,
    /// The index area, which holds the columns, filters and locators.
    pub index: Range<usize>,
    /// Where each record begins.
    pub offsets: Column,
    pub layout: Layout,
    /// That of `_id_` comes first.
    pub trees: Box<[Tree]>,
}

pub enum Layout {
    Packed(Packed),
    Format1 { ordered: bool },
}

pub struct Packed {
    pub id: SegmentId,
    /// The length of the whole segment.
    pub len: usize,
    /// The size of each document.
    pub lengths: Column,
    /// For each position, the bits of its `_id`'s hash that an id map needs.
    pub id_hashes: Column,
    /// For each group, its first position, and the offset of its table or else of its first record.
    pub group_firsts: Column,
    pub group_starts: Column,
}

/// One index's share of a segment.
pub struct Tree {
    pub index: IndexId,
    /// Where all of it lies in the index area.
    pub span: Range<usize>,
    pub multikey: bool,
    /// The length of all its keys, which whoever rewrites the segment holds in memory.
    pub key_bytes: u64,
    /// Known for an index that had a TTL when the segment was written.
    pub dates: Option<Dates>,
    pub(super) entries: Entries,
    pub(super) date_tree: Option<DateTree>,
    pub(super) filter: Option<KeyFilter>,
    /// The locator's offset, and the number of its keys.
    pub(super) locator: Option<(usize, usize)>,
}

/// A tree's entries, in the order of key and `_id`. An entry's number in that order is its *rank*.
pub(super) enum Entries {
    /// Each is a position, and which of that document's keys is meant, counted in their own order.
    Positions { positions: Column, elements: Column },
    /// Every key is a date and ascends, so the date tree serves for both.
    Dated(DateTree),
    /// Format 1, with the [`key_head`](crate::storage::record::key_head)s of its first and last key.
    Keyed(KeyedTree, Box<RangeInclusive<u128>>),
}

/// The date that counts in each document that has one, in ascending order, and its position.
#[derive(Clone, Copy)]
pub(super) struct DateTree {
    pub dates: Column,
    pub positions: Column,
}

/// The dates that a TTL index counts its documents' lifetimes from. They are not deadlines, which
/// `collMod` can change.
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

    pub(super) fn decode(from: &mut Decoder<'_>) -> Option<Self> {
        Some(Self { documents: from.u32()?, earliest: from.time()?, latest: from.time()? })
    }
}

impl DateTree {
    /// A date as a column holds it, in the same order.
    pub fn number_of(date: UnixMillis) -> u64 {
        (date.0 ^ i64::MIN) as u64
    }

    #[inline]
    pub fn date_of(number: u64) -> UnixMillis {
        UnixMillis(number as i64 ^ i64::MIN)
    }
}

impl Footer {
    pub fn is_format_1(&self) -> bool {
        matches!(self.layout, Layout::Format1 { .. })
    }

    /// Its fields, then their length and CRC. The length does not depend on [`Packed::len`].
    pub fn encode(&self) -> Vec<u8> {
        let Layout::Packed(packed) = &self.layout else {
            crate::storage::invariant::broken("only the present format is written")
        };
        let mut out = MAGIC.to_vec();
        out.u64(packed.len as u64);
        out.varint(packed.id.0);
        out.varint(self.documents.into());
        out.varint(self.document_bytes);
        out.varint(self.last_order.0);
        [&self.records, &self.index].into_iter().for_each(|range| put_range(range, &mut out));
        let Packed { lengths, id_hashes, group_firsts, group_starts, .. } = packed;
        put_columns([&self.offsets, lengths, id_hashes, group_firsts, group_starts], &mut out);
        out.list(&self.trees, |out, tree| tree.encode(out));
        out.u32(out.len() as u32);
        out.u32(crc32fast::hash(&out));
        out
    }

    /// The footer that `segment` ends with, unless it is damaged.
    pub fn decode(segment: &[u8]) -> Option<(Self, Blocks)> {
        let fields = Self::fields_of(segment)?;
        let footer = match fields.strip_prefix(&MAGIC) {
            Some(fields) => Self::decode_fields(&mut Decoder(fields))?,
            None => format_1::footer(&mut Decoder(fields))?,
        };
        let blocks = Blocks::new(footer.index.clone(), segment.len() - fields.len() - 8)?;
        let is_sound = footer.documents <= MAX_DOCUMENTS
            && footer.document_bytes <= u64::from(footer.documents) * MAX_DOCUMENT_BYTES as u64
            && footer.records.start <= footer.records.end
            && footer.records.end <= footer.index.start
            && footer.trees.first()?.index == IndexId::PRIMARY
            // An `_id` or an insertion number is never an array.
            && footer.trees.iter().all(|tree| tree.index > IndexId::NATURAL || !tree.multikey);
        is_sound.then_some((footer, blocks))
    }

    /// The number and the length of the segment that `bytes` end with, if its footer tells.
    pub fn segment_ending(bytes: &[u8]) -> Option<(SegmentId, usize)> {
        let mut from = Decoder(Self::fields_of(bytes)?.strip_prefix(&MAGIC)?);
        let len = from.offset()?;
        Some((SegmentId(from.varint()?), len))
    }

    /// The bytes of the footer before its length, if they pass its checksum.
    pub fn fields_of(segment: &[u8]) -> Option<&[u8]> {
        let (summed, sum) = segment.split_last_chunk()?;
        let (before, len) = summed.split_last_chunk()?;
        let start = before.len().checked_sub(u32::from_le_bytes(*len) as usize)?;
        (crc32fast::hash(&summed[start..]) == u32::from_le_bytes(*sum)).then_some(&before[start..])
    }

    fn decode_fields(from: &mut Decoder<'_>) -> Option<Self> {
        let (len, id) = (from.offset()?, SegmentId(from.varint()?));
        let (documents, document_bytes) = (from.varint()?.try_into().ok()?, from.varint()?);
        let (last_order, records, index) = (Order(from.varint()?), range(from)?, range(from)?);
        let (offsets, lengths, id_hashes) = (column(from)?, column(from)?, column(from)?);
        let (group_firsts, group_starts) = (column(from)?, column(from)?);
        let packed = Packed { id, len, lengths, id_hashes, group_firsts, group_starts };
        let trees = from.list(|from| Tree::decode(from, documents, index.len()))?.into();
        let layout = Layout::Packed(packed);
        // Later formats may add to the footer. What they add must not be passed over.
        let footer =
            Self { documents, document_bytes, last_order, records, index, offsets, layout, trees };
        from.0.is_empty().then_some(footer)
    }
}

/// The flags of a tree.
const MULTIKEY: u8 = 1;
const HAS_DATES: u8 = 2;
const ONLY_DATES: u8 = 4;

impl Tree {
    /// The number of its entries.
    #[inline]
    pub fn len(&self) -> usize {
        match &self.entries {
            Entries::Positions { positions, .. } => positions.len(),
            Entries::Dated(tree) => tree.positions.len(),
            Entries::Keyed(tree, _) => tree.len(),
        }
    }

    pub fn has_date_tree(&self) -> bool {
        self.date_tree.is_some()
    }

    #[inline]
    pub(super) fn locator(&self) -> Option<Locator> {
        self.locator.map(|(at, keys)| Locator::after(at, keys))
    }

    fn encode(&self, out: &mut Vec<u8>) {
        let flag = |flag, is_set| if is_set { flag } else { 0 };
        let only_dates = matches!(self.entries, Entries::Dated(_));
        out.u32(self.index.0);
        out.u8(flag(MULTIKEY, self.multikey)
            | flag(HAS_DATES, self.has_date_tree())
            | flag(ONLY_DATES, only_dates));
        put_range(&self.span, out);
        out.varint(self.key_bytes);
        if let Some((dates, tree)) = self.dates.zip(self.date_tree) {
            out.u32(dates.documents);
            out.time(dates.earliest);
            out.time(dates.latest);
            put_columns([&tree.dates, &tree.positions], out);
        }
        if let (Entries::Positions { positions, elements }, Some(filter), Some((at, keys))) =
            (&self.entries, self.filter, self.locator)
        {
            put_columns([positions, elements], out);
            [filter.at, filter.blocks as usize, at, keys]
                .into_iter()
                .for_each(|n| out.varint(n as u64));
        }
    }

    fn decode(from: &mut Decoder<'_>, documents: u32, index_bytes: usize) -> Option<Self> {
        let index = IndexId(from.u32()?);
        let flags = from.u8().filter(|flags| flags & !(MULTIKEY | HAS_DATES | ONLY_DATES) == 0)?;
        let (span, key_bytes) = (range(from)?, from.varint()?);
        let (mut dates, mut date_tree, mut filter, mut locator) = (None, None, None, None);
        if flags & HAS_DATES != 0 {
            dates = Some(Dates::decode(from)?);
            date_tree = Some(DateTree { dates: column(from)?, positions: column(from)? });
        }
        let entries = if flags & ONLY_DATES != 0 {
            Entries::Dated(date_tree?)
        } else {
            let (positions, elements) = (column(from)?, column(from)?);
            let mut small = || u32::try_from(from.varint()?).ok();
            filter = Some(KeyFilter { at: small()? as usize, blocks: small()? });
            locator = Some((small()? as usize, small()? as usize));
            Entries::Positions { positions, elements }
        };
        let multikey = flags & MULTIKEY != 0;
        let tree =
            Self { index, span, multikey, key_bytes, dates, entries, date_tree, filter, locator };
        // A column can claim any length without taking room, and a search would walk all of it.
        let most = if multikey { index_bytes.max(documents as usize) } else { documents as usize };
        let dated = date_tree.map_or(0, |tree| tree.dates.len());
        (tree.len() <= most && dated <= documents as usize).then_some(tree)
    }
}

fn put_range(range: &Range<usize>, out: &mut Vec<u8>) {
    out.varint(range.start as u64);
    out.varint(range.end as u64);
}

fn range(from: &mut Decoder<'_>) -> Option<Range<usize>> {
    Some(from.length()?..from.length()?)
}

fn put_columns<const N: usize>(columns: [&Column; N], out: &mut Vec<u8>) {
    columns.into_iter().for_each(|column| out.bytes(&column.description()));
}

fn column(from: &mut Decoder<'_>) -> Option<Column> {
    Column::from_description(from.array()?)
}
