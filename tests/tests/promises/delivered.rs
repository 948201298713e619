//! `expireInto`: each document that expires arrives in another collection, exactly once.

use crate::NONE;
use bson::{Bson, Document, doc};
use ebbdb::simulation::{Pause, Steps};
use ebbdb::{Code, Index, Options};
use ebbdb_tests::disk::SimDisk;
use ebbdb_tests::{TestStore, at};
use std::time::Duration;

/// Documents expire at `t`, into `queue`.
fn delivering(db: &TestStore) {
    db.expire_at_t();
    db.run(doc! { "collMod": "c", "expireInto": "queue" });
}

fn new() -> TestStore {
    let db = TestStore::default();
    delivering(&db);
    db
}

fn copies(db: &TestStore, name: &str) -> Vec<Document> {
    db.database().collection(name).find(doc! {}).unwrap().map(Result::unwrap).collect()
}

/// The `_id`s of the documents in the queue, in its order.
fn queue(db: &TestStore) -> Vec<i32> {
    let id = |copy: &Document| copy.get_document("document").unwrap().get_i32("_id").unwrap();
    copies(db, "queue").iter().map(id).collect()
}

#[test]
fn what_expires_arrives_whole_and_what_is_deleted_or_extended_does_not() {
    let fill = |db: &TestStore| {
        delivering(db);
        (1..=4)
            .for_each(|id| db.insert(doc! { "_id": id, "t": at(50 - i64::from(id)), "n": 7_i64 }));
    };
    for db in TestStore::in_each_place(fill) {
        db.delete(2);
        db.update(3, doc! { "$set": { "t": at(900) } });
        db.set_clock(100);
        db.sweep();
        db.sweep();

        assert_eq!((queue(&db), db.ids()), (vec![4, 1], vec![3]));
        let mut first = copies(&db, "queue").remove(0);
        assert!(matches!(first.remove("_id"), Some(Bson::ObjectId(_))));
        let original = doc! { "_id": 4, "t": at(46), "n": 7_i64 };
        assert_eq!(first, doc! { "deadline": at(46), "document": original });
    }
}

#[test]
fn a_key_that_is_reused_before_a_sweep_delivers_its_last_holder() {
    let db = new();
    db.index("owner", doc! { "unique": true });
    db.insert(doc! { "_id": 1, "t": at(10), "owner": "a" });
    db.insert(doc! { "_id": 2, "t": at(10), "owner": "b" });
    db.set_clock(10);
    db.insert(doc! { "_id": 1, "owner": "c" });
    db.insert(doc! { "_id": 3, "owner": "b" });

    for db in db.recoveries_at(0) {
        assert_eq!((queue(&db), db.ids()), (vec![1, 2], vec![1, 3]));
    }
}

#[test]
fn a_write_that_is_taken_back_takes_its_delivery_back() {
    let db = new();
    db.insert(doc! { "_id": 1, "t": at(10) });
    db.set_clock(10);
    assert!(db.collection().insert_many([doc! { "_id": 1 }, doc! { "_id": 1 }]).is_err());
    assert_eq!(queue(&db), NONE);
    db.sweep();
    assert_eq!(queue(&db), [1]);
}

#[test]
fn a_backlog_from_a_closed_store_arrives_in_order_and_once_whenever_it_crashes() {
    let db = new();
    let documents = (0..300).map(|id| doc! { "_id": 299 - id, "t": at(i64::from(id) + 1) });
    db.collection().insert_many(documents).unwrap();
    db.close();
    db.set_clock(1000);
    db.reopen();
    assert!((1..300).contains(&queue(&db).len()), "opening moves some, and stays quick");

    let (_, crashed) = db.interrupt(TestStore::sweep, Pause::Moved, |db| db.recoveries_at(1001));
    for db in crashed.iter().chain([&db]) {
        db.sweep();
        assert_eq!(queue(db), (0..300).rev().collect::<Vec<_>>());
    }
}

#[test]
fn no_change_to_the_collection_or_the_clock_loses_what_was_due() {
    let changes: [fn(&TestStore); 6] = [
        |db| db.set_ttl_secs(3600),
        |db| drop(db.collection().drop_indexes()),
        |db| drop(db.collection().set_expire_into(None)),
        |db| drop(db.collection().rename("renamed")),
        |db| drop(db.collection().drop()),
        |db| {
            db.set_clock(0);
            db.insert(doc! { "_id": 2 });
        },
    ];
    for change in changes {
        let db = new();
        db.insert(doc! { "_id": 1, "t": at(10) });
        db.set_clock(10);
        assert_eq!(db.get(1), None);
        change(&db);
        assert!(db.recoveries_at(0).iter().all(|db| queue(db) == [1] && db.get(1).is_none()));
    }
}

#[test]
fn what_expired_before_the_option_is_not_delivered() {
    let db = TestStore::default();
    db.expire_at_t();
    db.insert(doc! { "_id": 1, "t": at(10) });
    db.set_clock(10);
    db.collection().set_expire_into(Some("queue")).unwrap();
    db.insert(doc! { "_id": 1 });
    db.sweep();
    assert_eq!(queue(&db), NONE);
}

#[test]
fn the_copy_is_erased_by_the_queues_own_ttl() {
    let db = new();
    let an_hour = Index::new(doc! { "deadline": 1 }).expire_after(Duration::from_secs(3600));
    db.database().collection::<Document>("queue").create_index(an_hour).unwrap();
    db.insert(doc! { "_id": 1, "t": at(10), "secret": "<marker>" });
    db.flush();
    let files_with_it = |millis| {
        [millis, millis + 59_000].into_iter().for_each(|millis| {
            db.set_clock(millis);
            db.sweep();
        });
        db.disk.files_holding("<marker>").len()
    };
    assert_eq!(files_with_it(10), 1);
    assert_eq!(files_with_it(3_600_010), 0);
}

#[test]
fn a_chain_passes_a_document_on_and_a_cycle_is_refused() {
    let db = new();
    let queue = db.database().collection::<Document>("queue");
    queue
        .create_index(Index::new(doc! { "deadline": 1 }).expire_after(Duration::from_secs(1)))
        .unwrap();
    queue.set_expire_into(Some("last")).unwrap();
    let spare = db.database().collection::<Document>("spare");
    spare.set_expire_into(Some("c")).unwrap();
    for cycle in [
        db.collection().set_expire_into(Some("c")),
        queue.set_expire_into(Some("c")),
        db.database().run_command(doc! { "create": "last", "expireInto": "c" }).map(drop),
        spare.rename("last"),
    ] {
        assert!(cycle.unwrap_err().to_string().contains("back to itself"));
    }

    db.insert(doc! { "_id": 1, "t": at(10) });
    for millis in [10, 1010] {
        db.set_clock(millis);
        db.sweep();
    }
    let [last] = copies(&db, "last").try_into().unwrap();
    let inner = last.get_document("document").unwrap().get_document("document").unwrap();
    assert_eq!(*inner, doc! { "_id": 1, "t": at(10) });
}

#[test]
fn nothing_may_keep_a_copy_from_arriving() {
    let nested = |levels| (1..levels).fold(doc! {}, |inner, _| doc! { "a": inner });
    let db = TestStore::default();
    db.insert(doc! { "_id": 1, "t": at(10), "deep": nested(99) });
    delivering(&db);
    let too_deep = db.collection().insert_one(doc! { "deep": nested(99) });
    assert_eq!(too_deep.unwrap_err().code(), Code::OVERFLOW);
    db.insert(doc! { "_id": 2, "t": at(11), "deep": nested(98) });

    let unique = || Index::new(doc! { "deadline": 1 }).unique(true);
    let [receiving, other] = ["queue", "other"].map(|n| db.database().collection::<Document>(n));
    assert_eq!(receiving.create_index(unique()).unwrap_err().code(), Code::INVALID_OPTIONS);
    other.create_index(unique()).unwrap();
    assert!(
        db.collection().set_expire_into(Some("other")).is_err() && other.rename("queue").is_err()
    );

    // The one from before the option cannot be wrapped, so its `_id` arrives with the reason.
    db.set_clock(11);
    db.sweep();
    let has_error: Vec<_> = copies(&db, "queue").iter().map(|c| c.contains_key("error")).collect();
    assert_eq!((queue(&db), has_error), (vec![1, 2], vec![true, false]));
}

#[test]
fn a_full_disk_delays_deliveries_and_other_collections_still_free_it() {
    let db = new();
    let plain = db.database().collection::<Document>("plain");
    plain.create_index(Index::new(doc! { "t": 1 }).expire_after(Duration::ZERO)).unwrap();
    let big = |id| doc! { "_id": id, "t": at(10), "body": ebbdb_tests::noise(id, 2000) };
    plain.insert_many((0..200).map(big)).unwrap();
    db.collection().insert_many((0..10).map(big)).unwrap();
    // A handle keeps the closed store's files mapped.
    drop(plain);
    db.reopen();
    db.disk.set_capacity(db.disk.used_bytes());

    db.set_clock(10);
    assert!(matches!(db.store().sweep(), Err(ebbdb::Error::DiskFull { .. })));
    assert_eq!(db.ids(), NONE);
    db.sweep();
    assert_eq!(queue(&db).len(), 10);
}

#[test]
fn a_backup_keeps_what_has_yet_to_be_delivered() {
    let (db, disk) = (new(), SimDisk::new(1));
    db.insert(doc! { "_id": 1, "t": at(10) });
    db.set_clock(10);
    db.store().backup_to(disk.mount(), drop).unwrap();
    assert_eq!(queue(&TestStore::open(disk, Options::default(), 10).unwrap()), [1]);
}

#[test]
fn copies_from_two_runs_within_one_second_do_not_collide() {
    let db = new();
    for run in 0..3 {
        db.collection()
            .insert_many((0..20).map(|n| doc! { "_id": 20 * run + n, "t": at(0) }))
            .unwrap();
        db.sweep();
        db.reopen();
    }
    assert_eq!(queue(&db).len(), 60);
}

#[test]
fn a_new_ttl_leaves_its_backlog_to_bounded_commits() {
    let db = TestStore::default();
    db.collection().insert_many((0..300).map(|id| doc! { "_id": id, "t": at(0) })).unwrap();
    db.collection().set_expire_into(Some("queue")).unwrap();
    let ttl = doc! { "key": { "t": 1 }, "name": "t", "expireAfterSeconds": 0, "background": true };
    db.run(doc! { "createIndexes": "c", "indexes": [ttl, { "key": { "n": 1 }, "name": "n" }] });
    assert_eq!((queue(&db), db.ids()), (vec![], vec![]));
    db.sweep();
    assert_eq!(queue(&db).len(), 300);
}

/// Ten documents are due, and there is no room to move them.
fn stuck() -> TestStore {
    let db = new();
    let big = |id| doc! { "_id": id, "t": at(10), "body": "x".repeat(2000) };
    db.collection().insert_many((0..10).map(big).chain([doc! { "_id": 10 }])).unwrap();
    db.reopen();
    db.disk.set_capacity(db.disk.used_bytes());
    db.set_clock(10);
    assert_eq!(db.ids(), [10]);
    db
}

#[test]
fn stuck_deliveries_can_be_given_up_but_only_by_name() {
    let db = stuck();
    assert!(matches!(db.collection().drop(), Err(ebbdb::Error::DiskFull { .. })));
    assert!(db.collection().set_expire_into(None).is_err());
    db.run(doc! { "collMod": "c", "expireInto": null, "discardUndelivered": true });
    db.disk.set_capacity(usize::MAX);
    let delivered = queue(&db);
    assert!(delivered.len() < 10);
    for db in db.recoveries_at(0) {
        assert_eq!((queue(&db), db.ids()), (delivered.clone(), vec![10]));
    }
}

#[test]
fn stuck_deliveries_and_a_step_back_revive_nothing_and_leave_deletes_working() {
    let db = stuck();
    db.set_clock(0);
    db.delete(10);
    assert_eq!(db.ids(), NONE);
    db.disk.set_capacity(usize::MAX);
    db.insert(doc! { "_id": 11, "t": at(5) });
    assert_eq!((queue(&db).len(), db.ids()), (10, vec![11]));
}
