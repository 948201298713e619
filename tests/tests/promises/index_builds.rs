//! An index build blocks nobody. In the foreground nothing expires until it is complete; in the
//! background expiry begins at once, unless the index is unique, and the build outlasts a crash.

use bson::{Document, doc};
use ebbdb::Code;
use ebbdb::simulation::{Pause, Steps};
use ebbdb_tests::{TestStore, at};

/// Documents 1 and 3 are overdue for a TTL index on `t`. Documents 1 and 2 are in a segment.
fn store() -> TestStore {
    let db = TestStore::default();
    db.insert(doc! { "_id": 1, "t": at(-1_000) });
    db.insert(doc! { "_id": 2, "t": at(900_000) });
    db.flush();
    db.insert(doc! { "_id": 3, "t": at(-2_000) });
    db
}

fn build(options: Document) -> impl FnOnce(&TestStore) -> ebbdb::Result<()> {
    move |db| {
        db.try_index(
            "t",
            [("expireAfterSeconds".into(), 0.into())].into_iter().chain(options).collect(),
        )
    }
}

fn ids_after_expiring(db: &TestStore) -> Vec<i32> {
    db.expire();
    db.ids_where(doc! {})
}

#[test]
fn in_the_foreground_nothing_expires_until_the_index_is_complete() {
    let db = store();

    let (built, meanwhile) = db.interrupt(build(doc! {}), Pause::Building, ids_after_expiring);

    built.unwrap();
    assert_eq!(meanwhile, [1, 2, 3]);
    assert_eq!(db.ids(), [2]);
}

#[test]
fn in_the_background_expiry_begins_during_the_build() {
    let db = store();

    let (built, meanwhile) =
        db.interrupt(build(doc! { "background": true }), Pause::Building, ids_after_expiring);

    built.unwrap();
    assert_eq!(meanwhile, [2]);
    assert_eq!(db.ids(), [2]);
}

#[test]
fn a_unique_index_expires_nothing_early_even_in_the_background() {
    let db = store();
    let options = doc! { "background": true, "unique": true };

    let (built, meanwhile) = db.interrupt(build(options), Pause::Validating, ids_after_expiring);

    built.unwrap();
    assert_eq!(meanwhile, [1, 2, 3]);
    assert_eq!(db.ids(), [2]);
}

#[test]
fn a_unique_index_that_is_dropped_just_before_its_check_ends_the_build() {
    let db = store();
    let drop_and_flush = |db: &TestStore| {
        db.drop_index("t");
        db.insert(doc! { "_id": 4, "t": at(5) });
        db.flush();
    };

    let (built, ()) =
        db.interrupt(build(doc! { "unique": true }), Pause::Validating, drop_and_flush);

    assert_eq!(built.unwrap_err().code(), Code::INDEX_BUILD_ABORTED);
    assert_eq!(db.ids(), [1, 2, 3, 4]);
}

#[test]
fn a_build_that_fails_has_deleted_nothing() {
    for background in [false, true] {
        let db = store();
        db.insert(doc! { "_id": 4, "t": at(900_000) });

        let error = build(doc! { "unique": true, "background": background })(&db).unwrap_err();

        assert_eq!(error.code(), Code::DUPLICATE_KEY);
        db.sweep();
        assert_eq!(db.index_names(), ["_id_"]);
        assert_eq!(db.ids(), [1, 2, 3, 4]);
    }
}

#[test]
fn writes_during_a_build_reach_the_index() {
    for background in [false, true] {
        for pause in [Pause::Building, Pause::Written, Pause::Published] {
            let db = store();
            db.insert(doc! { "_id": 4, "t": at(900_000) });
            db.flush();

            let (built, ()) = db.interrupt(build(doc! { "background": background }), pause, |db| {
                db.insert(doc! { "_id": 5, "t": at(5_000) });
                assert!(db.update(2, doc! { "t": at(5_000) }) && db.delete(4));
            });

            built.unwrap();
            assert_eq!(db.ids(), [2, 5]);
            db.set_clock(5_000);
            assert_eq!(db.ids(), crate::NONE);
        }
    }
}

#[test]
fn a_crash_abandons_a_foreground_build() {
    for pause in [Pause::Building, Pause::Written, Pause::Checkpointed] {
        let (_, recoveries) = store().interrupt(build(doc! {}), pause, |db| db.recoveries_at(0));

        for db in recoveries {
            db.store().resume_builds().unwrap();
            db.sweep();
            assert_eq!(db.index_names(), ["_id_"], "{pause:?}");
            assert_eq!(db.ids(), [1, 2, 3], "{pause:?}");
        }
    }
}

#[test]
fn a_background_build_starts_again_after_a_crash() {
    for pause in [Pause::Building, Pause::Written, Pause::Checkpointed] {
        let background = build(doc! { "background": true });
        let (_, recoveries) = store().interrupt(background, pause, |db| db.recoveries_at(0));

        for db in recoveries {
            assert_eq!(db.ids_where(doc! {}), [2], "{pause:?}");
            db.store().resume_builds().unwrap();
            assert_eq!(db.index_names(), ["_id_", "t"], "{pause:?}");
            assert_eq!(db.ids(), [2], "{pause:?}");
        }
    }
}

#[test]
fn an_index_whose_build_returned_survives_a_crash() {
    for background in [false, true] {
        let db = store();
        build(doc! { "background": background })(&db).unwrap();

        for recovered in db.recoveries_at(0) {
            assert_eq!(recovered.index_names(), ["_id_", "t"]);
            assert_eq!(recovered.ids(), [2]);
        }
    }
}
