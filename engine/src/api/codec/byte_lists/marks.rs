//! Recording which of a document's binary values were lists.
//!
//! A type mostly says whether it wants a list or bytes. A flattened struct and a tagged enum do not: they read
//! anything into a buffer first, and must get just what was written. So a document with joined lists ends with
//! a bit for each of its generic binary values, in their order.

use crate::error::Result;
use bson::spec::{BinarySubtype, ElementType};
use bson::{RawBinaryRef, RawDocument, RawDocumentBuf, cstr};
use ebbdb_index::{Value, fields, validate};

/// The subtype of a joined list until [`mark`] has seen it. BSON reserves it, so no user's value has it.
pub const JOINED: u8 = 0x7f;
const GENERIC: u8 = 0;
/// A binary value has its length, its subtype, and then its bytes.
const SUBTYPE_AT: usize = 4;

/// Makes the joined lists generic binary values, and records which they are.
pub fn mark(document: RawDocumentBuf) -> Result<RawDocumentBuf> {
    // The write refuses an invalid one.
    let Ok(valid) = validate(document.as_bytes()) else { return Ok(document) };
    let (start, all) = (valid.as_bytes().as_ptr().addr(), binaries(valid));
    let (mut bits, mut offsets) = (vec![0; all.len().div_ceil(8)], Vec::new());
    for (place, binary) in all.iter().enumerate().filter(|(_, it)| it[SUBTYPE_AT] == JOINED) {
        bits[place / 8] |= 1 << (place % 8);
        offsets.push(binary.as_ptr().addr() - start);
    }
    if offsets.is_empty() {
        return Ok(document);
    }
    let mut bytes = document.into_bytes();
    offsets.into_iter().for_each(|offset| bytes[offset + SUBTYPE_AT] = GENERIC);
    let mut marked = RawDocumentBuf::from_bytes(bytes)?;
    marked
        .append(cstr!("byteLists"), RawBinaryRef { subtype: BinarySubtype::Generic, bytes: &bits });
    Ok(marked)
}

/// Where the bytes of a stored document's joined lists lie in memory, in ascending order.
pub struct Marks(Vec<usize>);

impl Marks {
    pub fn of(document: &RawDocument) -> Self {
        let Ok(bits) = document.get_binary("byteLists") else { return Self(Vec::new()) };
        let is_set =
            |place: usize| bits.bytes.get(place / 8).is_some_and(|it| it >> (place % 8) & 1 == 1);
        let lists = binaries(document).into_iter().enumerate().filter(|(place, _)| is_set(*place));
        Self(lists.map(|(_, binary)| binary[SUBTYPE_AT + 1..].as_ptr().addr()).collect())
    }

    /// `bytes` are borrowed from the document.
    pub fn is_list(&self, bytes: &[u8]) -> bool {
        self.0.binary_search(&bytes.as_ptr().addr()).is_ok()
    }
}

/// The payloads of a valid document's generic and joined binary values, at any depth.
fn binaries(document: &RawDocument) -> Vec<&[u8]> {
    fn search<'a>(value: Value<'a>, found: &mut Vec<&'a [u8]>) {
        if let Some(members) = value.as_document().map(fields).or(value.as_array()) {
            members.for_each(|(_, member)| search(member, found));
        } else if value.kind() == ElementType::Binary
            && matches!(value.payload()[SUBTYPE_AT], GENERIC | JOINED)
        {
            found.push(value.payload());
        }
    }
    let mut found = Vec::new();
    search(Value::of_document(document), &mut found);
    found
}
