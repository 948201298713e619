//! The stored proof that a write or a transaction was made.
//!
//! A driver that gets no reply sends the command again, perhaps after a restart or to a new primary.
//! So each session has a *receipt* for its last commit: the `txnNumber` and the reply, stored in that
//! same commit. A retry is answered from the receipt.
//!
//! A reply may quote a document, as that of `findAndModify` does. Such a reply is stored apart. It
//! expires no later than the document, and so soon that it is erased in time if that is deleted at once.

use super::{TxnId, too_old};
use crate::error::{Code, Error, Result};
use crate::storage::{Batch, Engine, Snapshot, SystemCollection, UnixMillis, ValidDocument};
use bson::raw::{CStr, RawBinaryRef};
use bson::spec::BinarySubtype;
use bson::{DateTime, RawDocument, RawDocumentBuf, cstr};
use ebbdb_index::{Value, field};
use std::time::Duration;

/// How long a receipt is kept: as long as `hello` says that a session lasts.
const KEPT: Duration = Duration::from_mins(30);
/// Takes the place of the reply for a write that is made in `parts`. See [`progress`].
const IN_PARTS: &CStr = cstr!("inParts");

/// The two records that a session can have in the store.
#[derive(Clone, Copy)]
enum Record {
    /// The number of its last commit, and the reply unless that quotes a document.
    Receipt,
    /// The reply to its last commit, if that quotes a document.
    QuotingReply,
}

impl Record {
    /// The record with only its `_id`.
    fn of(self, id: TxnId) -> RawDocumentBuf {
        let subtype = match self {
            Self::Receipt => BinarySubtype::Uuid,
            Self::QuotingReply => BinarySubtype::Generic,
        };
        let mut record = RawDocumentBuf::new();
        record.append(cstr!("_id"), RawBinaryRef { subtype, bytes: &id.session.0 });
        record
    }

    fn read(self, snapshot: &Snapshot, id: TxnId) -> Result<Option<RawDocumentBuf>> {
        SystemCollection::Receipts.get(snapshot, field(&self.of(id), "_id").unwrap_or(Value::NULL))
    }

    fn write(
        self,
        batch: &mut Batch,
        id: TxnId,
        until: UnixMillis,
        reply: Option<&RawDocument>,
    ) -> Result<()> {
        let mut record = self.of(id);
        record.append(cstr!("number"), id.number);
        record.append(cstr!("until"), DateTime::from(until));
        reply.into_iter().for_each(|reply| record.append(cstr!("reply"), reply));
        SystemCollection::Receipts.put(batch, ValidDocument::new(record)?)
    }
}

/// By a clock that is behind, a receipt would have expired already on the next primary.
pub(super) fn end_of_receipt(batch: &Batch) -> UnixMillis {
    batch.latest_time().plus(KEPT)
}

/// By a clock that is ahead, a quote would be erased late.
pub(super) fn end_of_quote(engine: &Engine, batch: &Batch) -> UnixMillis {
    batch.witnessed().plus(engine.maintenance.schedule().quote_lifetime())
}

/// The reply that `id` had, if it has been committed.
pub(super) fn earlier_reply(snapshot: &Snapshot, id: TxnId) -> Result<Option<RawDocumentBuf>> {
    // A clock that has jumped ahead must not hide it, or the write would be made again.
    let receipt = Record::Receipt.read(&snapshot.as_of(UnixMillis::MIN), id)?;
    let Some(receipt) = receipt else { return Ok(None) };
    match receipt.get_i64("number")? {
        number if number < id.number => return Ok(None),
        number if number > id.number => return Err(too_old()),
        _ => {}
    }
    let quote = Record::QuotingReply.read(snapshot, id)?;
    let records = [receipt].into_iter().chain(quote);
    let mut own = records.filter(|record| record.get_i64("number").ok() == Some(id.number));
    let reply = own.find_map(|record| record.get_document("reply").ok().map(ToOwned::to_owned));
    reply.map(Some).ok_or_else(reply_is_erased)
}

/// If the write `id` is being made in parts, how many of its statements those have run.
pub(super) fn progress(snapshot: &Snapshot, id: TxnId) -> Result<Option<usize>> {
    let receipt = Record::Receipt.read(&snapshot.as_of(UnixMillis::MIN), id)?;
    let own = receipt.filter(|receipt| receipt.get_i64("number").ok() == Some(id.number));
    Ok(own.and_then(|receipt| receipt.get_i32(IN_PARTS).ok()?.try_into().ok()))
}

pub(super) fn keep_progress(batch: &mut Batch, id: TxnId, statements: usize) -> Result<()> {
    let mut record = Record::Receipt.of(id);
    record.append(cstr!("number"), id.number);
    record.append(cstr!("until"), DateTime::from(end_of_receipt(batch)));
    record.append(IN_PARTS, statements as i32);
    SystemCollection::Receipts.put(batch, ValidDocument::new(record)?)
}

pub(super) fn reply_is_erased() -> Error {
    let message =
        "the write was made before, and its reply has been erased with the document that it quoted";
    Error::refused(Code::INCOMPLETE_TRANSACTION_HISTORY, message)
}

/// Whether `reply` has the list `name`. A `bulkWrite` has its entries among its results, and a `count`.
fn lists(reply: &RawDocument, name: &str, count: &str) -> bool {
    field(reply, name).is_some() || reply.get_i32(count).is_ok_and(|count| count > 0)
}

pub(super) fn has_errors(reply: &RawDocument) -> bool {
    lists(reply, "writeErrors", "nErrors")
}

/// Stores the receipt of `id`. What `reply` may quote expires at `deadline` or later.
pub(super) fn keep(
    engine: &Engine,
    batch: &mut Batch,
    id: TxnId,
    reply: &RawDocument,
    deadline: UnixMillis,
) -> Result<()> {
    let quotes = field(reply, "value").is_some()
        || lists(reply, "upserted", "nUpserted")
        || has_errors(reply);
    Record::Receipt.write(batch, id, end_of_receipt(batch), Some(reply).filter(|_| !quotes))?;
    if quotes {
        let until = end_of_quote(engine, batch).min(deadline);
        // If the reply is too large to keep, the write still stands. A retry then gets an error
        // instead of the reply.
        let _ = Record::QuotingReply.write(batch, id, until, Some(reply));
    }
    Ok(())
}
