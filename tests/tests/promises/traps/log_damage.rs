//! Damage in the middle of the log looks like a torn tail, and must not be dropped like one.

use bson::doc;
use ebbdb::simulation::Pause;
use ebbdb::{Error, Options};
use ebbdb_tests::TestStore;
use ebbdb_tests::disk::SimDisk;

fn store() -> TestStore {
    let db = TestStore::default();
    for (id, text) in [(1, "first"), (2, "middle"), (3, "newest")] {
        db.insert(doc! { "_id": id, "text": text });
    }
    db
}

/// A copy of the disk, with the name of the file that holds `text` and its offset there.
fn locate(db: &TestStore, text: &str) -> (SimDisk, String, usize) {
    let name = db.disk.files_holding(text).remove(0);
    let offset = memchr::memmem::find(&db.disk.contents(&name), text.as_bytes()).unwrap();
    (db.disk.fork(), name, offset)
}

/// The store must fail to open, or else to read document `id`, and name the file.
#[track_caller]
fn assert_reported(disk: SimDisk, name: &str, id: i32) {
    let outcome =
        TestStore::open(disk, Options::default(), 0).and_then(|db| db.collection().get(id));
    assert!(
        matches!(&outcome, Err(Error::Damaged { file, .. }) if file.ends_with(name)),
        "{outcome:?}"
    );
}

#[test]
fn damage_below_a_later_synced_record_is_reported() {
    let (disk, name, offset) = locate(&store(), "middle");
    disk.flip_bit(&name, offset * 8);

    assert_reported(disk, &name, 2);
}

#[test]
fn a_torn_tail_is_dropped_whole() {
    let (disk, name, offset) = locate(&store(), "newest");
    disk.truncate(&name, offset);

    assert_eq!(TestStore::open(disk, Options::default(), 0).unwrap().ids(), [1, 2]);
}

#[test]
fn the_end_of_a_log_file_is_no_tail_once_the_next_file_is_in_use() {
    let ((), (disk, name, offset)) = store().interrupt(TestStore::flush, Pause::Frozen, |db| {
        db.insert(doc! { "_id": 4 });
        // Only a record that is written after a sync can vouch for it.
        db.insert(doc! { "_id": 5 });
        locate(db, "newest")
    });
    disk.truncate(&name, offset);

    assert_reported(disk, &name, 3);
}

#[test]
fn after_a_clean_close_even_the_last_write_is_protected() {
    let db = store();
    db.close();

    let (disk, name, offset) = locate(&db, "newest");
    disk.flip_bit(&name, offset * 8);
    assert_reported(disk, &name, 3);

    let (disk, name, offset) = locate(&db, "newest");
    disk.truncate(&name, offset);
    assert_reported(disk, &name, 3);
}
