//! What a driver's session adds to a command: a transaction, or a write that may be tried again.
//!
//! Both are known by the session's `lsid` and a rising `txnNumber`. A transaction's commands also have
//! `autocommit: false`.
//!
//! | File | Job |
//! | --- | --- |
//! | `transactions` | starting, running, committing and aborting a transaction |
//! | `table` | the transactions that are open, or have just ended |
//! | `retries` | making a write once |
//! | `receipt` | the stored proof that a write or a commit was made |
//! | `parts` | the same for each commit of a long list of statements |

mod parts;
mod receipt;
pub(super) mod retries;
mod table;
pub(super) mod transactions;

pub(super) use parts::Parts;
pub(crate) use table::SessionTable;

use super::arguments::Arguments;
use crate::error::{Code, Error, Result};
use bson::RawDocument;
use ebbdb_index::Number;

/// The UUID in an `lsid`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct SessionId([u8; 16]);

/// Tells one transaction or write of a driver's from every other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct TxnId {
    session: SessionId,
    number: i64,
}

/// What a command's `txnNumber` stands for.
#[derive(Clone, Copy)]
pub(super) enum Numbered {
    Write(TxnId),
    Transaction { id: TxnId, starts: bool },
}

impl SessionId {
    pub fn of(lsid: &RawDocument) -> Option<Self> {
        lsid.get_binary("id").ok()?.bytes.try_into().ok().map(Self)
    }
}

impl TxnId {
    /// The transaction that `command` is a step of, even if the rest of it is invalid.
    fn of_step(command: &RawDocument) -> Option<Self> {
        command.get_bool("autocommit").ok()?;
        let session = SessionId::of(command.get_document("lsid").ok()?)?;
        Some(Self { session, number: command.get_i64("txnNumber").ok()? })
    }
}

impl Numbered {
    /// `None` for a command that has no `txnNumber`.
    pub fn of(arguments: Arguments) -> Result<Option<Self>> {
        let invalid = |message| Err(Error::refused(Code::INVALID_OPTIONS, message));
        let autocommit = arguments.boolean("autocommit")?;
        let starts = arguments.boolean("startTransaction")?;
        if autocommit == Some(true) || starts.is_some_and(|starts| !starts || autocommit.is_none())
        {
            return invalid(
                "a transaction begins with `startTransaction: true, autocommit: false`",
            );
        }
        let Some(number) = arguments.get("txnNumber") else {
            return autocommit.map_or(Ok(None), |_| invalid("`autocommit` needs a `txnNumber`"));
        };
        let session = arguments.document("lsid")?.and_then(SessionId::of);
        let (Some(session), Some(Number::Long(number @ 0..))) = (session, number.as_number())
        else {
            return invalid("`txnNumber` is a long, and goes with an `lsid` whose `id` is a UUID");
        };
        let id = TxnId { session, number };
        Ok(Some(match autocommit {
            None => Self::Write(id),
            Some(_) => Self::Transaction { id, starts: starts.is_some() },
        }))
    }
}

fn too_old() -> Error {
    Error::refused(Code::TRANSACTION_TOO_OLD, "the session has used a higher `txnNumber` since")
}
