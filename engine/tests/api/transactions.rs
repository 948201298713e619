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
