//! The keys that a document has in an index.

mod walk;

use crate::{Collation, Direction, Value};
use bson::{Document, RawDocument};
use std::ops::Range;
use walk::{Reached, Walk, follow, follow_name};

/// The most memory that the keys of one document in one index may take. A compound key repeats its
/// other fields for every element of an array, so keys can far outgrow their document.
const MAX_KEY_BYTES: usize = 64 << 20;

/// Why a document cannot be indexed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum KeyError {
    /// Two fields of a compound index lead through different arrays.
    #[error(
        "cannot index parallel arrays {first:?} and {second:?}; keep an array in only one of \
         them, or index them separately"
    )]
    ParallelArrays {
        /// The path of one.
        first: String,
        /// The path of the other.
        second: String,
    },
    /// A number in a path is both a position in an array and a field of one of its elements.
    #[error(
        "cannot index {path:?}: a number in it names both an element of an array and a field \
         inside that array; rename the field"
    )]
    AmbiguousPath {
        /// The indexed path.
        path: String,
    },
    /// The keys together are over the limit.
    #[error(
        "the document's keys in one index take more than {limit} bytes; shorten the indexed array \
         or the fields that are indexed with it"
    )]
    TooLarge {
        /// The limit in bytes.
        limit: usize,
    },
}

/// The dotted paths that an index covers, each with its direction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyPattern {
    fields: Vec<(String, Direction)>,
    collation: Collation,
    is_top_level: bool,
}

impl KeyPattern {
    /// A pattern of these paths, in order.
    pub fn new(fields: impl IntoIterator<Item = (String, Direction)>) -> Self {
        let fields: Vec<_> = fields.into_iter().collect();
        let is_top_level = fields.iter().all(|(path, _)| !path.contains('.'));
        Self { fields, collation: Collation::default(), is_top_level }
    }

    /// The same pattern, with its strings in the order of `collation`.
    #[must_use]
    pub fn under(self, collation: Collation) -> Self {
        Self { collation, ..self }
    }

    /// The order of its strings.
    #[inline]
    pub fn collation(&self) -> &Collation {
        &self.collation
    }

    /// The paths and their directions.
    pub fn fields(&self) -> &[(String, Direction)] {
        &self.fields
    }

    /// Whether no path has a dot.
    #[inline]
    pub fn is_top_level(&self) -> bool {
        self.is_top_level
    }

    /// Follows one of its own paths.
    #[inline(always)]
    fn follow<'a>(&self, document: &'a RawDocument, path: &'a str) -> Reached<'a> {
        if self.is_top_level { follow_name(document, path, None) } else { follow(document, path) }
    }

    /// Replaces `out` with the keys of `document`, as MongoDB makes them.
    ///
    /// An array gives a key for each element, and an empty one gives undefined. A missing field
    /// gives null, except that a `sparse` index has no key whose fields are all missing.
    pub fn keys(
        &self,
        document: &RawDocument,
        sparse: bool,
        out: &mut Keys,
    ) -> Result<(), KeyError> {
        out.clear();
        if let Some(is_indexed) = self.put_plain_key(document, sparse, &mut out.bytes) {
            if is_indexed {
                out.end_key();
            }
            // A sort key can be many times as long as its text.
            let is_too_large = !self.collation.is_simple() && out.bytes.len() > MAX_KEY_BYTES;
            return if is_too_large {
                Err(KeyError::TooLarge { limit: MAX_KEY_BYTES })
            } else {
                Ok(())
            };
        }
        out.clear();
        out.is_multikey = true;
        Walk::run(&self.fields, document, |values| {
            if !sparse || values.iter().any(Option::is_some) {
                self.encode(values, &mut out.bytes);
                out.end_key();
            }
            let size = out.bytes.len() + size_of_val(out.spans.as_slice());
            if size > MAX_KEY_BYTES {
                Err(KeyError::TooLarge { limit: MAX_KEY_BYTES })
            } else {
                Ok(())
            }
        })?;
        out.sort();
        Ok(())
    }

    /// Replaces `out` with the only key of `document`. False if it has none, or a path meets an array:
    /// `out` then holds nothing of use. The key's size is not checked, so this is for documents that an
    /// index has already accepted.
    #[inline]
    pub fn only_key(&self, document: &RawDocument, sparse: bool, out: &mut Vec<u8>) -> bool {
        out.clear();
        self.put_plain_key(document, sparse, out) == Some(true)
    }

    /// Replaces `out` with the parts of the only key of `document`, one for each field and in their
    /// order. False if a path meets an array.
    pub fn key_by_field(&self, document: &RawDocument, out: &mut Keys) -> bool {
        out.clear();
        self.fields.iter().all(|(path, direction)| {
            let Reached::End(value) = self.follow(document, path) else { return false };
            self.collation.encode_key(value.unwrap_or(Value::NULL), *direction, &mut out.bytes);
            out.end_key();
            true
        })
    }

    /// About the length of the only key of `document`, unless a path meets an array.
    #[inline]
    pub fn plain_len(&self, document: &RawDocument) -> Option<usize> {
        let len = |(path, _): &(String, Direction)| match self.follow(document, path) {
            Reached::End(value) => Some(1 + value.map_or(0, |value| value.payload().len())),
            Reached::Array(..) => None,
        };
        self.fields.iter().map(len).sum()
    }

    /// The paths and values behind `key`, for messages. Empty unless it is a key of `document`.
    pub fn values_of(&self, document: &RawDocument, key: &[u8]) -> Document {
        let (mut found, mut candidate) = (Document::new(), Vec::new());
        // A document that cannot be indexed has no keys, so there is nothing to find after an error.
        let _ = Walk::run(&self.fields, document, |values| {
            candidate.clear();
            self.encode(values, &mut candidate);
            if found.is_empty() && candidate == key {
                let values = values.iter().map(|value| value.unwrap_or(Value::NULL).to_bson());
                found.extend(self.fields.iter().map(|(path, _)| path.clone()).zip(values));
            }
            Ok(())
        });
        found
    }

    /// The least date among the keys of `document`, for a pattern of one field.
    #[inline]
    pub fn earliest_date(&self, document: &RawDocument) -> Option<i64> {
        let [(path, _)] = self.fields.as_slice() else { return None };
        match self.follow(document, path) {
            Reached::End(value) => value?.as_date(),
            Reached::Array(..) => self.earliest_date_in_arrays(document),
        }
    }

    fn earliest_date_in_arrays(&self, document: &RawDocument) -> Option<i64> {
        let mut earliest = None;
        let walked = Walk::run(&self.fields, document, |values| {
            let dates = values.iter().flatten().filter_map(|value| value.as_date());
            earliest = dates.chain(earliest).min();
            Ok(())
        });
        walked.ok().and(earliest)
    }

    /// The common case: writes the only key, and tells whether the index holds the document.
    /// `None` on meeting an array.
    #[inline]
    fn put_plain_key(
        &self,
        document: &RawDocument,
        sparse: bool,
        out: &mut Vec<u8>,
    ) -> Option<bool> {
        let mut is_indexed = !sparse;
        for (path, direction) in &self.fields {
            let Reached::End(value) = self.follow(document, path) else { return None };
            is_indexed |= value.is_some();
            self.collation.encode_key(value.unwrap_or(Value::NULL), *direction, out);
        }
        Some(is_indexed)
    }

    fn encode(&self, values: &[Option<Value<'_>>], out: &mut Vec<u8>) {
        for (value, (_, direction)) in values.iter().zip(&self.fields) {
            self.collation.encode_key(value.unwrap_or(Value::NULL), *direction, out);
        }
    }
}

/// The keys of one document in one index. Reusing it for the next document saves allocating.
#[derive(Clone, Debug, Default)]
pub struct Keys {
    bytes: Vec<u8>,
    spans: Vec<Range<u32>>,
    is_multikey: bool,
}

impl Keys {
    /// Forgets the keys.
    #[inline]
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.spans.clear();
        self.is_multikey = false;
    }

    /// How many keys there are.
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    /// Whether there are none, as for a document that a sparse index leaves out.
    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    /// The keys in ascending order, each once.
    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &[u8]> + ExactSizeIterator + Clone {
        self.spans.iter().map(|span| slice(&self.bytes, span))
    }

    /// The key that has `n` others before it.
    #[inline]
    pub fn get(&self, n: usize) -> Option<&[u8]> {
        Some(slice(&self.bytes, self.spans.get(n)?))
    }

    /// Whether a path met an array, even if that gave only one key.
    pub fn is_multikey(&self) -> bool {
        self.is_multikey
    }

    /// Makes a key of the bytes since the last one.
    #[inline]
    fn end_key(&mut self) {
        let start = self.spans.last().map_or(0, |span| span.end);
        self.spans.push(start..self.bytes.len() as u32);
    }

    fn sort(&mut self) {
        let bytes = &self.bytes;
        self.spans.sort_unstable_by_key(|span| slice(bytes, span));
        self.spans.dedup_by_key(|span| slice(bytes, span));
    }
}

#[inline]
fn slice<'a>(bytes: &'a [u8], span: &Range<u32>) -> &'a [u8] {
    &bytes[span.start as usize..span.end as usize]
}
