//! A write that is too long for one turn takes several commits, and a retry still makes it once.

use bson::{Binary, Document, Uuid, doc};
use ebbdb::simulation::Pause;
use ebbdb::{Code, Result};
use ebbdb_tests::TestStore;
use ebbdb_tests::disk::{Fault, When};

fn numbered(db: &TestStore, mut command: Document, number: i64) -> Result<Document> {
    let database = if command.contains_key("bulkWrite") { "admin" } else { "test" };
    let id = Binary::from_uuid(Uuid::from_bytes([7; 16]));
    command.extend(doc! { "lsid": { "id": id }, "txnNumber": number });
    db.store().database(database).run_command(command)
}

/// Kills the store as it is about to log its `nth` commit from now on.
fn kill_at_commit(db: &TestStore, nth: usize) {
    db.at_next(Pause::Planned, move |db| match nth {
        1 => db.disk.fail(Fault::Crash, When::After(0)),
        _ => kill_at_commit(db, nth - 1),
    });
}

fn all(db: &TestStore) -> Vec<Document> {
    db.collection().find(doc! {}).unwrap().map(Result::unwrap).collect()
}

/// Kills a store at each commit of `command` in turn. The retry must end as an undisturbed run does.
fn check_retries(fill: impl Fn(&TestStore), command: &Document, least_commits: usize) {
    let filled = TestStore::default();
    fill(&filled);
    filled.close();
    let copy = || filled.open_copy(filled.disk.fork(), filled.options(), 0);
    let undisturbed = copy();
    let wanted = (numbered(&undisturbed, command.clone(), 1).unwrap(), all(&undisturbed));
    assert_eq!((numbered(&undisturbed, command.clone(), 1).unwrap(), all(&undisturbed)), wanted);
    let mut states = Vec::new();
    for nth in 1.. {
        let db = copy();
        kill_at_commit(&db, nth);
        let deaths = db.disk.deaths();
        let _ = numbered(&db, command.clone(), 1);
        if db.disk.deaths() == deaths {
            break;
        }
        let db = db.open_copy(db.disk.fork(), db.options(), 0);
        states.push(all(&db));
        assert_eq!((numbered(&db, command.clone(), 1).unwrap(), all(&db)), wanted, "commit {nth}");
    }
    states.dedup();
    assert!(states.len() >= least_commits, "it took {} commits", states.len());
}

/// Its regular expression makes a statement slow.
fn slow(id: i32) -> Document {
    doc! { "_id": id, "name": { "$not": { "$regex": "x" } } }
}

#[test]
fn a_bulk_with_upserts_and_failures_is_made_once_wherever_it_was_cut_off() {
    let fill = |db: &TestStore| {
        db.index("key", doc! { "unique": true, "sparse": true });
        db.insert(doc! { "_id": -1, "key": 1 });
    };
    let change = |at: i32| match at {
        20 => doc! { "$set": { "key": 1 } },
        40 => doc! { "$push": { "n": 1 } },
        _ => doc! { "$inc": { "n": 1 } },
    };
    for ordered in [true, false] {
        let updates =
            (0..50).map(|at| doc! { "q": slow(at % 30), "u": change(at), "upsert": true });
        let update = doc! { "update": "c", "updates": Vec::from_iter(updates), "ordered": ordered };
        check_retries(fill, &update, 2);
    }
    let ops = (0..50).map(|at| doc! { "update": 0, "filter": slow(at % 30), "updateMods": change(at), "upsert": true });
    let ops = Vec::from_iter(ops);
    check_retries(
        fill,
        &doc! { "bulkWrite": 1, "ops": ops, "nsInfo": [{ "ns": "test.c" }], "ordered": false },
        3,
    );
}

#[test]
fn a_statement_that_scanned_in_vain_is_not_run_again_after_the_later_ones() {
    let fill = |db: &TestStore| {
        drop(db.collection().insert_many((0..4200).map(|id| doc! { "_id": id })).unwrap())
    };
    let scan = doc! { "q": { "late": true }, "u": { "$inc": { "n": 1 } } };
    let mark = doc! { "q": { "_id": 4199 }, "u": { "$set": { "late": true } } };
    check_retries(fill, &doc! { "update": "c", "updates": [&scan, mark, &scan] }, 2);
}

#[test]
fn what_a_bulk_has_noted_of_its_upserts_is_erased_and_it_is_still_not_made_again() {
    let db = TestStore::default();
    let upsert = |at: i32| {
        let filter = doc! { "_id": format!("<id {at}>"), "name": { "$not": { "$regex": "x" } } };
        doc! { "q": filter, "u": { "$inc": { "n": 1 } }, "upsert": true }
    };
    let bulk = doc! { "update": "c", "updates": Vec::from_iter((0..40).map(upsert)) };
    numbered(&db, bulk.clone(), 1).unwrap();
    db.collection().delete_many(doc! {}).unwrap();
    assert!(!db.disk.files_holding("<id 3>").is_empty());

    for seconds in 1..60 {
        db.set_clock(1000 * seconds);
        db.sweep();
    }

    assert_eq!(db.disk.files_holding("<id "), [""; 0]);
    let retry = |number| numbered(&db, bulk.clone(), number).map(drop).map_err(|it| it.code());
    assert_eq!((retry(1), all(&db).len()), (Err(Code::INCOMPLETE_TRANSACTION_HISTORY), 0));
    assert_eq!((retry(2), all(&db).len()), (Ok(()), 40));
    assert_eq!(retry(1), Err(Code::TRANSACTION_TOO_OLD));
}

#[test]
fn a_bulk_that_has_outlasted_the_record_of_its_first_commit_is_not_made_again() {
    let db = TestStore::default();
    db.insert(doc! { "_id": 1, "n": 0 });
    let bulk = doc! { "update": "c", "updates": vec![doc! { "q": slow(1), "u": { "$inc": { "n": 1 } } }; 40] };
    db.at_next(Pause::Planned, |db| db.set_clock(29 * 60_000));
    numbered(&db, bulk.clone(), 1).unwrap();
    db.set_clock(31 * 60_000);
    db.sweep();

    assert_eq!(numbered(&db, bulk, 1).unwrap_err().code(), Code::INCOMPLETE_TRANSACTION_HISTORY);
    assert_eq!(all(&db), [doc! { "_id": 1, "n": 40 }]);
}

#[test]
fn a_retry_that_runs_out_of_time_does_not_call_statements_undone_that_were_made() {
    let db = TestStore::default();
    let update = doc! { "q": slow(1), "u": { "$inc": { "n": 1 } } };
    let bulk = doc! { "update": "c", "updates": vec![update; 40], "maxTimeMS": 1000 };
    numbered(&db, bulk.clone(), 1).unwrap();
    db.at_next(Pause::Planned, |db| db.set_clock(1001));
    assert_eq!(numbered(&db, bulk, 1).unwrap_err().code(), Code::INCOMPLETE_TRANSACTION_HISTORY);
}

#[test]
fn updates_of_large_documents_take_turns_even_if_they_change_nothing() {
    let fill = |db: &TestStore| {
        db.insert(doc! { "_id": 0, "n": 0 });
        db.insert(doc! { "_id": 1, "list": ["x".repeat(1 << 20)] });
    };
    let idle = doc! { "q": { "_id": 1 }, "u": { "$pull": { "list": "y" } } };
    let count = doc! { "q": { "_id": 0 }, "u": { "$inc": { "n": 1 } } };
    check_retries(
        fill,
        &doc! { "update": "c", "updates": [&count, &idle, &count, &idle, &count] },
        3,
    );
}

#[test]
fn update_many_and_the_shrinking_of_a_capped_collection_go_a_few_thousand_at_a_time() {
    let db = TestStore::default();
    db.run(doc! { "create": "c", "capped": true, "size": 1 << 30 });
    db.collection().insert_many((0..14_000).map(|id| doc! { "_id": id })).unwrap();
    let cut_off = |command: Document, nth| {
        let copy = db.open_copy(db.disk.fork(), db.options(), 0);
        kill_at_commit(&copy, nth);
        let _ = copy.database().run_command(command);
        copy.open_copy(copy.disk.fork(), copy.options(), 0)
    };
    let update = doc! { "q": {}, "u": { "$set": { "a": 1 } }, "multi": true };
    assert_eq!(
        cut_off(doc! { "update": "c", "updates": [update] }, 2).count(doc! { "a": 1 }),
        4096
    );

    let shrink = || doc! { "collMod": "c", "cappedMax": 10 };
    let interrupted = cut_off(shrink(), 3);
    assert_eq!(interrupted.count(doc! {}), 14_000 - 4096);
    interrupted.insert(doc! { "_id": 14_000 });
    assert_eq!(interrupted.count(doc! {}), 14_000 - 2 * 4096);

    db.run(shrink());
    db.insert(doc! { "_id": 14_000 });
    assert_eq!(db.ids(), Vec::from_iter(13_991..=14_000));
}
