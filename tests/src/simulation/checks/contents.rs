//! Whether the collections, indexes and documents are the model's.

use super::Queue;
use crate::at;
use crate::disk::SimDisk;
use crate::simulation::model::{Cap, Field, Name, State, Table, Version, markers_in};
use crate::simulation::world::{DATABASE, QUEUE, World, collection};
use bson::{Document, RawDocumentBuf, doc};
use ebbdb::simulation::{self, Tuning};
use ebbdb::{Code, Collection, Error, FindOptions, ManualClock, Options, Store};
use std::collections::BTreeMap;

/// Before every date that the simulation writes.
const LONG_AGO: i64 = -1_000_000_000_000;

/// All that a store shows.
#[derive(Default)]
pub struct Contents(BTreeMap<String, Shown>, Queue);

struct Shown {
    cap: Option<Cap>,
    delivers: bool,
    indexes: Vec<Listed>,
    documents: Vec<RawDocumentBuf>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Listed {
    name: String,
    ttl_secs: Option<i32>,
    unique: bool,
    partial: bool,
    background: bool,
    ready: bool,
}

impl Contents {
    /// What a copy of the disk shows when it is opened read-only under a very early clock, so that
    /// only the expiries which the files hold are in effect.
    pub fn on_disk(disk: &SimDisk, must_hold_store: bool) -> Self {
        match open_long_ago(&disk.fork()) {
            Ok(store) => Self::of(&store),
            Err(Error::NotAStore { .. }) if !must_hold_store => Self::default(),
            Err(error) => panic!("the store cannot be read after a crash: {error}"),
        }
    }

    fn of(store: &Store) -> Self {
        let reply = store.database(DATABASE).run_command(doc! { "listCollections": 1 });
        let reply = reply.expect("collections are listed");
        let entries =
            reply.get_document("cursor").and_then(|cursor| cursor.get_array("firstBatch"));
        let shown = entries.expect("a batch").iter().filter_map(|entry| {
            let entry = entry.as_document()?;
            let (name, options) =
                (entry.get_str("name").ok()?, entry.get_document("options").ok()?);
            let shown = || Shown::of(&store.database(DATABASE).collection(name), options);
            (name != QUEUE).then(|| (name.to_owned(), shown()))
        });
        Self(shown.collect(), Queue::of(store))
    }

    /// Why these contents cannot be `state`'s, if they cannot.
    pub fn difference_from(&self, state: &State) -> Option<String> {
        if !self.0.keys().eq(state.tables.keys()) {
            return Some(format!("collections {:?}, not {:?}", self.0.keys(), state.tables.keys()));
        }
        // Of a delivery that is due, either the document is still there or its copy is.
        let tables = self.0.values().zip(state.tables.values());
        let made = tables.flat_map(|(shown, table)| {
            table.pending(state.final_through()).filter(|d| !shown.holds(&d.version))
        });
        if let Some(difference) = self.1.difference_from(state.delivered().cloned().chain(made), [])
        {
            return Some(difference);
        }
        self.0.values().zip(&state.tables).find_map(|(shown, (name, table))| {
            let kept = |version: &&Version| {
                shown.holds(version) || !table.is_due(version, state.final_through())
            };
            let difference = shown.difference_from(table, table.documents.iter().filter(kept))?;
            Some(format!("{name}: {difference}"))
        })
    }

    /// Takes out of a state that fits the documents whose expiry has turned out to be on the disk.
    pub fn drop_expired_from(&self, state: &mut State) {
        let shown: BTreeMap<_, _> =
            state.tables.values().map(|t| t.serial).zip(self.0.values()).collect();
        state.confirm_deliveries(|table, version| !shown[&table.serial].holds(version));
        for (shown, table) in self.0.values().zip(state.tables.values_mut()) {
            table.documents.retain(|version| shown.holds(version));
        }
    }
}

/// Opens read-only, at a time when nothing is due.
pub fn open_long_ago(disk: &SimDisk) -> ebbdb::Result<Store> {
    let options = Options::default().read_only(true).clock(ManualClock::new(at(LONG_AGO)));
    simulation::open(disk.mount(), options, Tuning::TINY)
}

impl Shown {
    fn of(collection: &Collection<RawDocumentBuf>, options: &Document) -> Self {
        let limits = options.get_i32("size").ok().zip(options.get_i32("max").ok());
        let specs = collection.list_indexes().expect("indexes are listed");
        let mut indexes: Vec<_> =
            specs[1..].iter().map(|spec| Listed::of(collection, spec)).collect();
        indexes.sort();
        let documents = collection.find(doc! {}).and_then(Iterator::collect);
        Self {
            cap: limits.map(|(bytes, documents)| Cap { bytes, documents }),
            delivers: options.contains_key("expireInto"),
            indexes,
            documents: documents.expect("a collection is read"),
        }
    }

    fn holds(&self, version: &Version) -> bool {
        self.documents.contains(version.raw())
    }

    fn difference_from<'a>(
        &self,
        table: &Table,
        documents: impl Iterator<Item = &'a Version>,
    ) -> Option<String> {
        let indexes = table.indexes.iter().map(|index| Listed {
            name: index.field.name().to_owned(),
            ttl_secs: index.ttl_secs,
            unique: index.unique,
            partial: index.partial,
            background: index.background,
            ready: index.is_ready(),
        });
        let (mut indexes, mut documents): (Vec<_>, Vec<_>) =
            (indexes.collect(), documents.collect());
        indexes.sort();
        if table.cap.is_none() {
            documents.sort_by_key(|version| version.id);
        }
        if self.delivers != table.delivers {
            return Some(format!("expireInto {}", if self.delivers { "on" } else { "off" }));
        }
        if (self.cap, &self.indexes) != (table.cap, &indexes) {
            return Some(format!(
                "{:?} {:?}, not {:?} {indexes:?}",
                self.cap, self.indexes, table.cap
            ));
        }
        difference(&self.documents, &documents)
    }
}

impl Listed {
    fn of(collection: &Collection<RawDocumentBuf>, spec: &Document) -> Self {
        let name = spec.get_str("name").expect("an index has a name");
        // Only an index that is ready can be hinted.
        let ready = match collection.find_one_with(doc! {}, FindOptions::default().hint(name)) {
            Err(error) if error.code() == Code::BAD_VALUE => false,
            found => found.map(|_| true).expect("an index is read"),
        };
        Self {
            name: name.to_owned(),
            ttl_secs: spec.get_i32("expireAfterSeconds").ok(),
            unique: spec.get_bool("unique").unwrap_or(false),
            partial: spec.contains_key("partialFilterExpression"),
            background: spec.get_bool("background").unwrap_or(false),
            ready,
        }
    }
}

fn difference(found: &[RawDocumentBuf], expected: &[&Version]) -> Option<String> {
    let expected = || expected.iter().map(|version| version.raw());
    let label = |document: &RawDocumentBuf| {
        let id = document.get_i32("_id").unwrap_or(-1);
        format!("{id}v{}", markers_in(document.as_bytes()).next().unwrap_or(0))
    };
    found.iter().ne(expected()).then(|| {
        let found: Vec<_> = found.iter().map(label).collect();
        let expected: Vec<_> = expected().map(label).collect();
        format!("documents [{}], not [{}]", found.join(" "), expected.join(" "))
    })
}

/// Asserts that a read gave these versions, byte for byte, in any order.
pub fn assert_same<'a>(
    read: &dyn std::fmt::Debug,
    found: ebbdb::Result<Vec<RawDocumentBuf>>,
    expected: impl Iterator<Item = &'a Version>,
) {
    let mut found = found.unwrap_or_else(|error| panic!("reading {read:?} failed: {error}"));
    let mut expected: Vec<_> = expected.collect();
    found.sort_by_cached_key(|document| document.get_i32("_id").ok());
    expected.sort_by_key(|version| version.id);
    if let Some(difference) = difference(&found, &expected) {
        panic!("reading {read:?} gave the {difference}");
    }
}

impl World {
    /// The open store shows exactly what is live, by every way of reading it.
    pub fn check_contents(&self) {
        let (contents, state) = (Contents::of(self.store()), self.state());
        let names = contents.0.keys();
        assert!(names.clone().eq(state.tables.keys()), "the store has the collections {names:?}");
        if let Some(difference) =
            contents.1.difference_from(state.delivered().cloned(), state.pending())
        {
            panic!("the store has {difference}");
        }
        for (shown, (name, table)) in contents.0.values().zip(&state.tables) {
            if let Some(difference) = shown.difference_from(table, table.live(state.now)) {
                panic!("{name} has {difference}");
            }
            self.check_indexes(name, table);
        }
    }

    fn check_indexes(&self, name: Name, table: &Table) {
        let (collection, now) = (collection(self.store(), name), self.state().now);
        let count = collection.count_documents(doc! {}).expect("a collection is counted");
        assert_eq!(count, table.live(now).count() as u64, "the count of {name}");
        for index in table.indexes.iter().filter(|index| index.is_ready()) {
            let hint = FindOptions::default().hint(index.field.name());
            let found = collection.find_with(doc! {}, hint).and_then(Iterator::collect);
            assert_same(&(name, index), found, table.live(now).filter(|d| index.covers(d)));
            assert!(!table.has_duplicates(index, now), "{name} has duplicates in {index:?}");
        }
    }

    pub fn lists_index(&self, name: Name, field: Field) -> bool {
        let names = collection(self.store(), name).list_index_names();
        names.is_ok_and(|names| names.iter().any(|listed| listed == field.name()))
    }
}
