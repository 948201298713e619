//! Making BSON: values that own their bytes, and documents put together from values.

use crate::{Number, Value, field};
use bson::oid::ObjectId;
use bson::spec::{BinarySubtype, ElementType};
use bson::{Bson, DateTime, RawBson, RawDocument, RawDocumentBuf, Timestamp};
use smallvec::SmallVec;

/// A [`Value`] that owns its bytes. Numbers, dates and ObjectIds need no allocation.
#[derive(Clone, Debug)]
pub struct OwnedValue {
    kind: ElementType,
    payload: SmallVec<[u8; 16]>,
}

impl OwnedValue {
    /// The borrowed view.
    #[inline]
    pub fn as_value(&self) -> Value<'_> {
        Value::new(self.kind, &self.payload)
    }

    /// A generic binary value whose bytes are `parts`, one after the other.
    #[inline]
    pub fn binary(parts: &[&[u8]]) -> Self {
        let len: usize = parts.iter().map(|part| part.len()).sum();
        let mut payload = Vec::with_capacity(len + 5);
        payload.extend_from_slice(&(len as u32).to_le_bytes());
        payload.push(BinarySubtype::Generic.into());
        parts.iter().for_each(|part| payload.extend_from_slice(part));
        Self::of_payload(ElementType::Binary, payload)
    }

    pub(crate) fn of_payload(kind: ElementType, payload: Vec<u8>) -> Self {
        Self { kind, payload: payload.into() }
    }

    /// Encodes `value`. This recurses, so a user's value passes [`check_depth`](crate::check_depth)
    /// first.
    pub fn from_bson(value: &Bson) -> Result<Self, bson::error::Error> {
        let mut holder = RawDocumentBuf::new();
        holder.append(bson::cstr!(""), RawBson::try_from(value.clone())?);
        Ok(field(&holder, "").unwrap_or(Value::NULL).into())
    }
}

impl From<Value<'_>> for OwnedValue {
    fn from(value: Value<'_>) -> Self {
        Self { kind: value.kind(), payload: SmallVec::from_slice(value.payload()) }
    }
}

impl From<Number> for OwnedValue {
    fn from(number: Number) -> Self {
        match number {
            Number::Int(n) => Value::new(ElementType::Int32, &n.to_le_bytes()).into(),
            Number::Long(n) => Value::new(ElementType::Int64, &n.to_le_bytes()).into(),
            Number::Double(n) => Value::new(ElementType::Double, &n.to_le_bytes()).into(),
            Number::Decimal(n) => Value::new(ElementType::Decimal128, &n.bytes()).into(),
        }
    }
}

impl From<i32> for OwnedValue {
    fn from(number: i32) -> Self {
        Number::Int(number).into()
    }
}

impl From<i64> for OwnedValue {
    fn from(number: i64) -> Self {
        Number::Long(number).into()
    }
}

impl From<f64> for OwnedValue {
    fn from(number: f64) -> Self {
        Number::Double(number).into()
    }
}

impl From<bool> for OwnedValue {
    fn from(flag: bool) -> Self {
        Value::new(ElementType::Boolean, &[u8::from(flag)]).into()
    }
}

impl From<DateTime> for OwnedValue {
    fn from(date: DateTime) -> Self {
        Value::new(ElementType::DateTime, &date.timestamp_millis().to_le_bytes()).into()
    }
}

impl From<Timestamp> for OwnedValue {
    fn from(Timestamp { time, increment }: Timestamp) -> Self {
        let number = u64::from(time) << 32 | u64::from(increment);
        Value::new(ElementType::Timestamp, &number.to_le_bytes()).into()
    }
}

impl From<ObjectId> for OwnedValue {
    fn from(id: ObjectId) -> Self {
        Value::new(ElementType::ObjectId, &id.bytes()).into()
    }
}

impl From<&str> for OwnedValue {
    fn from(text: &str) -> Self {
        let mut payload = SmallVec::with_capacity(text.len() + 5);
        payload.extend_from_slice(&(text.len() as u32 + 1).to_le_bytes());
        payload.extend_from_slice(text.as_bytes());
        payload.push(0);
        Self { kind: ElementType::String, payload }
    }
}

impl From<RawDocumentBuf> for OwnedValue {
    fn from(document: RawDocumentBuf) -> Self {
        Self { kind: ElementType::EmbeddedDocument, payload: document.into_bytes().into() }
    }
}

/// Builds a document or an array by copying values' bytes. It checks nothing: whatever is to be
/// stored passes [`validate`](crate::validate) afterwards.
#[derive(Clone, Debug)]
pub struct DocumentBuilder {
    bytes: Vec<u8>,
    pushed: usize,
}

impl Default for DocumentBuilder {
    fn default() -> Self {
        Self::new()
    }
}

impl DocumentBuilder {
    const LENGTH_BYTES: usize = 4;

    /// An empty document.
    pub fn new() -> Self {
        Self::with_capacity(64)
    }

    /// An empty document with room for `bytes` bytes.
    pub fn with_capacity(bytes: usize) -> Self {
        let mut bytes = Vec::with_capacity(bytes.max(8));
        bytes.extend_from_slice(&[0; Self::LENGTH_BYTES]);
        Self { bytes, pushed: 0 }
    }

    /// A copy of `document` to add fields to, with room for `bytes` bytes in all.
    pub fn extending(document: &RawDocument, bytes: usize) -> Self {
        let mut bytes = Vec::with_capacity(bytes);
        bytes.extend_from_slice(document.as_bytes());
        bytes.pop();
        Self { bytes, pushed: 0 }
    }

    /// Adds a field. The name must hold no zero byte, which would end it early.
    #[inline]
    pub fn append(&mut self, name: impl AsRef<[u8]>, value: Value<'_>) {
        let name = name.as_ref();
        // One more for the terminator, so that finishing never has to grow the buffer.
        self.bytes.reserve(name.len() + value.payload().len() + 3);
        self.bytes.push(value.kind() as u8);
        self.bytes.extend_from_slice(name);
        self.bytes.push(0);
        self.bytes.extend_from_slice(value.payload());
    }

    /// Adds a field that is a string.
    #[inline]
    pub fn append_text(&mut self, name: impl AsRef<[u8]>, text: &str) {
        let length = text.len() as u32 + 1;
        self.append(name, Value::new(ElementType::String, &length.to_le_bytes()));
        self.bytes.reserve(text.len() + 2);
        self.bytes.extend_from_slice(text.as_bytes());
        self.bytes.push(0);
    }

    /// Adds a field that is a document or an array, as `kind` says, and has `fill` build it in place.
    /// Like [`append`](Self::append), it does not count as an element that was pushed.
    #[inline]
    pub fn append_nested<T>(
        &mut self,
        name: impl AsRef<[u8]>,
        kind: ElementType,
        fill: impl FnOnce(&mut Self) -> T,
    ) -> T {
        assert!(matches!(kind, ElementType::EmbeddedDocument | ElementType::Array));
        self.append(name, Value::new(kind, &[0; Self::LENGTH_BYTES]));
        let start = self.bytes.len() - Self::LENGTH_BYTES;
        let pushed = std::mem::take(&mut self.pushed);
        let outcome = fill(self);
        self.pushed = pushed;
        self.close(start);
        outcome
    }

    /// Adds the next element of an array.
    pub fn push(&mut self, value: Value<'_>) {
        self.append(itoa::Buffer::new().format(self.pushed), value);
        self.pushed += 1;
    }

    /// The size in bytes that the document would have if finished now.
    pub fn len(&self) -> usize {
        self.bytes.len() + 1
    }

    /// Whether nothing has been added.
    pub fn is_empty(&self) -> bool {
        self.bytes.len() == Self::LENGTH_BYTES
    }

    /// The document.
    pub fn finish(self) -> RawDocumentBuf {
        // `from_bytes` checks only the length and the terminator, which were just written.
        RawDocumentBuf::from_bytes(self.into_bytes()).unwrap_or_default()
    }

    /// The array of the values that were pushed.
    pub fn finish_array(self) -> OwnedValue {
        OwnedValue { kind: ElementType::Array, payload: self.into_bytes().into() }
    }

    fn into_bytes(mut self) -> Vec<u8> {
        self.close(0);
        self.bytes
    }

    /// Ends the document that begins at `start`.
    fn close(&mut self, start: usize) {
        self.bytes.push(0);
        let length = (self.bytes.len() - start) as u32;
        self.bytes[start..][..Self::LENGTH_BYTES].copy_from_slice(&length.to_le_bytes());
    }
}
