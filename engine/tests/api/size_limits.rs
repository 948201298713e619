//! Which documents a size limit evicts, and how limits are set.

use crate::fixture::{Fixture, assert_refused, at_ms, code, ids};
use ebbdb::bson::{Bson, Document, doc};
use ebbdb::{Code, Collection, Error, Index};
use std::time::Duration;

/// A document of 1,000 bytes, which expires after `millis` if they are given.
fn item(id: i32, millis: Option<i64>) -> Document {
    match millis {
        Some(millis) => doc! { "_id": id, "until": at_ms(millis), "x": "x".repeat(963) },
        None => doc! { "_id": id, "x": "x".repeat(978) },
    }
}

fn ids_in(collection: &Collection<Document>) -> Vec<i32> {
    ids(collection.find(doc! {}).unwrap())
}

fn evicted(fixture: &Fixture) -> u64 {
    fixture.store.stats().unwrap().activity.documents_evicted
}

#[test]
fn the_nearest_deadline_goes_first_and_then_the_oldest_wherever_they_lie() {
    let deadlines =
        [(9, None), (5, Some(700)), (3, None), (8, Some(500)), (1, Some(700)), (7, Some(100))];
    for flush_after in [&[][..], &[5], &[0, 1, 2, 3, 4, 5], &[2]] {
        let fixture = Fixture::expiring();
        fixture.items.set_max_bytes(6000).unwrap();
        for (at, &(id, millis)) in deadlines.iter().enumerate() {
            fixture.items.insert_one(item(id, millis)).unwrap();
            flush_after
                .iter()
                .filter(|after| **after == at)
                .for_each(|_| fixture.store.flush().unwrap());
        }
        let mut gone = Vec::new();
        for id in 100..107 {
            let before = ids_in(&fixture.items);
            fixture.items.insert_one(item(id, None)).unwrap();
            let after = ids_in(&fixture.items);
            gone.extend(before.into_iter().filter(|id| !after.contains(id)));
        }
        assert_eq!((gone, evicted(&fixture)), (vec![7, 8, 5, 1, 9, 3, 100], 7));
    }
}

#[test]
fn a_write_makes_a_document_young_and_is_not_evicted_by_its_own_commit() {
    let fixture = Fixture::expiring();
    fixture.items.set_max_bytes(3000).unwrap();
    fixture.fill(3, |id| item(id, None));
    fixture.items.update_one(doc! { "_id": 0 }, doc! { "$set": { "x": "y".repeat(978) } }).unwrap();

    fixture.items.insert_one(item(3, Some(10))).unwrap();
    assert_eq!(ids_in(&fixture.items), [0, 2, 3]);

    fixture.items.update_one(doc! { "_id": 2 }, doc! { "$set": { "more": 1 } }).unwrap();
    assert_eq!(ids_in(&fixture.items), [0, 2]);
}

#[test]
fn what_has_expired_makes_room_before_anything_live_and_is_still_delivered() {
    let fixture = Fixture::expiring();
    fixture.items.set_max_bytes(3000).unwrap();
    fixture.items.set_expire_into(Some("lapsed")).unwrap();
    fixture.items.insert_many([item(0, Some(900)), item(1, Some(10)), item(2, None)]).unwrap();
    fixture.advance_ms(10);

    fixture.items.insert_one(item(3, None)).unwrap();
    assert_eq!((ids_in(&fixture.items), evicted(&fixture)), (vec![0, 2, 3], 0));
    fixture.items.insert_one(item(4, None)).unwrap();

    fixture.advance_ms(1000);
    fixture.store.sweep().unwrap();
    let lapsed = fixture.db.collection::<Document>("lapsed");
    assert_eq!(
        (lapsed.distinct("document._id", doc! {}).unwrap(), evicted(&fixture)),
        (vec![1.into()], 1)
    );
}

#[test]
fn a_delivery_that_makes_no_room_neither_passes_a_limit_nor_costs_the_write_that_caused_it() {
    for limits_store in [true, false] {
        let fixture = Fixture::expiring();
        let lapsed = fixture.db.collection::<Document>("lapsed");
        fixture.items.set_expire_into(Some("lapsed")).unwrap();
        lapsed.insert_one(item(0, None)).unwrap();
        if limits_store {
            fixture.store.set_max_bytes(2500).unwrap();
        } else {
            fixture.items.set_max_bytes(1500).unwrap();
            lapsed.set_max_bytes(1500).unwrap();
        }
        fixture.items.insert_one(item(1, Some(10))).unwrap();
        fixture.advance_ms(10);

        fixture.items.insert_one(item(2, Some(20))).unwrap();

        let left = lapsed.find(doc! {}).unwrap().map(|it| it.unwrap().contains_key("document"));
        assert_eq!((ids_in(&fixture.items), Vec::from_iter(left)), (vec![2], vec![true]));
    }
}

#[test]
fn the_order_follows_a_change_of_lifetimes() {
    let fixture = Fixture::expiring();
    fixture.items.set_max_bytes(3100).unwrap();
    fixture.fill(4, |id| doc! { "_id": id, "until": at_ms(9000 + i64::from(id)), "seen": at_ms(-i64::from(id)), "x": "x".repeat(950) });
    fixture.store.flush().unwrap();
    fixture.items.insert_one(item(4, None)).unwrap();
    assert_eq!(ids_in(&fixture.items), [2, 3, 4]);

    fixture
        .items
        .create_index(Index::new(doc! { "seen": 1 }).expire_after(Duration::from_secs(1)))
        .unwrap();
    fixture.items.insert_one(item(5, None)).unwrap();

    assert_eq!(ids_in(&fixture.items), [2, 4, 5]);
}

#[test]
fn a_watcher_hears_of_an_eviction_as_a_delete() {
    let fixture = Fixture::expiring();
    fixture.items.set_max_bytes(1000).unwrap();
    fixture.items.insert_one(item(1, Some(500))).unwrap();
    let mut changes = fixture.items.watch().unwrap();

    fixture.items.insert_one(item(2, None)).unwrap();

    let event = changes.nth(1).unwrap().unwrap();
    assert_eq!(event.get_str("operationType").unwrap(), "delete");
    assert_eq!(
        (event.get_document("documentKey").unwrap(), event.get("expiredAt")),
        (&doc! { "_id": 1 }, None)
    );
}

#[test]
fn only_a_transaction_that_commits_evicts() {
    let fixture = Fixture::new();
    fixture.items.set_max_bytes(2000).unwrap();
    fixture.fill(2, |id| item(id, None));
    let insert = |id, outcome| {
        fixture
            .store
            .transaction(|tx| tx.collection(&fixture.items).insert_one(item(id, None)).and(outcome))
    };

    assert!(insert(2, Err(Error::Closed)).is_err());
    assert_eq!(ids_in(&fixture.items), [0, 1]);
    insert(2, Ok(())).unwrap();
    assert_eq!(ids_in(&fixture.items), [1, 2]);

    let open = fixture.store.begin_transaction().unwrap();
    open.collection(&fixture.items).insert_one(item(3, None)).unwrap();
    assert_eq!(ids_in(&fixture.items), [1, 2]);
    open.commit().unwrap();
    assert_eq!(ids_in(&fixture.items), [2, 3]);
}

#[test]
fn the_stores_limit_evicts_across_collections_but_not_from_those_that_are_spared() {
    let fixture = Fixture::expiring();
    let [others, payments, recent] =
        ["others", "payments", "recent"].map(|name| fixture.db.collection::<Document>(name));
    let users = fixture.store.database("admin").collection::<Document>("users");
    fixture.db.create_capped_collection("recent", 10_000, None).unwrap();
    payments.set_never_evict(true).unwrap();
    fixture.store.set_max_bytes(7000).unwrap();
    for collection in [&payments, &recent, &users, &others, &fixture.items, &others] {
        collection
            .insert_one(item(collection.count_documents(doc! {}).unwrap() as i32, None))
            .unwrap();
    }
    fixture.items.insert_one(item(9, Some(50))).unwrap();

    others.insert_many([2, 3, 4].map(|id| item(id, None))).unwrap();

    assert_eq!((ids_in(&fixture.items), ids_in(&others)), (vec![], vec![1, 2, 3, 4]));
    fixture.store.set_max_bytes(1).unwrap();
    assert_eq!([&others, &payments, &recent, &users].map(|it| ids_in(it).len()), [0, 1, 1, 1]);
    payments.insert_one(item(1, None)).unwrap();
}

#[test]
fn a_limit_holds_when_it_has_been_set_and_nothing_goes_once_it_is_lifted() {
    let fixture = Fixture::new();
    fixture.fill(3000, |id| item(id, None));
    fixture.store.flush().unwrap();

    fixture.db.modify_collection("items", doc! { "maxBytes": 10_000 }).unwrap();
    assert_eq!(ids_in(&fixture.items), Vec::from_iter(2990..3000));
    let stats = fixture.db.run_command(doc! { "collStats": "items" }).unwrap();
    assert_eq!(
        (stats.get_i32("size").unwrap(), stats.get_i32("maxBytes").unwrap()),
        (10_000, 10_000)
    );

    fixture.db.modify_collection("items", doc! { "maxBytes": null }).unwrap();
    fixture.fill(100, |id| item(id, None));
    fixture.store.sweep().unwrap();
    assert_eq!((ids_in(&fixture.items).len(), evicted(&fixture)), (110, 2990));
}

#[test]
fn a_document_that_cannot_fit_is_refused_and_evicts_nothing() {
    let fixture = Fixture::new();
    fixture.db.create_collection_with("items", doc! { "maxBytes": 999 }).unwrap();
    fixture.items.insert_one(doc! { "_id": 1 }).unwrap();

    assert_refused(
        fixture.items.insert_one(item(2, None)),
        Code::BSON_OBJECT_TOO_LARGE,
        "raise `maxBytes`",
    );
    assert_eq!(ids_in(&fixture.items), [1]);
}

#[test]
fn a_limit_that_makes_no_sense_is_refused() {
    let (fixture, limit) =
        (Fixture::new(), |value: Bson| doc! { "limitStore": 1, "maxBytes": value });
    let (admin, create) = (fixture.store.database("admin"), |options| {
        fixture.db.create_collection_with("c", options)
    });

    assert_eq!(code(fixture.items.set_max_bytes(0)), Code::BAD_VALUE);
    assert_eq!(code(admin.run_command(limit((-1).into()))), Code::BAD_VALUE);
    assert_eq!(code(admin.run_command(limit("1GB".into()))), Code::TYPE_MISMATCH);
    assert_refused(
        admin.run_command(doc! { "limitStore": 1000 }),
        Code::INVALID_OPTIONS,
        "needs `maxBytes`",
    );
    assert_refused(
        create(doc! { "capped": true, "size": 9, "maxBytes": 9 }),
        Code::INVALID_OPTIONS,
        "capped",
    );
    assert_refused(
        create(doc! { "neverEvict": true, "maxBytes": 9 }),
        Code::INVALID_OPTIONS,
        "both",
    );
    assert!(fixture.db.run_command(limit(9.into())).is_err());

    assert_eq!(fixture.store.stats().unwrap().max_bytes, None);
    admin.run_command(limit(1e9.into())).unwrap();
    assert_eq!(fixture.store.stats().unwrap().max_bytes, Some(1_000_000_000));
    assert_eq!(fixture.store.list_database_names().unwrap(), [""; 0]);
}
