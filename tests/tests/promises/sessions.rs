//! A driver's session: its transactions and retries are made once, whatever is repeated or crashes.

use crate::NONE;
use bson::{Binary, Document, Uuid, doc};
use ebbdb::{Code, Result};
use ebbdb_tests::TestStore;

fn numbered(mut command: Document, number: i64) -> Document {
    let id = Binary::from_uuid(Uuid::from_bytes([7; 16]));
    command.extend(doc! { "lsid": { "id": id }, "txnNumber": number });
    command
}

fn step(db: &TestStore, number: i64, mut command: Document) -> Result<Document> {
    let ends = command.keys().next().is_some_and(|name| name.ends_with("Transaction"));
    command.insert("autocommit", false);
    let database = if ends { db.store().database("admin") } else { db.database() };
    database.run_command(numbered(command, number))
}

fn start(db: &TestStore, number: i64, id: i32) {
    let first = doc! { "insert": "c", "documents": [{ "_id": id }], "startTransaction": true };
    assert_eq!(step(db, number, first).unwrap().get_i32("n").unwrap(), 1);
}

fn commit(db: &TestStore, number: i64) -> Result<(), Code> {
    step(db, number, doc! { "commitTransaction": 1 }).map(drop).map_err(|error| error.code())
}

#[test]
fn a_repeated_commit_tells_the_truth_after_any_crash() {
    let db = TestStore::default();
    start(&db, 1, 1);
    for db in db.recoveries_at(0) {
        assert_eq!(
            (commit(&db, 1), db.ids_where(doc! {})),
            (Err(Code::NO_SUCH_TRANSACTION), vec![])
        );
    }
    assert_eq!([commit(&db, 1), commit(&db, 1)], [Ok(()); 2]);
    for db in db.recoveries_at(0) {
        assert_eq!((commit(&db, 1), db.ids()), (Ok(()), vec![1]));
        assert_eq!(commit(&db, 0), Err(Code::TRANSACTION_TOO_OLD));
        assert_eq!(db.store().list_database_names().unwrap(), [db.database().name()]);
    }
}

#[test]
fn a_failure_an_abort_the_next_transaction_or_the_time_limit_ends_one() {
    let ends: [fn(&TestStore); 7] = [
        |db| {
            let reply = step(db, 1, doc! { "insert": "c", "documents": [{ "_id": 1 }] });
            assert!(reply.unwrap().contains_key("writeErrors"));
        },
        |db| assert!(step(db, 1, doc! { "find": "c", "filter": { "$nope": 1 } }).is_err()),
        |db| assert!(step(db, 1, doc! { "find": "c", "nope": 1 }).is_err()),
        |db| assert!(step(db, 1, doc! { "drop": "c" }).is_err()),
        |db| drop(step(db, 1, doc! { "abortTransaction": 1 }).unwrap()),
        |db| drop(db.run(doc! { "endSessions": [numbered(doc! {}, 0).get("lsid")] })),
        |db| db.set_clock(60_000),
    ];
    for end in ends {
        let db = TestStore::default();
        start(&db, 1, 1);
        db.set_clock(59_999);
        step(&db, 1, doc! { "find": "c" }).unwrap();
        end(&db);
        assert_eq!(commit(&db, 1), Err(Code::NO_SUCH_TRANSACTION));
        assert_eq!(db.ids_where(doc! {}), NONE);
    }
    let db = TestStore::default();
    (1..=2).for_each(|number| start(&db, number.into(), number));
    assert_eq!([commit(&db, 1), commit(&db, 2)], [Err(Code::TRANSACTION_TOO_OLD), Ok(())]);
    assert_eq!(db.ids(), [2]);
}

#[test]
fn a_conflict_is_the_error_of_the_command_and_never_that_of_a_statement() {
    let db = TestStore::default();
    db.insert(doc! { "_id": 0 });
    start(&db, 1, 1);
    db.insert(doc! { "_id": 1 });
    let update = doc! { "q": {}, "u": { "$set": { "a": 1 } }, "multi": true };
    let failure = step(&db, 1, doc! { "update": "c", "updates": [update] }).unwrap_err();
    assert_eq!(failure.code(), Code::WRITE_CONFLICT);
}

#[test]
fn only_its_transaction_reads_a_cursor() {
    let db = TestStore::default();
    db.insert(doc! { "_id": 0 });
    start(&db, 1, 1);
    let open = || {
        let reply = step(&db, 1, doc! { "find": "c", "batchSize": 1 }).unwrap();
        doc! { "getMore": reply.get_document("cursor").unwrap().get("id"), "collection": "c" }
    };
    let (more, left_open) = (open(), open());
    assert_eq!(db.database().run_command(more.clone()).unwrap_err().code(), Code(50741));
    let reply = step(&db, 1, more).unwrap();
    let batch = reply.get_document("cursor").unwrap().get_array("nextBatch").unwrap();
    assert_eq!(batch, &[doc! { "_id": 1 }.into()]);
    commit(&db, 1).unwrap();
    assert_eq!(db.database().run_command(left_open).unwrap_err().code(), Code::CURSOR_NOT_FOUND);
}

#[test]
fn a_retried_write_is_made_once_and_its_reply_is_erased_with_its_document() {
    let db = TestStore::default();
    db.insert(doc! { "_id": 1, "n": 0, "secret": "alpha-secret" });
    let add = doc! { "findAndModify": "c", "update": { "$inc": { "n": 1 } }, "new": true };
    let reply = db.run(numbered(add.clone(), 1));
    for db in db.recoveries_at(1000) {
        assert_eq!(db.run(numbered(add.clone(), 1)), reply);
        assert_eq!(db.count(doc! { "n": 1 }), 1);
    }
    db.delete(1);
    for now in [30_000, 59_000] {
        db.set_clock(now);
        db.sweep();
    }
    assert!(db.disk.files_holding("alpha-secret").is_empty());
    let late = db.database().run_command(numbered(add, 1)).unwrap_err();
    assert_eq!(late.code(), Code::INCOMPLETE_TRANSACTION_HISTORY);
}

#[test]
fn a_clock_that_jumps_ahead_hides_no_receipt() {
    let db = TestStore::witnessed();
    start(&db, 1, 1);
    assert_eq!(commit(&db, 1), Ok(()));
    db.set_clock(3_600_000);
    db.reopen();
    assert_eq!(commit(&db, 1), Ok(()));
}

#[test]
fn a_limit_that_outlasts_the_first_batch_depends_on_every_match() {
    for sort in [doc! {}, doc! { "rank": 1 }] {
        let db = TestStore::default();
        (1..=3).for_each(|id| db.insert(doc! { "_id": id, "rank": id }));
        start(&db, 1, 9);
        step(&db, 1, doc! { "find": "c", "sort": sort, "limit": 100, "batchSize": 2 }).unwrap();
        db.insert(doc! { "_id": 0, "rank": 50 });
        assert_eq!(commit(&db, 1), Err(Code::WRITE_CONFLICT));
    }
}

#[test]
fn the_collections_that_the_store_keeps_for_itself_are_out_of_reach() {
    let db = TestStore::default();
    for name in ["system.receipts", "system.changes", "system.watches"] {
        for command in [
            doc! { "find": name },
            doc! { "drop": name },
            doc! { "dropIndexes": name, "index": "*" },
        ] {
            let refusal = db.store().database("local").run_command(command).unwrap_err();
            assert_eq!(refusal.code(), Code::INVALID_NAMESPACE);
        }
    }
    start(&db, 1, 1);
    assert_eq!(commit(&db, 1), Ok(()));
    db.store().database("local").drop().unwrap();
    db.reopen();
    assert_eq!(commit(&db, 1), Ok(()));
}
