//! Between callers' types and BSON bytes.
//!
//! `Document` and `RawDocumentBuf` do not go through serde, which is slower for them and would
//! read a stored `{"$numberLong": "5"}` as the number 5.

mod byte_lists;
mod depth_limit;

use crate::calls::settings::Wanted;
use crate::error::{Code, Error, Result};
use crate::operations::values::{encode_request, encode_within};
use crate::operations::write::DateGuard;
use bson::{Bson, Document, RawDocument, RawDocumentBuf, doc};
use depth_limit::{ByteLists, DepthLimited};
use ebbdb_index::{MAX_DEPTH, MAX_DOCUMENT_BYTES, OwnedValue, Value, fields};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::any::{Any, TypeId, type_name};

/// In a debug build serde takes up to 30 kB of stack a level. Documents that are nested deeper
/// than this are decoded on a thread with room for all 100 levels.
const SHALLOW_LEVELS: usize = 24;
const DEEP_STACK_BYTES: usize = 32 << 20;

/// The bytes of `value`, which are still to be validated.
pub(super) fn encode<T: Serialize + 'static>(value: &T) -> Result<RawDocumentBuf> {
    let any: &dyn Any = value;
    if let Some(raw) = any.downcast_ref::<RawDocumentBuf>() {
        return Ok(raw.clone());
    }
    if let Some(document) = any.downcast_ref::<Document>() {
        return encode_within(document, MAX_DEPTH);
    }
    let encoded = serialize(value, ByteLists::AsArrays, type_name::<T>())?;
    byte_lists::check_size(&encoded, type_name::<T>()).map(|()| encoded)
}

/// As [`encode`], with each list of `u8` as a binary value. [`decode_splitting_bytes`] reads those back.
pub(super) fn encode_joining_bytes(
    value: &impl Serialize,
    type_name: &str,
) -> Result<RawDocumentBuf> {
    serialize(value, ByteLists::AsBinary, type_name).and_then(byte_lists::mark)
}

fn serialize(
    value: &impl Serialize,
    byte_lists: ByteLists,
    type_name: &str,
) -> Result<RawDocumentBuf> {
    let mut bytes = Vec::with_capacity(256);
    DepthLimited::serialize_with(value, byte_lists, |limited| {
        bson::ser::serialize_to_buffer(limited, &mut bytes)
    })?
    .and_then(|()| RawDocumentBuf::from_bytes(bytes))
    .map_err(|cause| {
        let message = format!("a `{type_name}` cannot be stored as a document: {cause}");
        Error::refused(Code::INVALID_BSON, message)
    })
}

pub(super) fn date_guard<T: 'static>() -> DateGuard {
    let untyped = [TypeId::of::<Document>(), TypeId::of::<RawDocumentBuf>()];
    if untyped.contains(&TypeId::of::<T>()) {
        DateGuard::default()
    } else {
        DateGuard::for_type::<T>()
    }
}

pub(super) fn decode<T: DeserializeOwned + Send + 'static>(stored: RawDocumentBuf) -> Result<T> {
    let mut decoded: Option<T> = None;
    let slot: &mut dyn Any = &mut decoded;
    if let Some(raw) = slot.downcast_mut::<Option<RawDocumentBuf>>() {
        *raw = Some(stored);
    } else if let Some(document) = slot.downcast_mut::<Option<Document>>() {
        *document = Some(Document::try_from(&*stored)?);
    } else {
        return deserialize(&stored, type_name::<T>(), |it| {
            bson::deserialize_from_slice(it.as_bytes())
        });
    }
    Ok(decoded.unwrap_or_else(|| unreachable!("a branch above filled the slot")))
}

/// Reads a `Vec<u8>` from a binary value too. An error names `type_name`.
pub(super) fn decode_splitting_bytes<T: DeserializeOwned + Send>(
    stored: &RawDocument,
    type_name: &str,
) -> Result<T> {
    deserialize(stored, type_name, byte_lists::deserialize_splitting)
}

fn deserialize<T: Send>(
    stored: &RawDocument,
    type_name: &str,
    read: fn(&RawDocument) -> bson::error::Result<T>,
) -> Result<T> {
    let run = || {
        read(stored).map_err(|cause| {
            let message = format!("a stored document is not a `{type_name}`: {cause}");
            Error::refused(Code::TYPE_MISMATCH, message)
        })
    };
    if !nests_deeper(Value::of_document(stored), SHALLOW_LEVELS) {
        return run();
    }
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(DEEP_STACK_BYTES);
        let thread = thread.spawn_scoped(scope, run).map_err(|cause| {
            let message = format!("cannot start a thread to decode a deep document: {cause}");
            Error::refused(Code::INTERNAL_ERROR, message)
        })?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn nests_deeper(value: Value, levels: usize) -> bool {
    // A level takes at least a type, an empty name, a length and a terminator.
    const LEVEL_BYTES: usize = 7;
    value.payload().len() >= levels * LEVEL_BYTES
        && value.as_document().map(fields).or_else(|| value.as_array()).is_some_and(|mut inner| {
            levels == 0 || inner.any(|(_, value)| nests_deeper(value, levels - 1))
        })
}

/// The bytes of a value, if it is one of the usual kinds of `_id`.
#[inline]
fn encode_usual_id(value: &Bson) -> Option<OwnedValue> {
    Some(match value {
        Bson::String(text) if text.len() <= MAX_DOCUMENT_BYTES => text.as_str().into(),
        Bson::ObjectId(id) => (*id).into(),
        Bson::Int32(number) => (*number).into(),
        Bson::Int64(number) => (*number).into(),
        _ => return None,
    })
}

/// The validated bytes of any value.
#[inline]
pub(super) fn encode_value(value: Bson) -> Result<OwnedValue> {
    if let Some(id) = encode_usual_id(&value) {
        return Ok(id);
    }
    Ok(match value {
        Bson::Document(document) => encode_request(document)?.into(),
        other => {
            let mut holder = doc! {};
            holder.insert("", other);
            ebbdb_index::field(&encode_request(holder)?, "").unwrap_or(Value::NULL).to_owned()
        }
    })
}

#[inline]
pub(super) fn encode_filter(filter: Document) -> Result<Wanted> {
    let only_id = filter.iter().next().filter(|(name, _)| filter.len() == 1 && *name == "_id");
    match only_id.and_then(|(_, id)| encode_usual_id(id)) {
        Some(id) => Ok(Wanted::Id(id)),
        None => encode_request(filter).map(Wanted::Matching),
    }
}
