//! The store that a repair writes.
//!
//! Versions come oldest first and go through the ordinary write path, so the new store's own files
//! tell which `_id`s and keys are taken, and memory does not have to. A marker file keeps the
//! store from being opened until it is finished.

use super::definitions::beside;
use crate::Result;
use crate::reports::{Misfit, SetAside};
use crate::storage::catalog::{CollectionDef, NEVER_EVICT};
use crate::storage::config::Config;
use crate::storage::engine::Engine;
use crate::storage::files::Directory;
use crate::storage::ids::{CollectionId, IndexId, Order};
use crate::storage::read::Reader;
use crate::storage::recovery::create;
use crate::storage::system_collections::SystemCollection;
use crate::storage::valid_document::{ValidDocument, id_key, id_of};
use crate::storage::view::{Part, dropped};
use crate::storage::witness::Witness;
use crate::storage::write::Batch;
use crate::storage::write::backlog::{self, Round};
use bson::doc;
use ebbdb_index::{Direction, KeyRange, Keys};
use std::collections::BTreeMap;
use std::sync::Arc;

/// One commit takes about this many bytes of documents.
const COMMIT_BYTES: usize = 1 << 20;

pub struct NewStore {
    engine: Engine,
    pending: Vec<Rescued>,
    pending_bytes: usize,
    asides: Asides,
}

/// A version that takes the place of any earlier one with its `_id`.
pub struct Rescued {
    pub collection: CollectionId,
    pub valid: ValidDocument,
    pub order: Order,
    pub disposition: Disposition,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Disposition {
    Lives,
    /// It is past a lifetime that is in doubt.
    Overdue,
    /// It has expired, so it is not stored. It only removes any earlier version with its `_id`.
    Expired,
}

/// The collections that take the misfits of others.
#[derive(Default)]
struct Asides(BTreeMap<(CollectionId, Misfit), CollectionId>);

impl NewStore {
    /// Makes a store with these collections, in a directory that must be missing or empty.
    pub fn create<'a>(
        config: Config,
        witness: &Witness,
        mut collections: impl Iterator<Item = &'a CollectionDef>,
    ) -> Result<Self> {
        let dir = Directory { vfs: Arc::clone(&config.vfs) };
        let lock = dir.claim()?;
        dir.begin_copy()?;
        witness.copy_to(&dir)?;
        create(&dir)?;
        let engine = Engine::recover(config, lock, &mut Err)?;
        engine.write(|batch| collections.try_for_each(|def| batch.define(def.clone())))?;
        Ok(Self { engine, pending: Vec::new(), pending_bytes: 0, asides: Asides::default() })
    }

    pub fn add(&mut self, version: Rescued) -> Result<()> {
        self.pending_bytes += version.valid.document().as_bytes().len();
        self.pending.push(version);
        if self.pending_bytes >= COMMIT_BYTES { self.commit() } else { Ok(()) }
    }

    pub fn commit(&mut self) -> Result<()> {
        self.pending_bytes = 0;
        self.engine.write(|batch| {
            self.pending.drain(..).try_for_each(|version| place(batch, version, &mut self.asides))
        })?;
        self.engine.maintenance.reclaim()
    }

    /// Sets the oldest documents aside until a capped collection is within its limits.
    ///
    /// They are not dropped, since a lowered cap or an update leaves live ones beyond the limits too.
    pub fn trim(&mut self, def: &CollectionDef) -> Result<()> {
        loop {
            let oldest = self.read(def.id, oldest_over_cap)?;
            if oldest.is_empty() {
                return Ok(());
            }
            self.engine.write(|batch| {
                oldest
                    .into_iter()
                    .try_for_each(|valid| self.asides.take(batch, def, Misfit::Overflow, valid))
            })?;
            self.engine.maintenance.reclaim()?;
        }
    }

    pub fn count(&self, collection: CollectionId) -> Result<u64> {
        self.read(collection, |reader| reader.count())
    }

    /// The collections that hold any of `collection`'s misfits.
    pub fn set_aside(&self, collection: CollectionId) -> Result<Vec<SetAside>> {
        let mut asides = Vec::new();
        for (reason, aside) in self.asides.of(collection) {
            asides.push(self.read(aside, |reader| {
                let namespace = reader.def().namespace.to_string();
                Ok(SetAside { namespace, documents: reader.count()?, reason })
            })?);
        }
        asides.retain(|aside| aside.documents > 0);
        Ok(asides)
    }

    /// Erases the versions that later ones replaced, and only then lets the store be opened.
    pub fn finish(self) -> Result<()> {
        // What was salvaged may differ from the other members, so it belongs to no set.
        self.engine.write(|batch| {
            let snapshot = batch.snapshot();
            snapshot
                .all_collections()
                .filter(|def| !SystemCollection::is_copied(def))
                .try_for_each(|def| batch.drop_collection(def.id))
        })?;
        // No thread flushes here, so a backlog of deliveries must not be moved in one go.
        for from in backlog::collections(&self.engine.timeline) {
            while backlog::deliver(&self.engine.committer, from, Round::UNTHROTTLED)? {
                self.engine.maintenance.flusher.flush()?;
            }
        }
        self.engine.maintenance.compact(|_| {})?;
        self.engine.close(|| ())?;
        self.engine.files.dir().end_copy()
    }

    fn read<T>(&self, id: CollectionId, read: impl Fn(Reader<'_>) -> Result<T>) -> Result<T> {
        self.engine.read(|snapshot| read(snapshot.table_by_id(id).ok_or_else(dropped)?))
    }
}

fn place(batch: &mut Batch, version: Rescued, asides: &mut Asides) -> Result<()> {
    let Rescued { collection, valid, order, disposition } = version;
    for (_, aside) in asides.of(collection) {
        batch.delete(aside, valid.id())?;
    }
    if disposition == Disposition::Expired {
        return batch.delete(collection, valid.id()).map(drop);
    }
    let snapshot = batch.snapshot();
    let reader = snapshot.table_by_id(collection).ok_or_else(dropped)?;
    let def = reader.def();
    if disposition == Disposition::Overdue {
        return asides.take(batch, def, Misfit::Overdue, valid);
    }
    let Some(rivals) = rivals(reader, &valid)? else {
        return asides.take(batch, def, Misfit::Unindexable, valid);
    };
    for rival in rivals {
        asides.take(batch, def, Misfit::Conflict, rival)?;
    }
    batch.restore(collection, valid, order)
}

/// The other documents that have one of `valid`'s unique keys. `None` if an index refuses it.
fn rivals(reader: Reader<'_>, valid: &ValidDocument) -> Result<Option<Vec<ValidDocument>>> {
    let (mut rivals, mut keys) = (BTreeMap::new(), Keys::default());
    let (indexes, scratch) = (reader.def().secondary().iter(), &mut Default::default());
    for index in indexes.filter(|index| index.unique || index.might_refuse(valid.document())) {
        if index.keys(valid.document(), &mut keys).is_err() {
            return Ok(None);
        }
        for key in keys.iter().filter(|_| index.unique) {
            reader.each_holder(index, key, None, scratch, |holder| {
                let id_key = id_key(id_of(&holder.record.document));
                if id_key != valid.id_key {
                    rivals.insert(id_key, ValidDocument::new(holder.record.document.into_owned())?);
                }
                Ok(true)
            })?;
        }
    }
    Ok(Some(rivals.into_values().collect()))
}

/// The first commit's worth of the documents that a capped collection has no room for.
fn oldest_over_cap(reader: Reader<'_>) -> Result<Vec<ValidDocument>> {
    let Some(cap) = reader.def().cap else { return Ok(Vec::new()) };
    let not_dead = reader.table.parts.iter().map(Part::not_dead);
    let (mut documents, mut bytes) =
        not_dead.fold((0, 0), |sum, part| (sum.0 + u64::from(part.0), sum.1 + part.1));
    let everything = [KeyRange::all()];
    let mut scan = reader.scan(IndexId::NATURAL, &everything, Direction::Ascending, None)?;
    let (mut oldest, least_bytes) = (Vec::new(), bytes.saturating_sub(COMMIT_BYTES as u64));
    // The newest document stays, however large it is.
    while documents > 1
        && (documents > cap.documents || bytes > cap.bytes)
        && bytes > least_bytes
        && let Some(found) = scan.next()?
    {
        documents -= 1;
        bytes -= found.document.as_bytes().len() as u64;
        oldest.push(ValidDocument::new(found.document.into_owned())?);
    }
    Ok(oldest)
}

impl Asides {
    fn of(&self, collection: CollectionId) -> impl Iterator<Item = (Misfit, CollectionId)> {
        let all = (collection, Misfit::Conflict)..=(collection, Misfit::Unindexable);
        self.0.range(all).map(|(&(_, why), &aside)| (why, aside))
    }

    /// Stores a document aside, and deletes any with its `_id` in the collection that it is `from`.
    fn take(
        &mut self,
        batch: &mut Batch,
        from: &CollectionDef,
        why: Misfit,
        valid: ValidDocument,
    ) -> Result<()> {
        batch.delete(from.id, valid.id())?;
        let aside = match self.0.get(&(from.id, why)) {
            Some(aside) => *aside,
            None => create_aside(batch, from, why)?,
        };
        self.0.insert((from.id, why), aside);
        batch.restore(aside, valid, Order(0))
    }
}

fn create_aside(batch: &mut Batch, from: &CollectionDef, why: Misfit) -> Result<CollectionId> {
    let suffix = match why {
        Misfit::Conflict => "conflicts",
        Misfit::Overdue => "overdue",
        Misfit::Overflow => "overflow",
        Misfit::Unindexable => "unindexable",
    };
    let name = beside(&from.namespace, suffix, |name| batch.collection(name).is_some());
    let aside = batch.create_collection(name, doc! { NEVER_EVICT: true })?.id;
    // Being set aside must not lengthen a document's life.
    for (index, _) in from.expiring().filter(|_| why == Misfit::Conflict) {
        let mut spec = index.spec.clone();
        spec.remove("unique");
        batch.begin_index(aside, spec)?;
    }
    Ok(aside)
}
