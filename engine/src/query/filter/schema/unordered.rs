//! JSON Schema's equality, in which the order of a document's fields does not count.

use crate::query::value::elements;
use ebbdb_index::{Direction, Value, encode_key, fields};

/// No index key begins with any of these.
const END: u8 = 0;
const FIELD: u8 = 1;
const DOCUMENT: u8 = 2;
const ARRAY: u8 = 3;

/// Bytes that are the same for equal values, and for no others.
pub(super) fn key(value: Value) -> Vec<u8> {
    let mut key = Vec::new();
    put(value, &mut key);
    key
}

fn put(value: Value, out: &mut Vec<u8>) {
    if let Some(document) = value.as_document() {
        let mut sorted: Vec<_> = fields(document).collect();
        sorted.sort_by_key(|(name, _)| *name);
        out.push(DOCUMENT);
        for (name, value) in sorted {
            out.push(FIELD);
            out.extend_from_slice(name);
            out.push(END);
            put(value, out);
        }
        out.push(END);
    } else if let Some(items) = elements(value) {
        out.push(ARRAY);
        items.for_each(|item| put(item, out));
        out.push(END);
    } else {
        encode_key(value, Direction::Ascending, out);
    }
}
