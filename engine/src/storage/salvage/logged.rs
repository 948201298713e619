//! What a repair learns from the log: the last word on each `_id`, and changes to the catalog.

use super::definitions::Definitions;
use super::inventory::{Findings, Inventory};
use crate::storage::catalog::CollectionDef;
use crate::storage::ids::{CollectionId, Order};
use crate::storage::valid_document::ValidDocument;
use crate::storage::view::{ExpiryMarks, Mark};
use crate::storage::write::Effect;
use crate::{Code, Error, Result};
use bson::RawDocumentBuf;
use ebbdb_wal::{Frame, LogNumber};
use std::collections::BTreeMap;

/// The log's intact records, whatever lies between them, boiled down to their outcome.
#[derive(Default)]
pub struct Logged {
    pub collections: BTreeMap<CollectionId, Changes>,
    /// Whether a commit may be missing.
    pub has_gaps: bool,
}

/// What the log does to one collection.
#[derive(Default)]
pub struct Changes {
    /// Every `Expire`, in order.
    expires: Vec<Mark>,
    /// The last change, by the key of the `_id`. `None` is a delete.
    last: BTreeMap<Vec<u8>, Option<Put>>,
    puts: usize,
}

pub struct Put {
    pub valid: ValidDocument,
    pub order: Order,
    /// How many puts and how many `Expire`s of the collection came before it.
    after: (usize, usize),
}

impl Logged {
    pub fn read(
        inventory: &Inventory,
        definitions: &mut Definitions,
        findings: &mut Findings,
    ) -> Self {
        let replay = inventory.read_log(findings);
        let mut logged = Self { has_gaps: replay.is_none(), ..Self::default() };
        let replayed = replay.iter().flat_map(|replay| replay.records()).last();
        let replayed = replayed.map(|(log, frame)| (log, frame.offset));
        let mut beyond = 0;
        for log in inventory.logs() {
            let name = log.file_name();
            let bytes =
                findings.check(inventory.dir.vfs.read(&name).map_err(inventory.dir.reading(&name)));
            let frames = Frame::all(log, bytes.as_deref().unwrap_or_default());
            for frame in frames.filter(|frame| !frame.payload.is_empty()) {
                beyond += usize::from(Some((log, frame.offset)) > replayed);
                findings.check(logged.take(inventory, log, frame, definitions));
            }
        }
        let torn = replay.and_then(|replay| Some((replay.last_file(), replay.torn_tail()?)));
        if let Some((log, offset)) = torn {
            findings.notes.push(format!(
                "{} is torn at byte {offset}, as by a crash: a commit that was being written is lost",
                log.file_name()
            ));
        }
        if beyond > 0 {
            findings.notes.push(format!("commits kept from beyond a gap in the log: {beyond}"));
        }
        logged.has_gaps |= torn.is_some() || beyond > 0 || findings.has_log_damage();
        logged
    }

    fn take(
        &mut self,
        inventory: &Inventory,
        log: LogNumber,
        frame: Frame<'_>,
        definitions: &mut Definitions,
    ) -> Result<()> {
        let valid = |bytes: &[u8]| ValidDocument::new(RawDocumentBuf::from_bytes(bytes.to_vec())?);
        let taken = Effect::all(frame.payload).try_for_each(|effect| {
            match effect.ok_or_else(|| Error::refused(Code::BAD_VALUE, "an effect is malformed"))? {
                Effect::Put { collection, order, document } => {
                    self.of(collection).put(valid(document)?, order);
                }
                Effect::Delete { collection, id } => {
                    self.of(collection).last.insert(valid(id)?.id_key.to_vec(), None);
                }
                Effect::Expire { collection, index, through } => {
                    self.of(collection).expires.push(Mark::over_all(index, through));
                }
                Effect::Define { entry } => {
                    definitions.define(CollectionDef::decode(entry, inventory.compile)?);
                }
                Effect::Drop { collection } => definitions.drop_collection(collection),
            }
            Ok(())
        });
        taken.map_err(|error: Error| {
            if error.is_hindrance() {
                return error;
            }
            let cause = format!("a record cannot be applied: {error}");
            inventory.dir.damaged(&log.file_name(), frame.offset, cause)
        })
    }

    fn of(&mut self, collection: CollectionId) -> &mut Changes {
        self.collections.entry(collection).or_default()
    }
}

impl Changes {
    fn put(&mut self, valid: ValidDocument, order: Order) {
        let after = (self.puts, self.expires.len());
        self.puts += 1;
        self.last.insert(valid.id_key.to_vec(), Some(Put { valid, order, after }));
    }

    pub fn has_documents(&self) -> bool {
        self.last.values().any(Option::is_some)
    }

    /// Whether the log overwrites or deletes the document with this `_id`.
    pub fn touches(&self, id_key: &[u8]) -> bool {
        self.last.contains_key(id_key)
    }

    /// Adds the marks that the log leaves on every segment.
    pub fn mark(&self, expiry: &mut ExpiryMarks) {
        self.expires.iter().for_each(|&mark| expiry.add(mark));
    }

    /// The last versions, oldest first, each with whether a later `Expire` has `swept` it.
    pub fn into_puts(
        mut self,
        swept: impl Fn(&ValidDocument, &[Mark]) -> bool,
    ) -> Vec<(Put, bool)> {
        let mut puts: Vec<_> = self.last.into_values().flatten().map(|put| (put, false)).collect();
        puts.sort_by_key(|(put, _)| put.after);
        let mut later = ExpiryMarks::default();
        for (put, is_swept) in puts.iter_mut().rev() {
            self.expires.drain(put.after.1..).for_each(|mark| later.add(mark));
            *is_swept = swept(&put.valid, &later.marks);
        }
        puts
    }
}
