//! What the store holds: its collections, and the parts of each.
//!
//! A commit that writes documents changes only the memtables and dead sets inside the view. Those
//! keep a commit number with each change, so each snapshot sees its own state. Any other change
//! makes a new view. That is published only when every commit so far is, so an old view stays right
//! for those who hold it.

mod eviction_queue;
mod gone;
mod id_map;
mod limits;
mod marks;
mod overlay;
mod part;
mod revoked;
mod timeline;
mod watched;

pub use eviction_queue::Rank;
pub use gone::Expired;
pub use id_map::IdMap;
pub use limits::{Budget, Limits, excess};
pub use marks::{ExpiryMarks, Mark};
pub use overlay::Overlay;
pub use part::{Body, Located, Part};
pub use timeline::{Moment, PendingCommit, Timeline};
pub use watched::{Watch, Watched};

use super::catalog::{CollectionDef, Namespace};
use super::ids::{CollectionId, IndexId, Order, Seq, SharedSeq};
use super::invariant;
use super::memtable::Memtable;
use super::record::HashedKey;
use super::segment::{Segment, segments_that_may_hold};
use super::system_collections::SystemCollection;
use super::time::{RisingTime, UnixMillis};
use crate::{Code, Error, Result};
use ebbdb_wal::LogNumber;
use id_map::IdMapView;
use rpds::{HashTrieMap, RedBlackTreeMapSync};
use smallvec::SmallVec;
use std::sync::Arc;

type Names = HashTrieMap<Namespace, CollectionId, archery::ArcTK, foldhash::fast::RandomState>;

#[derive(Clone)]
pub struct View {
    /// Copies of these two maps share their nodes, so a new view costs no more among many collections.
    pub tables: RedBlackTreeMapSync<CollectionId, Arc<Table>>,
    pub names: Names,
    pub next_catalog_id: u32,
    /// `None` if nothing is watched.
    pub watched: Option<Arc<Watched>>,
    pub limits: Limits,
    /// Where the log that holds everything outside the segments begins.
    pub log_start: Arc<LogStart>,
    /// Where it will begin when the frozen memtables have been flushed.
    pub frozen: Option<Arc<LogStart>>,
    /// How many views came before.
    pub generation: u64,
    /// The last commit that readers see.
    pub published: SharedSeq,
    /// The highest time seen. Readers use it while the clock stands lower.
    pub highest: RisingTime,
    /// Every commit that was planned before this time is published.
    pub settled: RisingTime,
}

/// A log file, and the catalog at its first record.
pub struct LogStart {
    pub file: LogNumber,
    pub catalog: Vec<Arc<CollectionDef>>,
}

/// One collection: its definition, and the parts that hold its documents.
#[derive(Clone)]
pub struct Table {
    pub def: Arc<CollectionDef>,
    /// Segments, then a frozen memtable during a flush, then the memtable that takes writes.
    /// Among them, at most one version of an `_id` is not dead.
    pub parts: Vec<Part>,
    /// The indexes that met an array in some segment.
    pub multikey: Vec<IndexId>,
    pub id_map_view: Option<IdMapView>,
    /// Only in the view of an open transaction that has written here. Its memtable is the last part.
    pub overlay: Option<Arc<Overlay>>,
}

impl View {
    pub fn table(&self, id: CollectionId) -> Result<&Arc<Table>> {
        self.tables.get(&id).ok_or_else(dropped)
    }

    /// The segments of all collections.
    pub fn segments(&self) -> impl Iterator<Item = &Arc<Segment>> {
        self.tables.values().flat_map(|table| table.parts.iter().filter_map(Part::as_segment))
    }

    pub fn is_watching(&self, watch: &Watch) -> bool {
        self.watched.as_ref().is_some_and(|watched| watched.0.contains(watch))
    }

    /// Whether somebody is told of each document that expires in a collection, through `expireInto`
    /// or a watch. Its documents are then deleted one by one, before an `Expire` covers them.
    pub fn tells_of_expiry(&self, def: &CollectionDef) -> bool {
        def.expire_into.is_some() || self.watches(def)
    }

    /// Whether documents expire in a collection, and somebody is told of that.
    pub fn has_expiry_to_tell_of(&self, def: &CollectionDef) -> bool {
        def.expiring().next().is_some() && self.tells_of_expiry(def)
    }

    /// Whether some watch covers a collection.
    #[inline]
    pub fn watches(&self, def: &CollectionDef) -> bool {
        self.watched.as_ref().is_some_and(|all| !all.covering(&def.namespace).is_empty())
    }

    /// Changes one table, and then works out what its parts derive from the catalog.
    pub fn edit<T>(&mut self, id: CollectionId, edit: impl FnOnce(&mut Table) -> T) -> Result<T> {
        let table = Arc::make_mut(self.tables.get_mut(&id).ok_or_else(dropped)?);
        let outcome = edit(table);
        table.refresh();
        Ok(outcome)
    }

    /// Adds a collection, or gives one a new definition.
    pub fn define(&mut self, def: Arc<CollectionDef>) -> Result<()> {
        let ids = def.indexes.iter().map(|index| index.id.0).chain([def.id.0]);
        self.next_catalog_id =
            ids.fold(self.next_catalog_id, |next, id| next.max(id.saturating_add(1)));
        match self.tables.get(&def.id) {
            Some(old) => {
                self.limits.remove(&old.def);
                self.names.remove_mut(&old.def.namespace);
            }
            None => {
                let (def, parts) = (Arc::clone(&def), vec![Part::memory()]);
                let table =
                    Table { def, parts, multikey: Vec::new(), id_map_view: None, overlay: None };
                self.tables.insert_mut(table.def.id, Arc::new(table));
            }
        }
        if SystemCollection::of(&def) == Some(SystemCollection::Watches) {
            self.watched = Watched::of(&def.options);
        }
        self.limits.add(&def);
        self.names.insert_mut(def.namespace.clone(), def.id);
        self.edit(def.id, |table| table.def = def)
    }

    pub fn remove(&mut self, id: CollectionId) -> Result<()> {
        let table = Arc::clone(self.table(id)?);
        if SystemCollection::of(&table.def) == Some(SystemCollection::Watches) {
            self.watched = None;
        }
        self.limits.remove(&table.def);
        self.tables.remove_mut(&id);
        self.names.remove_mut(&table.def.namespace);
        Ok(())
    }
}

/// The error for a collection that is no longer there.
pub fn dropped() -> Error {
    Error::refused(Code::NAMESPACE_NOT_FOUND, "the collection has been dropped")
}

impl Table {
    /// The number that a capped collection gives its next document.
    pub fn next_order(&self) -> Order {
        let last = self.parts.iter().map(Part::last_order).max().unwrap_or_default();
        Order(last.0.saturating_add(1))
    }

    fn refresh(&mut self) {
        invariant::check(
            matches!(self.memtables().len(), 1 | 2)
                && self.segments().iter().all(|part| part.as_segment().is_some()),
            "a table has its segments first, and then one or two memtables",
        );
        self.parts.iter_mut().for_each(|part| part.refresh(&self.def));
        let trees = self.parts.iter().filter_map(Part::as_segment).flat_map(|file| file.trees());
        self.multikey = trees.filter(|tree| tree.multikey).map(|tree| tree.index).collect();
        self.multikey.sort_unstable();
        self.multikey.dedup();
        self.id_map_view = IdMapView::of(self.segments());
    }

    /// For each TTL index that has something new to expire at `now`, the date to expire through.
    pub fn newly_due(&self, now: UnixMillis) -> impl Iterator<Item = (IndexId, UnixMillis)> {
        self.def.expiring().filter_map(move |(index, ttl)| {
            let through = ttl.due_through(now);
            let mut parts = self.parts.iter().filter(|part| part.safe_until <= now);
            parts.any(|part| part.has_newly_due(index, through)).then_some((index.id, through))
        })
    }

    /// The memtable that takes writes.
    pub fn memtable(&self) -> &Arc<Memtable> {
        match self.parts.last().map(|part| &part.body) {
            Some(Body::Memory(memtable)) => memtable,
            _ => invariant::broken("a table's last part is a memtable"),
        }
    }

    pub fn segments(&self) -> &[Part] {
        let memtables = self.parts.iter().rev().take_while(|part| part.as_segment().is_none());
        &self.parts[..self.parts.len() - memtables.count()]
    }

    pub fn memtables(&self) -> &[Part] {
        &self.parts[self.segments().len()..]
    }

    /// The version with this `_id` that is not dead at `seq`. It may have expired.
    #[inline(always)]
    pub fn locate(&self, sought: &HashedKey<'_>, seq: Seq) -> Result<Option<Located<'_>>> {
        if let Some(found) = self.locate_in_memory(sought, seq)? {
            return Ok(Some(found));
        }
        match self
            .id_map_view
            .as_ref()
            .and_then(|id_map_view| id_map_view.candidates(&self.parts, sought))
        {
            Some(places) => locate_among(places.map(|at| &self.parts[at as usize]), sought, seq),
            None => locate_among(self.segments_for(IndexId::PRIMARY, sought), sought, seq),
        }
    }

    /// The segments that may hold a version with this `_id`, dead or not.
    pub fn segments_with_id(&self, sought: &HashedKey<'_>) -> SmallVec<[&Part; 4]> {
        match self.id_map_view.as_ref().and_then(|id_map| id_map.candidates(&self.parts, sought)) {
            Some(places) => places.map(|at| &self.parts[at as usize]).collect(),
            None => self.segments_for(IndexId::PRIMARY, sought).collect(),
        }
    }

    /// As [`Table::locate`], for an `_id` that no segment holds.
    #[inline(always)]
    pub fn locate_in_memory(
        &self,
        sought: &HashedKey<'_>,
        seq: Seq,
    ) -> Result<Option<Located<'_>>> {
        locate_among(self.memtables().iter().rev(), sought, seq)
    }

    /// The segments, newest first, in which `index` may have this key.
    #[inline]
    pub fn segments_for(
        &self,
        index: IndexId,
        sought: &HashedKey<'_>,
    ) -> impl Iterator<Item = &Part> {
        segments_that_may_hold(
            self.segments(),
            |part| part.as_segment().map(|file| &**file),
            index,
            sought,
        )
    }

    /// For each of `sought`, whether some segment may hold it. Asking one filter about many keys
    /// is several times as fast as asking many filters about each.
    pub fn in_segments(&self, sought: &[HashedKey<'_>]) -> Vec<bool> {
        let (mut held, heads) = (vec![false; sought.len()], HashedKey::span(sought));
        self.id_map_view.iter().for_each(|id_map_view| id_map_view.note_held(sought, &mut held));
        let unmapped = self.parts.iter().filter(|part| part.slot.is_none());
        for file in unmapped.filter_map(Part::as_segment) {
            file.note_held(sought, &heads, &mut held);
        }
        held
    }
}

#[inline(always)]
fn locate_among<'a>(
    parts: impl Iterator<Item = &'a Part>,
    sought: &HashedKey<'_>,
    seq: Seq,
) -> Result<Option<Located<'a>>> {
    for part in parts {
        if let Some(located) = part.find(sought, seq)? {
            return Ok(Some(located));
        }
    }
    Ok(None)
}
