//! A retryable list of statements that may be too long for one commit.
//!
//! Each of its commits is a *part*, and stores what its statements did. A retry runs the list again: it
//! reads the parts that were made, and goes on after them. Both look under the writer lock, so a retry
//! may even overlap with the first attempt.
//!
//! As with a `receipt`, what may quote a document is stored apart, and expires early.

use super::{TxnId, receipt};
use crate::error::{Code, DuplicateKey, Error, Result};
use crate::operations::write::{Counts, Ledger, Report};
use crate::storage::{Batch, Engine, Snapshot, SystemCollection, UnixMillis, ValidDocument};
use bson::spec::BinarySubtype;
use bson::{Binary, DateTime, RawArrayBuf, RawDocument, RawDocumentBuf, cstr, rawdoc};
use ebbdb_index::{Value, field};
use std::cell::Cell;
use std::sync::Arc;

/// The bits of a statement's byte in a part's `outcomes`. It changes at most one document.
const MATCHED: u8 = 1;
const MODIFIED: u8 = 2;
const UPSERTED: u8 = 4;
const FAILED: u8 = 8;

/// The two records that a part can have.
#[derive(Clone, Copy)]
enum Record {
    Outcomes,
    /// The `_id`s of its upserts, and its failures.
    Quotes,
}

pub(in crate::commands) struct Parts<'a> {
    engine: &'a Engine,
    id: TxnId,
    has_lost_quotes: Cell<bool>,
    /// Whether an earlier attempt has made parts after the last that this one has read.
    is_behind: Cell<bool>,
}

impl<'a> Parts<'a> {
    pub fn new(engine: &'a Engine, id: TxnId) -> Self {
        Self { engine, id, has_lost_quotes: false.into(), is_behind: false.into() }
    }

    /// Fails if the list's report does not tell all that an earlier attempt has done.
    pub fn check_report(&self) -> Result<()> {
        if self.is_behind.get() {
            let message =
                "the write was made before, wholly or in part, and its retry was cut short";
            return Err(Error::refused(Code::INCOMPLETE_TRANSACTION_HISTORY, message));
        }
        if self.has_lost_quotes.get() { Err(receipt::reply_is_erased()) } else { Ok(()) }
    }

    /// The record with only its `_id`. The session's next list overwrites it.
    fn blank(&self, record: Record, first: usize) -> RawDocumentBuf {
        let bytes = [&self.id.session.0[..], &(first as u32).to_be_bytes(), &[record as u8]];
        rawdoc! { "_id": Binary { subtype: BinarySubtype::Generic, bytes: bytes.concat() } }
    }

    fn get(&self, from: &Snapshot, record: Record, first: usize) -> Result<Option<RawDocumentBuf>> {
        let blank = self.blank(record, first);
        let found =
            SystemCollection::Receipts.get(from, field(&blank, "_id").unwrap_or(Value::NULL));
        Ok(found?.filter(|found| found.get_i64("number").ok() == Some(self.id.number)))
    }

    fn put(&self, batch: &mut Batch, mut record: RawDocumentBuf, until: UnixMillis) -> Result<()> {
        record.append(cstr!("number"), self.id.number);
        record.append(cstr!("until"), DateTime::from(until));
        SystemCollection::Receipts.put(batch, ValidDocument::new(record)?)
    }

    fn read(&self, snapshot: &Snapshot, first: usize) -> Result<Option<Report>> {
        // A clock that has jumped ahead must not hide it, or its statements would be run again.
        let part = self.get(&snapshot.as_of(UnixMillis::MIN), Record::Outcomes, first)?;
        let Some(part) = part else { return Ok(None) };
        let (outcomes, mut report) = (part.get_binary("outcomes")?.bytes, Report::default());
        for (position, outcome) in (first..).zip(outcomes) {
            let has = |bit| u64::from(outcome & bit != 0);
            if outcome & FAILED == 0 {
                let counts = Counts { matched: has(MATCHED), modified: has(MODIFIED) };
                report.counts.push((position, counts));
            } else {
                report.failures.push((position, receipt::reply_is_erased()));
            }
        }
        if outcomes.iter().any(|outcome| outcome & (UPSERTED | FAILED) != 0) {
            match self.get(snapshot, Record::Quotes, first)? {
                Some(quotes) => add_quotes(&quotes, &mut report)?,
                None => self.has_lost_quotes.set(true),
            }
        }
        Ok(Some(report))
    }

    /// What `report` may quote expires at `deadline` or later.
    fn write(
        &self,
        batch: &mut Batch,
        first: usize,
        report: &Report,
        deadline: UnixMillis,
    ) -> Result<()> {
        let mut bytes = vec![0; report.end() - first];
        for &(position, Counts { matched, modified }) in &report.counts {
            assert!(matched <= 1, "a retryable statement changes at most one document");
            bytes[position - first] = matched as u8 * MATCHED + modified as u8 * MODIFIED;
        }
        report.upserted.iter().for_each(|(position, _)| bytes[position - first] |= UPSERTED);
        report.failures.iter().for_each(|(position, _)| bytes[position - first] |= FAILED);
        let mut part = self.blank(Record::Outcomes, first);
        part.append(cstr!("outcomes"), Binary { subtype: BinarySubtype::Generic, bytes });
        self.put(batch, part, receipt::end_of_receipt(batch))?;
        if !report.upserted.is_empty() || !report.failures.is_empty() {
            let quotes = with_quotes(self.blank(Record::Quotes, first), report)?;
            let until = receipt::end_of_quote(self.engine, batch);
            // If they are too large to keep, the part still stands.
            let _ = self.put(batch, quotes, until.min(deadline));
        }
        Ok(())
    }
}

impl Ledger for Parts<'_> {
    fn once(
        &self,
        batch: &mut Batch,
        first: usize,
        work: &mut dyn FnMut(&mut Batch) -> Result<Report>,
    ) -> Result<Report> {
        let snapshot = batch.snapshot();
        match receipt::progress(&snapshot, self.id)? {
            Some(done) if first < done => {
                let part = self.read(&snapshot, first)?;
                self.is_behind.set(part.as_ref().is_some_and(|part| part.end() < done));
                return part.ok_or_else(|| {
                    let message = format!(
                        "the first {done} statements were run before, and it is no longer known what \
                         they did: send only the others again"
                    );
                    Error::refused(Code::INCOMPLETE_TRANSACTION_HISTORY, message)
                });
            }
            // Another attempt has made the whole list in one commit, and the caller must look for its reply.
            None if receipt::earlier_reply(&snapshot, self.id)?.is_some() => {
                return Err(Error::long_write());
            }
            _ => {}
        }
        drop(snapshot);
        let tracking = batch.track_deadlines(Arc::clone(self.engine.clock()));
        let report = work(batch);
        let (earliest, report) = (batch.earliest_deadlines(tracking), report?);
        if report.end() > first {
            receipt::keep_progress(batch, self.id, report.end())?;
            // An error's text may quote any document that the search has passed.
            let deadline =
                if report.failures.is_empty() { earliest.touched } else { earliest.seen };
            self.write(batch, first, &report, deadline)?;
        }
        Ok(report)
    }
}

fn with_quotes(mut record: RawDocumentBuf, report: &Report) -> Result<RawDocumentBuf> {
    let (mut upserts, mut failures) = (RawArrayBuf::new(), RawArrayBuf::new());
    for (position, id) in &report.upserted {
        let upsert = bson::doc! { "at": *position as i32, "id": id.as_value().to_bson() };
        upserts.push(RawDocumentBuf::try_from(&upsert)?);
    }
    for (position, failure) in &report.failures {
        let at = *position as i32;
        failures.push(match failure {
            Error::DuplicateKey(key) => rawdoc! {
                "at": at,
                "namespace": &*key.namespace,
                "index": &*key.index,
                "pattern": RawDocumentBuf::try_from(&key.key_pattern)?,
                "value": RawDocumentBuf::try_from(&key.key_value)?,
            },
            other => rawdoc! { "at": at, "code": other.code().0, "message": other.to_string() },
        });
    }
    record.append(cstr!("upserts"), upserts);
    record.append(cstr!("failures"), failures);
    Ok(record)
}

fn add_quotes(record: &RawDocument, report: &mut Report) -> Result<()> {
    let entries = |name| {
        let all = field(record, name).and_then(|all| all.as_array()).unwrap_or_default();
        all.filter_map(|(_, entry)| entry.as_document())
    };
    for upsert in entries("upserts") {
        let id = field(upsert, "id").unwrap_or(Value::NULL);
        report.upserted.push((upsert.get_i32("at")? as usize, id.into()));
    }
    report.failures.clear();
    for entry in entries("failures") {
        let failure = match entry.get_i32("code") {
            Ok(code) => Error::refused(Code(code), entry.get_str("message")?),
            Err(_) => Error::DuplicateKey(Box::new(DuplicateKey {
                namespace: entry.get_str("namespace")?.into(),
                index: entry.get_str("index")?.into(),
                key_pattern: entry.get_document("pattern")?.try_into()?,
                key_value: entry.get_document("value")?.try_into()?,
            })),
        };
        report.failures.push((entry.get_i32("at")? as usize, failure));
    }
    Ok(())
}
