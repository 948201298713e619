//! Collations through the typed methods, in plans, and in stores that are opened again.

use crate::fixture::{Fixture, START, assert_refused, at_ms, code, ids, open};
use ebbdb::bson::{Bson, Document, doc};
use ebbdb::simulation;
use ebbdb::{
    AggregateOptions, Code, Collection, DeleteOptions, DistinctOptions, FindOptions, Index,
    ManualClock, Options, Store, UpdateOptions,
};
use std::sync::Arc;
use tempfile::TempDir;

fn any_case() -> Document {
    doc! { "locale": "en", "strength": 2 }
}

fn simple() -> Document {
    doc! { "locale": "simple" }
}

fn collated() -> Fixture {
    let f = Fixture::new();
    f.db.create_collection_with("items", doc! { "collation": any_case() }).unwrap();
    f
}

/// How many documents a find examines, and whether it has to sort them.
fn work(items: &Collection<Document>, filter: Document, options: FindOptions) -> (i32, bool) {
    let explained = items.explain(filter, options).unwrap();
    let examined = explained.get_document("executionStats").unwrap().get_i32("totalDocsExamined");
    (examined.unwrap(), explained.to_string().contains("\"SORT\""))
}

#[test]
fn every_method_takes_a_collation_and_inherits_that_of_its_collection() {
    let f = collated();
    f.items
        .insert_many([doc! { "_id": "Ada", "v": "x" }, doc! { "_id": "bob", "v": "X" }])
        .unwrap();
    for _in_memory_and_flushed in 0..2 {
        assert_eq!(f.items.get("ADA").unwrap(), Some(doc! { "_id": "Ada", "v": "x" }));
        assert_eq!(f.items.get("adá").unwrap(), None);
        assert!(f.items.find_one(doc! { "_id": "BOB" }).unwrap().is_some());
        let binary = FindOptions::default().collation(simple());
        assert_eq!(f.items.find_one_with(doc! { "_id": "BOB" }, binary).unwrap(), None);
        assert_refused(f.items.insert_one(doc! { "_id": "ada" }), Code::DUPLICATE_KEY, "_id_ ");
        assert_eq!(f.items.distinct("v", doc! {}).unwrap(), [Bson::from("x")]);
        let binary = DistinctOptions::default().collation(simple());
        assert_eq!(f.items.distinct_with("v", doc! {}, binary).unwrap().len(), 2);
        let groups = |options| f.items.aggregate_with([doc! { "$sortByCount": "$v" }], options);
        assert_eq!(groups(AggregateOptions::default()).unwrap().count(), 1);
        assert_eq!(groups(AggregateOptions::default().collation(simple())).unwrap().count(), 2);
        f.store.flush().unwrap();
    }
    let upsert = UpdateOptions::default().upsert(true);
    let updated =
        f.items.update_one_with(doc! { "_id": "ADA" }, doc! { "$max": { "v": "Y" } }, upsert);
    assert_eq!(updated.unwrap().modified_count, 1);
    let binary = DeleteOptions::default().collation(simple());
    assert_eq!(f.items.delete_many_with(doc! { "v": "y" }, binary).unwrap().deleted_count, 0);
    assert_eq!(f.items.delete_many(doc! { "v": "y" }).unwrap().deleted_count, 1);
    assert_eq!(f.items.list_index_names().unwrap(), ["_id_"]);
    assert_eq!(
        f.db.run_command(doc! { "collStats": "items" }).unwrap().get_i32("nindexes").unwrap(),
        1
    );
}

#[test]
fn what_icu4x_lacks_is_refused_by_name() {
    let f = Fixture::new();
    for (collation, name) in [
        (doc! { "locale": "en", "backwards": true }, "backwards"),
        (doc! { "locale": "fr_CA", "backwards": false }, "backwards"),
        (doc! { "locale": "de@collation=search" }, "search"),
    ] {
        let found = f.items.find_one_with(doc! {}, FindOptions::default().collation(collation));
        assert_refused(found, Code::NOT_IMPLEMENTED, name);
    }
}

#[test]
fn an_index_serves_strings_under_its_own_collation_and_other_types_under_any() {
    let f = Fixture::new();
    f.fill(100, |id| doc! { "_id": id, "name": format!("User{id}"), "at": at_ms(id.into()) });
    let by_name = Index::new(doc! { "name": 1 }).collation(any_case());
    f.items.create_indexes([by_name, Index::new(doc! { "at": 1 })]).unwrap();
    let own = || FindOptions::default().collation(any_case());
    assert_eq!(work(&f.items, doc! { "name": "USER7" }, own()), (1, false));
    assert_eq!(work(&f.items, doc! { "$expr": { "$eq": ["$name", "USER7"] } }, own()), (1, false));
    assert_eq!(work(&f.items, doc! { "name": "User7" }, FindOptions::default()), (100, false));
    assert_eq!(work(&f.items, doc! { "name": 7 }, FindOptions::default()), (0, false));
    let first = |options: FindOptions, path: &str| options.sort(doc! { path: 1 }).limit(1);
    assert_eq!(work(&f.items, doc! {}, first(own(), "name")), (1, false));
    assert_eq!(work(&f.items, doc! {}, first(FindOptions::default(), "name")), (100, true));
    assert_eq!(work(&f.items, doc! {}, first(own(), "at")), (100, true));
    assert_eq!(work(&f.items, doc! { "at": { "$gt": START } }, first(own(), "at")), (1, false));
}

#[test]
fn an_id_is_found_without_a_scan() {
    let f = collated();
    f.fill(100, |id| doc! { "_id": format!("Key{id}") });
    assert_eq!(work(&f.items, doc! { "_id": "KEY7" }, FindOptions::default()), (1, false));
    let first = FindOptions::default().sort(doc! { "_id": -1 }).limit(1);
    assert_eq!(work(&f.items, doc! {}, first), (1, false));
}

#[test]
fn a_join_without_an_index_finds_every_spelling() {
    let f = collated();
    f.fill(200, |id| doc! { "_id": id, "own": format!("Key{id}"), "other": format!("KEY{id}") });
    let by_fields = doc! { "localField": "own", "foreignField": "other" };
    let by_variable = doc! {
        "let": { "own": "$own" },
        "pipeline": [{ "$match": { "$expr": { "$eq": ["$other", "$$own"] } } }],
    };
    for mut join in [by_fields, by_variable] {
        join.extend(doc! { "from": "items", "as": "found" });
        let joined = f.items.aggregate([doc! { "$lookup": join }, doc! { "$unwind": "$found" }]);
        assert_eq!(joined.unwrap().count(), 200);
    }
}

#[test]
fn a_transaction_conflicts_with_another_spelling_of_an_id_that_it_has_missed() {
    let f = collated();
    let transaction = f.store.begin_transaction().unwrap();
    let items = transaction.collection(&f.items);
    assert_eq!(items.get("ada").unwrap(), None);
    items.insert_one(doc! { "_id": "nobody is ada" }).unwrap();
    f.items.insert_one(doc! { "_id": "ADA" }).unwrap();
    drop(items);
    assert_eq!(code(transaction.commit()), Code::WRITE_CONFLICT);
}

#[test]
fn a_collection_with_a_collation_can_receive_what_expires() {
    let f = Fixture::expiring();
    f.db.create_collection_with("ended", doc! { "collation": any_case() }).unwrap();
    f.db.modify_collection("items", doc! { "expireInto": "ended" }).unwrap();
    f.fill(2, |id| doc! { "_id": id, "until": at_ms(1) });
    f.advance_ms(1);
    f.store.expire().unwrap();
    assert_eq!(f.db.collection::<Document>("ended").count_documents(doc! {}).unwrap(), 2);
}

/// A closed store with a Swedish collection, in which ä and ö come after z.
fn swedish(extra: &[&str]) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    let store = open(&dir, ManualClock::new(START));
    let collation = doc! { "locale": "sv", "strength": 1 };
    store.database("app").create_collection_with("items", doc! { "collation": collation }).unwrap();
    let all = (0..).zip(["b", "z", "ä", "ö"].iter().chain(extra));
    items_of(&store).create_index(Index::new(doc! { "v": 1 }).unique(true)).unwrap();
    items_of(&store).insert_many(all.map(|(id, v)| doc! { "_id": id, "v": v })).unwrap();
    store.flush().unwrap();
    store.close().unwrap();
    dir
}

fn items_of(store: &Store) -> Collection<Document> {
    store.database("app").collection("items")
}

fn in_order(store: &Store) -> Vec<i32> {
    ids(items_of(store).find_with(doc! {}, FindOptions::default().sort(doc! { "v": 1 })).unwrap())
}

/// Makes the collation German and its version another, as if a release had changed the order.
fn change_the_order(dir: &TempDir) {
    let path = dir.path().join("manifest");
    let mut bytes = std::fs::read(&path).unwrap();
    for (old, new) in [(&b"\x03\0\0\0sv\0"[..], &b"\x03\0\0\0de\0"[..]), (b"icu4x-2", b"icu4x-1")] {
        while let Some(at) = bytes.windows(old.len()).position(|window| window == old) {
            bytes[at..at + old.len()].copy_from_slice(new);
        }
    }
    let end = bytes.len() - 4;
    let sum = crc32fast::hash(&bytes[ebbdb_wal::Header::LEN..end]);
    bytes[end..].copy_from_slice(&sum.to_le_bytes());
    std::fs::write(path, bytes).unwrap();
}

fn disk(dir: &TempDir) -> Arc<ebbdb_wal::Disk> {
    Arc::new(ebbdb_wal::Disk::new(dir.path()).unwrap())
}

#[test]
fn a_collation_survives_reopening_and_a_backup() {
    let (dir, copy) = (swedish(&["a"]), tempfile::tempdir().unwrap());
    open(&dir, ManualClock::new(START)).backup(copy.path()).unwrap();
    for dir in [dir, copy] {
        assert!(simulation::verify(disk(&dir), Options::default()).unwrap().damage.is_empty());
        let store = open(&dir, ManualClock::new(START));
        assert_eq!(in_order(&store), [4, 0, 1, 2, 3]);
        assert_eq!(code(items_of(&store).insert_one(doc! { "v": "Ä" })), Code::DUPLICATE_KEY);
    }
}

#[test]
fn an_index_of_another_version_is_not_used_until_it_has_been_built_again() {
    let dir = swedish(&[]);
    change_the_order(&dir);
    assert!(simulation::verify(disk(&dir), Options::default()).unwrap().damage.is_empty());
    let read_only = Options::default().read_only(true);
    let store = simulation::open(disk(&dir), read_only, Default::default()).unwrap();
    assert_eq!(in_order(&store), [2, 0, 3, 1]);
    assert_eq!(work(&items_of(&store), doc! { "v": "A" }, FindOptions::default()), (4, false));
    drop(store);

    let store = open(&dir, ManualClock::new(START));
    assert_eq!(in_order(&store), [2, 0, 3, 1]);
    assert_eq!(work(&items_of(&store), doc! { "v": "A" }, FindOptions::default()), (1, false));
    assert_eq!(code(items_of(&store).insert_one(doc! { "v": "O" })), Code::DUPLICATE_KEY);
    assert_eq!(items_of(&store).list_index_names().unwrap(), ["_id_", "v_1"]);
}

#[test]
fn a_unique_index_that_cannot_be_built_again_refuses_writes_until_it_can() {
    let dir = swedish(&["a"]);
    change_the_order(&dir);
    let store = open(&dir, ManualClock::new(START));
    let items = items_of(&store);
    assert_eq!(items.count_documents(doc! { "v": "a" }).unwrap(), 2);
    // A change to the index does not make its trees right.
    let hide = |hidden: bool| doc! { "index": { "name": "v_1", "hidden": hidden } };
    for hidden in [true, false] {
        store.database("app").modify_collection("items", hide(hidden)).unwrap();
    }
    let refused = items.insert_one(doc! { "v": "Z" });
    assert_refused(refused, Code::INCOMPATIBLE_COLLATION_VERSION, "createIndexes");
    let again = || items.create_index(Index::new(doc! { "v": 1 }).unique(true));
    assert_eq!(code(again()), Code::DUPLICATE_KEY);
    items.delete_one(doc! { "_id": 4 }).unwrap();
    again().unwrap();
    assert_eq!(code(items.insert_one(doc! { "v": "Z" })), Code::DUPLICATE_KEY);
    items.insert_one(doc! { "v": "c" }).unwrap();
}
