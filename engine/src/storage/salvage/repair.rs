//! Choosing the versions that a repair keeps.
//!
//! | Evidence | Says that a version is gone if |
//! | --- | --- |
//! | the manifest | its position is dead, or a mark covers its date |
//! | the log | a later record overwrites, deletes or expires it, or drops its collection |
//! | a newer segment | it has the same `_id` |
//! | the clock | its deadline has passed, under a lifetime that is not in doubt |
//!
//! Where evidence is lost the version is kept, and the report says that it may have come back.

use super::definitions::Definitions;
use super::inventory::{Findings, Inventory, Meter, SourceSegment};
use super::logged::Logged;
use super::new_store::{Disposition, NewStore, Rescued};
use super::plan::Plan;
use crate::reports::{Progress, Repair, RepairedCollection};
use crate::storage::catalog::CollectionDef;
use crate::storage::config::{Config, Durability};
use crate::storage::ids::{CollectionId, Order};
use crate::storage::manifest::SegmentEntry;
use crate::storage::segment::{Content, Piece};
use crate::storage::time::UnixMillis;
use crate::storage::valid_document::ValidDocument;
use crate::storage::view::ExpiryMarks;
use crate::storage::witness::Witness;
use crate::{ManualClock, Result};
use ebbdb_index::Position;
use ebbdb_wal::Vfs;
use std::collections::BTreeMap;
use std::sync::Arc;

/// Copies what is left of the store that `config` names into the directory `to`.
pub fn repair(
    config: Config,
    to: Arc<dyn Vfs>,
    progress: &mut dyn FnMut(Progress),
) -> Result<Repair> {
    let mut findings = Findings::default();
    let inventory = Inventory::begin(&config, &mut findings)?;
    let Plan { definitions, logged, segments } = Plan::draw_up(&inventory, &mut findings)?;

    // The clock stands still, so that nothing expires between being chosen and being counted.
    // What only a clock in doubt hides is kept.
    let witness = Witness::open(&config, &inventory.dir)?;
    let now = witness.confirm(config.clock.now().into()).into();
    let (clock, durability) = (Arc::new(ManualClock::new(now)), Durability::Buffered);
    let config =
        Config { vfs: to, clock, boot_clock: None, durability, read_only: false, ..config };
    let new_store = NewStore::create(config, &witness, definitions.collections.values())?;
    let mut copier = Copier {
        definitions: &definitions,
        new_store,
        now: now.into(),
        met_zeros: false,
        totals_by_collection: BTreeMap::new(),
    };

    let bytes: u64 = segments.iter().map(|(source, _)| source.bytes()).sum();
    // A tenth is for the log, and for tidying the new store.
    let mut meter = Meter::new(bytes + bytes / 10 + 1, progress);
    for (source, home) in &segments {
        if let Some(def) = definitions.collections.get(home) {
            copier.copy_segment(&inventory, source, def, &logged, &mut findings)?;
        }
        findings.unhindered()?;
        meter.advance(source.bytes());
    }
    let may_lack_commits = logged.has_gaps || inventory.manifest.is_none();
    copier.copy_log(logged)?;
    if copier.met_zeros {
        findings.notes.push(ZEROS.to_owned());
    }
    let collections = copier.finish(may_lack_commits)?;
    meter.finish();

    if inventory.manifest.is_none() {
        findings.notes.insert(0, WITHOUT_MANIFEST.to_owned());
    }
    if findings.has_log_damage() {
        findings.notes.insert(0, WITHOUT_LOG.to_owned());
    }
    let (damage, notes) = findings.finish()?;
    let lost_at_least = collections.iter().map(|collection| collection.lost_at_least).sum();
    let lost = (!may_lack_commits).then_some(lost_at_least);
    Ok(Repair { collections, lost, lost_at_least, damage, notes })
}

const WITHOUT_MANIFEST: &str = "the manifest is lost, so the newest file's version of each \
    document is kept, and whatever was not yet erased may be back: deleted documents, overwritten \
    versions, dropped collections, and documents that had expired under a lifetime that was \
    shortened or dropped. Nothing tells whether a segment or an empty collection is missing";
const ZEROS: &str = "some records are zeros, and only a manifest could tell whether they were erased or \
    are lost";
const WITHOUT_LOG: &str = "the damaged part of the log may have held commits: their inserts are \
    lost, and what they deleted, overwrote, expired, dropped or redefined is as it was before";

struct Copier<'a> {
    definitions: &'a Definitions,
    new_store: NewStore,
    now: UnixMillis,
    met_zeros: bool,
    totals_by_collection: BTreeMap<CollectionId, RepairCounts>,
}

#[derive(Clone, Copy, Default)]
struct RepairCounts {
    lost: u64,
    expired: u64,
    /// Whether a version was kept that the manifest may have had as dead.
    unsure: bool,
}

impl Copier<'_> {
    fn copy_segment(
        &mut self,
        inventory: &Inventory,
        source: &SourceSegment<'_>,
        def: &CollectionDef,
        logged: &Logged,
        findings: &mut Findings,
    ) -> Result<()> {
        let entry = source.listed.map(|(_, entry)| entry);
        let changes = logged.collections.get(&def.id);
        let mut expiry = entry.map_or_else(ExpiryMarks::default, |entry| entry.expiry.clone());
        changes.iter().for_each(|changes| changes.mark(&mut expiry));
        let segment = inventory.open(source, findings);

        let mut counts = RecordCounts::default();
        let mut copy = |Piece { position, content }| {
            let record = match content {
                Content::Intact(record) => record,
                Content::ErasedOrLost => {
                    counts.zeros += 1;
                    return Ok(());
                }
                Content::Damaged => {
                    counts.damaged += 1;
                    return Ok(());
                }
            };
            let dead = is_dead(entry, position);
            if dead == Some(true) {
                return Ok(());
            }
            // It passed its checksum, but that does not make it fit to store.
            let Ok(valid) = ValidDocument::new(record.document.into_owned()) else {
                counts.damaged += 1;
                return Ok(());
            };
            *if dead.is_some() { &mut counts.not_dead } else { &mut counts.unsure } += 1;
            if changes.is_some_and(|changes| changes.touches(&valid.id_key)) {
                return Ok(());
            }
            let swept = self.definitions.is_swept(valid.document(), &expiry.marks);
            self.add(def, valid, record.order, swept)
        };
        if let Some(segment) = &segment {
            segment.walk(|fault| findings.add(fault), &mut copy)?;
        }

        let totals = self.totals_by_collection.entry(def.id).or_default();
        totals.lost += counts.lost(entry, segment.and_then(|segment| segment.documents()));
        totals.unsure |= counts.unsure > 0;
        self.met_zeros |= counts.zeros > 0;
        Ok(())
    }

    fn copy_log(&mut self, logged: Logged) -> Result<()> {
        let definitions = self.definitions;
        for (id, changes) in logged.collections {
            let Some(def) = definitions.collections.get(&id) else { continue };
            let puts =
                changes.into_puts(|valid, marks| definitions.is_swept(valid.document(), marks));
            puts.into_iter()
                .try_for_each(|(put, swept)| self.add(def, put.valid, put.order, swept))?;
        }
        self.new_store.commit()
    }

    fn add(
        &mut self,
        def: &CollectionDef,
        valid: ValidDocument,
        order: Order,
        swept: bool,
    ) -> Result<()> {
        let disposition = match def.deadline(valid.document()) {
            _ if swept => Disposition::Expired,
            deadline if deadline > self.now => Disposition::Lives,
            _ if self.definitions.is_in_doubt(def.id) => Disposition::Overdue,
            // With `expireInto` it is kept although it is due, and the new store delivers it.
            _ if def.expire_into.is_some() => Disposition::Lives,
            _ => Disposition::Expired,
        };
        self.totals_by_collection.entry(def.id).or_default().expired +=
            u64::from(disposition == Disposition::Expired);
        self.new_store.add(Rescued { collection: def.id, valid, order, disposition })
    }

    /// `may_lack_commits` says that any collection may have lost writes and deletes that left no trace.
    fn finish(mut self, may_lack_commits: bool) -> Result<Vec<RepairedCollection>> {
        let mut collections = Vec::new();
        for (&id, def) in &self.definitions.collections {
            let RepairCounts { lost, expired, unsure } =
                self.totals_by_collection.remove(&id).unwrap_or_default();
            if unsure {
                self.new_store.trim(def)?;
            }
            let documents = self.new_store.count(id)?;
            collections.push(RepairedCollection {
                namespace: def.namespace.to_string(),
                documents,
                lost: (!may_lack_commits).then_some(lost),
                lost_at_least: lost,
                expired,
                may_have_come_back: (unsure || may_lack_commits) && documents > 0,
                set_aside: self.new_store.set_aside(id)?,
                indexes_left_out: self.definitions.left_out.get(&id).cloned().unwrap_or_default(),
            });
        }
        self.new_store.finish()?;
        collections.sort_by(|a, b| a.namespace.cmp(&b.namespace));
        Ok(collections)
    }
}

/// What the manifest says of a record. `None` if nothing tells.
fn is_dead(entry: Option<&SegmentEntry>, position: Option<Position>) -> Option<bool> {
    let (dead, documents) = (&entry?.dead, entry?.documents);
    match position {
        Some(position) => Some(dead.positions.contains(position)),
        None if dead.bytes == 0 => Some(false),
        None => (dead.positions.count() == documents).then_some(true),
    }
}

/// The records of one segment that were not passed over as dead.
#[derive(Default)]
struct RecordCounts {
    not_dead: u64,
    unsure: u64,
    /// Places with damage, each of at least one record.
    damaged: u64,
    /// Places that are zeros, where no manifest tells whether they were erased.
    zeros: u64,
}

impl RecordCounts {
    /// How many versions are lost that were not known to be dead, at the least.
    fn lost(&self, entry: Option<&SegmentEntry>, documents: Option<u32>) -> u64 {
        let undead = entry
            .map(|entry| entry.documents - entry.dead.positions.count())
            .or(documents.filter(|_| self.zeros == 0));
        undead
            .map_or(self.damaged, |all| u64::from(all).saturating_sub(self.not_dead + self.unsure))
    }
}
