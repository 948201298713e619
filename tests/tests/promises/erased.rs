//! Erased: within `erase_within` of a version's deadline, no file holds its bytes or its keys.

use bson::{Document, doc};
use ebbdb::Options;
use ebbdb_tests::{TestStore, at};
use std::time::Duration;

const ERASE_WITHIN: i64 = 60_000;
const MARKERS: [&str; 3] = ["secret-id", "secret-key", "secret-field"];

fn secret(deadline: i64) -> Document {
    doc! { "_id": MARKERS[0], "key": MARKERS[1], "field": MARKERS[2], "t": at(deadline) }
}

/// Puts the secret among documents that outlive it by far, so its file cannot simply be removed.
fn fill(db: &TestStore, deadline: i64) {
    db.expire_at_t();
    db.index("key", doc! {});
    db.insert(secret(deadline));
    for id in 0..20 {
        db.insert(doc! { "_id": id, "key": id, "t": at(deadline + 1_000_000) });
    }
}

fn stores(deadline: i64) -> [TestStore; 4] {
    let stores = TestStore::in_each_place(|db| fill(db, deadline));
    for (db, marker) in stores.iter().flat_map(|db| MARKERS.map(|marker| (db, marker))) {
        assert!(!db.disk.files_holding(marker).is_empty(), "a search could not find {marker}");
    }
    stores
}

/// Sweeps once a second, as the background thread does, and last just before `until`.
fn let_time_pass(db: &TestStore, from: i64, until: i64) {
    for now in (from..until).step_by(1_000) {
        db.set_clock(now);
        db.sweep();
    }
}

/// The markers are in no file, and a power loss does not bring them back into one.
#[track_caller]
fn assert_erased(db: &TestStore, markers: &[&str]) {
    let after_power_loss = db.disk.fork();
    after_power_loss.lose_unsynced();
    for marker in markers {
        assert_eq!(db.disk.files_holding(marker), [""; 0], "{marker}");
        assert_eq!(after_power_loss.files_holding(marker), [""; 0], "{marker} after a power loss");
    }
    assert_eq!(db.disk.removed_but_mapped(), 0);
    assert_eq!(db.count(doc! { "_id": { "$gte": 0 } }), 20, "the other documents");
}

#[test]
fn from_the_log_and_from_segments() {
    for db in stores(1_000) {
        let_time_pass(&db, 0, 1_000 + ERASE_WITHIN);
        assert_erased(&db, &MARKERS);
    }
}

#[test]
fn within_a_shorter_allowance() {
    let db = TestStore::with_options(Options::default().erase_within(Duration::from_secs(3)));
    fill(&db, 1_000);
    db.flush();

    let_time_pass(&db, 0, 4_000);
    assert_erased(&db, &MARKERS);
}

#[test]
fn a_document_that_was_expired_when_written() {
    for db in stores(900_000) {
        db.insert(doc! { "_id": "late-arrival", "t": at(-500_000) });
        let_time_pass(&db, 0, ERASE_WITHIN);
        assert_erased(&db, &["late-arrival"]);
    }
}

#[test]
fn an_overwritten_version_by_its_own_deadline() {
    for db in stores(1_000) {
        assert!(db.update(MARKERS[0], doc! { "key": "public", "t": at(900_000) }));
        let_time_pass(&db, 0, 1_000 + ERASE_WITHIN);
        assert_erased(&db, &MARKERS[1..]);
    }
}

#[test]
fn a_deleted_version_and_the_record_of_its_deletion() {
    for db in stores(1_000) {
        assert!(db.delete(MARKERS[0]));
        let_time_pass(&db, 0, 1_000 + ERASE_WITHIN);
        assert_erased(&db, &MARKERS);
    }
}

#[test]
fn after_the_lifetime_is_shortened() {
    for db in TestStore::in_each_place(|db| {
        fill(db, 1_000);
        db.set_ttl_secs(86_400);
    }) {
        db.set_clock(5_000);
        db.set_ttl_secs(0);
        let_time_pass(&db, 5_000, 5_000 + ERASE_WITHIN);
        assert_erased(&db, &MARKERS);
    }
}

#[test]
fn although_the_lifetime_is_lengthened_or_the_index_dropped_after_the_deadline() {
    for change in [|db: &TestStore| db.set_ttl_secs(86_400), |db: &TestStore| db.drop_index("t")] {
        for db in stores(1_000) {
            db.set_clock(1_000);
            change(&db);
            let_time_pass(&db, 1_000, 1_000 + ERASE_WITHIN);
            assert_erased(&db, &MARKERS);
        }
    }
}

#[test]
fn although_the_collection_is_dropped_before_the_deadline() {
    for db in stores(1_000) {
        db.run(doc! { "drop": "c" });
        (0..20).for_each(|id| db.insert(doc! { "_id": id }));
        let_time_pass(&db, 0, 1_000 + ERASE_WITHIN);
        assert_erased(&db, &MARKERS);
    }
}

#[test]
fn after_a_crash_within_the_allowance_from_opening() {
    for db in stores(1_000) {
        db.set_clock(1_000);
        db.expire();
        for recovered in db.recoveries_at(200_000).iter().take(3) {
            let_time_pass(recovered, 200_000, 200_000 + ERASE_WITHIN);
            assert_erased(recovered, &MARKERS);
        }
    }
}

#[test]
fn an_open_cursor_does_not_hold_it_back() {
    for db in stores(1_000) {
        let rest = db.open_cursor(doc! { "find": "c", "batchSize": 1 });
        let_time_pass(&db, 0, 1_000 + ERASE_WITHIN);
        assert_erased(&db, &MARKERS);
        assert_eq!(rest().len(), 19);
    }
}

#[test]
fn compact_erases_expired_deleted_and_overwritten_versions_at_once() {
    for db in stores(1_000) {
        db.set_clock(1_000);
        db.compact();
        assert_erased(&db, &MARKERS);
    }
    for db in stores(900_000) {
        db.delete(MARKERS[0]);
        db.compact();
        assert_erased(&db, &MARKERS);
    }
    for db in stores(900_000) {
        db.update(MARKERS[0], doc! { "key": "public" });
        db.compact();
        assert_erased(&db, &MARKERS[1..]);
    }
}
