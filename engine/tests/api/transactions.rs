//! Transactions are all or nothing, and read their own writes.

use crate::fixture::{Fixture, assert_refused, at_ms, code, ids};
use ebbdb::bson::{Document, doc};
use ebbdb::{Code, Error, FindOptions};
use std::panic::{AssertUnwindSafe, catch_unwind};

#[test]
fn writes_are_seen_inside_at_once_and_outside_at_the_commit() {
    let f = Fixture::new();
    let log = f.store.database("audit").collection::<Document>("log");
    f.fill(3, |id| doc! { "_id": id, "n": 1 });

    let total = f.store.transaction(|tx| {
        let items = tx.collection(&f.items);
        items.insert_one(doc! { "_id": 3, "n": 1 })?;
        items.delete_one(doc! { "_id": 0 })?;
        items.update_many(doc! {}, doc! { "$inc": { "n": 1 } })?;
        tx.collection(&log).insert_one(doc! {})?;

        let newest = FindOptions::default().sort(doc! { "_id": -1 });
        assert_eq!(ids(items.find_with(doc! { "n": 2 }, newest)?), [3, 2, 1]);
        assert_eq!(ids(f.items.find(doc! { "n": 1 })?), [0, 1, 2]);
        assert_eq!(log.count_documents(doc! {})?, 0);
        items
            .aggregate([doc! { "$group": { "_id": null, "n": { "$sum": "$n" } } }])?
            .next()
            .unwrap()
    });
    assert_eq!(total.unwrap().get_i32("n").unwrap(), 6);
    assert_eq!(ids(f.items.find(doc! { "n": 2 }).unwrap()), [1, 2, 3]);
    assert_eq!(log.count_documents(doc! {}).unwrap(), 1);
}

#[test]
fn an_error_or_a_panic_undoes_everything() {
    let f = Fixture::new();
    f.items.insert_one(doc! { "_id": 1 }).unwrap();
    let fresh = f.db.collection::<Document>("fresh");
    let attempt = |end: fn() -> Result<(), Box<dyn std::error::Error>>| {
        f.store.transaction(|tx| {
            tx.collection(&f.items).delete_many(doc! {})?;
            tx.collection(&fresh).insert_one(doc! {})?;
            end()
        })
    };
    assert_eq!(attempt(|| Err("out of stock".into())).unwrap_err().to_string(), "out of stock");
    assert!(catch_unwind(AssertUnwindSafe(|| attempt(|| panic!("a bug in the body")))).is_err());

    f.items.insert_one(doc! { "_id": 2 }).unwrap();
    assert_eq!(ids(f.items.find(doc! {}).unwrap()), [1, 2]);
    assert_eq!(f.db.list_collection_names().unwrap(), ["items"]);
}

#[test]
fn a_failed_call_changes_nothing_and_the_transaction_goes_on() {
    let f = Fixture::new();
    let committed = f.store.transaction(|tx| {
        let items = tx.collection(&f.items);
        items.insert_one(doc! { "_id": 1 })?;
        let repeated = items.insert_many([doc! { "_id": 2 }, doc! { "_id": 1 }]);
        assert_eq!(code(repeated), Code::DUPLICATE_KEY);
        items.insert_one(doc! { "_id": 3 })
    });
    committed.unwrap();
    assert_eq!(ids(f.items.find(doc! {}).unwrap()), [1, 3]);
}

#[test]
fn a_cursor_inside_sees_the_writes_made_while_it_is_open() {
    let f = Fixture::new();
    f.fill(3, |id| doc! { "_id": id });
    let rest = f.store.transaction(|tx| {
        let items = tx.collection(&f.items);
        let cursor = items.find(doc! {})?;
        items.delete_one(doc! { "_id": 1 })?;
        Ok::<_, Error>(ids(cursor))
    });
    assert_eq!(rest.unwrap(), [0, 2]);
}

#[test]
fn a_document_that_expires_before_the_commit_cannot_be_relied_on() {
    let f = Fixture::expiring();
    f.items.insert_one(doc! { "_id": 1, "until": at_ms(10) }).unwrap();
    let extended = f.store.transaction(|tx| {
        let later = doc! { "$set": { "until": at_ms(1000) } };
        tx.collection(&f.items).update_one(doc! { "_id": 1 }, later)?;
        f.advance_ms(10);
        Ok(())
    });
    assert_eq!(code(extended), Code::WRITE_CONFLICT);
    assert_eq!(f.all(), []);
}

#[test]
fn a_write_that_would_wait_for_its_own_transaction_is_refused() {
    let (f, other) = (Fixture::new(), Fixture::new());
    let checked = f.store.transaction(|tx| {
        assert_refused(f.items.insert_one(doc! {}), Code::ILLEGAL_OPERATION, "tx.collection");
        assert_eq!(code(f.store.transaction(|_| Ok(()))), Code::ILLEGAL_OPERATION);
        assert_eq!(code(f.store.compact()), Code::ILLEGAL_OPERATION);
        assert_refused(tx.collection(&other.items).get(1), Code(20), "another store");
        other.items.insert_one(doc! {})
    });
    checked.unwrap();
}

#[test]
fn commands_read_their_own_writes_and_leave_no_cursor() {
    let f = Fixture::new();
    f.fill(200, |id| doc! { "_id": id });
    let committed = f.store.transaction(|tx| {
        let run = |command| tx.run_command("app", command);
        run(doc! { "insert": "items", "documents": [{ "_id": 200 }] })?;
        run(doc! { "delete": "items", "deletes": [{ "q": { "_id": 0 }, "limit": 1 }] })?;
        run(doc! { "findAndModify": "items", "query": { "_id": 1 }, "remove": true })?;
        let mark = doc! { "q": {}, "u": { "$set": { "n": 7 } }, "multi": true };
        run(doc! { "update": "items", "updates": [mark] })?;

        assert_eq!(run(doc! { "count": "items" })?.get_i32("n").unwrap(), 199);
        let values = run(doc! { "distinct": "items", "key": "n" })?;
        assert_eq!(values.get_array("values").unwrap(), &[7.into()]);
        for command in [
            doc! { "find": "items", "batchSize": 1 },
            doc! { "aggregate": "items", "pipeline": [{ "$unset": "n" }], "cursor": {} },
        ] {
            let reply = run(command)?;
            let cursor = reply.get_document("cursor").unwrap();
            assert_eq!(cursor.get_array("firstBatch").unwrap().len(), 199);
            assert_eq!(cursor.get_i64("id").unwrap(), 0);
        }
        f.items.count_documents(doc! { "n": 7 })
    });
    assert_eq!(committed.unwrap(), 0);
    assert_eq!(f.items.count_documents(doc! { "n": 7 }).unwrap(), 199);
}

#[test]
fn a_command_that_does_not_fit_a_transaction_is_an_error() {
    let f = Fixture::new();
    f.fill(2, |id| doc! { "_id": id, "text": "x".repeat(9 << 20) });
    let run = |command| f.store.transaction(|tx| tx.run_command("app", command));
    assert_refused(run(doc! { "drop": "items" }), Code(263), "`drop`");
    assert_refused(run(doc! { "getMore": 1_i64, "collection": "items" }), Code(263), "`getMore`");
    assert_refused(run(doc! { "find": "items" }), Code::BSON_OBJECT_TOO_LARGE, "limit");
    let stats = doc! { "aggregate": "items", "pipeline": [{ "$collStats": {} }], "cursor": {} };
    assert_refused(run(stats), Code::NOT_IMPLEMENTED, "$collStats");
    let synced = doc! { "insert": "items", "documents": [{}], "writeConcern": { "j": true } };
    assert_refused(run(synced), Code::INVALID_OPTIONS, "writeConcern");
    let repeated = doc! { "insert": "items", "documents": [{ "_id": 2 }, { "_id": 1 }] };
    assert_eq!(code(run(repeated)), Code::DUPLICATE_KEY);
    assert_eq!(f.items.count_documents(doc! {}).unwrap(), 2);
}
