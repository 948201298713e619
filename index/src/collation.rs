//! Orders of strings other than that of their bytes.
//!
//! A collation replaces each string in a value with its *sort key*, whose bytes are in the wanted
//! order. Comparing, hashing and key encoding then treat that form like any other value.

use crate::{Direction, DocumentBuilder, Key, OwnedValue, Value, compare, encode_key, fields};
use bson::spec::ElementType;
use bson::{RawDocument, RawDocumentBuf};
use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

/// How strings compare. The default is the *simple* collation, which goes by their bytes.
#[derive(Clone, Default)]
pub struct Collation(Option<Arc<Rules>>);

type PutSortKey = dyn Fn(&[u8], &mut Vec<u8>) + Send + Sync;

struct Rules {
    spec: RawDocumentBuf,
    put_sort_key: Box<PutSortKey>,
}

/// A value in which sort keys stand for the strings. They are no UTF-8, so it is only for comparing.
pub struct Collated<'a>(Form<'a>);

enum Form<'a> {
    Same(Value<'a>),
    Changed(OwnedValue),
}

impl Collation {
    /// The collation that `spec` describes. `put_sort_key` appends the sort key of a UTF-8 text.
    /// Two collations are equal if their specifications have the same bytes.
    pub fn new(
        spec: RawDocumentBuf,
        put_sort_key: impl Fn(&[u8], &mut Vec<u8>) + Send + Sync + 'static,
    ) -> Self {
        Self(Some(Arc::new(Rules { spec, put_sort_key: Box::new(put_sort_key) })))
    }

    /// Whether strings compare by their bytes.
    #[inline]
    pub fn is_simple(&self) -> bool {
        self.0.is_none()
    }

    /// What describes it, unless it is simple.
    pub fn spec(&self) -> Option<&RawDocument> {
        self.0.as_ref().map(|rules| &*rules.spec)
    }

    /// Whether `value` may compare otherwise than it does under the simple collation.
    #[inline]
    pub fn affects(&self, value: Value<'_>) -> bool {
        !self.is_simple() && holds_text(value)
    }

    /// The collated form of `value`. The names of fields stay as they are.
    #[inline]
    pub fn apply<'a>(&self, value: Value<'a>) -> Collated<'a> {
        match &self.0 {
            None => Collated(Form::Same(value)),
            Some(rules) => rules.apply(value),
        }
    }

    /// As [`compare`], under this collation.
    #[inline]
    pub fn compare(&self, a: Value<'_>, b: Value<'_>) -> Ordering {
        match &self.0 {
            None => compare(a, b),
            Some(rules) => compare(rules.apply(a).as_value(), rules.apply(b).as_value()),
        }
    }

    /// As [`encode_key`], under this collation.
    #[inline]
    pub fn encode_key(&self, value: Value<'_>, direction: Direction, out: &mut Vec<u8>) {
        match &self.0 {
            None => encode_key(value, direction, out),
            Some(rules) => rules.encode_key(value, direction, out),
        }
    }

    /// As [`Key::of`], under this collation.
    #[inline]
    pub fn key(&self, value: Value<'_>) -> Key {
        match &self.0 {
            None => Key::of(value),
            Some(rules) => Key::of(rules.apply(value).as_value()),
        }
    }
}

impl Rules {
    #[inline(never)]
    fn encode_key(&self, value: Value<'_>, direction: Direction, out: &mut Vec<u8>) {
        encode_key(self.apply(value).as_value(), direction, out);
    }

    fn apply<'a>(&self, value: Value<'a>) -> Collated<'a> {
        let changed = if let Some(text) = value.as_text() {
            self.sort_key(text)
        } else if let Some(parts) = parts(value) {
            let mut copy = DocumentBuilder::with_capacity(2 * value.payload().len());
            parts.for_each(|(name, part)| copy.append(name, self.apply(part).as_value()));
            if value.as_array().is_some() { copy.finish_array() } else { copy.finish().into() }
        } else {
            return Collated(Form::Same(value));
        };
        Collated(Form::Changed(changed))
    }

    /// As a string, so that it keeps its place among the types.
    fn sort_key(&self, text: &[u8]) -> OwnedValue {
        const LENGTH_BYTES: usize = 4;
        let mut payload = Vec::with_capacity(2 * text.len() + 16);
        payload.extend_from_slice(&[0; LENGTH_BYTES]);
        (self.put_sort_key)(text, &mut payload);
        payload.push(0);
        let length = (payload.len() - LENGTH_BYTES) as u32;
        payload[..LENGTH_BYTES].copy_from_slice(&length.to_le_bytes());
        OwnedValue::of_payload(ElementType::String, payload)
    }
}

impl Collated<'_> {
    /// The borrowed view.
    #[inline]
    pub fn as_value(&self) -> Value<'_> {
        match &self.0 {
            Form::Same(value) => *value,
            Form::Changed(value) => value.as_value(),
        }
    }
}

/// Whether `value` is a string or has one inside. Any other compares alike under all collations.
pub fn holds_text(value: Value<'_>) -> bool {
    value.as_text().is_some()
        || parts(value).is_some_and(|mut parts| parts.any(|(_, part)| holds_text(part)))
}

fn parts(value: Value<'_>) -> Option<crate::Fields<'_>> {
    value.as_document().map(fields).or_else(|| value.as_array())
}

impl PartialEq for Collation {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.spec().map(RawDocument::as_bytes) == other.spec().map(RawDocument::as_bytes)
    }
}

impl Eq for Collation {}

impl fmt::Debug for Collation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Collation").field(&self.spec()).finish()
    }
}
