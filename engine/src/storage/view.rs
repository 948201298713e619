//! What the store holds: its collections, and the parts of each.
//!
//! Writing documents changes the memtables and dead sets inside a view. Anything else makes a new
//! view, and only once every commit so far is published, so an old view stays right for those
//! who hold it.

use super::catalog::{CollectionDef, Namespace};
use super::ids::{CollectionId, IndexId, Seq, SharedSeq};
use super::memtable::Memtable;
use super::part::{Body, Located, Part};
use super::routing::Routes;
use super::segment::{Sought, sift};
use super::time::RisingTime;
use crate::{Code, Error, Result};
use ebbdb_wal::LogNumber;
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Clone)]
pub struct View {
    pub tables: BTreeMap<CollectionId, Arc<Table>>,
    pub names: Arc<foldhash::HashMap<Namespace, CollectionId>>,
    pub next_catalog_id: u32,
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

#[derive(Clone)]
pub struct Table {
    pub def: Arc<CollectionDef>,
    /// Segments, then a frozen memtable during a flush, then the memtable that takes writes.
    /// Among them, at most one version of an `_id` is not dead.
    pub parts: Vec<Part>,
    /// The indexes that met an array in some segment.
    pub multikey: Vec<IndexId>,
    pub routes: Option<Routes>,
}

impl View {
    pub fn table(&self, id: CollectionId) -> Result<&Arc<Table>> {
        self.tables.get(&id).ok_or_else(dropped)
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
        let new = || {
            Arc::new(Table {
                def: Arc::clone(&def),
                parts: vec![Part::memory()],
                multikey: Vec::new(),
                routes: None,
            })
        };
        let old_name = &self.tables.entry(def.id).or_insert_with(new).def.namespace;
        if self.names.get(&def.namespace) != Some(&def.id) {
            let names = Arc::make_mut(&mut self.names);
            names.remove(old_name);
            names.insert(def.namespace.clone(), def.id);
        }
        self.edit(def.id, |table| table.def = def)
    }

    pub fn remove(&mut self, id: CollectionId) -> Result<()> {
        let table = self.tables.remove(&id).ok_or_else(dropped)?;
        Arc::make_mut(&mut self.names).remove(&table.def.namespace);
        Ok(())
    }
}

/// The error for a collection that is no longer there.
pub fn dropped() -> Error {
    Error::refused(Code::NAMESPACE_NOT_FOUND, "the collection has been dropped")
}

impl Table {
    fn refresh(&mut self) {
        self.parts.iter_mut().for_each(|part| part.refresh(&self.def));
        let trees = self.parts.iter().filter_map(Part::as_segment).flat_map(|file| file.trees());
        self.multikey = trees.filter(|tree| tree.multikey).map(|tree| tree.index).collect();
        self.multikey.sort_unstable();
        self.multikey.dedup();
        self.routes = Routes::of(self.segments());
    }

    /// The memtable that takes writes.
    pub fn memtable(&self) -> &Arc<Memtable> {
        match self.parts.last().map(|part| &part.body) {
            Some(Body::Memory(memtable)) => memtable,
            _ => unreachable!("a table's last part is a memtable"),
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
    #[inline]
    pub fn locate(&self, sought: &Sought<'_>, seq: Seq) -> Result<Option<Located<'_>>> {
        if let Some(found) = self.locate_in_memory(sought, seq)? {
            return Ok(Some(found));
        }
        match self.routes.as_ref().and_then(|routes| routes.candidates(&self.parts, sought)) {
            Some(places) => locate_among(places.map(|at| &self.parts[at as usize]), sought, seq),
            None => locate_among(self.segments_for(IndexId::PRIMARY, sought), sought, seq),
        }
    }

    /// As [`Table::locate`], for an `_id` that no segment holds.
    #[inline]
    pub fn locate_in_memory(&self, sought: &Sought<'_>, seq: Seq) -> Result<Option<Located<'_>>> {
        locate_among(self.memtables().iter().rev(), sought, seq)
    }

    /// The segments, newest first, in which `index` may have this key.
    #[inline]
    pub fn segments_for(&self, index: IndexId, sought: &Sought<'_>) -> impl Iterator<Item = &Part> {
        sift(self.segments(), |part| part.as_segment().map(|file| &**file), index, sought)
    }

    /// For each of `sought`, whether some segment may hold it. Asking one filter about many keys
    /// is several times as fast as asking many filters about each.
    pub fn in_segments(&self, sought: &[Sought<'_>]) -> Vec<bool> {
        let (mut held, heads) = (vec![false; sought.len()], Sought::span(sought));
        self.routes.iter().for_each(|routes| routes.note_held(sought, &mut held));
        let unrouted = self.parts.iter().filter(|part| part.lane.is_none());
        for file in unrouted.filter_map(Part::as_segment) {
            file.note_held(sought, &heads, &mut held);
        }
        held
    }
}

#[inline]
fn locate_among<'a>(
    parts: impl Iterator<Item = &'a Part>,
    sought: &Sought<'_>,
    seq: Seq,
) -> Result<Option<Located<'a>>> {
    for part in parts {
        if let Some(located) = part.find(sought, seq)? {
            return Ok(Some(located));
        }
    }
    Ok(None)
}
