//! Telling a user that a `Vec<u8>` is what makes a document too large.

use crate::error::{Code, Error, Result};
use bson::RawDocument;
use ebbdb_index::{MAX_DEPTH, MAX_DOCUMENT_BYTES, Number, Value, fields};

/// Refuses a document that is too large only because of its lists of bytes, and names the fix.
#[inline]
pub fn check_size(document: &RawDocument, type_name: &str) -> Result<()> {
    let bytes = document.as_bytes().len();
    if bytes <= MAX_DOCUMENT_BYTES {
        return Ok(());
    }
    let mut lists = ByteListsFound::default();
    lists.search(Value::of_document(document), &mut Vec::new());
    if bytes - lists.excess > MAX_DOCUMENT_BYTES {
        return Ok(());
    }
    let message = format!(
        "a `{type_name}` takes {bytes} bytes, and a document may have {MAX_DOCUMENT_BYTES}. Its field {:?} is \
         a list of bytes, and serde stores each as a number. Mark a `Vec<u8>` with \
         `#[serde(with = \"serde_bytes\")]`, or use `bson::Binary`",
        lists.longest.1
    );
    Err(Error::refused(Code::BSON_OBJECT_TOO_LARGE, message))
}

#[derive(Default)]
struct ByteListsFound {
    /// What they take beyond their bytes.
    excess: usize,
    /// The size and the path of the longest.
    longest: (usize, String),
}

impl ByteListsFound {
    fn search<'a>(&mut self, value: Value<'a>, path: &mut Vec<&'a [u8]>) {
        let is_byte =
            |(_, item): (_, Value)| matches!(item.as_number(), Some(Number::Int(0..=255)));
        let Some(members) = value.as_document().map(fields).or(value.as_array()) else { return };
        if value.as_array().is_some_and(|mut items| items.all(is_byte)) {
            let size = value.payload().len();
            self.excess += size - members.count();
            if size > self.longest.0 {
                self.longest = (size, String::from_utf8_lossy(&path.join(&b'.')).into_owned());
            }
        } else if path.len() < MAX_DEPTH {
            for (name, member) in members {
                path.push(name);
                self.search(member, path);
                path.pop();
            }
        }
    }
}
