//! Builds computed documents and arrays within the limits of size and nesting.

use super::limits::{MAX_VALUE_BYTES, MAX_VALUE_DEPTH};
use super::value::children;
use crate::{Code, Error, Result};
use bson::{RawDocument, RawDocumentBuf};
use ebbdb_index::{DocumentBuilder, MAX_DOCUMENT_BYTES, OwnedValue, Value, fields};

/// The least that one level of nesting takes: a type, an empty name, a length and a terminator.
const LEVEL_BYTES: usize = 7;

/// A document or array under construction. Whatever can grow or wrap a value goes through here,
/// so no other code meets a value that is deep enough to overflow the stack.
pub(super) struct Output(DocumentBuilder);

impl Output {
    pub fn new() -> Self {
        Self(DocumentBuilder::new())
    }

    /// With room for a slightly changed copy of `original`.
    pub fn like(original: Value) -> Self {
        Self(DocumentBuilder::with_capacity(original.payload().len() + 32))
    }

    pub fn array_of<'a>(elements: impl IntoIterator<Item = Value<'a>>) -> Result<OwnedValue> {
        let mut array = Self::new();
        for element in elements {
            array.push(element)?;
        }
        Ok(array.into_array())
    }

    pub fn document_of<'a>(
        fields: impl IntoIterator<Item = (&'a [u8], Value<'a>)>,
    ) -> Result<RawDocumentBuf> {
        let mut document = Self::new();
        for (name, value) in fields {
            document.append(name, Some(value))?;
        }
        Ok(document.into_document())
    }

    /// Adds a field, unless its value is missing.
    pub fn append(&mut self, name: impl AsRef<[u8]>, value: Option<Value>) -> Result<()> {
        if let Some(value) = value {
            self.admit(value)?;
            self.0.append(name, value);
        }
        Ok(())
    }

    /// Adds a field that keeps its place in the document being rewritten, and so its depth.
    #[inline]
    pub fn keep(&mut self, name: &[u8], value: Value) -> Result<()> {
        self.0.append(name, value);
        check_size(self.bytes())
    }

    pub fn bytes(&self) -> usize {
        self.0.len()
    }

    pub fn push(&mut self, element: Value) -> Result<()> {
        self.admit(element)?;
        self.0.push(element);
        Ok(())
    }

    pub fn into_document(self) -> RawDocumentBuf {
        self.0.finish()
    }

    pub fn into_array(self) -> OwnedValue {
        self.0.finish_array()
    }

    fn admit(&self, value: Value) -> Result<()> {
        check_size(self.0.len() + value.payload().len())?;
        if !nests_within(value, MAX_VALUE_DEPTH - 1) {
            let message = format!("a computed value nests more than {MAX_VALUE_DEPTH} levels deep");
            return Err(Error::refused(Code::OVERFLOW, message));
        }
        Ok(())
    }
}

/// A copy of the document with one field replaced in place, added at the end, or removed.
pub(super) fn with_field(
    document: &RawDocument,
    name: &str,
    mut value: Option<Value>,
) -> Result<RawDocumentBuf> {
    let mut copy = Output::new();
    for (other, old) in fields(document) {
        if other == name.as_bytes() {
            copy.append(name, value.take())?;
        } else {
            copy.keep(other, old)?;
        }
    }
    copy.append(name, value)?;
    Ok(copy.into_document())
}

/// Refuses a result that is too large to be a document.
pub(super) fn check_document_size(document: RawDocumentBuf) -> Result<RawDocumentBuf> {
    let bytes = document.as_bytes().len();
    if bytes > MAX_DOCUMENT_BYTES {
        let limit = MAX_DOCUMENT_BYTES >> 20;
        let message = format!("the result has {bytes} bytes, and a document may have {limit} MiB");
        return Err(Error::refused(Code::BSON_OBJECT_TOO_LARGE, message));
    }
    Ok(document)
}

#[inline]
pub(super) fn check_size(bytes: usize) -> Result<()> {
    if bytes > MAX_VALUE_BYTES {
        let limit = MAX_VALUE_BYTES >> 20;
        let message = format!("a computed value is larger than {limit} MiB: compute less at once");
        return Err(Error::refused(Code::EXCEEDED_MEMORY_LIMIT, message));
    }
    Ok(())
}

fn nests_within(value: Value, levels: usize) -> bool {
    value.payload().len() < levels * LEVEL_BYTES
        || children(value).is_none_or(|mut children| {
            levels > 0 && children.all(|(_, child)| nests_within(child, levels - 1))
        })
}
