//! What only the real file system and the real background threads can show.

use bson::{Document, doc};
use ebbdb::{Collection, Error, Index, ManualClock, Options, Store};
use ebbdb_tests::at;
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

struct Place {
    dir: PathBuf,
    clock: ManualClock,
    _parent: tempfile::TempDir,
}

impl Place {
    fn new() -> Self {
        let parent = tempfile::tempdir().unwrap();
        Self { dir: parent.path().join("store"), clock: ManualClock::new(at(0)), _parent: parent }
    }

    fn open(&self) -> ebbdb::Result<Store> {
        Store::open_with(&self.dir, Options::default().clock(self.clock.clone()))
    }

    /// Opens the store and writes a secret that expires at 1000, and a document that stays.
    fn open_with_secret(&self) -> Store {
        let store = self.open().unwrap();
        let tokens = tokens(&store);
        tokens.create_index(Index::new(doc! { "t": 1 }).expire_after(Duration::ZERO)).unwrap();
        tokens.insert_many([doc! { "_id": "secret", "t": at(1_000) }, doc! { "_id": 1 }]).unwrap();
        assert!(self.holds_secret());
        store
    }

    fn files(&self) -> impl Iterator<Item = PathBuf> {
        fs::read_dir(&self.dir).unwrap().map(|entry| entry.unwrap().path())
    }

    /// A file that cannot be read was removed meanwhile, and the secret may have moved.
    fn holds_secret(&self) -> bool {
        let holds = |bytes: Vec<u8>| memchr::memmem::find(&bytes, b"secret").is_some();
        self.files().any(|file| fs::read(file).map_or(true, holds))
    }
}

fn tokens(store: &Store) -> Collection<Document> {
    store.database("app").collection("tokens")
}

/// Waits for a background thread. The limit only keeps a failing test from hanging.
#[track_caller]
fn eventually<T>(mut outcome: impl FnMut() -> Option<T>) -> T {
    let limit = Instant::now() + Duration::from_secs(60);
    loop {
        match outcome() {
            Some(outcome) => return outcome,
            None => assert!(Instant::now() < limit, "the background thread never acted"),
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn a_store_in_use_says_so_until_its_last_handle_is_dropped() {
    let place = Place::new();
    let handle = tokens(&place.open().unwrap());

    let error = place.open().err().unwrap();
    assert!(matches!(error, Error::InUse { .. }) && error.to_string().contains("in use"));

    handle.insert_one(&doc! { "_id": 1 }).unwrap();
    drop(handle);
    assert!(tokens(&place.open().unwrap()).get(1).unwrap().is_some());
}

#[test]
fn an_empty_store_stays_under_a_megabyte() {
    let place = Place::new();
    let _store = place.open_with_secret();

    assert!(place.files().map(|file| file.metadata().unwrap().len()).sum::<u64>() < 1_000_000);
}

#[cfg(unix)]
#[test]
fn the_directory_and_every_file_are_private_to_their_owner() {
    use std::os::unix::fs::PermissionsExt;
    let place = Place::new();
    let store = place.open_with_secret();
    store.compact().unwrap();
    store.close().unwrap();

    for path in place.files().chain([place.dir.clone()]) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
}

#[test]
fn erasure_needs_no_further_call() {
    let place = Place::new();
    let store = place.open_with_secret();

    place.clock.set(at(61_000));

    eventually(|| (!place.holds_secret()).then_some(()));
    assert!(tokens(&store).get(1).unwrap().is_some());
}

#[test]
fn a_program_that_opens_the_store_for_a_moment_gets_its_expired_data_reclaimed() {
    let place = Place::new();
    drop(place.open_with_secret());

    place.clock.set(at(61_000));
    drop(place.open().unwrap());

    assert!(!place.holds_secret());
}
