//! `expireInto`: moving each document that expires to another collection.
//!
//! A move is a delete and an insert in one commit, so it happens exactly once. A due document must
//! not leave its collection in any other way. So whatever would mark or overwrite one moves it
//! first.

use super::batch::Batch;
use super::events::Happened;
use super::private::Action;
use crate::storage::catalog::CollectionDef;
use crate::storage::ids::{CollectionId, Seq};
use crate::storage::read::{Fate, Reader};
use crate::storage::record::HashedKey;
use crate::storage::time::UnixMillis;
use crate::storage::valid_document::{ValidDocument, id_key, id_of};
use crate::storage::view::Located;
use crate::{Error, Result};
use bson::oid::ObjectId;
use bson::{DateTime, Document, RawDocument, RawDocumentBuf};
use ebbdb_index::{DocumentBuilder, Key, OwnedValue, Value, validate_within};
use ebbdb_wal::LogRecord;
use std::hash::{BuildHasher, RandomState};

/// What a copy takes besides its document.
pub const WRAPPER_BYTES: usize = 50;
/// The most that an `_id` may take to stand in for a document that cannot be delivered.
const STUB_BYTES: usize = 64 << 10;
const STUB_LEVELS: usize = 16;
/// The most expiries that watchers are told of by a commit which has other work to do.
const MAX_TOLD: usize = 100_000;

/// Makes the copies' `_id`s. They count up, so that a queue is in `_id` order.
pub struct DeliveryIds {
    latest: UnixMillis,
    first: u64,
    count: u64,
}

impl DeliveryIds {
    /// Without a `seed` it starts at random, which keeps stores and runs apart.
    pub fn new(seed: Option<u64>) -> Self {
        let count = seed.unwrap_or_else(|| RandomState::new().hash_one(()) >> 17);
        Self { latest: UnixMillis::MIN, first: count, count }
    }

    /// Where it began to count, which differs from run to run.
    pub(super) fn first(&self) -> u64 {
        self.first
    }

    /// The seconds as in any ObjectId, two bytes for the milliseconds, and six for the count.
    pub(super) fn next(&mut self, now: UnixMillis) -> ObjectId {
        (self.latest, self.count) = (self.latest.max(now), self.count + 1);
        let (seconds, millis) = (self.latest.0.div_euclid(1000), self.latest.0.rem_euclid(1000));
        let mut bytes = [0; 12];
        bytes[4..].copy_from_slice(&self.count.to_be_bytes());
        bytes[..4].copy_from_slice(&(seconds as u32).to_be_bytes());
        bytes[4..6].copy_from_slice(&(millis as u16).to_be_bytes());
        ObjectId::from_bytes(bytes)
    }
}

impl Default for DeliveryIds {
    fn default() -> Self {
        Self::new(None)
    }
}

impl Batch {
    /// Moves those of the documents with these `_id`s that are due.
    pub(in crate::storage) fn deliver(&mut self, from: CollectionId, ids: &[Key]) -> Result<()> {
        let snapshot = self.snapshot_at(self.witnessed(), None);
        let reader = snapshot.table_by_id(from).filter(|it| self.view.tells_of_expiry(it.def()));
        let Some(reader) = reader else { return Ok(()) };
        for id in ids {
            if let Some(at) = reader.table.locate(&HashedKey::new(id), Seq::LATEST)?
                && matches!(reader.fate(at.part, at.position, at.borrowed().record), Fate::Due(_))
            {
                self.remove_expired(reader, &at)?;
                // Events may use the reserve, but so many must not.
                self.state.summary.grows = true;
            }
        }
        Ok(())
    }

    /// Moves all that is due by `now`, if anybody is told of that.
    pub(super) fn deliver_due(&mut self, from: CollectionId, now: UnixMillis) -> Result<()> {
        let snapshot = self.snapshot();
        let reader = snapshot.table_by_id(from).filter(|it| self.view.tells_of_expiry(it.def()));
        let Some(reader) = reader else { return Ok(()) };
        if reader.def().expire_into.is_some() {
            return reader.undelivered(now)?.try_for_each(|at| self.remove_expired(reader, &at?));
        }
        // For watchers alone, no commit is made huge or made to fail.
        let has_told_all = self.attempt(|batch| {
            let mut due = reader.undelivered(now)?;
            due.by_ref().take(MAX_TOLD).try_for_each(|at| batch.remove_expired(reader, &at?))?;
            Ok::<_, Error>(due.next().is_none())
        });
        if !matches!(has_told_all, Ok(true)) {
            self.announce_loss(&reader.def().namespace);
        }
        Ok(())
    }

    /// Deletes a version that has expired. If the collection has `expireInto`, it is delivered.
    pub(super) fn remove_expired(&mut self, reader: Reader<'_>, at: &Located<'_>) -> Result<()> {
        if self.is_private() {
            let id = id_key(id_of(&at.record.document));
            return self.write_privately(reader.def().id, Action::EndIfHidden(id));
        }
        self.copy_expired(reader.def(), at)?;
        self.state.delete(reader.table, at)
    }

    /// Counts an expired version that this commit is about to kill, tells its watchers, and puts its
    /// copy in the queue if there is one.
    fn copy_expired(&mut self, def: &CollectionDef, at: &Located<'_>) -> Result<()> {
        self.state.summary.expired += 1;
        if !self.view.tells_of_expiry(def) {
            return Ok(());
        }
        // One that is swept expired before anybody was to be told.
        let Some(deadline) = at.part.deadline(def, at.position, &at.record.document) else {
            return Ok(());
        };
        self.announce(self.event(&def.namespace, Happened::Expired(deadline), &at.record.document));
        let Some(target) = &def.expire_into else { return Ok(()) };
        let target = match self.collection(target) {
            Some(target) => target,
            None => self.create_collection(target.clone(), Document::new())?,
        };
        let original = &*at.record.document;
        match self.insert_copy(target.id, deadline, original, None) {
            // The queue refuses this copy, and would refuse it at every later try, which would hold
            // up all deliveries behind it. So a stub goes in its place. The exception is a refusal
            // for the size of the commit, which a smaller commit would not meet.
            Err(refusal @ Error::Refused { .. }) if self.bytes() < LogRecord::MAX_LEN / 2 => {
                let mut stub = DocumentBuilder::new();
                stub.append("_id", id_of(original));
                let stub = stub.finish();
                let stub = validate_within(stub.as_bytes(), STUB_BYTES, STUB_LEVELS);
                let empty = RawDocumentBuf::new();
                self.insert_copy(
                    target.id,
                    deadline,
                    stub.unwrap_or(&empty),
                    Some(&refusal.to_string()),
                )
            }
            outcome => outcome,
        }
    }

    fn insert_copy(
        &mut self,
        target: CollectionId,
        deadline: UnixMillis,
        document: &RawDocument,
        error: Option<&str>,
    ) -> Result<()> {
        let now = self.witnessed();
        let mut copy = DocumentBuilder::with_capacity(document.as_bytes().len() + WRAPPER_BYTES);
        copy.append("_id", OwnedValue::from(self.state.delivery_ids.next(now)).as_value());
        copy.append("deadline", OwnedValue::from(DateTime::from(deadline)).as_value());
        copy.append("document", Value::of_document(document));
        if let Some(error) = error {
            copy.append("error", OwnedValue::from(error).as_value());
        }
        self.insert(target, ValidDocument::new(copy.finish())?)
    }
}
