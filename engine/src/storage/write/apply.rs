//! What each effect does. Nothing here reads the clock or checks a constraint, so planning,
//! recovery and a replica all come to the same state.

use super::batch::{Batch, BatchState, Step};
use super::effect::Effect;
use super::private::{self, Action};
use crate::storage::catalog::{CollectionDef, IndexDef};
use crate::storage::ids::{CollectionId, IndexId, Order, Seq};
use crate::storage::invariant;
use crate::storage::memtable::Memtable;
use crate::storage::segment::DeadSet;
use crate::storage::system_collections::SystemCollection;
use crate::storage::time::UnixMillis;
use crate::storage::valid_document::{ValidDocument, id_key, id_of};
use crate::storage::view::{Body, Located, Mark, Table};
use crate::{Code, Error, Result};
use bson::{RawDocument, RawDocumentBuf};
use ebbdb_index::{DocumentBuilder, Key, Position};
use ebbdb_wal::{Access, LogRecord};
use std::sync::Arc;

/// The memory that a death takes until the next flush.
const DEATH_BYTES: u64 = 48;
/// Replaying an effect that makes a new view takes about as long as this many bytes of documents.
const NEW_VIEW_BYTES: u64 = 4 << 10;

impl BatchState {
    /// `old` is the version that has this `_id` now, as [`Table::locate`] finds it.
    pub fn put(
        &mut self,
        table: &Table,
        valid: ValidDocument,
        order: Order,
        old: Option<&Located<'_>>,
    ) -> Result<()> {
        let document = valid.document().as_bytes();
        self.make_room(document.len())?;
        // This checks the caller, and not the table: a damaged store may hold an `_id` twice.
        invariant::check_in_tests(
            || match old {
                Some(old) => id_key(id_of(&old.record.document)) == valid.id_key,
                None => !matches!(table.locate(&valid.hashed_id(), Seq::LATEST), Ok(Some(_))),
            },
            "a put kills the version that has its _id",
        );
        if let Some(old) = old {
            let [before, after] =
                [&old.record.document, valid.document()].map(|it| table.def.deadline(it));
            // With a later deadline the old version may linger, since its own comes first.
            // The store's own notes quote nobody and change with every commit, so none is owed.
            let is_note = || SystemCollection::of(&table.def).is_some_and(|it| !it.quotes());
            self.kill(old, after <= before && !is_note());
            if after < before {
                self.revoke(table, || valid.id_key.clone());
            }
        }
        old.iter().for_each(|old| self.note_change(table, &old.record.document));
        self.note_change(table, valid.document());
        Effect::Put { collection: table.def.id, order, document }.encode(&mut self.record);
        let key_load = table.def.key_memory(valid.document(), &mut self.keys);
        let load = document.len() as u64 + Memtable::OVERHEAD_BYTES + key_load;
        self.summary.load += load;
        self.summary.key_load += key_load;
        (self.summary.grows, self.summary.growth) =
            (true, self.summary.growth + document.len() as i64);
        self.note_written(&table.def);
        self.eviction.last_order.iter_mut().for_each(|last| *last = order.max(*last));
        self.summary.is_awaited |= table.def.cap.is_some()
            || SystemCollection::of(&table.def) == Some(SystemCollection::Watches);
        let (memtable, written) = (table.memtable(), self.planned.unwrap_or(UnixMillis::MIN));
        let position = memtable.add(valid, order, self.seq(), written, load);
        self.steps.push(Step::Added(Arc::clone(memtable), position));
        Ok(())
    }

    pub fn delete(&mut self, table: &Table, version: &Located<'_>) -> Result<()> {
        let mut id = DocumentBuilder::new();
        id.append("_id", id_of(&version.record.document));
        let id = id.finish();
        self.make_room(id.as_bytes().len())?;
        self.kill(version, true);
        self.note_change(table, &version.record.document);
        self.revoke(table, || id_key(id_of(&version.record.document)));
        Effect::Delete { collection: table.def.id, id: id.as_bytes() }.encode(&mut self.record);
        self.summary.load += id.as_bytes().len() as u64;
        self.note_written(&table.def);
        Ok(())
    }

    #[inline]
    fn note_written(&mut self, def: &CollectionDef) {
        self.summary.written = Some(def.id);
        if def.max_bytes.is_some() && !self.eviction.written.contains(&def.id) {
            self.eviction.written.push(def.id);
        }
    }

    #[inline]
    fn note_change(&mut self, table: &Table, version: &RawDocument) {
        if let Some(changes) = &mut self.changes
            && !SystemCollection::is(&table.def)
        {
            changes.add(table.def.id, version);
        }
    }

    /// Marks a version dead where it lies, so that no tombstone has to outlive it.
    fn kill(&mut self, &Located { part, position, ref record }: &Located<'_>, is_owed: bool) {
        let (seq, since) = (self.seq(), self.witnessed);
        self.steps.push(match &part.body {
            Body::Segment { file, dead } => {
                if is_owed {
                    file.owed.add(position, since);
                }
                dead.kill(position, record.bytes() as u32, seq);
                Step::KilledInSegment(Arc::clone(dead))
            }
            Body::Memory(memtable) => {
                if is_owed {
                    memtable.owe(position, since);
                    self.summary.ends = true;
                }
                memtable.kill(position, seq);
                Step::Killed(Arc::clone(memtable), position)
            }
        });
        self.summary.load += DEATH_BYTES;
        self.summary.growth -= record.bytes() as i64;
    }

    /// Has the earlier versions of a document erased as well, and the log, which has its `_id`.
    fn revoke(&mut self, table: &Table, id: impl FnOnce() -> Key) {
        // Without a TTL index no deadline can be extended, so nothing lingers.
        let id = table.def.expiring().next().map(|_| id());
        self.summary.load +=
            id.as_ref().map_or(0, |id| Memtable::REVOCATION_BYTES + id.len() as u64);
        self.summary.ends = true;
        self.steps.push(Step::Revoked(Arc::clone(table.memtable()), id.map(Box::new)));
    }

    fn log(&mut self, effect: Effect<'_>, bytes: usize) -> Result<()> {
        self.make_room(bytes)?;
        effect.encode(&mut self.record);
        self.summary.load += bytes as u64 + NEW_VIEW_BYTES;
        Ok(())
    }

    fn make_room(&self, bytes: usize) -> Result<()> {
        if self.record.payload().len() + bytes + 32 > LogRecord::MAX_LEN {
            let message = "one commit can write at most 1 GiB: split the write into several";
            return Err(Error::refused(Code::EXCEEDED_MEMORY_LIMIT, message));
        }
        Ok(())
    }
}

impl Batch {
    /// Applies a record that was planned in an earlier run.
    pub(in crate::storage) fn replay(&mut self, payload: &[u8]) -> Result<()> {
        for effect in Effect::all(payload) {
            match effect.ok_or_else(|| Error::refused(Code::BAD_VALUE, "an effect is malformed"))? {
                Effect::Put { collection, order, document } => {
                    let valid = ValidDocument::new(RawDocumentBuf::from_bytes(document.to_vec())?)?;
                    self.restore(collection, valid, order)?;
                }
                Effect::Delete { collection, id } => {
                    let id = ValidDocument::new(RawDocumentBuf::from_bytes(id.to_vec())?)?;
                    let table = self.view.table(collection)?;
                    match table.locate(&id.hashed_id(), Seq::LATEST)? {
                        Some(version) => self.state.delete(table, &version)?,
                        // The manifest has it as dead already, but perhaps not its earlier versions
                        // as owed.
                        None => self.state.revoke(table, || id.id_key.clone()),
                    }
                }
                Effect::Expire { collection, index, through } => {
                    self.expire(collection, index, through)?
                }
                Effect::Define { entry } => {
                    let mut def = CollectionDef::decode(entry, self.compile)?;
                    if let Some(table) = self.view.tables.get(&def.id) {
                        def.keep_outdated(&table.def);
                    }
                    self.define(def)?
                }
                Effect::Drop { collection } => self.drop_collection(collection)?,
            }
        }
        Ok(())
    }

    /// Stores a version in the place of any other with its `_id`, and checks nothing.
    pub(in crate::storage) fn restore(
        &mut self,
        collection: CollectionId,
        valid: ValidDocument,
        order: Order,
    ) -> Result<()> {
        let table = self.view.table(collection)?;
        let old = table.locate(&valid.hashed_id(), Seq::LATEST)?;
        // In recovery the manifest may have the old version as dead already. Nothing then tells whether
        // this put has brought the deadline forward.
        if old.is_none() && self.state.planned.is_none() && table.may_have_lingering_versions() {
            self.state.revoke(table, || valid.id_key.clone());
        }
        self.state.put(table, valid, order, old.as_ref())
    }

    /// Logs an `Expire`, and marks each part. It costs a search of each part's tree, however many
    /// documents expire.
    pub(super) fn expire(
        &mut self,
        collection: CollectionId,
        index: IndexId,
        through: UnixMillis,
    ) -> Result<()> {
        let def = Arc::clone(&self.view.table(collection)?.def);
        let Some((index, ttl)) = def.expiring().find(|(other, _)| other.id == index) else {
            return Err(Error::refused(Code::INDEX_NOT_FOUND, "an expiry names no TTL index"));
        };
        self.state.log(Effect::Expire { collection, index: index.id, through }, 0)?;
        if let Some(changes) = self.state.changes.as_mut().filter(|_| !SystemCollection::is(&def)) {
            changes.swept_through = changes.swept_through.max(Some(ttl.deadline(through)));
        }
        self.edit_view().edit(collection, |table| {
            for part in &mut table.parts {
                if let Some(date) = part.first_newly_due(index, through) {
                    part.expiry.note_swept(ttl.deadline(date));
                }
                // Every part gets the mark, even one with nothing due. A rewrite that is under way
                // takes over only the marks that all of its inputs have.
                let mut mark = Mark::over_all(index.id, through);
                if let Body::Memory(memtable) = &part.body {
                    mark.before = Position(memtable.len());
                }
                part.expiry.add(mark);
                if part.expiry.since.is_none() && part.as_segment().is_some() {
                    part.expiry.buried.clone_from(&part.expiry.marks);
                }
            }
        })
    }

    pub(in crate::storage) fn define(&mut self, def: CollectionDef) -> Result<()> {
        if self.is_private() {
            return self.write_privately(def.id, Action::Create(Arc::new(def)));
        }
        if let Ok(old) = self.view.table(def.id).map(|table| Arc::clone(&table.def)) {
            if old.namespace != def.namespace {
                self.announce_rename(&old.namespace, &def.namespace);
            }
            let ends = |index: &IndexDef| def.expiring().all(|(kept, _)| kept.id != index.id);
            for (index, _) in old.expiring().filter(|(index, _)| ends(index)) {
                self.bury_swept(def.id, index)?;
            }
            if !old.lifetimes().eq(def.lifetimes()) {
                self.owe_all_dead(def.id)?;
            }
        }
        let entry = def.encode()?;
        self.state.log(Effect::Define { entry: entry.as_bytes() }, entry.as_bytes().len())?;
        self.state.summary.wakes_notifier |= self.view.has_expiry_to_tell_of(&def)
            || SystemCollection::of(&def) == Some(SystemCollection::Watches);
        self.edit_view().define(Arc::new(def))
    }

    /// Drops a collection with its documents and indexes.
    pub fn drop_collection(&mut self, collection: CollectionId) -> Result<()> {
        let namespace = self.view.table(collection)?.def.namespace.clone();
        self.drop_unannounced(collection).map(|()| self.announce_drop(&namespace))
    }

    pub(super) fn drop_unannounced(&mut self, collection: CollectionId) -> Result<()> {
        if self.is_private() {
            return Err(private::refusal("drop a collection"));
        }
        self.state.log(Effect::Drop { collection }, 0)?;
        self.state.steps.extend(self.view.tables.get(&collection).cloned().map(Step::Dropped));
        self.edit_view().remove(collection)
    }

    /// Under other lifetimes, a lingering version's deadline may come after its document's, or never.
    fn owe_all_dead(&mut self, collection: CollectionId) -> Result<()> {
        let table = self.view.table(collection)?;
        table.parts.iter().for_each(|part| part.owe_all_dead(Seq::LATEST, self.state.witnessed));
        self.state.summary.ends |=
            table.memtables().iter().any(|part| part.not_dead().0 < part.len());
        Ok(())
    }

    /// Turns `index`'s marks into deaths, since they mean nothing once the index is gone.
    fn bury_swept(&mut self, collection: CollectionId, index: &IndexDef) -> Result<()> {
        let state = &mut self.state;
        Arc::make_mut(&mut self.view).edit(collection, |table| {
            table.parts.iter_mut().try_for_each(|part| {
                if let Body::Segment { file, dead } = &part.body {
                    let mut all = dead.as_of(Seq::LATEST);
                    let before = all.positions.clone();
                    part.each_expired(index, None, |position| all.positions.set(position, true))?;
                    // The sizes must be exact. With later deaths, an estimate could add up to more
                    // than the file has, and a manifest that says so is taken for damaged.
                    for position in all.positions.without(&before) {
                        all.bytes += file.document_len(position)?;
                        state.summary.expired += 1;
                    }
                    part.body = Body::Segment {
                        file: Arc::clone(file),
                        dead: Arc::new(DeadSet::new(&all)),
                    };
                } else {
                    let mut swept = Vec::new();
                    part.each_expired(index, None, |position| swept.push(position))?;
                    swept.retain(|&position| !part.is_dead(position, Seq::LATEST));
                    state.summary.expired += swept.len() as u64;
                    for position in swept {
                        if let (Body::Memory(memtable), Some(since)) =
                            (&part.body, part.expiry.since)
                        {
                            memtable.owe(
                                position,
                                memtable
                                    .written(position, Seq::LATEST)
                                    .map_or(since, |at| at.max(since)),
                            );
                        }
                        state.kill(
                            &Located {
                                part,
                                position,
                                record: part.record(position, Access::Lookup)?,
                            },
                            true,
                        );
                    }
                }
                part.expiry.forget(index.id);
                Ok(())
            })
        })?
    }
}
