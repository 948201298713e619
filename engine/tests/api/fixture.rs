//! A store with a manual clock and no threads.

use ebbdb::bson::{DateTime, Document, doc};
use ebbdb::simulation::{self, Tuning};
use ebbdb::{Clock, Code, Collection, Database, Durability, Index, ManualClock, Options, Store};
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;
use tempfile::TempDir;

pub const START: DateTime = DateTime::from_millis(1_900_000_000_000);

pub struct Fixture {
    pub store: Store,
    pub db: Database,
    pub items: Collection<Document>,
    pub clock: ManualClock,
    _dir: TempDir,
}

pub fn open(dir: &TempDir, clock: impl Clock) -> Store {
    let options = Options::default().clock(clock).durability(Durability::Buffered);
    let disk = ebbdb_wal::Disk::new(dir.path()).unwrap();
    simulation::open(Arc::new(disk), options, Tuning::default()).unwrap()
}

impl Fixture {
    pub fn new() -> Self {
        let (dir, clock) = (tempfile::tempdir().unwrap(), ManualClock::new(START));
        let store = open(&dir, clock.clone());
        let db = store.database("app");
        Self { items: db.collection("items"), db, store, clock, _dir: dir }
    }

    /// Its items expire at the date in `until`.
    pub fn expiring() -> Self {
        let fixture = Self::new();
        let index = Index::new(doc! { "until": 1 }).expire_after(Duration::ZERO);
        fixture.items.create_index(index).unwrap();
        fixture
    }

    pub fn advance_ms(&self, millis: u64) {
        self.clock.advance(Duration::from_millis(millis));
    }

    pub fn fill(&self, count: i32, item: impl Fn(i32) -> Document) {
        self.items.insert_many((0..count).map(item)).unwrap();
    }

    pub fn all(&self) -> Vec<Document> {
        self.items.find(doc! {}).unwrap().map(Result::unwrap).collect()
    }
}

/// The date this long after the clock's start.
pub fn at_ms(millis: i64) -> DateTime {
    DateTime::from_millis(START.timestamp_millis() + millis)
}

pub fn ids(documents: impl Iterator<Item = ebbdb::Result<Document>>) -> Vec<i32> {
    documents.map(|document| document.unwrap().get_i32("_id").unwrap()).collect()
}

#[track_caller]
pub fn code<T: Debug>(result: ebbdb::Result<T>) -> Code {
    result.unwrap_err().code()
}

#[track_caller]
pub fn assert_refused<T: Debug>(result: ebbdb::Result<T>, code: Code, mentioning: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.code(), code, "{error}");
    assert!(error.to_string().contains(mentioning), "{error}");
}
