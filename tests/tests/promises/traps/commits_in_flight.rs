//! A commit is planned at one time and published at a later one. A deadline may fall in between.

use bson::doc;
use ebbdb::Code;
use ebbdb::simulation::Steps;
use ebbdb_tests::{TestStore, at};
use std::thread;

/// At 99, with a document whose deadline is 100.
fn stores() -> [TestStore; 4] {
    let stores = TestStore::in_each_place(|db| {
        db.expire_at_t();
        db.insert(doc! { "_id": 1, "t": at(100) });
    });
    for db in &stores {
        db.set_clock(99);
        // Now the next sync is that of the next commit, and not of a log file being made.
        db.insert(doc! { "_id": 2 });
    }
    stores
}

/// Runs `look` at 101, while an update that was planned at 99 to extend the deadline is syncing.
fn during_an_extension<T: Send>(db: &TestStore, look: impl FnOnce() -> T + Send) -> T {
    let held = db.disk.hold_next_sync("");
    thread::scope(|scope| {
        scope.spawn(|| assert!(db.update(1, doc! { "t": at(9_000) })));
        held.wait_until_reached();
        db.set_clock(101);

        let readings = db.clock_readings();
        let looker = scope.spawn(look);
        while db.clock_readings() == readings && !looker.is_finished() {
            thread::yield_now();
        }
        drop(held);
        looker.join().unwrap()
    })
}

#[test]
fn a_reader_does_not_see_a_document_vanish_that_is_being_extended() {
    let readers: [fn(&TestStore) -> bool; _] = [
        |db| db.get(1).is_some(),
        |db| db.count(doc! {}) == 2,
        |db| db.ids_where(doc! {}) == [1, 2],
        |db| db.ids_where(doc! { "t": { "$gte": at(0) } }) == [1],
    ];
    for sees_it in readers {
        for db in stores() {
            assert!(during_an_extension(&db, || sees_it(&db)));
        }
    }
}

#[test]
fn the_sweeper_does_not_take_a_document_that_is_being_extended() {
    for db in stores() {
        during_an_extension(&db, || db.store().expire().unwrap());

        assert_eq!(db.ids(), [1, 2]);
        for recovered in db.recoveries_at(101) {
            assert_eq!(recovered.ids(), [1, 2]);
        }
    }
}

#[test]
fn a_commit_is_not_seen_before_it_is_durable_and_keeps_no_other_reader_waiting() {
    for db in stores() {
        let held = db.disk.hold_next_sync("");
        thread::scope(|scope| {
            scope.spawn(|| db.insert(doc! { "_id": 3 }));
            held.wait_until_reached();
            assert_eq!(db.ids(), [1, 2]);
            drop(held);
        });
        assert_eq!(db.ids(), [1, 2, 3]);
    }
}

#[test]
fn a_transaction_cannot_extend_a_document_that_expired_while_it_ran() {
    for db in stores() {
        let collection = db.collection();

        let outcome = db.store().transaction(|tx| {
            let extension = doc! { "$set": { "t": at(9_000) } };
            tx.collection(&collection).update_one(doc! { "_id": 1 }, extension)?;
            db.set_clock(101);
            assert_eq!(db.get(1), None);
            Ok::<_, ebbdb::Error>(())
        });

        assert_eq!(outcome.unwrap_err().code(), Code::WRITE_CONFLICT);
        assert_eq!(db.ids(), [2]);
    }
}
