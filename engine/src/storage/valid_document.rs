//! The check that every document passes on its way in.

use super::record::HashedKey;
use crate::{Code, Error, Result};
use bson::spec::ElementType;
use bson::{RawDocument, RawDocumentBuf};
use ebbdb_index::{
    DocumentBuilder, Invalid, Key, MAX_DOCUMENT_BYTES, Probe, Value, field, fields, new_object_id,
};

/// Where a stored document has the name of its first field: after its length and the field's type.
pub(super) const ID_NAME_AT: usize = 5;

/// A document that is fit to store: well formed, within the limits, and with its `_id` first.
///
/// Making one is the costly part of an insert, so it is done before the writer lock is taken.
#[derive(Clone, Debug)]
pub struct ValidDocument {
    document: RawDocumentBuf,
    pub(super) id_key: Key,
    pub(super) id_hash: u64,
}

impl ValidDocument {
    /// Checks `document`, and gives it an ObjectId if it has no `_id`.
    pub fn new(mut document: RawDocumentBuf) -> Result<Self> {
        ebbdb_index::validate(document.as_bytes())?;
        if !document.as_bytes().get(ID_NAME_AT..).is_some_and(|name| name.starts_with(b"_id\0")) {
            document = with_id_first(&document);
            // Of all that was checked, only the size can have changed.
            let (bytes, limit) = (document.as_bytes().len(), MAX_DOCUMENT_BYTES);
            if bytes > limit {
                return Err(Invalid::TooLarge { bytes, limit }.into());
            }
        }
        let id = id_of(&document);
        check_id(id)?;
        let id_key = id_key(id);
        Ok(Self { id_hash: Probe::new(&id_key).hash(), id_key, document })
    }

    #[inline]
    pub fn id(&self) -> Value<'_> {
        id_of(&self.document)
    }

    #[inline]
    pub(super) fn hashed_id(&self) -> HashedKey<'_> {
        HashedKey::probed(&self.id_key, Probe::of_hash(self.id_hash))
    }

    #[inline]
    pub fn document(&self) -> &RawDocument {
        &self.document
    }
}

/// The key of `id` in the index `_id_`.
#[inline]
pub fn id_key(id: Value<'_>) -> Key {
    Key::of(id)
}

/// The `_id` of a stored document.
#[inline]
pub fn id_of(document: &RawDocument) -> Value<'_> {
    fields(document).next().map_or(Value::NULL, |(_, id)| id)
}

fn with_id_first(document: &RawDocument) -> RawDocumentBuf {
    let mut moved = DocumentBuilder::with_capacity(document.as_bytes().len() + 17);
    match field(document, "_id") {
        Some(id) => moved.append("_id", id),
        None => moved.append("_id", Value::new(ElementType::ObjectId, &new_object_id().bytes())),
    }
    for (name, value) in fields(document).filter(|(name, _)| name != b"_id") {
        moved.append(name, value);
    }
    moved.finish()
}

fn check_id(id: Value<'_>) -> Result<()> {
    let kind = match id.kind() {
        ElementType::Array => "an array",
        ElementType::RegularExpression => "a regular expression",
        ElementType::Undefined => "undefined",
        _ => return check_id_names(id),
    };
    Err(Error::refused(Code::INVALID_ID_FIELD, format!("_id cannot be {kind}")))
}

/// A name with a `$` would read as an operator in a query for this `_id`. DBRefs are exempt.
fn check_id_names(value: Value<'_>) -> Result<()> {
    let members = value.as_document().map(fields).or(value.as_array());
    members.into_iter().flatten().try_for_each(|(name, value)| {
        if name.starts_with(b"$") && !matches!(name, b"$ref" | b"$id" | b"$db") {
            let name = String::from_utf8_lossy(name);
            let message = format!("_id cannot hold the field {name}: rename it without the $");
            return Err(Error::refused(Code::DOLLAR_PREFIXED_FIELD_NAME, message));
        }
        check_id_names(value)
    })
}

impl From<Invalid> for Error {
    fn from(invalid: Invalid) -> Self {
        let code = match invalid {
            Invalid::TooLarge { .. } => Code::BSON_OBJECT_TOO_LARGE,
            Invalid::TooDeep(_) => Code::OVERFLOW,
            Invalid::DuplicateField { .. } => Code::BAD_VALUE,
            Invalid::Malformed { .. } => Code::INVALID_BSON,
        };
        Self::refused(code, invalid.to_string())
    }
}
