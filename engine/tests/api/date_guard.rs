//! A serde value whose TTL field is no BSON date is refused, because it would never expire.

use crate::fixture::{Fixture, assert_refused, at_ms};
use ebbdb::bson::{Bson, DateTime, bson, doc};
use ebbdb::{Code, Index, Result, UpdateOptions};
use serde::{Deserialize, Serialize};
use std::time::{Duration, SystemTime};

#[derive(Debug, Serialize, Deserialize)]
struct Token<D> {
    until: D,
}

fn insert<D: Serialize + 'static>(f: &Fixture, until: D) -> Result<()> {
    f.items.clone_with_type::<Token<D>>().insert_one(Token { until }).map(drop)
}

#[track_caller]
fn assert_names_the_fix<T: std::fmt::Debug>(result: Result<T>) {
    assert_refused(result, Code::DOCUMENT_VALIDATION_FAILURE, "Declare it as `bson::DateTime`");
}

#[test]
fn the_usual_date_types_are_refused() {
    let f = Fixture::expiring();
    assert_names_the_fix(insert(&f, chrono::DateTime::UNIX_EPOCH));
    assert_names_the_fix(insert(&f, time::OffsetDateTime::UNIX_EPOCH));
    assert_names_the_fix(insert(&f, SystemTime::UNIX_EPOCH));
    assert_names_the_fix(insert(&f, 1_900_000_000_i64));
    assert_names_the_fix(insert(&f, (at_ms(5), "and text")));
    assert_eq!(f.all(), []);
}

#[test]
fn dates_arrays_of_dates_and_null_are_taken() {
    let f = Fixture::expiring();
    insert(&f, at_ms(5)).unwrap();
    insert(&f, DateTime::from(SystemTime::from(at_ms(5)))).unwrap();
    insert(&f, vec![at_ms(9), at_ms(5)]).unwrap();
    insert(&f, None::<DateTime>).unwrap();
    insert(&f, Vec::<DateTime>::new()).unwrap();
    assert_eq!(f.all().len(), 5);
    f.advance_ms(5);
    assert_eq!(f.all().len(), 2);
}

#[test]
fn every_way_to_write_a_value_is_guarded() {
    let f = Fixture::expiring();
    f.items.insert_one(doc! { "_id": 1 }).unwrap();
    let tokens = f.items.clone_with_type::<Token<Option<SystemTime>>>();
    let (good, bad) = (Token { until: None }, Token { until: Some(SystemTime::UNIX_EPOCH) });
    let upsert = UpdateOptions::default().upsert(true);

    assert_names_the_fix(tokens.insert_many([&good, &bad]));
    assert_names_the_fix(tokens.replace_one(doc! { "_id": 1 }, &bad));
    assert_names_the_fix(tokens.replace_one_with(doc! { "_id": 2 }, &bad, upsert));
    assert_names_the_fix(tokens.find_one_and_replace(doc! { "_id": 1 }, &bad));
    assert_names_the_fix(f.store.transaction(|tx| tx.collection(&tokens).insert_one(&bad)));
    assert_eq!(f.all(), [doc! { "_id": 1 }]);
}

#[test]
fn dotted_paths_are_followed_through_arrays() {
    let f = Fixture::new();
    for path in ["until.at", "until.1.first"] {
        f.items.create_index(Index::new(doc! { path: 1 }).expire_after(Duration::ZERO)).unwrap();
    }
    let date = Bson::from(at_ms(5));
    insert(&f, bson!([{ "at": &date, "first": "text" }, { "first": &date }])).unwrap();
    assert_names_the_fix(insert(&f, bson!({ "at": "text" })));
    assert_names_the_fix(insert(&f, bson!([{ "at": &date }, { "at": "text" }])));
    assert_names_the_fix(insert(&f, bson!([{}, { "first": "text" }])));
}

#[test]
fn only_what_a_ttl_index_covers_is_guarded() {
    let f = Fixture::new();
    f.items.create_index(Index::new(doc! { "until": 1, "user": 1 })).unwrap();
    insert(&f, "no TTL yet").unwrap();

    let ttl = Index::new(doc! { "until": 1 }).expire_after(Duration::ZERO);
    f.items.create_index(ttl.partial_filter(doc! { "until": { "$gt": "m" } })).unwrap();
    insert(&f, "a: outside the filter").unwrap();
    assert_names_the_fix(insert(&f, "z: inside the filter"));
    f.items.insert_one(doc! { "until": "z: a plain document" }).unwrap();
}
