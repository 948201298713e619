//! Expiring needs a log record and a manifest, and so needs space when there is none.

use bson::{Document, doc};
use ebbdb::Error;
use ebbdb::simulation::Steps;
use ebbdb_tests::disk::{Call, Fault, When};
use ebbdb_tests::{TestStore, at};

fn document(id: i32, deadline: i64) -> Document {
    doc! { "_id": id, "t": at(deadline), "padding": "x".repeat(200) }
}

/// A store that has filled its disk, and how many documents that took.
fn full_store(deadline_of: fn(i32) -> i64) -> (TestStore, usize) {
    let db = TestStore::default();
    db.expire_at_t();
    db.disk.set_capacity(200_000);
    for id in 0.. {
        if id % 40 == 0 {
            let flushed = db.store().flush();
            assert!(matches!(flushed, Ok(()) | Err(Error::DiskFull { .. })), "{flushed:?}");
        }
        match db.collection().insert_one(document(id, deadline_of(id))) {
            Ok(_) => {}
            Err(Error::DiskFull { .. }) => return (db, id as usize),
            Err(other) => panic!("{other}"),
        }
    }
    unreachable!("the disk has an end")
}

#[test]
fn writes_are_refused_reads_go_on_and_expiry_lets_writes_resume() {
    let (db, stored) = full_store(|_| 1_000);
    assert!(stored > 200, "only {stored} documents fitted");
    assert_eq!(db.ids().len(), stored);
    db.disk.set_capacity(db.disk.used_bytes());

    db.set_clock(1_000);
    db.sweep();

    (0..100).for_each(|id| db.insert(document(id, 900_000)));
    for recovered in db.recoveries_at(0) {
        assert_eq!(recovered.count(doc! {}), 100);
    }
}

#[test]
fn space_is_won_back_even_if_every_segment_has_survivors() {
    let (db, stored) = full_store(|id| if id % 4 == 0 { 1_001 } else { 1_000 });
    db.disk.set_capacity(db.disk.used_bytes());

    db.set_clock(1_000);
    db.sweep();

    assert_eq!(db.ids().len(), stored.div_ceil(4));
    (1..=100).for_each(|id| db.insert(document(-id, 900_000)));
}

#[test]
fn a_store_on_a_full_disk_can_be_opened_after_a_crash() {
    let (db, stored) = full_store(|_| 1_000);
    db.disk.set_capacity(db.disk.used_bytes());

    for recovered in db.recoveries_at(0).iter().take(3) {
        assert_eq!(recovered.count(doc! {}), stored);
        recovered.set_clock(1_000);
        recovered.sweep();
        recovered.insert(document(0, 900_000));
    }
}

#[test]
fn a_store_that_has_halted_fails_its_health_check() {
    let db = TestStore::default();
    db.store().check_health().unwrap();

    db.disk.fail(Fault::Io, When::Next(Call::Sync, ""));
    assert!(db.collection().insert_one(&doc! {}).is_err());

    assert!(matches!(db.store().check_health(), Err(Error::Halted { .. })));
}

#[test]
fn a_failed_sync_stops_writes_until_the_store_is_reopened() {
    let db = TestStore::default();
    db.insert(doc! { "_id": 1 });
    db.disk.fail(Fault::Io, When::Next(Call::Sync, ""));

    assert!(db.collection().insert_one(&doc! { "_id": 2 }).is_err());
    let refusal = db.collection().insert_one(&doc! { "_id": 3 }).unwrap_err();
    assert!(matches!(refusal, Error::Halted { .. }), "{refusal}");
    assert_eq!(db.ids(), [1]);

    // The cache still shows the lost record, so whatever the next run builds on it must be rewritten.
    let next_run = db.recoveries_at(0).remove(0);
    next_run.insert(doc! { "_id": 4 });
    for recovered in next_run.recoveries_at(0) {
        assert_eq!(recovered.ids(), next_run.ids());
    }
}

#[test]
fn a_failed_sync_fails_all_the_writers_who_wait_for_the_next() {
    let db = &TestStore::default();
    db.insert(doc! { "_id": 0 });
    let logged = || db.store().stats().unwrap().activity.log_bytes_written;
    let held = db.disk.hold_next_sync("");
    std::thread::scope(|scope| {
        for id in 1..=6 {
            let before = logged();
            let writer =
                scope.spawn(move || db.collection().insert_one(&doc! { "_id": id }).unwrap_err());
            held.wait_until_reached();
            while logged() == before {
                assert!(!writer.is_finished(), "it has not waited for the sync");
                std::thread::yield_now();
            }
        }
        db.disk.fail(Fault::Io, When::Next(Call::Sync, ""));
        drop(held);
    });
    assert_eq!(db.ids(), [0]);
    assert!(matches!(db.store().check_health(), Err(Error::Halted { .. })));
}

#[test]
fn a_closed_store_reserves_no_room_for_commits() {
    let reserve_after_inserting = |documents| {
        let db = TestStore::default();
        (0..documents).for_each(|id| db.insert(doc! { "_id": id }));
        (0..documents).for_each(|id| assert!(db.delete(id)));
        db.close();
        db.disk.contents("reserve").len()
    };

    assert_eq!(reserve_after_inserting(5), reserve_after_inserting(1));
}
