//! Exact: a document is there until the millisecond before its deadline, and gone from then on,
//! although no sweeper runs.

use crate::NONE;
use bson::{Bson, DateTime, doc};
use ebbdb::Error;
use ebbdb_tests::{TestStore, at};

const DEADLINE: i64 = 15_000;

/// Document 1 has the deadline; 2 has one a millisecond later, and 3 has none.
fn stores() -> [TestStore; 4] {
    TestStore::in_each_place(|db| {
        db.index("t", doc! { "expireAfterSeconds": 10 });
        db.index("key", doc! { "unique": true });
        db.insert(doc! { "_id": 1, "key": "a", "t": at(5_000) });
        db.insert(doc! { "_id": 2, "key": "b", "t": at(5_001) });
        db.insert(doc! { "_id": 3, "key": "c" });
    })
}

/// Asks fresh stores `sees_it` just before the deadline and at it.
#[track_caller]
fn assert_exact(sees_it: impl Fn(&TestStore) -> bool) {
    for (now, expected) in [(DEADLINE - 1, true), (DEADLINE, false)] {
        for (place, db) in stores().iter().enumerate() {
            db.set_clock(now);
            assert_eq!(sees_it(db), expected, "at {now} in place {place}");
        }
    }
}

#[test]
fn get() {
    assert_exact(|db| db.get(1).is_some());
}

#[test]
fn find_through_every_index() {
    assert_exact(|db| db.ids().contains(&1));
    assert_exact(|db| db.ids_where(doc! { "key": "a" }) == [1]);
    assert_exact(|db| db.ids_where(doc! { "t": { "$lte": at(5_000) } }) == [1]);
}

#[test]
fn count() {
    assert_exact(|db| db.count(doc! {}) == 3);
    assert_exact(|db| db.count(doc! { "key": { "$lt": "c" } }) == 2);
}

#[test]
fn distinct_and_aggregate() {
    assert_exact(|db| {
        let reply = db.run(doc! { "distinct": "c", "key": "key" });
        reply.get_array("values").unwrap().contains(&"a".into())
    });
    assert_exact(|db| {
        let command = doc! { "aggregate": "c", "pipeline": [{ "$count": "n" }], "cursor": {} };
        db.first_batch(command) == [doc! { "n": 3 }]
    });
}

#[test]
fn update_delete_and_find_and_modify() {
    assert_exact(|db| db.update(1, doc! { "$set": { "t": at(99_000) } }));
    assert_exact(|db| db.delete(1));
    assert_exact(|db| {
        let reply = db.run(doc! { "findAndModify": "c", "query": { "key": "a" }, "remove": true });
        reply.get("value") != Some(&Bson::Null)
    });
}

#[test]
fn an_upsert_starts_afresh() {
    assert_exact(|db| {
        let upsert = doc! { "q": { "_id": 1 }, "u": { "$inc": { "n": 1 } }, "upsert": true };
        db.run(doc! { "update": "c", "updates": [upsert] });
        db.get(1).unwrap().contains_key("key")
    });
}

#[test]
fn unique_checks() {
    for rival in [doc! { "_id": 1, "key": "z" }, doc! { "_id": 9, "key": "a" }] {
        assert_exact(|db| match db.collection().insert_one(&rival) {
            Ok(_) => false,
            Err(Error::DuplicateKey(_)) => true,
            Err(other) => panic!("{other}"),
        });
    }
}

#[test]
fn a_cursor_that_was_opened_earlier() {
    for (now, expected) in [(DEADLINE - 1, &[2, 1][..]), (DEADLINE, &[2])] {
        for db in stores() {
            let rest = db.open_cursor(doc! { "find": "c", "sort": { "_id": -1 }, "batchSize": 1 });
            db.set_clock(now);
            assert_eq!(Vec::from_iter(rest().iter().map(|d| d.get_i32("_id").unwrap())), expected);
        }
    }
}

#[test]
fn maintenance_takes_nothing_early() {
    for db in stores() {
        for (now, expected) in
            [(DEADLINE - 1, &[1, 2, 3][..]), (DEADLINE, &[2, 3]), (DEADLINE + 1, &[3])]
        {
            db.set_clock(now);
            db.sweep();
            assert_eq!(db.ids(), expected);
            db.compact();
            db.reopen();
            assert_eq!(db.ids(), expected);
        }
    }
}

#[test]
fn the_earliest_of_several_dates_and_indexes_decides() {
    for db in TestStore::in_each_place(|db| {
        db.expire_at_t();
        db.index("idle", doc! { "expireAfterSeconds": 1 });
        db.insert(doc! { "_id": 1, "t": [at(9_000), at(2_000), "text"] });
        db.insert(doc! { "_id": 2, "t": at(9_000), "idle": at(1_000) });
        db.insert(doc! { "_id": 3, "t": at(2_000), "idle": at(9_000) });
    }) {
        db.set_clock(1_999);
        assert_eq!(db.ids(), [1, 2, 3]);
        db.set_clock(2_000);
        assert_eq!(db.ids(), NONE);
    }
}

#[test]
fn dates_at_the_ends_of_time_do_not_wrap_around() {
    for db in TestStore::in_each_place(|db| {
        db.index("t", doc! { "expireAfterSeconds": i32::MAX });
        db.insert(doc! { "_id": 1, "t": DateTime::MIN });
        db.insert(doc! { "_id": 2, "t": DateTime::MAX });
    }) {
        db.sweep();
        assert_eq!(db.ids(), [2]);
    }
}

#[test]
fn an_index_that_takes_the_number_of_one_that_was_undone_has_dates_of_its_own() {
    let db = TestStore::default();
    db.insert(doc! { "_id": 1, "early": at(10), "t": at(900) });
    db.database().collection::<bson::Document>("source").set_expire_into(Some("c")).unwrap();
    // The first is planned, and looked at when the second is. A queue refuses that one.
    let ttl = doc! { "key": { "early": 1 }, "name": "early", "expireAfterSeconds": 0, "background": true };
    let indexes = [ttl, doc! { "key": { "n": 1 }, "name": "n", "unique": true }];
    assert!(
        db.database()
            .run_command(doc! { "createIndexes": "c", "indexes": indexes.to_vec() })
            .is_err()
    );

    let ttl = doc! { "key": { "t": 1 }, "name": "t", "expireAfterSeconds": 0, "background": true };
    db.set_clock(10);
    db.run(doc! { "createIndexes": "c", "indexes": [ttl] });
    db.sweep();
    assert_eq!(db.ids(), [1]);
}
