//! Encoding a decoded document into a buffer of exactly its size.
//!
//! The `bson` crate starts with an empty buffer and grows it, which for a filter, an update or a small
//! document takes longer than the encoding. Rare types and deep nesting are left to it.

use crate::MAX_DOCUMENT_BYTES;
use bson::spec::BinarySubtype::{Generic, Uuid};
use bson::{Binary, Bson, Document, RawDocumentBuf};

const MAX_LEVELS: usize = 8;
/// The length and the terminator of a document, an array or a string.
const FRAME_BYTES: usize = 5;

/// The bytes that the `bson` crate would make of `document`. `None` unless it has only the usual types, a
/// few levels, and a size that can be stored.
#[inline]
pub fn encode_usual(document: &Document) -> Option<RawDocumentBuf> {
    let len = len_of_fields(document, MAX_LEVELS).filter(|&len| len <= MAX_DOCUMENT_BYTES)?;
    let mut bytes = Vec::with_capacity(len);
    put_fields(document, &mut bytes);
    debug_assert_eq!(bytes.len(), len, "a document takes the room that was measured");
    RawDocumentBuf::from_bytes(bytes).ok()
}

fn len_of_fields(document: &Document, levels: usize) -> Option<usize> {
    let levels = levels.checked_sub(1)?;
    document.iter().try_fold(FRAME_BYTES, |sum, (name, value)| {
        // A zero byte would end the name early.
        let is_name = name.bytes().all(|byte| byte != 0);
        Some(sum + 2 + name.len() + len_of(value, levels).filter(|_| is_name)?)
    })
}

fn len_of_elements(elements: &[Bson], levels: usize) -> Option<usize> {
    let levels = levels.checked_sub(1)?;
    elements.iter().enumerate().try_fold(FRAME_BYTES, |sum, (position, value)| {
        let digits = position.checked_ilog10().map_or(1, |log| log as usize + 1);
        Some(sum + 2 + digits + len_of(value, levels)?)
    })
}

#[inline(always)]
fn len_of(value: &Bson, levels: usize) -> Option<usize> {
    Some(match value {
        Bson::Null => 0,
        Bson::Boolean(_) => 1,
        Bson::Int32(_) => 4,
        Bson::Int64(_) | Bson::Double(_) | Bson::DateTime(_) => 8,
        Bson::ObjectId(_) => 12,
        Bson::String(text) => FRAME_BYTES + text.len(),
        Bson::Binary(Binary { subtype: Generic | Uuid, bytes }) => 4 + 1 + bytes.len(),
        Bson::Document(inner) => len_of_fields(inner, levels)?,
        Bson::Array(elements) => len_of_elements(elements, levels)?,
        _ => return None,
    })
}

fn put_fields(document: &Document, out: &mut Vec<u8>) {
    framed(out, |out| document.iter().for_each(|(name, value)| put(name, value, out)));
}

fn put_elements(elements: &[Bson], out: &mut Vec<u8>) {
    let mut names = itoa::Buffer::new();
    framed(out, |out| {
        (0_u32..)
            .zip(elements)
            .for_each(|(position, value)| put(names.format(position), value, out))
    });
}

#[inline(always)]
fn framed(out: &mut Vec<u8>, put_contents: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.extend_from_slice(&[0; 4]);
    put_contents(out);
    out.push(0);
    let len = (out.len() - start) as u32;
    out[start..][..4].copy_from_slice(&len.to_le_bytes());
}

#[inline(always)]
fn put(name: &str, value: &Bson, out: &mut Vec<u8>) {
    out.push(value.element_type() as u8);
    out.extend_from_slice(name.as_bytes());
    out.push(0);
    match value {
        Bson::Null => {}
        Bson::Boolean(flag) => out.push(u8::from(*flag)),
        Bson::Int32(number) => out.extend_from_slice(&number.to_le_bytes()),
        Bson::Int64(number) => out.extend_from_slice(&number.to_le_bytes()),
        Bson::Double(number) => out.extend_from_slice(&number.to_le_bytes()),
        Bson::DateTime(date) => out.extend_from_slice(&date.timestamp_millis().to_le_bytes()),
        Bson::ObjectId(id) => out.extend_from_slice(&id.bytes()),
        Bson::String(text) => {
            out.extend_from_slice(&(text.len() as u32 + 1).to_le_bytes());
            out.extend_from_slice(text.as_bytes());
            out.push(0);
        }
        Bson::Binary(Binary { subtype, bytes }) => {
            out.extend_from_slice(&(bytes.len() as u32).to_le_bytes());
            out.push((*subtype).into());
            out.extend_from_slice(bytes);
        }
        Bson::Document(inner) => put_fields(inner, out),
        Bson::Array(elements) => put_elements(elements, out),
        _ => unreachable!("no other type has been measured"),
    }
}
