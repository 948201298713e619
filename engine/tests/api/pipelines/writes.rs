//! `$out` and `$merge`.

use super::{column, run};
use crate::fixture::{Fixture, assert_refused, at_ms, code, ids};
use ebbdb::bson::{Document, doc};
use ebbdb::{Code, Index};
use std::time::Duration;

fn collections(f: &Fixture) -> Vec<String> {
    let mut all: Vec<_> =
        f.store.stats().unwrap().collections.into_iter().map(|c| c.namespace).collect();
    all.sort();
    all
}

#[test]
fn out_takes_many_commits_and_is_all_or_nothing() {
    let f = Fixture::new();
    f.fill(6, |id| doc! { "_id": id, "key": id % 5 });
    let copy = f.db.collection::<Document>("copy");
    copy.create_index(Index::new(doc! { "key": 1 }).unique(true)).unwrap();
    copy.insert_one(doc! { "_id": 77 }).unwrap();
    let (inflate, out) =
        (doc! { "$set": { "text": "x".repeat(1 << 20) } }, doc! { "$out": "copy" });

    assert_refused(
        f.items.aggregate([inflate.clone(), out.clone()]),
        Code::DUPLICATE_KEY,
        "app.copy",
    );
    assert_eq!(ids(copy.find(doc! {}).unwrap()), [77]);
    assert_eq!(collections(&f), ["app.copy", "app.items"]);

    assert!(run(&f, &[doc! { "$limit": 5 }, inflate, out]).is_empty());
    assert_eq!(ids(copy.find(doc! {}).unwrap()), [0, 1, 2, 3, 4]);
    assert_eq!(collections(&f), ["app.copy", "app.items"]);
}

#[test]
fn what_is_written_obeys_the_target_and_expires_there() {
    for stage in [doc! { "$out": "copy" }, doc! { "$merge": "copy" }] {
        let f = Fixture::new();
        f.fill(2, |id| doc! { "_id": id });
        let copy = f.db.collection::<Document>("copy");
        copy.create_index(Index::new(doc! { "until": 1 }).expire_after(Duration::ZERO)).unwrap();
        let rules = doc! { "collMod": "copy", "requireExpiry": true, "expireInto": "ended",
        "validator": { "bad": { "$exists": false } } };
        f.db.run_command(rules).unwrap();
        let (dated, bad) =
            (doc! { "$set": { "until": at_ms(1000) } }, doc! { "$set": { "bad": 1 } });

        let invalid = Code::DOCUMENT_VALIDATION_FAILURE;
        assert_eq!(code(f.items.aggregate([stage.clone()])), invalid);
        assert_eq!(code(f.items.aggregate([dated.clone(), bad.clone(), stage.clone()])), invalid);
        let bypassing = doc! { "aggregate": "items", "pipeline": [dated, bad, stage], "cursor": {},
        "bypassDocumentValidation": true };
        f.db.run_command(bypassing).unwrap();
        assert_eq!(copy.count_documents(doc! {}).unwrap(), 2);

        f.advance_ms(1000);
        f.store.sweep().unwrap();
        assert_eq!(copy.count_documents(doc! {}).unwrap(), 0);
        assert_eq!(f.db.collection::<Document>("ended").count_documents(doc! {}).unwrap(), 2);
    }
}

#[test]
fn both_write_to_another_database_and_not_in_a_transaction() {
    let f = Fixture::new();
    f.fill(2, |id| doc! { "_id": id });
    let into = |name| doc! { "db": "other", "coll": name };
    for (stage, name) in
        [(doc! { "$out": into("a") }, "a"), (doc! { "$merge": { "into": into("b") } }, "b")]
    {
        let inside =
            f.store.transaction(|tx| tx.collection(&f.items).aggregate([stage.clone()]).map(drop));
        assert_eq!(code(inside), Code::OPERATION_NOT_SUPPORTED_IN_TRANSACTION);
        run(&f, &[stage]);
        assert_eq!(ids(f.store.database("other").collection(name).find(doc! {}).unwrap()), [0, 1]);
    }
}

#[test]
fn a_merge_into_its_source_does_not_read_what_it_writes() {
    let f = Fixture::new();
    f.fill(8, |id| doc! { "_id": id, "n": id });
    let shift = doc! { "$set": { "_id": { "$add": ["$_id", 3] }, "text": "x".repeat(1 << 20) } };
    run(&f, &[shift, doc! { "$merge": "items" }]);
    assert_eq!(column(&f.all(), "n"), [0, 1, 2, 0, 1, 2, 3, 4, 5, 6, 7]);
}

#[test]
fn out_keeps_the_indexes_that_are_only_recorded() {
    let f = Fixture::new();
    f.fill(2, |id| doc! { "_id": id });
    let text = doc! { "key": { "title": "text" }, "name": "words" };
    f.db.run_command(doc! { "createIndexes": "copy", "indexes": [text] }).unwrap();
    let listed = || f.db.run_command(doc! { "listIndexes": "copy" }).unwrap();
    let before = listed();
    run(&f, &[doc! { "$out": "copy" }]);
    assert_eq!(listed(), before);
}
