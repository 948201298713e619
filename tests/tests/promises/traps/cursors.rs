//! A cursor that sorts has read its documents long before it hands them out.

use bson::{Document, doc};
use ebbdb_tests::{TestStore, at};

/// Opens each kind of sorting cursor over documents 1 to 3, takes the first, and lets `change` act
/// before the deadline of the second. Then the rest must have these `_id`s.
#[track_caller]
fn assert_rest_at_the_deadline(change: impl Fn(&TestStore), expected: &[i32]) {
    let pipeline = [doc! { "$addFields": { "seen": true } }, doc! { "$sort": { "rank": 1 } }];
    let commands = [
        doc! { "find": "c", "sort": { "rank": 1 }, "batchSize": 1 },
        doc! { "find": "c", "sort": { "rank": 1 }, "projection": { "_id": 1 }, "batchSize": 1 },
        doc! { "aggregate": "c", "pipeline": &pipeline[..], "cursor": { "batchSize": 1 } },
    ];
    for command in commands {
        for db in TestStore::in_each_place(|db| {
            db.expire_at_t();
            db.insert(doc! { "_id": 1, "rank": 1 });
            db.insert(doc! { "_id": 2, "rank": 2, "t": at(1_000) });
            db.insert(doc! { "_id": 3, "rank": 3, "t": at(900_000) });
        }) {
            let rest = db.open_cursor(command.clone());
            change(&db);
            db.set_clock(1_000);

            let id = |document: &Document| document.get_i32("_id").unwrap();
            assert_eq!(Vec::from_iter(rest().iter().map(id)), expected, "{command}");
        }
    }
}

#[test]
fn a_buffered_document_is_dropped_once_its_deadline_passes() {
    assert_rest_at_the_deadline(|_| {}, &[3]);
}

#[test]
fn a_buffered_document_is_kept_if_its_deadline_was_extended() {
    assert_rest_at_the_deadline(
        |db| assert!(db.update(2, doc! { "$set": { "t": at(9_000) } })),
        &[2, 3],
    );
    assert_rest_at_the_deadline(|db| db.set_ttl_secs(1), &[2, 3]);
}

#[test]
fn a_buffered_document_is_dropped_if_its_deadline_was_brought_forward() {
    assert_rest_at_the_deadline(|db| assert!(db.update(3, doc! { "$set": { "t": at(500) } })), &[]);
}
