//! Building the reply to a command that succeeded.

use crate::error::Result;
use bson::spec::ElementType;
use bson::{Document, RawDocumentBuf};
use ebbdb_index::{DocumentBuilder, OwnedValue, Value, fields};

pub(super) struct Reply(DocumentBuilder);

impl Reply {
    pub fn new() -> Self {
        Self(DocumentBuilder::new())
    }

    pub fn with_capacity(bytes: usize) -> Self {
        Self(DocumentBuilder::with_capacity(bytes))
    }

    pub fn of(document: &Document) -> Result<Self> {
        let encoded = RawDocumentBuf::try_from(document)?;
        let mut reply = Self::new();
        fields(&encoded).for_each(|(name, value)| reply.0.append(name, value));
        Ok(reply)
    }

    pub fn with(self, name: &str, value: impl Into<OwnedValue>) -> Self {
        self.with_value(name, value.into().as_value())
    }

    pub fn with_value(mut self, name: &str, value: Value) -> Self {
        self.0.append(name, value);
        self
    }

    pub fn with_document(mut self, name: &str, fill: impl FnOnce(&mut DocumentBuilder)) -> Self {
        self.0.append_nested(name, ElementType::EmbeddedDocument, fill);
        self
    }

    /// MongoDB writes a count as an int32 when it fits.
    pub fn with_count(self, name: &str, count: impl TryInto<i64>) -> Self {
        let count = count.try_into().unwrap_or(i64::MAX);
        self.with(name, i32::try_from(count).map_or(OwnedValue::from(count), OwnedValue::from))
    }

    pub fn with_array(
        mut self,
        name: &str,
        elements: impl IntoIterator<Item: Into<OwnedValue>>,
    ) -> Self {
        self.0.append_nested(name, ElementType::Array, |array| {
            elements.into_iter().for_each(|element| array.push(element.into().as_value()));
        });
        self
    }

    /// The fields so far, as a part of another reply.
    pub fn into_part(self) -> RawDocumentBuf {
        self.0.finish()
    }

    pub fn finish(self) -> RawDocumentBuf {
        self.with("ok", 1.0).into_part()
    }
}
