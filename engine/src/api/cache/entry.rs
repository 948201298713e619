//! Between a cache's values and the documents that hold them.

use super::Key;
use crate::api::codec;
use crate::error::{Code, Error, Result};
use crate::operations::cache::VALUE;
use bson::spec::BinarySubtype;
use bson::{Bson, RawBinaryRef, RawDocument, RawDocumentBuf, cstr, rawdoc};
use ebbdb_index::{MAX_DOCUMENT_BYTES, field};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::any::{Any, type_name};

#[derive(Serialize)]
struct Written<'a, V> {
    _id: &'a Bson,
    value: &'a V,
}

#[derive(Deserialize)]
struct Read<V> {
    value: V,
}

/// The entry without its deadline. It is still to be validated.
pub(super) fn encode<V: Serialize + 'static>(key: &Key, value: &V) -> Result<RawDocumentBuf> {
    let Some(bytes) = (value as &dyn Any).downcast_ref::<Vec<u8>>() else {
        return codec::encode_joining_bytes(&Written { _id: &key.0, value }, type_name::<V>());
    };
    if bytes.len() > MAX_DOCUMENT_BYTES {
        return Err(too_large(bytes.len()));
    }
    let mut entry = rawdoc! { "_id": bson::RawBson::try_from(key.0.clone())? };
    entry.append(cstr!("value"), RawBinaryRef { subtype: BinarySubtype::Generic, bytes });
    Ok(entry)
}

pub(super) fn decode<V: DeserializeOwned + Send + 'static>(entry: &RawDocument) -> Result<V> {
    let mut decoded: Option<V> = None;
    let slot: &mut dyn Any = &mut decoded;
    let value = field(entry, VALUE).ok_or_else(|| {
        let message =
            format!("the cache has a document without a `{VALUE}` under this key: remove it");
        Error::refused(Code::TYPE_MISMATCH, message)
    })?;
    // As in a collection, these do not go through serde.
    if let Some(bytes) = slot.downcast_mut::<Option<Vec<u8>>>() {
        *bytes = entry.get_binary(VALUE).ok().map(|binary| binary.bytes.to_vec());
    } else if let Some(any) = slot.downcast_mut::<Option<Bson>>() {
        *any = Some(value.to_bson());
    } else if let Some(document) = slot.downcast_mut::<Option<bson::Document>>() {
        *document = value.as_document().map(TryInto::try_into).transpose()?;
    }
    match decoded {
        Some(value) => Ok(value),
        None => {
            codec::decode_splitting_bytes(entry, type_name::<V>()).map(|read: Read<V>| read.value)
        }
    }
}

pub(super) fn too_large(bytes: usize) -> Error {
    let message = format!(
        "the value takes {bytes} bytes, and a cache's entry may have {MAX_DOCUMENT_BYTES} with its key: \
         store it in parts"
    );
    Error::refused(Code::BSON_OBJECT_TOO_LARGE, message)
}
