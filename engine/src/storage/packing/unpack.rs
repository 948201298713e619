//! Turning a record back into its document.
//!
//! The bytes may be damaged, or be turning into zeros at this moment. So every length is checked,
//! and the result counts only if it has the record's checksum.

use super::table::Table;
use super::{BY_FIELDS, ORDERED, RECORD, checksum, kind, piece, text, unzigzag};
use crate::storage::files::Decoder;
use crate::storage::ids::Order;
use ebbdb_index::MAX_DOCUMENT_BYTES;
use smallvec::SmallVec;
use std::ops::Range;

/// What a record has besides its document.
#[derive(Clone, Copy)]
pub struct Unpacked {
    pub order: Order,
    /// The offset after the record.
    pub end: usize,
}

/// Replaces `out` with the document of the intact record at `at`. `None` if there is none.
#[inline]
pub fn unpack(records: &[u8], at: usize, out: &mut Vec<u8>) -> Option<Unpacked> {
    shared_values_of(records, at, out, |_| {})
}

/// As [`unpack`], and calls `uses` with the number of each shared value that the record needs.
#[inline]
pub fn shared_values_of(
    records: &[u8],
    at: usize,
    out: &mut Vec<u8>,
    uses: impl FnMut(usize),
) -> Option<Unpacked> {
    let (tag, sum, rest) = frame(records, at)?;
    let (mut from, end) = (Decoder(records.get(rest.clone())?), rest.end);
    let len = from.length().filter(|&len| len <= MAX_DOCUMENT_BYTES)?;
    let order = Order(if tag & ORDERED == 0 { 0 } else { from.varint()? });
    out.clear();
    out.reserve_exact(len);
    let mut unpacker = Unpacker { from, table: Table::default(), out, len, uses };
    if tag & BY_FIELDS == 0 {
        unpacker.piece()?;
    } else {
        if let back @ 1.. = unpacker.from.length()? {
            unpacker.table = Table::unchecked(&records[at.checked_sub(back)?..])?;
        }
        unpacker.fields()?;
    }
    (unpacker.from.0.is_empty() && out.len() == len && checksum(out, order) == sum)
        .then_some(Unpacked { order, end })
}

/// The tag and the checksum of the record at `at`, and where the rest of it claims to lie.
#[inline(always)]
pub(super) fn frame(records: &[u8], at: usize) -> Option<(u8, u32, Range<usize>)> {
    let mut from = Decoder(records.get(at..)?);
    let tag = from.u8().filter(|tag| tag & !(ORDERED | BY_FIELDS) == RECORD)?;
    let (sum, len) = (from.u32()?, from.length().filter(|&len| len <= 2 * MAX_DOCUMENT_BYTES)?);
    let start = records.len() - from.0.len();
    Some((tag, sum, start..start + len))
}

struct Unpacker<'a, 'o, U> {
    from: Decoder<'a>,
    table: Table<'a>,
    out: &'o mut Vec<u8>,
    /// The length that the document should have. Without this limit, a few bytes could name a long
    /// shared value again and again.
    len: usize,
    uses: U,
}

impl<'a, U: FnMut(usize)> Unpacker<'a, '_, U> {
    #[inline(always)]
    fn fields(&mut self) -> Option<()> {
        let mut shape = Decoder(match self.head()? {
            (piece::PLAIN, len) => self.from.take(len)?,
            (piece::SHARED, number) => self.shared(number)?,
            _ => return None,
        });
        let mut open = self.begin_length()?;
        let mut outer = SmallVec::<[usize; 8]>::new();
        loop {
            // Each field's type and name as BSON has them, or nothing at the end of a document.
            let head = shape.sized()?;
            let Some(&kind) = head.first() else {
                self.put(&[0])?;
                self.end_length(open, 0);
                let Some(next) = outer.pop() else { return Some(()) };
                open = next;
                continue;
            };
            self.put(head)?;
            match kind {
                kind::STRING => {
                    let start = self.begin_length()?;
                    self.piece()?;
                    self.put(&[0])?;
                    self.end_length(start, 4);
                }
                kind::INT32 => {
                    let number = i32::try_from(unzigzag(self.from.varint()?)).ok()?;
                    self.put(&number.to_le_bytes())?;
                }
                kind::INT64 | kind::DATE => {
                    let number = unzigzag(self.from.varint()?);
                    self.put(&number.to_le_bytes())?;
                }
                kind::DOCUMENT => outer.push(std::mem::replace(&mut open, self.begin_length()?)),
                _ => self.piece()?,
            }
        }
    }

    #[inline(always)]
    fn piece(&mut self) -> Option<()> {
        match self.head()? {
            (piece::SHARED, number) => {
                let value = self.shared(number)?;
                self.put(value)
            }
            (piece::TEMPLATE, number) => self.template(number),
            (piece::LZ4, len) => self.lz4(len),
            head => self.short(head),
        }
    }

    #[inline(always)]
    fn short(&mut self, head: (u64, usize)) -> Option<()> {
        match head {
            (piece::PLAIN, len) => {
                let bytes = self.from.take(len)?;
                self.put(bytes)
            }
            (piece::HEX, len) => {
                text::unpack_hex(self.from.take(len.div_ceil(2))?, self.room(len)?)
            }
            _ => None,
        }
    }

    fn template(&mut self, number: usize) -> Option<()> {
        let mut template = Decoder(self.shared(number)?);
        self.put(template.sized()?)?;
        while !template.0.is_empty() {
            let head = self.head()?;
            self.short(head)?;
            self.put(template.sized()?)?;
        }
        Some(())
    }

    fn lz4(&mut self, len: usize) -> Option<()> {
        // No block grows more than this. It spares filling megabytes for a few bytes of garbage.
        let block = self.from.sized().filter(|block| len / 256 <= block.len())?;
        (lz4_flex::block::decompress_into(block, self.room(len)?).ok()? == len).then_some(())
    }

    #[inline(always)]
    fn head(&mut self) -> Option<(u64, usize)> {
        let head = self.from.varint()?;
        Some((head % (1 << piece::KIND_BITS), (head >> piece::KIND_BITS).try_into().ok()?))
    }

    #[inline(always)]
    fn shared(&mut self, number: usize) -> Option<&'a [u8]> {
        let value = self.table.value(number)?;
        (self.uses)(number);
        Some(value)
    }

    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) -> Option<()> {
        (bytes.len() <= self.len - self.out.len()).then(|| self.out.extend_from_slice(bytes))
    }

    #[inline(always)]
    fn room(&mut self, len: usize) -> Option<&mut [u8]> {
        let start = self.out.len();
        (len <= self.len - start).then(|| self.out.resize(start + len, 0))?;
        Some(&mut self.out[start..])
    }

    /// Leaves room for a BSON length, and gives its place.
    #[inline(always)]
    fn begin_length(&mut self) -> Option<usize> {
        self.put(&[0; 4]).map(|()| self.out.len() - 4)
    }

    /// Fills in the length at `start`: that of all from there on, less the `uncounted` bytes.
    #[inline(always)]
    fn end_length(&mut self, start: usize, uncounted: usize) {
        let len = (self.out.len() - start - uncounted) as u32;
        self.out[start..start + 4].copy_from_slice(&len.to_le_bytes());
    }
}
