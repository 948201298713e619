//! Creating and changing indexes through the typed API.

use crate::fixture::{Fixture, START, assert_refused, code};
use ebbdb::bson::doc;
use ebbdb::{Code, Index};
use std::time::Duration;

fn ttl(seconds: u64) -> Index {
    Index::new(doc! { "seen": 1 }).expire_after(Duration::from_secs(seconds))
}

#[test]
fn indexes_get_mongodbs_names_and_specifications() {
    let f = Fixture::new();
    let compound = Index::new(doc! { "user": 1.0, "at.day": -1 }).unique(true).sparse(true);
    let partial = ttl(60).name("idle").hidden(true).partial_filter(doc! { "guest": true });
    let names = f.items.create_indexes([compound, partial.background(true)]).unwrap();
    assert_eq!(names, ["user_1_at.day_-1", "idle"]);
    assert_eq!(
        f.items.list_indexes().unwrap()[2],
        doc! {
            "v": 2, "key": { "seen": 1 }, "name": "idle", "background": true, "hidden": true,
            "partialFilterExpression": { "guest": true }, "expireAfterSeconds": 60,
        }
    );
    f.items.drop_index("idle").unwrap();
    assert_eq!(f.items.list_index_names().unwrap(), ["_id_", "user_1_at.day_-1"]);
    f.items.drop_indexes().unwrap();
    assert_eq!(f.items.list_index_names().unwrap(), ["_id_"]);
}

#[test]
fn another_ttl_is_refused_with_the_command_that_changes_it() {
    let f = Fixture::new();
    f.items.create_index(ttl(600)).unwrap();
    f.items.create_index(ttl(600)).unwrap();
    assert_refused(
        f.items.create_index(ttl(60)),
        Code::INDEX_OPTIONS_CONFLICT,
        r#"db.runCommand({collMod: "items", index: {name: "seen_1", expireAfterSeconds: 60}})"#,
    );

    f.items.insert_one(doc! { "seen": START }).unwrap();
    f.advance_ms(60_000);
    f.items.set_expire_after("seen_1", Duration::from_secs(60)).unwrap();
    assert_eq!(f.all(), []);
    f.items.create_index(ttl(60)).unwrap();
}

#[test]
fn a_ttl_can_be_changed_although_the_field_has_gained_another_index() {
    let f = Fixture::new();
    f.items.create_indexes([ttl(600), Index::new(doc! { "seen": -1 })]).unwrap();
    f.items.set_expire_after("seen_1", Duration::ZERO).unwrap();
    assert_eq!(code(f.items.set_expire_after("seen_-1", Duration::ZERO)), Code(85));
}

#[test]
fn a_ttl_that_cannot_be_kept_exactly_is_refused() {
    let f = Fixture::new();
    for lifetime in [Duration::from_millis(1500), Duration::from_secs(1 << 31), Duration::MAX] {
        let index = ttl(0).expire_after(lifetime);
        assert_refused(f.items.create_index(index), Code::CANNOT_CREATE_INDEX, "whole seconds");
    }
}

#[test]
fn one_refused_index_leaves_none_of_its_list() {
    let f = Fixture::new();
    f.fill(2, |_| doc! { "seen": START, "user": "same" });
    let unique = Index::new(doc! { "user": 1 }).unique(true);
    assert_eq!(code(f.items.create_indexes([ttl(0), unique])), Code::DUPLICATE_KEY);
    assert_eq!(code(f.items.create_indexes([ttl(0), ttl(1)])), Code::INDEX_OPTIONS_CONFLICT);
    assert_eq!(f.items.list_index_names().unwrap(), ["_id_"]);
    assert_eq!(f.all().len(), 2);
}

#[test]
fn other_kinds_of_index_are_refused_by_name_if_they_are_unique() {
    let f = Fixture::new();
    for (key, name) in [(doc! { "a": "text" }, "text"), (doc! { "a": "2d" }, "2d")] {
        assert_refused(
            f.items.create_index(Index::new(key).unique(true)),
            Code::NOT_IMPLEMENTED,
            name,
        );
    }
}
