//! A clock that jumps ahead hides documents, and destroys none until it is believed.

use crate::NONE;
use bson::doc;
use ebbdb::simulation::{self, Steps, Tuning};
use ebbdb::{Error, Options};
use ebbdb_tests::disk::{Call, Fault, SimDisk, When};
use ebbdb_tests::{TestStore, at};
use std::time::Duration;

const HOUR: i64 = 3_600_000;
const DAY: i64 = 24 * HOUR;
const YEAR: i64 = 365 * DAY;
const SIDE_FILE: &str = ".ebb.clock";

/// The documents 1 and 2 expire after a week. The first is in a segment.
fn store() -> TestStore {
    let db = TestStore::witnessed();
    db.expire_at_t();
    db.insert(doc! { "_id": 1, "t": at(7 * DAY), "user": "secret one" });
    db.flush();
    db.insert(doc! { "_id": 2, "t": at(7 * DAY), "user": "secret two" });
    db
}

/// Gives the `_id`s that are left after `action` has run under a clock that is a year ahead.
fn after_a_jump(db: &TestStore, action: impl FnOnce(&TestStore)) -> Vec<i32> {
    db.set_clock(YEAR);
    action(db);
    db.set_clock(0);
    db.sweep();
    db.reopen();
    db.ids()
}

fn is_in_doubt(db: &TestStore) -> bool {
    db.store().stats().unwrap().clock_doubt.is_some()
}

#[test]
fn nothing_that_runs_during_a_jump_destroys_a_document() {
    let actions: [fn(&TestStore); 9] = [
        TestStore::sweep,
        TestStore::flush,
        TestStore::compact,
        TestStore::reopen,
        TestStore::kill_and_reopen,
        |db| db.set_ttl_secs(5),
        |db| db.drop_index("t"),
        |db| db.index("user", doc! { "unique": true }),
        |db| assert_eq!(db.ids(), NONE),
    ];
    for (number, action) in actions.into_iter().enumerate() {
        assert_eq!(after_a_jump(&store(), action), [1, 2], "action {number}");
    }
}

#[test]
fn the_first_read_after_the_clock_returns_finds_the_documents() {
    let db = store();
    db.close();
    for read_only in [false, true] {
        let db = db.open_copy(db.disk.fork(), Options::default().read_only(read_only), YEAR);
        assert_eq!(db.ids(), NONE);

        db.set_clock(0);

        assert_eq!(db.ids(), [1, 2]);
    }
}

#[test]
fn what_the_witnessed_time_reaches_is_erased_during_a_doubt() {
    let db = store();
    db.insert(doc! { "_id": 3, "t": at(1_000), "user": "brief" });

    let left = after_a_jump(&db, |db| {
        db.pass(1_000);
        db.sweep();
        db.pass(59_000);
        db.sweep();
        assert_eq!(db.disk.files_holding("brief"), [""; 0]);
    });

    assert_eq!(left, [1, 2]);
}

#[test]
fn a_clock_that_keeps_its_lead_for_a_day_is_believed_across_runs_and_reboots() {
    let db = store();
    db.set_clock(YEAR);
    db.sweep();
    for _ in 0..23 {
        db.close();
        db.boot_clock().reboot();
        db.pass(HOUR);
        db.reopen();
        db.sweep();
    }
    assert!(is_in_doubt(&db) && !db.disk.files_holding("secret").is_empty());

    db.pass(HOUR);
    db.sweep();

    assert!(!is_in_doubt(&db));
    assert_eq!(db.disk.files_holding("secret"), [""; 0]);
}

#[test]
fn trusting_the_clock_ends_the_doubt_at_once_and_for_good() {
    let trusts: [fn(&TestStore); 2] = [
        |db| db.store().trust_clock().unwrap(),
        |db| _ = db.store().database("admin").run_command(doc! { "trustClock": 1 }).unwrap(),
    ];
    for trust in trusts {
        let db = store();
        db.set_clock(YEAR);

        trust(&db);

        assert!(!db.recoveries_at(YEAR).iter().any(is_in_doubt));
        assert_eq!(after_a_jump(&db, TestStore::sweep), NONE);
        assert_eq!(db.disk.files_holding("secret"), [""; 0]);
    }
}

#[test]
fn trust_that_cannot_be_saved_changes_nothing() {
    let db = store();
    db.set_clock(YEAR);
    db.disk.fail(Fault::Io, When::Next(Call::Rename, ""));

    assert!(matches!(db.store().trust_clock(), Err(Error::Io { .. })));

    assert_eq!(after_a_jump(&db, TestStore::sweep), [1, 2]);
}

#[test]
fn after_a_reboot_more_than_ninety_days_are_doubted() {
    for (downtime, doubted) in [(90 * DAY, false), (90 * DAY + 1, true)] {
        let db = store();
        db.close();
        db.boot_clock().reboot();
        db.set_clock(downtime);

        db.reopen();

        assert_eq!(is_in_doubt(&db), doubted);
    }
}

#[test]
fn time_that_really_passes_between_two_runs_is_not_doubted() {
    let db = store();
    db.close();
    db.pass(YEAR);

    db.reopen();
    db.sweep();

    assert_eq!(db.disk.files_holding("secret"), [""; 0]);
}

#[test]
fn statistics_tell_of_the_doubt_and_count_nothing_hidden_as_backlog() {
    let db = store();
    db.set_clock(YEAR);
    db.sweep();
    db.pass(HOUR);

    let stats = db.store().stats().unwrap();

    let doubt = stats.clock_doubt.unwrap();
    let millis = |span: Duration| span.as_millis() as i64;
    assert_eq!((millis(doubt.ahead_by), millis(doubt.ends_in)), (YEAR, 23 * HOUR));
    assert_eq!((doubt.witnessed, doubt.hidden), (at(HOUR), 2));
    assert_eq!((stats.total.live.count, stats.total.backlog.count), (0, 0));
    assert_eq!((stats.total.erasure_lag, stats.activity.documents_expired), (Duration::ZERO, 0));
    let status = db.run(doc! { "serverStatus": 1 });
    let shown = status.get_document("expiry").unwrap().get_document("clockDoubt").unwrap();
    assert_eq!(shown.get_i32("hidden").unwrap(), 2);
}

#[test]
fn a_revocation_during_a_jump_stands_when_the_clock_returns() {
    let first = || doc! { "user": "secret one" };
    let revoke = || doc! { "$set": { "revoked": true } };
    let revocations: [&dyn Fn(&TestStore) -> bool; 7] = [
        &|db| db.delete(1),
        &|db| db.update(1, revoke()),
        &|db| db.collection().delete_one(first()).unwrap().deleted_count > 0,
        &|db| db.collection().delete_many(first()).unwrap().deleted_count > 0,
        &|db| db.collection().update_many(first(), revoke()).unwrap().matched_count > 0,
        &|db| db.collection().find_one_and_delete(first()).unwrap().is_some(),
        &|db| {
            let store = db.store();
            let deleted =
                store.transaction(|tx| tx.collection(&db.collection()).delete_many(first()));
            deleted.unwrap().deleted_count > 0
        },
    ];
    for (number, revocation) in revocations.into_iter().enumerate() {
        let left = after_a_jump(&store(), |db| assert!(!revocation(db), "a hidden one is counted"));
        assert_eq!(left, [2], "revocation {number}");
    }
}

#[test]
fn an_update_that_ends_a_live_document_by_the_wrong_clock_stands() {
    let db = store();
    db.insert(doc! { "_id": 3 });

    let left = after_a_jump(&db, |db| assert!(db.update(3, doc! { "$set": { "t": at(YEAR) } })));

    assert_eq!(left, [1, 2]);
}

#[test]
fn an_update_that_sets_a_deadline_by_a_right_clock_only_hides() {
    let db = store();
    db.insert(doc! { "_id": 3 });

    let left = after_a_jump(&db, |db| assert!(db.update(3, doc! { "$set": { "t": at(DAY) } })));

    assert_eq!(left, [1, 2, 3]);
}

#[test]
fn stuck_deliveries_keep_no_writer_at_the_time_of_a_jump_that_is_over() {
    let db = store();
    db.run(doc! { "create": "holds", "expireInto": "lapsed" });
    db.run(doc! { "createIndexes": "holds", "indexes": [
        { "key": { "t": 1 }, "name": "t", "expireAfterSeconds": 0 },
    ] });
    db.run(doc! { "insert": "holds", "documents": [{ "t": at(10), "note": "damaged here" }] });
    db.close();
    let file = db.disk.files_holding("damaged here").remove(0);
    let contents = db.disk.contents(&file);
    let offset = contents.windows(12).position(|bytes| bytes == b"damaged here").unwrap();
    db.disk.flip_bit(&file, 8 * offset);
    db.reopen();
    db.pass(10);
    assert!(matches!(db.store().expire(), Err(Error::Damaged { .. })));
    db.set_clock(YEAR);
    assert_eq!(db.ids(), NONE);

    db.set_clock(10);

    assert!(db.update(1, doc! { "$set": { "theme": "dark" } }));
    db.insert(doc! { "_id": 3, "t": at(DAY) });
    assert_eq!(db.ids(), [1, 2, 3]);
}

#[test]
fn a_clock_that_was_behind_is_doubted_on_its_return_only_if_something_was_written_under_it() {
    type Run = fn(&TestStore);
    let runs: [(Run, bool); 3] = [
        (|db| assert_eq!(db.ids(), [1, 2]), false),
        (|db| db.insert(doc! { "_id": 3, "t": at(DAY - YEAR) }), true),
        (|db| db.set_ttl_secs(5), true),
    ];
    for (number, (run, is_doubted)) in runs.into_iter().enumerate() {
        let db = store();
        db.close();
        db.set_clock(-YEAR);
        db.reopen();
        run(&db);
        db.close();

        db.set_clock(0);
        db.reopen();

        assert_eq!(is_in_doubt(&db), is_doubted, "run {number}");
    }
}

#[test]
fn a_write_that_takes_a_hidden_documents_key_ends_that_one() {
    let db = store();
    db.index("user", doc! { "unique": true });

    assert_eq!(after_a_jump(&db, |db| db.insert(doc! { "_id": 3, "user": "secret one" })), [2, 3]);
}

#[test]
fn only_the_witnessed_time_delivers() {
    let db = store();
    db.run(doc! { "collMod": "c", "expireInto": "queue" });

    assert_eq!(after_a_jump(&db, TestStore::compact), [1, 2]);

    let queue = db.database().collection::<bson::Document>("queue");
    assert_eq!(queue.count_documents(doc! {}).unwrap(), 0);
}

#[test]
fn a_backup_and_a_repair_keep_what_is_hidden_and_are_in_doubt_themselves() {
    let (db, backup, repaired) = (store(), SimDisk::new(1), SimDisk::new(2));
    db.set_clock(YEAR);

    let made = db.store().backup_to(backup.mount(), |_| {}).unwrap();
    db.close();
    simulation::repair(db.disk.mount(), repaired.mount(), db.options(), Tuning::TINY).unwrap();

    assert_eq!((made.documents, made.clock_doubt.map(|doubt| doubt.hidden)), (2, Some(2)));
    for disk in [backup, repaired] {
        let copy = db.open_copy(disk, Options::default(), YEAR);
        assert_eq!(after_a_jump(&copy, TestStore::compact), [1, 2]);
    }
}

#[test]
fn a_damaged_side_file_is_replaced() {
    let db = store();
    db.close();
    db.disk.flip_bit(SIDE_FILE, 200);

    db.reopen();

    assert_eq!(after_a_jump(&db, TestStore::reopen), [1, 2]);
}

#[test]
fn a_quiet_store_does_not_rewrite_its_side_file() {
    let db = store();
    let before = db.disk.contents(SIDE_FILE);

    db.pass(HOUR - 1);
    db.sweep();
    db.reopen();

    assert_eq!(db.disk.contents(SIDE_FILE), before);
}

#[test]
fn an_injected_clock_is_its_own_witness() {
    let db = TestStore::default();
    db.expire_at_t();
    db.insert(doc! { "_id": 1, "t": at(7 * DAY) });

    assert_eq!(after_a_jump(&db, TestStore::sweep), NONE);
    assert!(!db.disk.names().contains(&SIDE_FILE.to_owned()));
}

#[test]
fn a_preview_counts_the_hidden_documents_that_the_change_would_end() {
    let db = TestStore::witnessed();
    let index = doc! { "key": { "t": 1 }, "name": "t", "expireAfterSeconds": 3600 };
    let run = |command| db.store().database("db").run_command(command).unwrap();
    run(doc! { "createIndexes": "c", "indexes": [index] });
    run(doc! { "insert": "c", "documents": [{ "t": at(-HOUR / 2) }, { "t": at(0) }] });
    db.set_clock(YEAR);

    let shorter = doc! { "collMod": "c", "index": { "name": "t", "expireAfterSeconds": 60 } };
    let mut rehearsal = shorter.clone();
    rehearsal.insert("dryRun", true);
    let preview = run(rehearsal);
    assert_eq!(preview.get_i32("liveDocuments").unwrap(), 2);
    assert_eq!(preview.get_i32("expiringAtOnce").unwrap(), 1);

    run(shorter);
    db.set_clock(0);
    assert_eq!(run(doc! { "count": "c" }).get_i32("n").unwrap(), 1);
}

#[test]
fn a_jump_does_not_time_an_idle_cursor_out() {
    let db = TestStore::witnessed();
    let run = |command| db.store().database("db").run_command(command).unwrap();
    run(doc! { "insert": "c", "documents": [{}, {}] });
    let first = run(doc! { "find": "c", "batchSize": 1 });
    let id = first.get_document("cursor").unwrap().get_i64("id").unwrap();
    db.set_clock(YEAR);
    let next = run(doc! { "getMore": id, "collection": "c" });
    assert_eq!(next.get_document("cursor").unwrap().get_array("nextBatch").unwrap().len(), 1);
}

#[test]
fn an_open_transaction_revokes_a_hidden_document() {
    for is_many in [false, true] {
        let left = after_a_jump(&store(), |db| {
            let tx = db.store().begin_transaction().unwrap();
            let (inside, filter) = (tx.collection(&db.collection()), doc! { "user": "secret one" });
            if is_many { inside.delete_many(filter) } else { inside.delete_one(filter) }.unwrap();
            tx.commit().unwrap();
        });
        assert_eq!(left, [2]);
    }
}
