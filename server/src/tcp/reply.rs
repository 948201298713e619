//! Failures, as drivers read them.

use bson::{RawDocument, RawDocumentBuf, rawdoc};
use ebbdb::{Code, Error};

/// Error texts quote users' values, which may be as large as a document.
const MAX_MESSAGE_BYTES: usize = 8 << 10;

pub(super) fn refusal(code: Code, message: &str) -> RawDocumentBuf {
    let message = &message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)];
    rawdoc! { "ok": 0.0, "errmsg": message, "code": code.0, "codeName": &*code.name() }
}

pub(super) fn failure(error: &Error, command: &RawDocument) -> RawDocumentBuf {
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
