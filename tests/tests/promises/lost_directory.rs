//! A store whose files are no longer the directory's stops writing, and harms nobody else's.

use crate::real_directory::{Place, eventually, tokens};
use bson::doc;
use ebbdb::simulation::Steps;
use ebbdb::{Error, Store};
use ebbdb_tests::TestStore;
use std::fs;
use std::path::Path;

fn files_ending(dir: &Path, suffix: &str) -> Vec<std::path::PathBuf> {
    let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.to_string_lossy().ends_with(suffix)).collect()
}

fn remove(dir: &Path, suffix: &str) {
    files_ending(dir, suffix).iter().for_each(|path| fs::remove_file(path).unwrap());
}

/// Moves a changed copy of a file into its place.
fn replace(dir: &Path, suffix: &str, change: fn(&mut Vec<u8>)) {
    let file = &files_ending(dir, suffix)[0];
    let mut bytes = fs::read(file).unwrap();
    change(&mut bytes);
    fs::write(dir.join("copy"), bytes).unwrap();
    fs::rename(dir.join("copy"), file).unwrap();
}

/// It has a segment, and a commit in its log.
fn open(place: &Place) -> Store {
    let store = place.open_with_secret();
    store.flush().unwrap();
    tokens(&store).insert_one(&doc! { "_id": 2 }).unwrap();
    store
}

#[test]
fn every_way_of_taking_a_file_halts_the_store_and_leaves_it_readable() {
    let harms: [fn(&Path); 12] = [
        |dir| remove(dir, "ebb.lock"),
        |dir| remove(dir, ".log"),
        |dir| remove(dir, ".seg"),
        |dir| remove(dir, "manifest"),
        |dir| remove(dir, ""),
        |dir| fs::remove_dir_all(dir).unwrap(),
        |dir| fs::rename(dir, dir.with_extension("moved")).unwrap(),
        |dir| fs::write(&files_ending(dir, ".log")[0], "").unwrap(),
        |dir| replace(dir, ".log", |_| {}),
        |dir| replace(dir, ".seg", |bytes| bytes.truncate(100)),
        |dir| replace(dir, "manifest", |bytes| bytes.reverse()),
        |dir| fs::write(dir.join("manifest"), "written in place, as cp does").unwrap(),
    ];
    for (number, harm) in harms.into_iter().enumerate() {
        let (place, copy) = (Place::new(), Place::new());
        let store = open(&place);
        store.check_directory().unwrap();

        harm(&place.dir);

        assert!(matches!(store.check_directory(), Err(Error::Halted { .. })), "harm {number}");
        let refusal = tokens(&store).insert_one(&doc! { "_id": 3 }).unwrap_err();
        assert!(refusal.to_string().contains("removed, moved or replaced"), "{refusal}");
        assert_eq!(store.backup(&copy.dir).unwrap().documents, 3, "harm {number}");
        assert!(matches!(store.close(), Err(Error::Halted { .. })));
    }
}

#[test]
fn the_store_notices_by_itself() {
    let place = Place::new();
    let store = open(&place);

    remove(&place.dir, "");

    let refusal = eventually(|| tokens(&store).insert_one(&doc! {}).err());
    assert!(matches!(refusal, Error::Halted { .. }), "{refusal}");
}

#[cfg(unix)]
#[test]
fn removing_the_lock_file_lets_no_second_store_in() {
    let place = Place::new();
    let first = open(&place);

    remove(&place.dir, "ebb.lock");

    assert!(matches!(place.open(), Err(Error::InUse { .. })));
    drop(first);
    assert_eq!(tokens(&place.open().unwrap()).count_documents(doc! {}).unwrap(), 3);
}

#[test]
fn a_store_leaves_alone_the_one_that_has_taken_its_path() {
    let place = Place::new();
    let first = open(&place);
    fs::rename(&place.dir, place.dir.with_extension("moved")).unwrap();
    let second = place.open().unwrap();
    tokens(&second).insert_one(&doc! { "_id": "second" }).unwrap();

    assert!(first.flush().is_err());
    assert!(first.close().is_err());

    second.close().unwrap();
    let ids = tokens(&place.open().unwrap()).distinct("_id", doc! {}).unwrap();
    assert_eq!(ids, ["second".into()]);
}

#[test]
fn the_stores_own_removals_and_other_peoples_files_are_no_alarm() {
    let db = TestStore::default();
    for id in 0..20 {
        db.insert(doc! { "_id": id });
        db.disk.put(".editor", b"");
        db.compact();
        db.delete(id);
        db.disk.delete(".editor");
        db.store().check_directory().unwrap();
    }
}
