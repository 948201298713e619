//! Nobody waits for background work, so its failure goes to the next caller.

use bson::doc;
use ebbdb::Error;
use ebbdb::simulation::Steps;
use ebbdb_tests::disk::{Call, Fault, When};
use ebbdb_tests::{TestStore, at};

/// A store whose attempt to erase a secret has just failed.
fn store() -> TestStore {
    let db = TestStore::default();
    db.expire_at_t();
    db.insert(doc! { "_id": "secret", "t": at(1_000) });
    db.insert(doc! { "_id": 1 });
    db.set_clock(61_000);
    db.expire();
    db.disk.fail(Fault::Io, When::Next(Call::Create, ""));
    db.store().reclaim_in_background();
    assert_eq!(db.disk.faults_struck(), 1);
    db
}

#[track_caller]
fn assert_names_the_cause<T>(outcome: ebbdb::Result<T>) {
    let error = outcome.err().expect("the call fails");
    assert!(matches!(error, Error::Background(_)), "{error}");
    assert!(error.to_string().contains("os error"), "{error}");
}

#[test]
fn the_next_write_hears_of_it_and_does_nothing() {
    let db = store();

    assert_names_the_cause(db.collection().insert_one(doc! { "_id": 2 }));

    assert_eq!(db.ids(), [1]);
    db.insert(doc! { "_id": 2 });
}

#[test]
fn closing_hears_of_it_if_nobody_else_did() {
    assert_names_the_cause(store().store().close());
}

#[test]
fn the_work_is_tried_again() {
    let db = store();
    assert!(!db.disk.files_holding("secret").is_empty());

    db.store().reclaim_in_background();

    assert_eq!(db.disk.files_holding("secret"), [""; 0]);
}
