//! One store, many `Store`s. A second one in the same process is a guest like any other.
#![cfg(all(test, unix))]

mod guests;
mod readers;
mod socket;
mod takeover;

use bson::{Document, doc};
use ebbdb::simulation::{Tuning, open_shared};
use ebbdb::{Collection, Durability, Index, ManualClock, Options, Store, offline};
use ebbdb_tests::at;
use std::path::Path;
use std::time::{Duration, Instant};
use tempfile::TempDir;

/// A directory whose stores share one manual clock, and do no maintenance by themselves.
struct Shared {
    dir: TempDir,
    clock: ManualClock,
}

impl Shared {
    fn new() -> Self {
        Self { dir: TempDir::new().unwrap(), clock: ManualClock::new(at(0)) }
    }

    fn path(&self) -> &Path {
        self.dir.path()
    }

    fn options(&self) -> Options {
        Options::default().clock(self.clock.clone()).durability(Durability::Buffered)
    }

    fn open(&self) -> Store {
        self.open_with(self.options())
    }

    fn open_with(&self, options: Options) -> Store {
        open_shared(self.path(), options, Tuning::default()).unwrap()
    }

    fn open_with_patience(&self, patience: Duration) -> ebbdb::Result<Store> {
        open_shared(self.path(), self.options(), Tuning { patience, ..Tuning::default() })
    }

    fn files_hold(&self, marker: &str) -> bool {
        let mut is_found = false;
        offline::grep(self.path(), marker, |_| !std::mem::replace(&mut is_found, true)).unwrap();
        is_found
    }
}

fn items(store: &Store) -> Collection<Document> {
    store.database("app").collection("items")
}

/// Documents with the `_id`s up to `count`, which expire at their `until`.
fn fill(store: &Store, count: i32) {
    items(store)
        .create_index(Index::new(doc! { "until": 1 }).expire_after(Duration::ZERO))
        .unwrap();
    let item = |id| doc! { "_id": id, "text": format!("marker-{id}."), "until": at(60_000) };
    items(store).insert_many((0..count).map(item)).unwrap();
}

fn id(document: ebbdb::Result<Document>) -> i32 {
    document.unwrap().get_i32("_id").unwrap()
}

#[track_caller]
fn eventually(mut holds: impl FnMut() -> bool) {
    let limit = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < limit, "the other thread never acted");
        std::thread::sleep(Duration::from_millis(1));
    }
}

#[test]
fn real_processes_keep_every_promise_while_owners_are_closed_killed_and_stopped() {
    share(&[]);
}

#[test]
fn no_call_of_a_real_process_fails_while_owners_only_close() {
    share(&["--gentle"]);
}

/// No erasure falls due, since a busy machine would fail that check. `.ci/run` has a longer run for it.
fn share(arguments: &[&str]) {
    let mut share = std::process::Command::new(env!("CARGO_BIN_EXE_share"));
    let output =
        share.args(["--seconds", "3", "--erase-within", "60"]).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
