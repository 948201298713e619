//! Reading a segment of format 1, until the compactor has rewritten it.
//!
//! Its records are plain BSON after a CRC, its trees hold their keys, and it has a file to itself. Its
//! filters, its locator of `_id`s and its block checksums are those of the present format.

use super::blanking::is_zeros;
use super::extent::Extent;
use super::footer::{Dates, Entries, Footer, Layout, Tree};
use crate::storage::files::Decoder;
use crate::storage::ids::{IndexId, Order};
use crate::storage::packing::Frame;
use crate::storage::record::Record;
use crate::storage::valid_document::ID_NAME_AT;
use crate::{Error, Result};
use ebbdb_index::{Column, KeyFilter, KeyedTree, Position};
use ebbdb_wal::{Access, Header};
use std::ops::Range;

/// The low byte of the header's flags names a compression codec. Only 0, none, was ever written.
const CODEC_MASK: u32 = 0xff;
/// Records carry an insertion number.
const ORDERED: u32 = 1 << 8;

/// Whether a header with these flags announces insertion numbers.
pub fn is_ordered(flags: u32, name: &str) -> Result<bool> {
    match flags & CODEC_MASK {
        0 => Ok(flags & ORDERED != 0),
        codec => Err(Error::unsupported(format!("compression codec {codec}, which {name} uses"))),
    }
}

/// The intact record that `bytes` begin with, and its length.
pub fn record(bytes: &[u8], ordered: bool) -> Option<(Record<'_>, usize)> {
    let mut from = Decoder(bytes);
    let sum = from.u32()?;
    let order = if ordered { Order(from.u64()?) } else { Order::default() };
    let record = Record::borrowing(from.document()?, order)?;
    let len = bytes.len() - from.0.len();
    (crc32fast::hash(&bytes[4..len]) == sum).then_some((record, len))
}

/// The size of a document, from the records' offsets alone.
pub fn document_len(extent: &Extent, position: Position, ordered: bool) -> Result<u64> {
    let offset = |position| extent.offset_of(position).map(|offset| offset as u64);
    let prefix = prefix_len(ordered) as u64;
    let end = if position.0 + 1 < extent.len() {
        offset(Position(position.0 + 1))?
    } else {
        offset(Position(0))? + extent.document_bytes() + prefix * u64::from(extent.len())
    };
    Ok(end.saturating_sub(offset(position)? + prefix))
}

/// Checks the bytes between the last record and the index area. The footer does not say where they begin.
pub fn check_padding(extent: &Extent) -> Result<()> {
    let (Layout::Format1 { ordered }, Some(last)) =
        (&extent.footer.layout, extent.len().checked_sub(1))
    else {
        return Ok(());
    };
    let len = prefix_len(*ordered) + document_len(extent, Position(last), *ordered)? as usize;
    let end = extent.offset_of(Position(last))? + len;
    let is_clean = extent.records(Access::Scan).get(end..).is_none_or(is_zeros);
    if is_clean { Ok(()) } else { Err(extent.damaged(end, "its padding is not zeros")) }
}

/// As [`frames`](crate::storage::packing::frames). Either kind of record is taken.
pub fn frames(records: &[u8], mut at: usize) -> impl Iterator<Item = (Range<usize>, Frame)> {
    let has_id = move |at: usize, ordered| {
        records
            .get(at + prefix_len(ordered) + ID_NAME_AT..)
            .is_some_and(|name| name.starts_with(b"_id\0"))
    };
    // The cheap test comes first, since a search tries every offset.
    let intact = move |at: usize| {
        [false, true]
            .into_iter()
            .find_map(|ordered| has_id(at, ordered).then(|| record(&records[at..], ordered))?)
    };
    std::iter::from_fn(move || {
        let (start, rest) = (at, records.get(at..).filter(|rest| !rest.is_empty())?);
        let frame;
        (at, frame) = match intact(at) {
            Some((Record { document, order }, len)) => {
                (at + len, Frame::Record(Record::owning(document.as_bytes().to_vec(), order)?))
            }
            None if is_zeros(rest) => (records.len(), Frame::Zeros),
            None => {
                let claimed_end = [false, true]
                    .into_iter()
                    .filter(|&ordered| has_id(at, ordered))
                    .find_map(|ordered| {
                        let document = at + prefix_len(ordered);
                        Some(document + Decoder(&records[document..]).u32()? as usize)
                    });
                Frame::after_damage(records, at, claimed_end, |at| intact(at).is_some())
            }
        };
        Some((start..at, frame))
    })
}

/// The bytes of a record before its document.
fn prefix_len(ordered: bool) -> usize {
    if ordered { 12 } else { 4 }
}

/// Whether its records have insertion numbers is for the header to say.
pub fn footer(from: &mut Decoder<'_>) -> Option<Footer> {
    let (documents, document_bytes, last_order) = (from.u32()?, from.u64()?, Order(from.u64()?));
    let index = from.offset()?..from.offset()?;
    let mut trees = from.list(tree)?;
    let mut end = index.len();
    for tree in trees.iter_mut().rev() {
        (tree.span.end, end) = (end, tree.span.start);
        tree.key_bytes = tree.span.len() as u64;
    }
    trees.first_mut()?.locator = Some((4 * documents as usize, documents as usize));
    Some(Footer {
        documents,
        document_bytes: Some(document_bytes).filter(|&bytes| bytes <= index.start as u64)?,
        last_order,
        records: Header::LEN..index.start,
        index,
        offsets: Column::of_u32s(0, documents),
        layout: Layout::Format1 { ordered: last_order != Order::default() },
        trees: trees.into(),
    })
}

fn tree(from: &mut Decoder<'_>) -> Option<Tree> {
    let index = IndexId(from.u32()?);
    let heads = u128::from_be_bytes(from.array()?)..=u128::from_be_bytes(from.array()?);
    let filter = KeyFilter { at: from.offset()?, blocks: from.u32()? };
    let entries =
        KeyedTree::from_description([from.u64()?, from.u64()?, from.u64()?, from.u64()?])?;
    Some(Tree {
        index,
        span: filter.at..filter.at,
        multikey: from.u8()? != 0,
        key_bytes: 0,
        dates: Some(Dates::decode(from)?),
        entries: Entries::Keyed(entries, heads.into()),
        date_tree: None,
        filter: Some(filter),
        locator: None,
    })
}
