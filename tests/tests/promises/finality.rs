//! Final: what has expired stays expired, and no older version of it shows through.

use crate::NONE;
use bson::doc;
use ebbdb_tests::{TestStore, at};

/// At 1000, when document 1 has just expired and 2 has long to live.
fn stores() -> [TestStore; 4] {
    let stores = TestStore::in_each_place(|db| {
        db.expire_at_t();
        db.insert(doc! { "_id": 1, "t": at(1_000) });
        db.insert(doc! { "_id": 2, "t": at(900_000) });
    });
    stores.iter().for_each(|db| db.set_clock(1_000));
    stores
}

#[test]
fn after_a_sweep_a_crash_and_an_earlier_clock() {
    for db in stores() {
        db.expire();
        for recovered in db.recoveries_at(0) {
            assert_eq!(recovered.ids(), [2]);
        }
    }
}

#[test]
fn after_a_close_and_an_earlier_clock() {
    for db in stores() {
        assert_eq!(db.get(1), None);
        db.close();
        db.set_clock(0);
        db.reopen();
        assert_eq!(db.ids(), [2]);
    }
}

#[test]
fn after_a_compaction_under_an_earlier_clock() {
    for db in stores() {
        db.expire();
        db.set_clock(0);
        db.flush();
        db.compact();
        db.reopen();
        assert_eq!(db.ids(), [2]);
    }
}

#[test]
fn after_the_index_is_made_again_with_a_longer_lifetime() {
    for db in stores() {
        db.drop_index("t");
        db.index("t", doc! { "expireAfterSeconds": 3600 });
        assert_eq!(db.ids(), [2]);
    }
}

#[test]
fn after_the_collection_is_renamed_there_and_back() {
    for db in stores() {
        for (from, to) in [("test.c", "test.d"), ("test.d", "test.c")] {
            let rename = doc! { "renameCollection": from, "to": to };
            db.store().database("admin").run_command(rename).unwrap();
        }
        assert_eq!(db.ids(), [2]);
    }
}

#[test]
fn an_expired_overwrite_does_not_reveal_the_older_version() {
    for flush_the_overwrite in [false, true] {
        for db in TestStore::in_each_place(|db| {
            db.expire_at_t();
            db.insert(doc! { "_id": 1, "version": "permanent" });
            db.insert(doc! { "_id": 2 });
        }) {
            db.update(1, doc! { "t": at(1_000) });
            if flush_the_overwrite {
                db.flush();
            }

            db.set_clock(100_000);
            assert_eq!(db.ids(), [2]);
            db.sweep();

            assert_eq!(db.ids(), [2]);
            for recovered in db.recoveries_at(0) {
                assert_eq!(recovered.ids(), [2]);
            }
        }
    }
}

#[test]
fn an_overwrite_that_is_expired_when_written_takes_the_older_version_with_it() {
    for db in TestStore::in_each_place(|db| {
        db.expire_at_t();
        db.insert(doc! { "_id": 1 });
    }) {
        assert!(db.update(1, doc! { "t": at(-1) }));

        assert_eq!(db.ids(), NONE);
        for recovered in db.recoveries_at(0) {
            assert_eq!(recovered.ids(), NONE);
        }
    }
}

#[test]
fn deleting_a_successor_does_not_bring_back_the_expired_document() {
    for db in stores() {
        db.insert(doc! { "_id": 1, "version": "successor" });
        db.delete(1);

        for recovered in db.recoveries_at(0) {
            assert_eq!(recovered.ids(), [2]);
        }
    }
}
