//! The recorded cases of `tests/conformance/cases`, run against a store in this process: as its owner,
//! and as a guest.

#![allow(clippy::unwrap_used, reason = "the helpers of tests may panic too")]

use bson::{DateTime, Document};
use ebbdb::simulation::{Tuning, open_shared};
use ebbdb::{Durability, ManualClock, Options, Store};
use ebbdb_tests::TestStore;
use ebbdb_tests::conformance::{Refusal, Target, check_file};
use std::time::Duration;

struct InProcess {
    db: TestStore,
    between_steps: fn(&TestStore),
}

impl Target for InProcess {
    fn database(&self) -> &str {
        "conformance"
    }

    fn now(&self) -> DateTime {
        self.db.clock().now()
    }

    fn sleep(&mut self, duration: Duration) {
        self.db.clock().advance(duration);
    }

    fn run(&mut self, database: &str, command: Document) -> Result<Document, Refusal> {
        run(&self.db.store(), database, command)
    }

    fn between_steps(&mut self) {
        (self.between_steps)(&self.db);
    }
}

fn run(store: &Store, database: &str, command: Document) -> Result<Document, Refusal> {
    store.database(database).run_command(command).map_err(|error| Refusal {
        code: error.code().0,
        code_name: error.code().name().into_owned(),
        message: error.to_string(),
    })
}

struct AsGuest {
    guest: Store,
    _owner: Store,
    clock: ManualClock,
    _dir: tempfile::TempDir,
}

impl AsGuest {
    fn new() -> Self {
        let (dir, clock) = (tempfile::tempdir().unwrap(), ManualClock::new(DateTime::now()));
        let options = Options::default().clock(clock.clone()).durability(Durability::Buffered);
        let open = || open_shared(dir.path(), options.clone(), Tuning::default()).unwrap();
        Self { _owner: open(), guest: open(), clock, _dir: dir }
    }
}

impl Target for AsGuest {
    fn database(&self) -> &str {
        "conformance"
    }

    fn now(&self) -> DateTime {
        self.clock.now()
    }

    fn sleep(&mut self, duration: Duration) {
        self.clock.advance(duration);
    }

    fn run(&mut self, database: &str, command: Document) -> Result<Document, Refusal> {
        assert!(!self.guest.is_owner());
        run(&self.guest, database, command)
    }
}

fn check(file: &str, between_steps: fn(&TestStore)) {
    check_file(file, || InProcess { db: TestStore::default(), between_steps });
}

fn maintain(db: &TestStore) {
    db.flush();
    db.sweep();
    db.compact();
}

/// Transactions and cursors end with their store, so their cases cannot have it reopened.
fn from_disk(file: &str) -> fn(&TestStore) {
    if matches!(file, "following" | "transactions") { maintain } else { maintain_and_reopen }
}

fn maintain_and_reopen(db: &TestStore) {
    maintain(db);
    db.reopen();
}

macro_rules! case_files {
    ($($module:ident: $file:literal,)*) => {
        $(mod $module {
            #[test]
            fn from_memory() {
                super::check($file, |_| {});
            }

            #[test]
            fn as_guest() {
                super::check_file($file, super::AsGuest::new);
            }

            #[test]
            fn from_disk() {
                super::check($file, super::from_disk($file));
            }
        })*

        #[test]
        fn every_case_file_is_listed() {
            let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/conformance/cases");
            for entry in std::fs::read_dir(folder).unwrap() {
                let name = entry.unwrap().file_name();
                assert!([$(concat!($file, ".jsonl")),*].iter().any(|file| name == *file), "{name:?}");
            }
        }
    };
}

case_files! {
    aggregate: "aggregate",
    bulk_write: "bulkWrite",
    capped: "capped",
    collation: "collation",
    collections: "collections",
    count: "count",
    delete: "delete",
    distinct: "distinct",
    filters: "filters",
    find: "find",
    find_and_modify: "findAndModify",
    following: "following",
    indexes: "indexes",
    insert: "insert",
    language: "language",
    misplaced: "misplaced",
    operators: "operators",
    pipelines: "pipelines",
    query: "query",
    rules: "rules",
    schema_and_bits: "schema_and_bits",
    time_series: "timeseries",
    transactions: "transactions",
    ttl: "ttl",
    unbuilt: "unbuilt",
    unchanged: "unchanged",
    update: "update",
    validators: "validators",
    variables: "variables",
}
