//! Making a write once, however often a driver tries it.
//!
//! Each session has a receipt for its last write, stored in the commit of that write. A reply that
//! quotes a document is kept apart, and no longer than that document, so that Erased holds for it.

use bson::raw::{RawBinaryRef, RawBsonRef};
use bson::spec::BinarySubtype;
use bson::{DateTime, RawDocument, RawDocumentBuf, cstr, rawdoc};
use ebbdb::replica::Group;
use ebbdb::{Code, Error, Result};
use std::time::Duration;

/// As long as `hello` says that a session lasts.
const KEPT: Duration = Duration::from_mins(30);
/// Twice as long as drivers look for a primary.
const QUOTE_KEPT: Duration = Duration::from_mins(1);

/// Tells one write of a driver's from every other.
#[derive(Clone, Copy)]
pub(super) struct Attempt {
    session: [u8; 16],
    number: i64,
}

impl Attempt {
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

    /// The `_id` of the session's receipt, or of the reply that is kept apart.
    fn id(&self, is_quote: bool) -> RawBsonRef<'_> {
        let subtype = if is_quote { BinarySubtype::Generic } else { BinarySubtype::Uuid };
        RawBsonRef::Binary(RawBinaryRef { subtype, bytes: &self.session })
    }

    fn receipt(
        &self,
        is_quote: bool,
        until: DateTime,
        reply: Option<&RawDocument>,
    ) -> RawDocumentBuf {
        let mut receipt = rawdoc! { "number": self.number, "until": until };
        receipt.append(cstr!("_id"), self.id(is_quote));
        reply.into_iter().for_each(|reply| receipt.append(cstr!("reply"), reply));
        receipt
    }

    fn reply_in(&self, receipt: &RawDocument) -> Option<RawDocumentBuf> {
        let reply = receipt.get_document("reply").ok()?;
        (receipt.get_i64("number").ok() == Some(self.number)).then(|| reply.to_owned())
    }
}

/// The inner result is the client's. The outer one fails the whole commit.
pub(super) fn run_once(
    group: Group,
    attempt: Attempt,
    now: DateTime,
    database: &str,
    command: &RawDocument,
) -> Result<Result<RawDocumentBuf>> {
    if let Some(last) = group.receipt(attempt.id(false))? {
        let number = last.get_i64("number")?;
        if number > attempt.number {
            return Ok(Err(Error::refused(
                Code::TRANSACTION_TOO_OLD,
                "the session has made a later write since",
            )));
        }
        if number == attempt.number {
            let quote = group.receipt(attempt.id(true))?;
            let message = "the write was made before, and its reply has been erased with the document that it quoted";
            let reply = [last].iter().chain(&quote).find_map(|receipt| attempt.reply_in(receipt));
            return Ok(
                reply.ok_or_else(|| Error::refused(Code::INCOMPLETE_TRANSACTION_HISTORY, message))
            );
        }
    }
    let before = group.bytes();
    let (reply, deadline) = match group.run(database, command) {
        // Nothing was written, so it may as well run again.
        Err(refusal) if group.bytes() == before => return Ok(Err(refusal)),
        outcome => outcome?,
    };
    let quotes = ["value", "upserted", "writeErrors"]
        .iter()
        .any(|name| ebbdb_index::field(&reply, name).is_some());
    let until = now.saturating_add_duration(KEPT);
    group.keep_receipt(attempt.receipt(false, until, Some(&*reply).filter(|_| !quotes)))?;
    if quotes {
        let until = now.saturating_add_duration(QUOTE_KEPT).min(deadline);
        // One that is too large to keep is only missed by a retry.
        let _ = group.keep_receipt(attempt.receipt(true, until, Some(&reply)));
    }
    Ok(Ok(reply))
}
