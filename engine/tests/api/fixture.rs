//! A store with a manual clock and no threads. `api_as_guest.rs` has every test use it as a guest.

use ebbdb::bson::{DateTime, Document, doc};
use ebbdb::simulation::{self, Steps, Tuning};
use ebbdb::{Clock, Code, Collection, Database, Durability, Index, ManualClock, Options, Store};
use std::fmt::Debug;
use std::ops::Deref;
use std::time::Duration;
use tempfile::TempDir;

pub const START: DateTime = DateTime::from_millis(1_900_000_000_000);

pub struct Fixture {
    pub store: Opened,
    pub db: Database,
    pub items: Collection<Document>,
    pub clock: ManualClock,
    _dir: TempDir,
}

/// The store that a test uses, and its owner. The guest is dropped first.
pub struct Opened {
    guest: Option<Store>,
    owner: Store,
}

pub fn open(dir: &TempDir, clock: impl Clock) -> Opened {
    let options = Options::default().clock(clock).durability(Durability::Buffered);
    let open = || simulation::open_shared(dir.path(), options.clone(), Tuning::default()).unwrap();
    let owner = open();
    let guest = (env!("CARGO_CRATE_NAME") == "api_as_guest").then(open);
    assert!(owner.is_owner() && !guest.as_ref().is_some_and(Store::is_owner));
    Opened { guest, owner }
}

impl Opened {
    pub fn close(self) -> ebbdb::Result<()> {
        self.guest.map_or(Ok(()), Store::close).and(self.owner.close())
    }

    pub fn flush(&self) -> ebbdb::Result<()> {
        self.owner.flush()
    }

    pub fn expire(&self) -> ebbdb::Result<()> {
        self.owner.expire()
    }
}

impl Deref for Opened {
    type Target = Store;

    fn deref(&self) -> &Store {
        self.guest.as_ref().unwrap_or(&self.owner)
    }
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
