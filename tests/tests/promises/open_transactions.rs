//! A transaction that holds no lock: it is serializable, Exact holds in it, and it holds up nobody.

use bson::{Document, doc};
use ebbdb::{
    Code, Collection, Error, FindOneAndUpdateOptions, FindOptions, OpenTransaction, Scope,
};
use ebbdb_tests::{TestStore, at};

fn begin(db: &TestStore) -> OpenTransaction {
    db.store().begin_transaction().unwrap()
}

fn ids(collection: &Collection<Document, impl Scope>, filter: Document) -> Vec<i32> {
    let by_id = FindOptions::default().sort(doc! { "_id": 1 });
    let found = collection.find_with(filter, by_id).unwrap();
    found.map(|document| document.unwrap().get_i32("_id").unwrap()).collect()
}

/// Whether a transaction that has done `read` can still commit a write after `other`.
fn commits_despite(
    read: impl Fn(&Collection<Document, &OpenTransaction>),
    other: impl Fn(&TestStore),
) -> bool {
    let db = TestStore::default();
    (1..=3).for_each(|id| db.insert(doc! { "_id": id, "n": id, "state": "ready" }));
    let tx = begin(&db);
    read(&tx.collection(&db.collection()));
    tx.collection(&db.database().collection::<Document>("log")).insert_one(doc! {}).unwrap();
    other(&db);
    let outcome = tx.commit().map_err(|error| assert_eq!(error.code(), Code::WRITE_CONFLICT));
    assert_eq!(
        db.count(doc! {}) > 0 && outcome.is_ok(),
        db.first_batch(doc! { "find": "log" }).len() == 1
    );
    outcome.is_ok()
}

#[test]
fn writes_are_seen_inside_through_every_index_and_outside_at_the_commit() {
    let fill = |db: &TestStore| {
        db.index("n", doc! {});
        (1..=3).for_each(|id| db.insert(doc! { "_id": id, "n": 1 }));
    };
    for db in TestStore::in_each_place(fill) {
        let tx = begin(&db);
        let inside = tx.collection(&db.collection());
        inside.insert_one(doc! { "_id": 4, "n": 1 }).unwrap();
        inside.delete_one(doc! { "_id": 1 }).unwrap();
        inside.update_one(doc! { "_id": 2 }, doc! { "$inc": { "n": 1 } }).unwrap();
        db.flush();

        assert_eq!(
            (ids(&inside, doc! { "n": 1 }), ids(&inside, doc! {})),
            (vec![3, 4], vec![2, 3, 4])
        );
        assert_eq!(inside.count_documents(doc! {}).unwrap(), 3);
        // The scans inside must not have taught the index that the shadowed versions are gone.
        assert_eq!(db.ids_where(doc! { "n": 1 }), [1, 2, 3]);
        tx.commit().unwrap();
        for db in db.recoveries_at(0) {
            assert_eq!((db.ids(), db.ids_where(doc! { "n": 2 })), (vec![2, 3, 4], vec![2]));
        }
    }
}

#[test]
fn only_a_change_to_what_was_read_is_a_conflict() {
    let find = |inside: &Collection<Document, &OpenTransaction>| {
        assert_eq!(ids(inside, doc! { "n": { "$gte": 3 } }), [3]);
    };
    assert!(commits_despite(find, |db| db.insert(doc! { "_id": 9, "n": 2 })));
    assert!(commits_despite(find, |db| assert!(db.delete(1))));
    assert!(commits_despite(find, TestStore::compact));
    assert!(!commits_despite(find, |db| db.insert(doc! { "_id": 9, "n": 9 })));
    assert!(!commits_despite(find, |db| assert!(db.update(1, doc! { "$set": { "n": 7 } }))));
    assert!(!commits_despite(find, |db| assert!(db.update(3, doc! { "$set": { "n": 0 } }))));
    assert!(!commits_despite(find, |db| assert!(db.delete(3))));
    assert!(!commits_despite(find, |db| db.collection().drop().unwrap()));

    let miss = |inside: &Collection<Document, &OpenTransaction>| {
        assert_eq!(inside.get(9).unwrap(), None);
    };
    assert!(commits_despite(miss, |db| db.insert(doc! { "_id": 8 })));
    assert!(!commits_despite(miss, |db| db.insert(doc! { "_id": 9 })));

    let count = |inside: &Collection<Document, &OpenTransaction>| {
        assert_eq!(inside.count_documents(doc! {}).unwrap(), 3);
    };
    assert!(!commits_despite(count, |db| db.insert(doc! { "_id": 8 })));
}

#[test]
fn taking_the_first_job_conflicts_only_with_a_job_before_it() {
    let take = |inside: &Collection<Document, &OpenTransaction>| {
        let first = FindOneAndUpdateOptions::default().sort(doc! { "n": 1 });
        let (ready, run) = (doc! { "state": "ready" }, doc! { "$set": { "state": "running" } });
        inside.find_one_and_update_with(ready, run, first).unwrap().unwrap();
    };
    assert!(commits_despite(take, |db| db.insert(doc! { "_id": 9, "n": 9, "state": "ready" })));
    assert!(!commits_despite(take, |db| db.insert(doc! { "_id": 9, "n": 0, "state": "ready" })));
    assert!(!commits_despite(take, |db| assert!(db.delete(1))));
}

#[test]
fn of_two_that_each_rely_on_the_other_not_writing_one_fails() {
    let db = TestStore::default();
    (1..=2).for_each(|id| db.insert(doc! { "_id": id, "onCall": true }));
    let [first, second] = [1, 2].map(|id| {
        let tx = begin(&db);
        let inside = tx.collection(&db.collection());
        assert_eq!(inside.count_documents(doc! { "onCall": true }).unwrap(), 2);
        inside.update_one(doc! { "_id": id }, doc! { "$set": { "onCall": false } }).unwrap();
        tx
    });
    first.commit().unwrap();
    assert_eq!(second.commit().unwrap_err().code(), Code::WRITE_CONFLICT);
    assert_eq!(db.ids_where(doc! { "onCall": true }), [2]);
}

#[test]
fn a_unique_key_is_checked_against_the_store_against_its_own_writes_and_at_the_commit() {
    let db = TestStore::default();
    db.index("name", doc! { "unique": true });
    db.insert(doc! { "_id": 1, "name": "a" });
    let tx = begin(&db);
    let inside = tx.collection(&db.collection());
    let insert = |id, name| inside.insert_one(doc! { "_id": id, "name": name });
    assert!(matches!(insert(2, "a"), Err(Error::DuplicateKey(_))));
    inside.update_one(doc! { "_id": 1 }, doc! { "$set": { "name": "b" } }).unwrap();
    insert(2, "a").unwrap();
    assert!(inside.insert_many([doc! { "_id": 3, "name": "c" }, doc! { "name": "b" }]).is_err());
    assert_eq!(ids(&inside, doc! {}), [1, 2]);
    insert(3, "c").unwrap();

    db.insert(doc! { "_id": 4, "name": "c" });
    assert_eq!(tx.commit().unwrap_err().code(), Code::WRITE_CONFLICT);
    assert_eq!(db.ids(), [1, 4]);
}

#[test]
fn a_document_that_expires_is_neither_shown_nor_extended() {
    for (commit_at, is_extended) in [(99, true), (100, false)] {
        let db = TestStore::default();
        db.expire_at_t();
        db.insert(doc! { "_id": 1, "t": at(100), "user": "a" });
        // A search passes this one, and does not depend on it.
        db.insert(doc! { "_id": 0, "t": at(50), "user": "b" });
        let tx = begin(&db);
        let inside = tx.collection(&db.collection());
        inside.update_one(doc! { "user": "a" }, doc! { "$set": { "t": at(900) } }).unwrap();
        db.set_clock(commit_at);
        assert_eq!(
            inside.get(0).map_err(|error| error.code()).is_ok_and(|it| it.is_none()),
            is_extended
        );
        assert_eq!(tx.commit().is_ok(), is_extended);
        db.set_clock(200);
        assert_eq!(db.get(1).is_some(), is_extended);
    }
}

#[test]
fn one_that_idles_holds_up_no_erasure_and_leaves_nothing_in_the_files() {
    let db = TestStore::default();
    db.expire_at_t();
    (1..=200).for_each(|id| db.insert(doc! { "_id": id, "t": at(10), "secret": "alpha-secret" }));
    db.flush();
    let tx = begin(&db);
    let inside = tx.collection(&db.collection());
    inside.insert_one(doc! { "secret": "private-secret" }).unwrap();
    let mut cursor = inside.aggregate([doc! { "$set": { "seen": true } }]).unwrap();
    cursor.next().unwrap().unwrap();
    assert!(!db.disk.files_holding("alpha-secret").is_empty());

    for now in [10, 60_000] {
        db.set_clock(now);
        db.sweep();
    }
    assert!(
        db.disk.files_holding("alpha-secret").is_empty()
            && db.disk.files_holding("private-secret").is_empty()
    );
    assert_eq!(cursor.next().unwrap().unwrap_err().code(), Code::WRITE_CONFLICT);
}

#[test]
fn a_loop_that_moves_each_document_along_its_index_meets_each_once() {
    let db = TestStore::default();
    db.index("n", doc! {});
    (0..100).for_each(|id| db.insert(doc! { "_id": id, "n": id }));
    let tx = begin(&db);
    let inside = tx.collection(&db.collection());
    for document in inside.find(doc! { "n": { "$gte": 0 } }).unwrap() {
        let own = doc! { "_id": document.unwrap().get("_id") };
        inside.update_one(own, doc! { "$inc": { "n": 1000 } }).unwrap();
    }
    tx.commit().unwrap();
    assert_eq!(db.count(doc! { "n": { "$gte": 1000, "$lt": 2000 } }), 100);
}

#[test]
fn the_helper_runs_the_body_again_after_a_conflict_and_after_nothing_else() {
    let db = TestStore::default();
    db.insert(doc! { "_id": 1, "n": 0 });
    let (mut runs, add) = (0, doc! { "$inc": { "n": 1 } });
    let outcome: Result<_, Box<dyn std::error::Error>> = db.store().retry_transaction(|tx| {
        let inside = tx.collection(&db.collection());
        inside.update_one(doc! { "_id": 1 }, add.clone())?;
        runs += 1;
        assert!(runs > 2 || db.update(1, add.clone()));
        // The first conflict is met by a call, and the second by the commit.
        Ok(if runs == 1 { inside.get(1)? } else { None })
    });
    assert_eq!((outcome.unwrap(), runs, db.get(1)), (None, 3, Some(doc! { "_id": 1, "n": 3 })));

    let outcome = db.store().retry_transaction(|tx| {
        runs += 1;
        tx.collection(&db.collection()).insert_one(doc! { "_id": 1 })
    });
    assert_eq!((outcome.unwrap_err().code(), runs), (Code::DUPLICATE_KEY, 4));
}

#[test]
fn more_changes_than_are_kept_fail_only_those_who_read_that_collection() {
    let db = TestStore::default();
    let bulk = db.database().collection::<Document>("bulk");
    bulk.insert_one(doc! {}).unwrap();
    db.insert(doc! { "_id": 1 });
    let [reader, bystander] = [&bulk, &db.collection()].map(|collection| {
        let tx = begin(&db);
        tx.collection(collection).insert_one(doc! { "_id": 2 }).unwrap();
        tx
    });
    bulk.insert_many((0..5).map(|_| doc! { "text": "x".repeat(15 << 20) })).unwrap();
    assert_eq!(reader.commit().unwrap_err().code(), Code::WRITE_CONFLICT);
    bystander.commit().unwrap();
}

#[test]
fn a_document_that_a_wrong_clock_has_expired_for_good_is_a_conflict() {
    let db = TestStore::default();
    db.expire_at_t();
    db.insert(doc! { "_id": "lease", "t": at(100) });
    let tx = begin(&db);
    let inside = tx.collection(&db.collection());
    inside.get("lease").unwrap().unwrap();
    inside.insert_one(doc! { "_id": 1 }).unwrap();
    for now in [100, 0] {
        db.set_clock(now);
        db.expire();
    }
    assert_eq!(tx.commit().unwrap_err().code(), Code::WRITE_CONFLICT);
}

#[test]
fn reads_that_take_too_much_memory_count_as_the_whole_collection() {
    for (searches, commits) in [(3, true), (5, false)] {
        let read = |inside: &Collection<Document, &OpenTransaction>| {
            let filter = doc! { "state": "x".repeat(1 << 20) };
            (0..searches).for_each(|_| assert!(ids(inside, filter.clone()).is_empty()));
        };
        assert_eq!(commits_despite(read, |db| db.insert(doc! { "_id": 9 })), commits);
    }
}

#[test]
fn a_search_for_a_value_conflicts_with_whatever_it_would_match() {
    let cases = [
        (doc! { "k": 5 }, doc! { "k": 5.0 }, true),
        (doc! { "k": 5 }, doc! { "k": [4, 5_i64] }, true),
        (doc! { "k": [4, 5] }, doc! { "k": [4, 5] }, true),
        (doc! { "k": [4, 5] }, doc! { "k": [[4, 5], 6] }, true),
        (doc! { "k": { "a": 1 } }, doc! { "k": { "a": 1.0 } }, true),
        (doc! { "n": null }, doc! {}, true),
        (doc! { "k.a": 5 }, doc! { "k": [{ "a": 5 }] }, true),
        (doc! { "k": 5, "state": "new" }, doc! { "state": "new", "k": 5 }, true),
        (doc! { "k": 5, "state": "new" }, doc! { "state": "old", "k": 5 }, false),
        (doc! { "k": 5 }, doc! { "k": 6 }, false),
    ];
    for (filter, other, conflicts) in cases {
        let read = |inside: &Collection<Document, &OpenTransaction>| {
            assert!(ids(inside, filter.clone()).is_empty());
        };
        assert_eq!(commits_despite(read, |db| db.insert(other.clone())), !conflicts, "{filter}");
    }
}

#[test]
fn thousands_of_searches_for_a_value_are_checked_against_thousands_of_writes() {
    let read = |inside: &Collection<Document, &OpenTransaction>| {
        (0..6000).for_each(|k| assert!(ids(inside, doc! { "tenant": 1, "k": k }).is_empty()));
    };
    let others = || (10..6000).map(|id| doc! { "_id": id, "tenant": 1, "k": -id });
    assert!(commits_despite(read, |db| drop(db.collection().insert_many(others()).unwrap())));
}
