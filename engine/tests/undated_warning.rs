//! The warning for a write that will never expire. This has a binary of its own, because both
//! `tracing` and the warning remember things for the whole process.

#![allow(clippy::unwrap_used, reason = "the helpers of tests may panic too")]

use ebbdb::bson::{Bson, DateTime, Document, doc};
use ebbdb::{Durability, Index, Options, Store};
use parking_lot::Mutex;
use std::fmt::Debug;
use std::time::Duration;
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

static LINES: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Warnings;

impl Subscriber for Warnings {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        *metadata.level() == Level::WARN
    }

    fn event(&self, event: &Event<'_>) {
        let mut line = String::new();
        event
            .record(&mut |field: &Field, value: &dyn Debug| line += &format!(" {field}={value:?}"));
        LINES.lock().push(line);
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        unreachable!("the store opens no spans")
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

/// Since the last call there must have been one warning for each of these, about the field `at`.
#[track_caller]
fn assert_warned(kinds: &[(&str, &str)]) {
    let lines = std::mem::take(&mut *LINES.lock());
    assert_eq!(lines.len(), kinds.len(), "{lines:#?}");
    for (line, (name, holds)) in lines.iter().zip(kinds) {
        let line = line.replace(r#" index="at_1""#, "");
        let fields = format!(r#"collection="app.{name}" field="at" holds="{holds}""#);
        assert!(line.contains("will never expire") && line.ends_with(&fields), "{line}");
        assert!(!line.contains("secret"), "{line}");
    }
}

#[test]
fn each_kind_of_write_that_will_never_expire_is_logged_once_without_its_contents() {
    let dir = tempfile::tempdir().unwrap();
    let store =
        Store::open_with(&dir, Options::default().durability(Durability::Buffered)).unwrap();
    let db = store.database("app");
    let ttl = |path: &str| Index::new(doc! { path: 1 }).expire_after(Duration::from_secs(3600));
    let [a, b, c, d] = ["a", "b", "c", "d"].map(|name| db.collection::<Document>(name));
    [&a, &b, &c].iter().for_each(|each| drop(each.create_index(ttl("at")).unwrap()));
    d.create_indexes([ttl("at").partial_filter(doc! { "guest": true }), ttl("made")]).unwrap();
    a.insert_one(doc! { "at": "before anyone listens" }).unwrap();
    tracing::subscriber::set_global_default(Warnings).unwrap();

    let now = DateTime::now();
    a.insert_many([doc! {}, doc! { "at": now }, doc! { "at": Bson::Null }]).unwrap();
    a.insert_one(doc! { "at": ["secret", now] }).unwrap();
    d.insert_many([doc! { "at": 1 }, doc! { "at": 1, "guest": true, "made": now }]).unwrap();
    assert_warned(&[]);

    for _ in 0..2 {
        a.insert_one(doc! { "at": "secret" }).unwrap();
        a.insert_many([doc! { "at": 1 }, doc! { "at": 1.5 }, doc! { "at": 1_i64 }]).unwrap();
    }
    assert_warned(&[("a", "a string"), ("a", "a number")]);

    db.run_command(doc! { "insert": "b", "documents": [{ "_id": "secret", "at": "secret" }] })
        .unwrap();
    b.update_many(doc! {}, doc! { "$set": { "at": 7 } }).unwrap();
    let upsert =
        doc! { "findAndModify": "c", "update": { "$set": { "at": "secret" } }, "upsert": true };
    db.run_command(upsert).unwrap();
    store
        .transaction(|tx| tx.collection(&c).replace_one(doc! {}, doc! { "at": ["secret"] }))
        .unwrap();
    assert_warned(&[
        ("b", "a string"),
        ("b", "a number"),
        ("c", "a string"),
        ("c", "an array without a date"),
    ]);

    // A TTL that comes after the documents.
    let holding = |name: &str, at: Bson| {
        let collection = db.collection::<Document>(name);
        let sound = [doc! {}, doc! { "at": now }, doc! { "at": ["secret", now] }];
        collection.insert_many(sound.into_iter().chain([doc! { "at": at }])).unwrap();
        collection
    };
    let descending = || Index::new(doc! { "at": -1 }).name("at_1");
    holding("sound", Bson::Null).create_index(ttl("at")).unwrap();
    let (strings, numbers) = (holding("e", "secret".into()), holding("f", 7.into()));
    numbers.create_index(descending()).unwrap();
    assert_warned(&[]);
    for hours in [1, 2] {
        strings.create_index(ttl("at")).unwrap();
        numbers.set_expire_after("at_1", Duration::from_secs(3600 * hours)).unwrap();
    }
    assert_warned(&[("e", "a string"), ("f", "a number")]);
}
