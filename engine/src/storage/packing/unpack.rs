//! Turning a record back into its document.
//!
//! The bytes may be damaged, or be turning into zeros at this moment. So every length is checked,
//! and the result counts only if it has the record's checksum.

use super::base64::{Alphabet, packed_len};
use super::table::Table;
use super::{
    BY_FIELDS, MAX_BYTES_BY_FIELDS, ORDERED, RECORD, checksum, hex, kind, piece, unzigzag,
};
use crate::storage::files::Decoder;
use crate::storage::ids::Order;
use ebbdb_index::MAX_DOCUMENT_BYTES;
use std::ops::Range;

/// A copy of up to so many bytes copies exactly so many, which takes no call and no loop. What is too
/// much is written over next, or cut off at the end.
const SHORT_COPY: usize = 48;
/// A byte of a record stands for no more bytes than this, shared values aside. It is LZ4's limit.
const MAX_GAIN: usize = 256;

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
    // It may read on past the record's end. That is noticed below.
    let mut from = Decoder(&records[rest.start..]);
    // This spares filling megabytes for a few bytes of garbage.
    let most = (rest.len() * MAX_GAIN).clamp(MAX_BYTES_BY_FIELDS, MAX_DOCUMENT_BYTES);
    let len = from.length().filter(|&len| len <= most && rest.end <= records.len())?;
    let order = Order(if tag & ORDERED == 0 { 0 } else { from.varint()? });
    if out.capacity() == 0 {
        // Growing an empty vector takes a longer way to the allocator.
        *out = Vec::with_capacity(len + SHORT_COPY);
    }
    out.resize(len + SHORT_COPY, 0);
    let to = Output { bytes: out, len: 0 };
    let mut unpacker = Unpacker { from, table: Table::default(), to, uses };
    if tag & BY_FIELDS == 0 {
        unpacker.piece()?;
    } else {
        if let back @ 1.. = unpacker.from.length()? {
            unpacker.table = Table::unchecked(&records[at.checked_sub(back)?..])?;
        }
        unpacker.fields()?;
    }
    let is_whole = records.len() - unpacker.from.0.len() == rest.end && unpacker.to.len == len;
    out.truncate(len);
    (is_whole && checksum(out, order) == sum).then_some(Unpacked { order, end: rest.end })
}

/// The insertion number in the head of the record at `at`, whether or not the record is intact.
pub fn unchecked_order(records: &[u8], at: usize) -> Option<Order> {
    let (_, _, rest) = frame(records, at).filter(|(tag, ..)| tag & ORDERED != 0)?;
    let mut from = Decoder(records.get(rest)?);
    from.length().and_then(|_| from.varint()).map(Order)
}

/// Whether the intact record at `at` has the table of its group, or none, at this offset. Its checksum
/// shows that only if it uses a shared value.
pub fn points_to_table(records: &[u8], at: usize, table: Option<usize>) -> bool {
    let has_right_distance = || {
        let (tag, _, rest) = frame(records, at)?;
        let mut from = Decoder(records.get(rest)?);
        let (_len, _order) = (from.length()?, (tag & ORDERED != 0).then(|| from.varint()));
        Some(tag & BY_FIELDS == 0 || at.checked_sub(from.length()?)? == table.unwrap_or(at))
    };
    has_right_distance() == Some(true)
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
    to: Output<'o>,
    uses: U,
}

/// A document that is being written. Its room is fixed, or else a few bytes could name a long shared
/// value again and again.
struct Output<'o> {
    bytes: &'o mut [u8],
    len: usize,
}

impl<'a, U: FnMut(usize)> Unpacker<'a, '_, U> {
    #[inline(always)]
    fn fields(&mut self) -> Option<()> {
        // A shape tells where it ends.
        let mut shape = match self.head()? {
            (piece::PLAIN, len) => Decoder(self.from.take(len)?),
            (piece::SHARED, number) => self.shared(number)?.0,
            _ => return None,
        };
        let mut open = self.to.begin_length()?;
        let mut outer = Vec::new();
        loop {
            // Each field's type and name as BSON has them, or nothing at the end of a document.
            let head_len = shape.length()?;
            if head_len == 0 {
                self.to.end_with_length(open, 0)?;
                let Some(next) = outer.pop() else { return Some(()) };
                open = next;
                continue;
            }
            let kind = *shape.0.first()?;
            self.to.copy(&mut shape, head_len)?;
            match kind {
                kind::STRING => {
                    let start = self.to.begin_length()?;
                    self.piece()?;
                    self.to.end_with_length(start, 4)?;
                }
                kind::INT32 => {
                    self.to
                        .put(i32::try_from(unzigzag(self.from.varint()?)).ok()?.to_le_bytes())?;
                }
                kind::INT64 | kind::DATE => {
                    self.to.put(unzigzag(self.from.varint()?).to_le_bytes())?;
                }
                kind::DOCUMENT => outer.push(std::mem::replace(&mut open, self.to.begin_length()?)),
                _ => self.piece()?,
            }
        }
    }

    #[inline(always)]
    fn piece(&mut self) -> Option<()> {
        match self.head()? {
            (piece::SHARED, number) => {
                let (mut value, len) = self.shared(number)?;
                self.to.copy(&mut value, len)
            }
            (piece::TEMPLATE, number) => self.template(number),
            (piece::LZ4, len) => self.lz4(len),
            head => self.short(head),
        }
    }

    #[inline(always)]
    fn short(&mut self, head: (u64, usize)) -> Option<()> {
        match head {
            (piece::PLAIN, len) => self.to.copy(&mut self.from, len),
            (piece::HEX, len) => hex::unpack(self.from.take(len.div_ceil(2))?, self.to.room(len)?),
            (piece::BASE64_URL, len) => self.base64(Alphabet::URL, len),
            (piece::BASE64, len) => self.base64(Alphabet::STANDARD, len),
            _ => None,
        }
    }

    #[inline(always)]
    fn base64(&mut self, alphabet: Alphabet, len: usize) -> Option<()> {
        let packed = self.from.0;
        self.from.take(packed_len(len))?;
        alphabet.unpack(packed, len, self.to.bytes.get_mut(self.to.len..)?)?;
        self.to.len += len;
        Some(())
    }

    #[inline(always)]
    fn template(&mut self, number: usize) -> Option<()> {
        let (mut template, len) = self.shared(number)?;
        let beyond = template.0.len().checked_sub(len)?;
        loop {
            let stretch = template.length()?;
            self.to.copy(&mut template, stretch)?;
            if template.0.len() <= beyond {
                return Some(());
            }
            let head = self.head()?;
            self.short(head)?;
        }
    }

    #[inline(always)]
    fn lz4(&mut self, len: usize) -> Option<()> {
        let block = self.from.sized()?;
        (lz4_flex::block::decompress_into(block, self.to.room(len)?).ok()? == len).then_some(())
    }

    #[inline(always)]
    fn head(&mut self) -> Option<(u64, usize)> {
        let head = self.from.varint()?;
        Some((head % (1 << piece::KIND_BITS), (head >> piece::KIND_BITS).try_into().ok()?))
    }

    /// The bytes from a shared value on, and its length.
    #[inline(always)]
    fn shared(&mut self, number: usize) -> Option<(Decoder<'a>, usize)> {
        let (bytes, len) = self.table.value(number)?;
        (self.uses)(number);
        Some((Decoder(bytes), len))
    }
}

impl Output<'_> {
    /// Moves the next `len` bytes of `from` here.
    #[inline(always)]
    fn copy(&mut self, from: &mut Decoder<'_>, len: usize) -> Option<()> {
        if len <= SHORT_COPY
            && let Some(more) = from.0.first_chunk::<SHORT_COPY>()
        {
            *self.bytes.get_mut(self.len..)?.first_chunk_mut()? = *more;
            (self.len, from.0) = (self.len + len, &from.0[len..]);
        } else {
            self.room(len)?.copy_from_slice(from.take(len)?);
        }
        Some(())
    }

    #[inline(always)]
    fn put<const N: usize>(&mut self, bytes: [u8; N]) -> Option<()> {
        self.room(N).map(|room| room.copy_from_slice(&bytes))
    }

    #[inline(always)]
    fn room(&mut self, len: usize) -> Option<&mut [u8]> {
        let room = self.bytes.get_mut(self.len..)?.get_mut(..len)?;
        self.len += len;
        Some(room)
    }

    /// Leaves room for a BSON length, and gives its place.
    #[inline(always)]
    fn begin_length(&mut self) -> Option<usize> {
        self.room(4)?;
        Some(self.len - 4)
    }

    /// Ends a string or a document, and fills in its length at `start`: that of all from there on, less
    /// the `uncounted` bytes.
    #[inline(always)]
    fn end_with_length(&mut self, start: usize, uncounted: usize) -> Option<()> {
        self.put([0])?;
        let len = (self.len - start - uncounted) as u32;
        *self.bytes.get_mut(start..)?.first_chunk_mut()? = len.to_le_bytes();
        Some(())
    }
}
