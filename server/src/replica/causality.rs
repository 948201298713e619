//! Causally consistent sessions. Each reply has an `operationTime`, and a later command of the session
//! waits until its member has come that far. The time is an index in Raft's log, and no time of day.

use super::ReplicaSet;
use bson::{RawDocument, RawDocumentBuf, Timestamp};
use ebbdb::wire::max_time;
use ebbdb::{Code, Error, Result};
use std::borrow::Cow;
use std::time::Duration;

const FIELD: &str = "afterClusterTime";
/// For a command without `maxTimeMS`.
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// Some drivers take a timestamp whose seconds are 0 for none.
const FIRST_TIME: u64 = 1 << 32;

impl ReplicaSet {
    /// No command that has ended so far has seen or made anything later.
    ///
    /// `None` while a member may be of 0.1.0, which would refuse the session's next `afterClusterTime`.
    pub(crate) fn operation_time(&self) -> Option<Timestamp> {
        let probes = self.probes.lock();
        if probes.is_empty() || probes.values().flatten().any(|it| it.clock_millis.is_none()) {
            return None;
        }
        let bits = FIRST_TIME + self.machine.highest_visible();
        Some(Timestamp { time: (bits >> 32) as u32, increment: bits as u32 })
    }

    /// Waits for the command's `afterClusterTime`, and gives the command without it.
    pub(super) fn await_cause<'a>(&self, command: &'a RawDocument) -> Result<Cow<'a, RawDocument>> {
        let concern = command.get_document("readConcern").ok();
        let Some(concern) = concern.filter(|it| ebbdb_index::field(it, FIELD).is_some()) else {
            return Ok(Cow::Borrowed(command));
        };
        let Ok(Timestamp { time, increment }) = concern.get_timestamp(FIELD) else {
            let message = "`afterClusterTime` takes the `operationTime` of an earlier reply";
            return Err(Error::refused(Code::TYPE_MISMATCH, message));
        };
        let index = (u64::from(time) << 32 | u64::from(increment)).saturating_sub(FIRST_TIME);
        if !self.machine.await_applied(index, max_time(command).unwrap_or(LONGEST_WAIT)) {
            let message = "this member has not caught up with the session in time: ask the primary, \
                           or if the set was founded anew, start another session";
            return Err(Error::refused(Code::MAX_TIME_MS_EXPIRED, message));
        }
        let (rest, mut plain) = (without(concern, FIELD)?, without(command, "readConcern")?);
        plain.append(bson::cstr!("readConcern"), rest);
        Ok(Cow::Owned(plain))
    }
}

fn without(document: &RawDocument, unwanted: &str) -> Result<RawDocumentBuf> {
    let mut rest = RawDocumentBuf::new();
    for field in document {
        let (name, value) = field?;
        if name != unwanted {
            rest.append(name, value);
        }
    }
    Ok(rest)
}
