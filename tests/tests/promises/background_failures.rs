//! Nobody waits for background work. Its failure fails no call, and shows in `stats` and at closing.

use bson::doc;
use ebbdb::simulation::{Pause, Steps};
use ebbdb::stats::Failure;
use ebbdb::{Code, Error};
use ebbdb_tests::disk::{Call, Fault, When};
use ebbdb_tests::{TestStore, at};

/// A store whose attempt to erase a secret has just failed.
fn store(fault: Fault, when: When) -> TestStore {
    let db = TestStore::default();
    db.expire_at_t();
    db.insert(doc! { "_id": "secret", "t": at(1_000) });
    db.insert(doc! { "_id": 1 });
    db.set_clock(61_000);
    db.expire();
    db.disk.fail(fault, when);
    db.store().reclaim_in_background();
    assert!(db.disk.faults_struck() > 0);
    db
}

fn after_one_io_error() -> TestStore {
    store(Fault::Io, When::Next(Call::Create, ""))
}

/// A store whose unique build went on after a crash, without a caller, and met a duplicate.
fn after_a_doomed_build() -> TestStore {
    let db = TestStore::default();
    db.insert(doc! { "_id": 1, "key": "secret" });
    db.insert(doc! { "_id": 2, "key": "secret" });
    let build = |db: &TestStore| db.try_index("key", doc! { "unique": true, "background": true });
    let (_, mut recoveries) = db.interrupt(build, Pause::Building, |db| db.recoveries_at(0));
    let db = recoveries.remove(0);
    db.store().start_threads().unwrap();
    while failures(&db).is_empty() {
        assert_eq!(db.count(doc! {}), 2);
    }
    db
}

fn failures(db: &TestStore) -> Vec<Failure> {
    db.store().stats().unwrap().failures
}

#[test]
fn the_next_calls_do_their_own_jobs() {
    let db = after_one_io_error();

    db.insert(doc! { "_id": 2 });

    assert_eq!(db.ids(), [1, 2]);
}

#[test]
fn statistics_show_a_failure_until_the_work_succeeds() {
    let db = store(Fault::Io, When::Every(Call::Create, ""));
    db.store().reclaim_in_background();

    let [failure] = &failures(&db)[..] else { panic!("one failure") };
    assert!(failure.cause.contains("os error") && failure.times == 2, "{failure:?}");
    assert_eq!(db.run(doc! { "serverStatus": 1 }).get_array("failures").unwrap().len(), 1);

    db.disk.heal();
    db.store().reclaim_in_background();

    assert_eq!(failures(&db), []);
    assert_eq!(db.disk.files_holding("secret"), [""; 0]);
}

#[test]
fn closing_says_nothing_of_a_failure_that_it_makes_good() {
    let db = after_one_io_error();

    db.close();

    assert_eq!(db.disk.files_holding("secret"), [""; 0]);
}

#[test]
fn closing_reports_an_erasure_that_a_full_disk_still_holds_up() {
    let db = store(Fault::Full, When::Every(Call::Create, ""));

    let error = db.store().close().unwrap_err();

    assert!(
        matches!(&error, Error::Background(cause) if matches!(**cause, Error::DiskFull { .. }))
    );
}

#[test]
fn a_doomed_build_is_nobodys_duplicate_key() {
    let db = after_a_doomed_build();

    db.database().collection::<bson::Document>("locks").insert_one(&doc! {}).unwrap();

    let cause = failures(&db).remove(0).cause;
    assert!(cause.contains("index key of test.c was dropped") && !cause.contains("secret"));
    let error = db.store().close().unwrap_err();
    assert!(matches!(error, Error::Background(_)) && error.to_string().contains(&cause));
    assert_eq!(error.code(), Code::INDEX_BUILD_ABORTED);
}

#[test]
fn a_doomed_build_is_forgotten_once_the_index_exists() {
    let db = after_a_doomed_build();

    db.delete(2);
    db.index("key", doc! { "unique": true });

    assert_eq!(failures(&db), []);
    db.close();
}

#[test]
fn a_damaged_segment_is_shown_for_as_long_as_it_is_there() {
    let db = TestStore::default();
    // The two share their shape, so blanking the first reads the second.
    db.insert(doc! { "_id": 1, "t": at(1_000), "text": "thread" });
    db.insert(doc! { "_id": 2, "t": at(900_000), "text": "needle" });
    db.flush();
    db.expire_at_t();
    db.close();
    let segment = db.disk.files_holding("needle").remove(0);
    let at = memchr::memmem::find(&db.disk.contents(&segment), b"needle").unwrap();
    db.disk.flip_bit(&segment, 8 * at);
    db.reopen();
    db.set_clock(61_000);
    db.expire();

    db.store().reclaim_in_background();
    db.store().reclaim_in_background();
    assert!(failures(&db)[0].cause.contains(&segment));

    db.set_clock(900_000);
    db.sweep();
    assert_eq!(failures(&db), []);
}

#[test]
fn a_halt_fails_writes_and_no_read() {
    let db = store(Fault::Io, When::Next(Call::Sync, ""));

    assert_eq!(db.ids(), [1]);
    assert!(matches!(db.collection().insert_one(&doc! {}), Err(Error::Halted { .. })));
    assert_eq!(failures(&db)[0].work, "writing");
}
