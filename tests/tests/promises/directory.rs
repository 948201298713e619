//! Which directories a store opens, and which it leaves alone.

use bson::doc;
use ebbdb::{Error, Options};
use ebbdb_tests::disk::SimDisk;
use ebbdb_tests::{TestStore, at};

fn open(disk: &SimDisk) -> ebbdb::Result<TestStore> {
    TestStore::open(disk.clone(), Options::default(), 0)
}

fn files(disk: &SimDisk) -> Vec<(Vec<u8>, String)> {
    disk.names().into_iter().map(|name| (disk.contents(&name), name)).collect()
}

/// With one document in a segment and one written after it.
fn closed_store() -> TestStore {
    let db = TestStore::default();
    db.expire_at_t();
    db.insert(doc! { "_id": 1, "t": at(1_000) });
    db.flush();
    db.insert(doc! { "_id": 2 });
    db.close();
    db
}

#[test]
fn a_directory_of_other_files_is_refused_and_left_as_it_was() {
    let disk = SimDisk::new(0);
    disk.put("thesis.txt", b"years of work");

    let error = open(&disk).err().unwrap();

    assert!(matches!(error, Error::NotAStore { .. }) && error.to_string().contains("thesis.txt"));
    assert_eq!(files(&disk), [(b"years of work".to_vec(), "thesis.txt".to_owned())]);
}

#[test]
fn other_files_that_are_named_like_a_stores_are_refused_and_left_too() {
    for name in ["manifest", "manifest.next", "reserve", "00000001.log", "00000001.seg"] {
        let disk = SimDisk::new(0);
        disk.put(name, b"not ours");

        assert!(open(&disk).is_err(), "{name}");
        assert_eq!(files(&disk), [(b"not ours".to_vec(), name.to_owned())]);
    }
}

#[test]
fn dotfiles_and_lost_and_found_are_no_obstacle_and_are_kept() {
    let disk = SimDisk::new(0);
    disk.put(".DS_Store", b"kept");
    disk.put("lost+found", b"kept");

    let db = open(&disk).unwrap();
    db.insert(doc! { "_id": 1 });
    db.compact();
    db.reopen();

    assert_eq!(disk.files_holding("kept"), [".DS_Store", "lost+found"]);
}

#[test]
fn a_newer_format_is_refused_by_name_and_left_as_it_was() {
    const VERSION_AT: std::ops::Range<usize> = 8..12;
    let disk = closed_store().disk;
    for name in disk.files_holding("EBBDB") {
        disk.edit(&name, |bytes| {
            bytes[VERSION_AT].copy_from_slice(&99u32.to_le_bytes());
        });
    }
    let before = files(&disk);

    let error = open(&disk).err().unwrap();

    assert!(matches!(error, Error::NewerFormat { found: 99, .. }), "{error}");
    assert!(files(&disk) == before);
}

#[test]
fn a_read_only_store_hides_what_has_expired_and_changes_nothing() {
    let disk = closed_store().disk;
    let before = files(&disk);

    let db = TestStore::open(disk.clone(), Options::default().read_only(true), 900_000).unwrap();

    assert_eq!(db.ids(), [2]);
    assert!(matches!(db.collection().insert_one(&doc! {}), Err(Error::ReadOnly)));
    assert!(matches!(open(&disk), Err(Error::InUse { .. })));
    db.close();
    assert!(files(&disk) == before);
}
