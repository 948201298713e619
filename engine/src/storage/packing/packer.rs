//! Packing one group of documents after another.
//!
//! Adding a document takes it apart into *tokens*, and counts how often each byte string has come.
//! Only at the end of the group is it known which strings are worth sharing, and records are written.

use super::table::{MAX_VALUE_BYTES, Table};
use super::{BY_FIELDS, MAX_BYTES_BY_FIELDS, MAX_GROUP_BYTES, MAX_GROUP_RECORDS, ORDERED, RECORD};
use super::{checksum, kind, piece, text, zigzag};
use crate::storage::files::Encoder;
use crate::storage::ids::Order;
use bson::RawDocument;
use ebbdb_index::{MAX_DEPTH, Value, fields};
use std::hash::BuildHasher;
use std::ops::Range;

/// LZ4 gains nothing on a shorter piece.
const MIN_LZ4_BYTES: usize = 160;
/// A reference to a shorter string would take about as much room as the string.
const MIN_SHARED_BYTES: usize = 3;

pub struct Packer {
    compresses: bool,
    records: Vec<Pending>,
    document_bytes: usize,
    tokens: Vec<Token>,
    strings: Strings,
    /// The places of the variables of all texts that have a template.
    variables: Vec<Range<usize>>,
    /// A shape, a template or an LZ4 block, while it is being made.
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

#[derive(Clone, Copy)]
struct StringId(u32);

/// The byte strings of a group, each once.
#[derive(Default)]
struct Strings {
    bytes: Vec<u8>,
    all: Vec<Counted>,
    by_hash: foldhash::HashMap<u64, StringId>,
}

struct Counted {
    place: Range<usize>,
    uses: u32,
    is_text: bool,
    /// Its number in the table, if it is shared.
    number: Option<u16>,
    /// Its template, and which of the packer's variables are its own.
    template: Option<(StringId, Range<usize>)>,
}

impl Packer {
    /// Unless it `compresses`, each record is its document as it is.
    pub fn new(compresses: bool) -> Self {
        let (records, tokens, strings, variables, scratch) = Default::default();
        Self { compresses, records, document_bytes: 0, tokens, strings, variables, scratch }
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
        self.find_templates();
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
                if !self.strings.write_reference(shape, piece::SHARED, out) {
                    write_plain(self.strings.bytes_of(shape), out);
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
        self.variables.clear();
        self.strings.clear();
    }

    /// Counts the template of each text that has come only once.
    fn find_templates(&mut self) {
        for id in (0..self.strings.all.len() as u32).map(StringId) {
            let (string, bytes) = (self.strings.get(id), self.strings.bytes_of(id));
            if !string.is_text || string.uses > 1 || !text::may_have_template(bytes) {
                continue;
            }
            let first = self.variables.len();
            self.scratch.clear();
            text::template(bytes, &mut self.scratch, |place| self.variables.push(place));
            if self.variables.len() > first {
                let template = self.strings.count(&self.scratch, false);
                self.strings.all[id.0 as usize].template =
                    Some((template, first..self.variables.len()));
            }
        }
    }

    #[inline]
    fn write_piece(&mut self, id: StringId, out: &mut Vec<u8>) {
        if self.strings.write_reference(id, piece::SHARED, out) {
            return;
        }
        let bytes = self.strings.bytes_of(id);
        if let Some((template, variables)) = &self.strings.get(id).template
            && self.strings.write_reference(*template, piece::TEMPLATE, out)
        {
            let variables = self.variables[variables.clone()].iter();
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
    if text::is_hex(bytes) {
        write_head(piece::HEX, bytes.len(), out);
        text::pack_hex(bytes, out);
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

impl Strings {
    /// Counts one more use of `bytes`.
    #[inline]
    fn count(&mut self, bytes: &[u8], is_text: bool) -> StringId {
        if bytes.len() < MIN_SHARED_BYTES {
            return self.push(bytes, is_text);
        }
        // A fixed seed makes the same documents give the same file. Strings that were chosen to
        // collide are only not shared.
        let hash = foldhash::fast::FixedState::default().hash_one(bytes);
        let next = StringId(self.all.len() as u32);
        let id = *self.by_hash.entry(hash).or_insert(next);
        if id.0 == next.0 || self.bytes_of(id) != bytes {
            return self.push(bytes, is_text);
        }
        self.all[id.0 as usize].uses += 1;
        id
    }

    /// Adds a string that will not be shared.
    #[inline]
    fn push(&mut self, bytes: &[u8], is_text: bool) -> StringId {
        let place = self.bytes.len()..self.bytes.len() + bytes.len();
        self.bytes.extend_from_slice(bytes);
        self.all.push(Counted { place, uses: 1, is_text, number: None, template: None });
        StringId(self.all.len() as u32 - 1)
    }

    #[inline]
    fn get(&self, id: StringId) -> &Counted {
        &self.all[id.0 as usize]
    }

    #[inline]
    fn bytes_of(&self, id: StringId) -> &[u8] {
        &self.bytes[self.get(id).place.clone()]
    }

    /// Numbers the strings that are worth sharing, and appends their table if there are any.
    fn write_table(&mut self, out: &mut Vec<u8>) -> bool {
        let (mut count, mut room) = (0, MAX_VALUE_BYTES);
        for string in &mut self.all {
            let (len, uses) = (string.place.len(), string.uses as usize);
            if (uses - 1) * len > uses + 2 && len <= room {
                string.number = Some(count);
                (count, room) = (count + 1, room - len);
            }
        }
        let shared = self.all.iter().filter(|string| string.number.is_some());
        if count > 0 {
            Table::write(shared.map(|string| &self.bytes[string.place.clone()]), out);
        }
        count > 0
    }

    /// False, with nothing written, if the string is not shared.
    #[inline]
    fn write_reference(&self, id: StringId, kind: u64, out: &mut Vec<u8>) -> bool {
        self.get(id).number.map(|number| write_head(kind, number.into(), out)).is_some()
    }

    fn clear(&mut self) {
        self.bytes.clear();
        self.all.clear();
        self.by_hash.clear();
    }
}
