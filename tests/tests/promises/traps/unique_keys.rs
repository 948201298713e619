//! A unique key must stay unique across expiry, crashes, segments and a build.

use bson::doc;
use ebbdb::Code;
use ebbdb::simulation::Pause;
use ebbdb_tests::{TestStore, at};

fn make_unique(db: &TestStore) -> Result<(), Code> {
    db.try_index("key", doc! { "unique": true }).map_err(|error| error.code())
}

#[test]
fn a_key_taken_over_from_an_unswept_document_has_one_owner_after_a_crash_and_an_earlier_clock() {
    for db in TestStore::in_each_place(|db| {
        db.expire_at_t();
        make_unique(db).unwrap();
        db.insert(doc! { "_id": 1, "key": "lock", "t": at(1_000) });
    }) {
        db.set_clock(1_000);
        db.insert(doc! { "_id": 2, "key": "lock" });

        for recovered in db.recoveries_at(0) {
            assert_eq!(recovered.ids(), [2]);
        }
    }
}

#[test]
fn an_index_that_is_unique_only_thanks_to_an_expiry_stays_unique_under_an_earlier_clock() {
    for db in TestStore::in_each_place(|db| {
        db.expire_at_t();
        db.insert(doc! { "_id": 1, "key": "lock", "t": at(1_000) });
        db.insert(doc! { "_id": 2, "key": "lock" });
    }) {
        db.set_clock(1_000);
        make_unique(&db).unwrap();

        for recovered in db.recoveries_at(0) {
            assert_eq!(recovered.ids(), [2]);
        }
    }
}

#[test]
fn a_build_finds_a_duplicate_in_another_segment_or_in_the_memtable() {
    for flush_the_second in [true, false] {
        let db = TestStore::default();
        db.insert(doc! { "_id": 1, "key": 7 });
        db.flush();
        db.insert(doc! { "_id": 2, "key": 7.0 });
        if flush_the_second {
            db.flush();
        }

        assert_eq!(make_unique(&db), Err(Code::DUPLICATE_KEY));
        db.delete(2);
        assert_eq!(make_unique(&db), Ok(()));
    }
}

#[test]
fn a_duplicate_written_during_the_build_fails_either_itself_or_the_build() {
    for pause in [Pause::Building, Pause::Written, Pause::Published, Pause::Validating] {
        let db = TestStore::default();
        db.insert(doc! { "_id": 1, "key": 7 });
        db.flush();

        let (built, written) = db.interrupt(make_unique, pause, |db| {
            let outcome = db.collection().insert_one(&doc! { "_id": 2, "key": 7 });
            outcome.map(drop).map_err(|error| error.code())
        });

        let failures: Vec<_> = [built, written].into_iter().filter_map(Result::err).collect();
        assert_eq!(failures, [Code::DUPLICATE_KEY], "{pause:?}");
        assert_eq!(db.ids().len(), if built.is_ok() { 1 } else { 2 });
    }
}
