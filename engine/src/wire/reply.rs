//! Failures, as drivers read them.

use crate::{Code, Error};
use bson::{RawDocument, RawDocumentBuf, rawdoc};
use ebbdb_index::field;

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
    if let Some(label) = label(error, command) {
        reply.append(bson::cstr!("errorLabels"), bson::rawbson!([label]));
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

const NOT_PRIMARY: [Code; 4] = [
    Code::NOT_WRITABLE_PRIMARY,
    Code::PRIMARY_STEPPED_DOWN,
    Code::NOT_PRIMARY_NO_SECONDARY_OK,
    Code::NOT_PRIMARY_OR_SECONDARY,
];

/// Whether `reply` refuses a command because it has come to the wrong member of a set.
pub fn says_not_primary(reply: &RawDocument) -> bool {
    reply.get_i32("code").is_ok_and(|code| NOT_PRIMARY.contains(&Code(code)))
}

/// What a driver may do about `error`, in the words of the drivers' specifications.
fn label(error: &Error, command: &RawDocument) -> Option<&'static str> {
    let (code, has) = (error.code(), |name| field(command, name).is_some());
    // Another member, or this server once it has restarted, can answer.
    let is_passing = NOT_PRIMARY.contains(&code)
        || code == Code::SHUTDOWN_IN_PROGRESS
        || matches!(error, Error::Closed);
    let ends_transaction = has("commitTransaction") || has("abortTransaction");
    let is_undone = [Code::WRITE_CONFLICT, Code::NO_SUCH_TRANSACTION].contains(&code);
    if has("autocommit") && (is_undone || is_passing && !ends_transaction) {
        Some("TransientTransactionError")
    } else if is_passing && has("txnNumber") {
        Some("RetryableWriteError")
    } else if is_passing && has("getMore") {
        Some("ResumableChangeStreamError")
    } else {
        let is_final = [Code::CHANGE_STREAM_HISTORY_LOST, Code::CHANGE_STREAM_FATAL_ERROR];
        is_final.contains(&code).then_some("NonResumableChangeStreamError")
    }
}
