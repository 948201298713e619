//! Failures, as drivers read them.

use crate::{Code, Error};
use bson::{RawDocument, RawDocumentBuf, rawdoc};

/// Error texts quote users' values, which may be as large as a document.
const MAX_TEXT_BYTES: usize = 8 << 10;

/// The reply that refuses a command with this code and message.
pub fn refusal(code: Code, message: &str) -> RawDocumentBuf {
    let message = &message[..message.floor_char_boundary(MAX_TEXT_BYTES)];
    rawdoc! { "ok": 0.0, "errmsg": message, "code": code.0, "codeName": &*code.name() }
}

/// The reply to a `command` that failed, with the further fields that drivers act on.
pub fn failure(error: &Error, command: &RawDocument) -> RawDocumentBuf {
    let mut reply = refusal(error.code(), &error.to_string());
    if [Code::NOT_WRITABLE_PRIMARY, Code::PRIMARY_STEPPED_DOWN].contains(&error.code())
        && command.get_i64("txnNumber").is_ok()
    {
        reply.append(bson::cstr!("errorLabels"), bson::rawbson!(["RetryableWriteError"]));
    }
    if let Error::DuplicateKey(duplicate) = error
        && let Ok(pattern) = RawDocumentBuf::try_from(&duplicate.key_pattern)
        && let Ok(value) = RawDocumentBuf::try_from(&duplicate.key_value)
    {
        reply.append(bson::cstr!("keyPattern"), pattern);
        reply.append(bson::cstr!("keyValue"), value);
    }
    reply
}
