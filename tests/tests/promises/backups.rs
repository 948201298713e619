//! A backup is one moment of a store, holds nothing else, and opens only when it is whole.

use bson::doc;
use ebbdb::offline::Backup;
use ebbdb::simulation::{Pause, Steps};
use ebbdb::{Error, Options};
use ebbdb_tests::disk::{Fault, SimDisk, When};
use ebbdb_tests::{TestStore, at};

fn back_up(db: &TestStore, target: &SimDisk) -> ebbdb::Result<Backup> {
    db.store().backup_to(target.mount(), |_| {})
}

fn open(disk: SimDisk) -> ebbdb::Result<TestStore> {
    TestStore::open(disk, Options::default().create(false), 0)
}

/// Documents 0 to 9 are in a segment, and 10 to 19 in the log.
fn store() -> TestStore {
    let db = TestStore::default();
    db.expire_at_t();
    db.index("key", doc! { "unique": true });
    for id in 0..20 {
        db.insert(doc! { "_id": id, "key": format!("key-{id}!"), "t": at(1000 + i64::from(id)) });
        if id == 9 {
            db.flush();
        }
    }
    db
}

#[test]
fn it_holds_no_byte_of_what_was_deleted_overwritten_or_had_expired() {
    for db in TestStore::in_each_place(|db| {
        db.expire_at_t();
        db.index("key", doc! { "unique": true });
        db.insert(doc! { "_id": 1, "key": "kept", "t": at(5000) });
        db.insert(doc! { "_id": 2, "key": "secret-overwritten" });
        db.insert(doc! { "_id": "secret-deleted", "key": 3 });
        db.insert(doc! { "_id": 4, "key": "secret-swept", "t": at(100) });
        db.insert(doc! { "_id": 5, "key": "secret-due", "t": at(200) });
    }) {
        assert!(db.update(2, doc! { "key": "new" }) && db.delete("secret-deleted"));
        db.set_clock(100);
        db.expire();
        db.set_clock(200);
        let target = SimDisk::new(1);
        let backup = back_up(&db, &target).unwrap();
        assert_eq!((backup.documents, backup.as_of), (2, at(200)));
        assert_eq!(target.files_holding("secret"), [""; 0]);

        target.lose_unsynced();
        let copy = open(target).unwrap();
        assert_eq!((copy.ids(), copy.get(2)), (vec![1, 2], db.get(2)));
        let rival = copy.collection().insert_one(&doc! { "key": "kept" });
        assert!(matches!(rival, Err(Error::DuplicateKey(_))));
        copy.set_clock(5000);
        assert_eq!(copy.ids(), [2]);
    }
}

#[test]
fn writes_expiry_and_compaction_go_on_and_do_not_show_in_it() {
    let (db, target, mut steps) = (store(), SimDisk::new(1), 0);
    let meddle = |_| {
        steps += 1;
        db.delete(15);
        db.update(16, doc! { "key": "changed" });
        db.insert(doc! { "_id": 100 + steps, "key": steps });
        db.set_clock(1012);
        db.compact();
    };
    db.store().backup_to(target.mount(), meddle).unwrap();
    assert!(steps >= 2, "the store changed before its last part was copied");
    let copy = open(target).unwrap();
    assert_eq!(copy.ids(), Vec::from_iter(0..20));
    assert_eq!(copy.get(16).unwrap().get_str("key").unwrap(), "key-16!");
}

#[test]
fn one_that_is_taken_in_the_middle_of_maintenance_is_whole() {
    for pause in [Pause::Frozen, Pause::Written, Pause::Published, Pause::Building] {
        let build = |db: &TestStore| db.index("more", doc! { "background": true });
        let ((), copy) = store().interrupt(build, pause, |db| {
            let target = SimDisk::new(1);
            back_up(db, &target).and_then(|_| open(target)).unwrap()
        });
        copy.store().resume_builds().unwrap();
        assert_eq!(copy.index_names(), ["_id_", "t", "key", "more"], "{pause:?}");
        assert_eq!(copy.ids(), Vec::from_iter(0..20), "{pause:?}");
    }
}

#[test]
fn a_capped_collection_keeps_its_order() {
    let (db, target) = (TestStore::default(), SimDisk::new(1));
    db.run(doc! { "create": "c", "capped": true, "size": 4096, "max": 3 });
    [9, 2, 7].into_iter().for_each(|id| db.insert(doc! { "_id": id }));
    db.flush();
    db.insert(doc! { "_id": 1 });
    back_up(&db, &target).unwrap();
    let copy = open(target).unwrap();
    copy.insert(doc! { "_id": 5 });
    assert_eq!(copy.first_batch(doc! { "find": "c" }), [7, 1, 5].map(|id| doc! { "_id": id }));
}

#[test]
fn one_that_is_cut_short_anywhere_never_opens_with_less() {
    let (db, whole) = (store(), SimDisk::new(1));
    back_up(&db, &whole).unwrap();
    let mut refused = 0;
    for call in 0..whole.calls() {
        let target = SimDisk::new(call);
        target.fail(Fault::Crash, When::After(call));
        back_up(&db, &target).unwrap_err();
        for power_loss in [None, Some(0), Some(1), Some(2)] {
            let disk = target.fork();
            power_loss.into_iter().for_each(|seed| disk.power_loss(seed));
            if disk.names().iter().all(|name| name == "ebb.lock") {
                continue;
            }
            // With the default options, which would make a store where there seems to be none.
            match TestStore::open(disk, Options::default(), 0) {
                Ok(copy) => assert_eq!(copy.ids().len(), 20, "call {call}"),
                Err(error) => {
                    assert!(error.to_string().contains("never finished"), "call {call}: {error}");
                    refused += 1;
                }
            }
        }
    }
    assert!(refused > 20);
}

#[test]
fn a_failure_of_the_target_leaves_it_empty_and_the_store_unharmed() {
    let (db, whole) = (store(), SimDisk::new(1));
    back_up(&db, &whole).unwrap();
    for call in 0..whole.calls() {
        let target = SimDisk::new(call);
        target.fail(Fault::Io, When::After(call));
        back_up(&db, &target).unwrap_err();
        assert_eq!(back_up(&db, &target).unwrap().documents, 20, "call {call}");
    }
    db.insert(doc! { "_id": 20 });
}

#[test]
fn a_damaged_document_fails_it_by_name() {
    let (disk, target) = (store().disk.fork(), SimDisk::new(1));
    let name = disk.files_holding("key-3!").remove(0);
    let offset = memchr::memmem::find(&disk.contents(&name), b"key-3!").unwrap();
    disk.flip_bit(&name, 8 * offset);
    let error = back_up(&open(disk).unwrap(), &target).unwrap_err();
    assert!(matches!(&error, Error::Damaged { file, .. } if file.ends_with(&name)), "{error}");
    assert_eq!(target.names(), [""; 0]);
}
