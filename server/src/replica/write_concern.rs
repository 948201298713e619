//! A write's `writeConcern`: how many members must have it, and how long it waits for them.

use super::ReplicaSet;
use super::consensus::RaftConsensus;
use bson::{RawDocument, RawDocumentBuf, rawdoc};
use ebbdb::wire::integer;
use ebbdb::{Code, Error, Result};
use ebbdb_index::{Number, field};
use std::sync::Weak;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

/// How soon a write that has taken longer than its `wtimeout` looks again whether the members are to blame.
const POLL: Duration = Duration::from_millis(10);

/// A write's `wtimeout`. Only the wait for one agreement counts, and not the write's own work.
#[derive(Clone, Copy)]
pub(super) struct Patience<'a> {
    consensus: &'a RaftConsensus,
    command: &'a str,
    limit: Duration,
    began: Instant,
}

impl<'a> Patience<'a> {
    /// `None` if the command waits for ever. As in MongoDB, so does one that asks for no other member.
    pub fn of(consensus: &'a RaftConsensus, name: &'a str, command: &RawDocument) -> Option<Self> {
        let concern = field(command, "writeConcern")?.as_document()?;
        let millis = field(concern, "wtimeout").and_then(integer).filter(|millis| *millis > 0)?;
        let limit = Duration::from_millis(millis.cast_unsigned());
        let is_alone = matches!(field(concern, "w").and_then(integer), Some(0 | 1));
        (!is_alone).then(|| Self { consensus, command: name, limit, began: Instant::now() })
    }

    /// It cannot be over any sooner.
    pub fn next_look(self) -> Duration {
        self.limit.checked_sub(self.began.elapsed()).unwrap_or(POLL)
    }

    pub fn is_over(self) -> bool {
        self.began.elapsed().min(self.consensus.longest_wait()) >= self.limit
    }

    /// What the write has done is not known. The counts are there because drivers need them.
    pub fn last_reply(self) -> RawDocumentBuf {
        let mut reply = match self.command {
            "insert" | "delete" => rawdoc! { "n": 0 },
            "update" => rawdoc! { "n": 0, "nModified": 0 },
            "findAndModify" | "findandmodify" => {
                rawdoc! { "lastErrorObject": { "n": 0 }, "value": null }
            }
            "bulkWrite" => rawdoc! {
                "cursor": { "id": 0_i64, "firstBatch": [], "ns": "admin.$cmd.bulkWrite" },
                "nErrors": 0, "nInserted": 0, "nMatched": 0, "nModified": 0, "nUpserted": 0, "nDeleted": 0,
            },
            _ => rawdoc! {},
        };
        let failure = rawdoc! {
            "code": Code::WRITE_CONCERN_FAILED.0,
            "codeName": &*Code::WRITE_CONCERN_FAILED.name(),
            "errmsg": "no majority has answered within `wtimeout`, and the write may or may not be made",
            "errInfo": { "wtimeout": true },
        };
        reply.append(bson::cstr!("writeConcernError"), failure);
        reply.append(bson::cstr!("ok"), 1.0);
        reply
    }
}

impl ReplicaSet {
    /// Runs `write`. If `patience` is over first, it goes on without its client.
    pub(super) fn run_patiently(
        &self,
        patience: Option<Patience>,
        write: impl FnOnce(&Self) -> Result<RawDocumentBuf> + Send + 'static,
    ) -> Result<RawDocumentBuf> {
        let (Some(patience), Some(set)) =
            (patience, self.consensus.set.get().and_then(Weak::upgrade))
        else {
            return write(self);
        };
        // Or a set that is stuck would gather a thread for each attempt.
        self.wait_until(Duration::MAX, || {
            self.consensus.longest_wait() < patience.limit || patience.is_over()
        });
        if patience.is_over() {
            return Ok(patience.last_reply());
        }
        let failed = |cause: &str| Error::refused(Code::INTERNAL_ERROR, cause);
        let (reply, replied) = mpsc::channel();
        let thread = std::thread::Builder::new().name("ebb-write".into());
        let started = thread.spawn(move || drop(reply.send(write(&set))));
        started.map_err(|_| failed("there is no thread to make the write with: try again"))?;
        loop {
            match replied.recv_timeout(patience.next_look()) {
                Ok(outcome) => return outcome,
                Err(RecvTimeoutError::Timeout) if !patience.is_over() => {}
                Err(RecvTimeoutError::Timeout) => return Ok(patience.last_reply()),
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(failed("the write met a bug in EbbDB"));
                }
            }
        }
    }

    /// The command without the options that the set fulfils itself, and that a single store would
    /// refuse: every write is durable on a majority.
    pub(super) fn without_met_options(&self, command: &RawDocument) -> Result<RawDocumentBuf> {
        let mut plain = RawDocumentBuf::new();
        for entry in command {
            let (name, value) = entry?;
            match (name.as_str(), value.as_document()) {
                ("writeConcern", Some(concern)) => plain.append(name, self.unmet_part(concern)?),
                _ => plain.append(name, value),
            }
        }
        Ok(plain)
    }

    /// The part of a write concern that a majority's commit does not meet. The store checks that
    /// part.
    fn unmet_part(&self, concern: &RawDocument) -> Result<RawDocumentBuf> {
        let majority = self.consensus.applied.lock().voters.voter_ids().count() as i32 / 2 + 1;
        let copies = field(concern, "w").and_then(|w| w.as_number());
        if copies.is_some_and(|copies| copies.compare(Number::Int(majority)).is_gt()) {
            let message = format!(
                "a write waits for a majority of {majority}, and for no more: use `w: \"majority\"`"
            );
            return Err(Error::refused(Code::UNSATISFIABLE_WRITE_CONCERN, message));
        }
        let mut rest = RawDocumentBuf::new();
        for entry in concern {
            let (name, value) = entry?;
            let is_met = match name.as_str() {
                "w" => copies.is_some_and(|copies| copies.compare(Number::Int(1)).is_gt()),
                "j" | "fsync" => value.as_bool().is_some(),
                _ => false,
            };
            if !is_met {
                rest.append(name, value);
            }
        }
        Ok(rest)
    }
}
