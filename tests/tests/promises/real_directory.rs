//! What only the real file system and the real background threads can show.

use bson::{Document, doc};
use ebbdb::{Collection, Error, Index, ManualClock, Options, Store};
use ebbdb_tests::at;
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

pub struct Place {
    pub dir: PathBuf,
    clock: ManualClock,
    _parent: tempfile::TempDir,
}

impl Place {
    pub fn new() -> Self {
        let parent = tempfile::tempdir().unwrap();
        Self { dir: parent.path().join("store"), clock: ManualClock::new(at(0)), _parent: parent }
    }

    pub fn open(&self) -> ebbdb::Result<Store> {
        Store::open_with(&self.dir, Options::default().clock(self.clock.clone()))
    }

    /// Opens the store and writes a secret that expires at 1000, and a document that stays.
    pub fn open_with_secret(&self) -> Store {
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

    fn holds_secret(&self) -> bool {
        let search = ebbdb::offline::grep(&self.dir, "secret", |_| false).unwrap();
        search.occurrences > 0 || !search.unsearched.is_empty()
    }
}

pub fn tokens(store: &Store) -> Collection<Document> {
    store.database("app").collection("tokens")
}

/// Waits for a background thread. The limit only keeps a failing test from hanging.
#[track_caller]
pub fn eventually<T>(mut outcome: impl FnMut() -> Option<T>) -> T {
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

/// Only root can act as another user. Under anyone else this checks that the owner stays the same.
#[cfg(unix)]
#[test]
fn the_files_that_root_makes_belong_to_the_owner_of_the_store() {
    use std::os::unix::fs::{MetadataExt, chown};
    let place = Place::new();
    drop(place.open_with_secret());
    let owner = |path: &PathBuf| path.metadata().map(|file| (file.uid(), file.gid())).unwrap();
    let service = if owner(&place.dir).0 == 0 { (4321, 4322) } else { owner(&place.dir) };
    fs::remove_file(place.dir.join("ebb.lock")).unwrap();
    place.files().for_each(|path| chown(path, Some(service.0), Some(service.1)).unwrap());

    let store = Store::open(&place.dir).unwrap();
    tokens(&store).insert_one(&doc! { "_id": 2 }).unwrap();
    let (backup, repaired) = (Place::new(), Place::new());
    store.backup(&backup.dir).unwrap();
    let parent = backup.dir.with_file_name("new parent");
    store.backup(parent.join("nested")).unwrap();
    assert_eq!(owner(&parent), service);
    store.close().unwrap();
    ebbdb::offline::repair(&place.dir, &repaired.dir, ebbdb::Options::default(), |_| {}).unwrap();

    let copies = backup.files().chain(repaired.files());
    for path in place.files().chain(copies).chain([backup.dir.clone(), repaired.dir.clone()]) {
        assert_eq!(owner(&path), service, "{path:?}");
    }
}

#[test]
fn a_store_without_a_side_file_goes_by_the_date_of_its_manifest() {
    const DAY: Duration = Duration::from_secs(24 * 3600);
    for (days, is_in_doubt) in [(89, false), (91, true)] {
        let place = Place::new();
        drop(place.open_with_secret());
        let manifest = fs::File::options().write(true).open(place.dir.join("manifest")).unwrap();
        manifest.set_modified(std::time::SystemTime::now() - days * DAY).unwrap();

        let doubt = Store::open(&place.dir).unwrap().stats().unwrap().clock_doubt;

        assert_eq!(doubt.is_some(), is_in_doubt);
    }
}

#[test]
fn a_copy_made_of_hard_links_and_its_original_do_not_change_each_other() {
    let (original, copy) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let store = Store::open(original.path()).unwrap();
    tokens(&store)
        .insert_many((0..2000).map(|id| doc! { "_id": id, "text": format!("secret {id}!") }))
        .unwrap();
    store.close().unwrap();
    for file in fs::read_dir(original.path()).unwrap().map(Result::unwrap) {
        fs::hard_link(file.path(), copy.path().join(file.file_name())).unwrap();
    }

    for (dir, id) in [(&original, 7), (&copy, 8)] {
        let store = Store::open(dir.path()).unwrap();
        assert_eq!(tokens(&store).count_documents(doc! {}).unwrap(), 2000);
        tokens(&store).delete_one(doc! { "_id": id }).unwrap();
        store.close().unwrap();
    }

    for (dir, found) in [(&original, [0, 1]), (&copy, [1, 0])] {
        let count = |text| ebbdb::offline::grep(dir.path(), text, |_| true).unwrap().occurrences;
        assert_eq!(["secret 7!", "secret 8!"].map(count), found);
        assert_eq!(
            ebbdb::offline::verify(dir.path(), Options::default(), drop).unwrap().damage,
            []
        );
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

#[test]
fn a_backup_counts_what_its_clock_has_expired() {
    let (place, copy) = (Place::new(), Place::new());
    let clock = ebbdb::ManualClock::new(bson::DateTime::now());
    let options = || ebbdb::Options::default().clock(clock.clone());
    let store = Store::open_with(&place.dir, options()).unwrap();
    let index = ebbdb::Index::new(doc! { "at": 1 }).expire_after(Duration::from_secs(60));
    tokens(&store).create_index(index).unwrap();
    tokens(&store).insert_many([&doc! { "at": store.now() }, &doc! {}]).unwrap();
    store.close().unwrap();

    clock.advance(Duration::from_secs(60));
    let store = Store::open_with(&place.dir, options().read_only(true)).unwrap();
    let backup = store.backup(&copy.dir).unwrap();
    assert_eq!((backup.documents, backup.expired), (1, 1));
}
