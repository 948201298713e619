//! Making a write once, however often a driver tries it.
//!
//! A driver that gets no reply sends the write again, perhaps to a new primary, with the same
//! session and `txnNumber`. So each session has a *receipt* for its last write: that number and the
//! reply, stored in the same commit as the write. A retry is answered from the receipt.
//!
//! A reply may quote a document, as that of `findAndModify` does. Such a reply is stored apart. It
//! expires no later than the document, and so soon that it is erased in time if that is deleted at once.

use bson::raw::{RawBinaryRef, RawBsonRef};
use bson::spec::BinarySubtype;
use bson::{DateTime, RawDocument, RawDocumentBuf, cstr, rawdoc};
use ebbdb::replica::SharedCommit;
use ebbdb::{Code, Error, Result};
use std::time::Duration;

/// How long a receipt is kept: as long as `hello` says that a session lasts.
const KEPT: Duration = Duration::from_mins(30);

/// Tells one write of a driver's from every other.
#[derive(Clone, Copy)]
pub(super) struct WriteId {
    session: [u8; 16],
    number: i64,
}

/// The two records that a session can have in the store.
#[derive(Clone, Copy)]
enum RecordKind {
    /// The number of its last write, and the reply unless that quotes a document.
    Receipt,
    /// The reply to its last write, if that quotes a document.
    QuotingReply,
}

/// How one write of a shared commit went. The commit goes on even if this write was refused.
pub(super) struct WriteOutcome {
    /// What its client is sent once the commit has been made.
    pub reply: Result<RawDocumentBuf>,
}

impl WriteId {
    pub fn of(command: &RawDocument) -> Result<Option<Self>> {
        if command.get("autocommit")?.is_some() {
            return Err(Error::Unsupported {
                what: "transactions over the wire (`autocommit`)".into(),
            });
        }
        let Some(number) = command.get("txnNumber")? else { return Ok(None) };
        let session =
            command.get_document("lsid").and_then(|session| session.get_binary("id")).ok();
        match (session.and_then(|id| id.bytes.try_into().ok()), number.as_i64()) {
            (Some(session), Some(number)) => Ok(Some(Self { session, number })),
            _ => Err(Error::refused(
                Code::INVALID_OPTIONS,
                "`txnNumber` is a long, and goes with an `lsid` whose `id` is a UUID",
            )),
        }
    }

    /// The `_id` under which the session's record of this kind is stored.
    fn key(&self, kind: RecordKind) -> RawBsonRef<'_> {
        let subtype = match kind {
            RecordKind::Receipt => BinarySubtype::Uuid,
            RecordKind::QuotingReply => BinarySubtype::Generic,
        };
        RawBsonRef::Binary(RawBinaryRef { subtype, bytes: &self.session })
    }

    fn record(
        &self,
        kind: RecordKind,
        until: DateTime,
        reply: Option<&RawDocument>,
    ) -> RawDocumentBuf {
        let mut receipt = rawdoc! { "number": self.number, "until": until };
        receipt.append(cstr!("_id"), self.key(kind));
        reply.into_iter().for_each(|reply| receipt.append(cstr!("reply"), reply));
        receipt
    }

    fn reply_in(&self, receipt: &RawDocument) -> Option<RawDocumentBuf> {
        let reply = receipt.get_document("reply").ok()?;
        (receipt.get_i64("number").ok() == Some(self.number)).then(|| reply.to_owned())
    }
}

/// Runs `command` as part of `shared_commit`, or gives the reply of the attempt that already made this write.
///
/// An error means that the shared commit must not be made: it might hold a write without its
/// receipt. A refusal of this write alone is in the [`WriteOutcome`].
pub(super) fn run_once(
    shared_commit: SharedCommit,
    write_id: WriteId,
    now: DateTime,
    database: &str,
    command: &RawDocument,
) -> Result<WriteOutcome> {
    if let Some(last) = shared_commit.receipt(write_id.key(RecordKind::Receipt))? {
        let number = last.get_i64("number")?;
        if number > write_id.number {
            let message = "the session has made a later write since";
            return Ok(WriteOutcome {
                reply: Err(Error::refused(Code::TRANSACTION_TOO_OLD, message)),
            });
        }
        if number == write_id.number {
            let quote = shared_commit.receipt(write_id.key(RecordKind::QuotingReply))?;
            let message = "the write was made before, and its reply has been erased with the document that it quoted";
            let reply = [last].iter().chain(&quote).find_map(|receipt| write_id.reply_in(receipt));
            let reply =
                reply.ok_or_else(|| Error::refused(Code::INCOMPLETE_TRANSACTION_HISTORY, message));
            return Ok(WriteOutcome { reply });
        }
    }
    let before = shared_commit.bytes();
    let (reply, deadline) = match shared_commit.run(database, command) {
        // Nothing was written, so it may as well run again.
        Err(refusal) if shared_commit.bytes() == before => {
            return Ok(WriteOutcome { reply: Err(refusal) });
        }
        outcome => outcome?,
    };
    let quotes = ["value", "upserted", "writeErrors"]
        .iter()
        .any(|name| ebbdb_index::field(&reply, name).is_some())
        // A `bulkWrite` has those among the results in its cursor.
        || ["nUpserted", "nErrors"].iter().any(|name| reply.get_i32(name).is_ok_and(|n| n > 0));
    let until = now.saturating_add_duration(KEPT);
    shared_commit.keep_receipt(write_id.record(
        RecordKind::Receipt,
        until,
        Some(&*reply).filter(|_| !quotes),
    ))?;
    if quotes {
        let until = now.saturating_add_duration(shared_commit.quote_lifetime()).min(deadline);
        // If the reply is too large to keep, the write still stands. A retry then gets an error
        // instead of the reply.
        let _ = shared_commit.keep_receipt(write_id.record(
            RecordKind::QuotingReply,
            until,
            Some(&reply),
        ));
    }
    Ok(WriteOutcome { reply: Ok(reply) })
}
