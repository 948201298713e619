//! Packing one group of documents after another.
//!
//! Adding a document takes it apart into *tokens*, and counts how often each byte string has come.
//! Only at the end of the group is it known which strings are worth sharing, and records are written.

use super::base64::Alphabet;
use super::strings::{StringId, Strings};
use super::templates::Templates;
use super::{BY_FIELDS, MAX_BYTES_BY_FIELDS, MAX_GROUP_BYTES, MAX_GROUP_RECORDS, ORDERED, RECORD};
use super::{checksum, hex, kind, piece, zigzag};
use crate::storage::files::Encoder;
use crate::storage::ids::Order;
use bson::RawDocument;
use ebbdb_index::{MAX_DEPTH, Value, fields};
use std::ops::Range;

/// LZ4 gains nothing on a shorter piece.
const MIN_LZ4_BYTES: usize = 160;

pub struct Packer {
    compresses: bool,
    records: Vec<Pending>,
    document_bytes: usize,
    tokens: Vec<Token>,
    strings: Strings,
    templates: Templates,
    /// A shape or an LZ4 block, while it is being made.
    scratch: Vec<u8>,
}

struct Pending {
    sum: u32,
    len: usize,
    order: Order,
    /// `None` if the document is one piece.
    shape: Option<StringId>,
    tokens: Range<usize>,
}

#[derive(Clone, Copy)]
enum Token {
    Number(u64),
    Piece(StringId),
}

impl Packer {
    /// Unless it `compresses`, each record is its document as it is.
    pub fn new(compresses: bool) -> Self {
        let (records, tokens, strings, templates, scratch) = Default::default();
        Self { compresses, records, document_bytes: 0, tokens, strings, templates, scratch }
    }

    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.records.len() >= MAX_GROUP_RECORDS || self.document_bytes >= MAX_GROUP_BYTES
    }

    pub fn add(&mut self, document: &RawDocument, order: Order) {
        let (bytes, first) = (document.as_bytes(), self.tokens.len());
        self.scratch.clear();
        let by_fields = self.compresses
            && bytes.len() <= MAX_BYTES_BY_FIELDS
            && self.take_apart(document, 0) == Some(bytes.len());
        let shape = by_fields.then(|| self.strings.count(&self.scratch, false));
        if !by_fields {
            self.tokens.truncate(first);
            self.tokens.push(Token::Piece(self.strings.push(bytes, false)));
        }
        let (sum, tokens) = (checksum(bytes, order), first..self.tokens.len());
        self.records.push(Pending { sum, len: bytes.len(), order, shape, tokens });
        self.document_bytes += bytes.len();
    }

    /// Adds to the shape and the tokens, and gives the length that unpacking those would come to.
    /// It is not the document's if that is malformed, as one from a forged file may be.
    fn take_apart(&mut self, document: &RawDocument, depth: usize) -> Option<usize> {
        let mut len = 5;
        for (name, value) in fields(document) {
            self.scratch.varint(name.len() as u64 + 2);
            self.scratch.u8(value.kind() as u8);
            self.scratch.bytes(name);
            self.scratch.u8(0);
            len += name.len() + 2 + self.take_value(value, depth, name == b"_id")?;
        }
        self.scratch.u8(0);
        Some(len)
    }

    #[inline(always)]
    fn take_value(&mut self, value: Value<'_>, depth: usize, is_id: bool) -> Option<usize> {
        let payload = value.payload();
        let mut string = |bytes, is_text| match is_id && depth == 0 {
            true => self.strings.push(bytes, is_text),
            false => self.strings.count(bytes, is_text),
        };
        let token = match value.kind() as u8 {
            kind::DOCUMENT if depth > MAX_DEPTH => return None,
            kind::DOCUMENT => return self.take_apart(value.as_document()?, depth + 1),
            kind::STRING => Token::Piece(string(payload.get(4..)?.strip_suffix(&[0])?, true)),
            kind::INT32 => Token::Number(zigzag(i32::from_le_bytes(*payload.as_array()?).into())),
            kind::INT64 | kind::DATE => {
                Token::Number(zigzag(i64::from_le_bytes(*payload.as_array()?)))
            }
            _ => Token::Piece(string(payload, false)),
        };
        self.tokens.push(token);
        Some(payload.len())
    }

    /// Appends the group to `out` and begins the next. Calls `each` with where each record begins.
    pub fn write(&mut self, out: &mut Vec<u8>, mut each: impl FnMut(usize)) {
        self.templates.find(&mut self.strings);
        let table_at = out.len();
        let has_table = self.strings.write_table(out);
        for record in std::mem::take(&mut self.records) {
            let start = out.len();
            each(start);
            let ordered = if record.order == Order::default() { 0 } else { ORDERED };
            out.u8(RECORD | ordered | if record.shape.is_some() { BY_FIELDS } else { 0 });
            out.u32(record.sum);
            // The length of the rest goes here.
            out.u8(0);
            let rest = out.len();
            out.varint(record.len as u64);
            if ordered != 0 {
                out.varint(record.order.0);
            }
            if let Some(shape) = record.shape {
                out.varint(if has_table { (start - table_at) as u64 } else { 0 });
                match self.strings.number(shape) {
                    Some(number) => write_head(piece::SHARED, number, out),
                    None => write_plain(self.strings.bytes_of(shape), out),
                }
            }
            for at in record.tokens {
                match self.tokens[at] {
                    Token::Number(number) => out.varint(number),
                    Token::Piece(id) => self.write_piece(id, out),
                }
            }
            match out.len() - rest {
                len @ ..0x80 => out[rest - 1] = len as u8,
                len => {
                    self.scratch.clear();
                    self.scratch.varint(len as u64);
                    out.splice(rest - 1..rest, self.scratch.iter().copied());
                }
            }
        }
        self.document_bytes = 0;
        self.tokens.clear();
        self.strings.clear();
    }

    #[inline]
    fn write_piece(&mut self, id: StringId, out: &mut Vec<u8>) {
        if let Some(number) = self.strings.number(id) {
            return write_head(piece::SHARED, number, out);
        }
        let bytes = self.strings.bytes_of(id);
        if let Some((template, variables)) = self.templates.of(id)
            && let Some(number) = self.strings.number(template)
        {
            write_head(piece::TEMPLATE, number, out);
            return variables.for_each(|place| write_short(&bytes[place.clone()], out));
        }
        if !self.compresses {
            write_plain(bytes, out);
        } else if bytes.len() < MIN_LZ4_BYTES || !write_lz4(bytes, &mut self.scratch, out) {
            write_short(bytes, out);
        }
    }
}

#[inline]
fn write_head(kind: u64, n: usize, out: &mut Vec<u8>) {
    out.varint((n as u64) << piece::KIND_BITS | kind);
}

#[inline]
fn write_plain(bytes: &[u8], out: &mut Vec<u8>) {
    write_head(piece::PLAIN, bytes.len(), out);
    out.bytes(bytes);
}

#[inline]
fn write_short(bytes: &[u8], out: &mut Vec<u8>) {
    if hex::is_hex(bytes) {
        write_head(piece::HEX, bytes.len(), out);
        hex::pack(bytes, out);
    } else if Alphabet::URL.suits(bytes) {
        write_head(piece::BASE64_URL, bytes.len(), out);
        Alphabet::URL.pack(bytes, out);
    } else if Alphabet::STANDARD.suits(bytes) {
        write_head(piece::BASE64, bytes.len(), out);
        Alphabet::STANDARD.pack(bytes, out);
    } else {
        write_plain(bytes, out);
    }
}

/// False, with nothing written, unless that saves an eighth.
fn write_lz4(bytes: &[u8], scratch: &mut Vec<u8>, out: &mut Vec<u8>) -> bool {
    scratch.resize(lz4_flex::block::get_maximum_output_size(bytes.len()), 0);
    let block = lz4_flex::block::compress_into(bytes, scratch).ok();
    let Some(len) = block.filter(|&len| len <= bytes.len() / 8 * 7) else { return false };
    write_head(piece::LZ4, bytes.len(), out);
    out.sized(&scratch[..len]);
    true
}
