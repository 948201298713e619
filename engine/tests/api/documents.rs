//! What goes in comes out, whatever its Rust type, and bad documents are refused.

use crate::fixture::{Fixture, assert_refused, at_ms, code};
use ebbdb::bson::oid::ObjectId;
use ebbdb::bson::{Binary, Bson, DateTime, Document, RawDocumentBuf, Uuid, doc, rawdoc, spec};
use ebbdb::{Code, Collection, Cursor, Database};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[test]
fn a_document_is_there_until_the_millisecond_of_its_deadline() {
    let f = Fixture::expiring();
    let token = doc! { "_id": "k7", "until": at_ms(1000) };
    assert_eq!(f.items.insert_one(&token).unwrap().inserted_id, "k7".into());

    f.advance_ms(999);
    assert_eq!(f.items.get("k7").unwrap(), Some(token));
    f.advance_ms(1);
    assert_eq!(f.items.get("k7").unwrap(), None);
    assert_eq!(f.items.find_one(doc! {}).unwrap(), None);
    assert_eq!(f.items.estimated_document_count().unwrap(), 0);
    assert_eq!(f.items.distinct("_id", doc! {}).unwrap(), []);
}

#[test]
fn get_finds_every_kind_of_id() {
    let f = Fixture::new();
    let generated = f.items.insert_one(doc! {}).unwrap().inserted_id;
    assert!(f.items.get(generated.as_object_id().unwrap()).unwrap().is_some());
    for id in [7.into(), 2.5.into(), Bson::Null, Uuid::new().into(), doc! { "a": [1] }.into()] {
        f.items.insert_one(doc! { "_id": &id }).unwrap();
        assert_eq!(f.items.get(&id).unwrap(), Some(doc! { "_id": id }));
    }
    assert!(f.items.get(7_i64).unwrap().is_some());
    assert_eq!(f.items.get(doc! { "$gt": 0 }).unwrap(), None, "an id is never an operator");
}

#[test]
fn a_serde_type_is_stored_as_the_bson_serializer_writes_it() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    enum Kind {
        Unit,
        Newtype(u8),
        Tuple(i16, char),
        Struct { ratio: f32 },
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Everything {
        _id: ObjectId,
        date: DateTime,
        uuid: Uuid,
        bytes: Binary,
        raw: RawDocumentBuf,
        kinds: Vec<Kind>,
        pair: (bool, Option<u32>, Option<String>),
        map: BTreeMap<String, u64>,
        address: std::net::Ipv4Addr,
    }
    let value = Everything {
        _id: ObjectId::new(),
        date: at_ms(0),
        uuid: Uuid::new(),
        bytes: Binary { subtype: spec::BinarySubtype::Md5, bytes: vec![1, 2] },
        raw: rawdoc! { "a": [1, { "b": at_ms(1) }] },
        kinds: vec![Kind::Unit, Kind::Newtype(1), Kind::Tuple(2, 'é'), Kind::Struct { ratio: 0.5 }],
        pair: (true, Some(3), None),
        map: [("k".to_owned(), 4)].into(),
        address: [192, 0, 2, 1].into(),
    };
    let f = Fixture::new();
    let typed = f.items.clone_with_type::<Everything>();
    typed.insert_one(&value).unwrap();

    let stored = typed.clone_with_type::<RawDocumentBuf>().get(value._id).unwrap().unwrap();
    assert_eq!(stored.as_bytes(), ebbdb::bson::serialize_to_vec(&value).unwrap());
    assert_eq!(typed.get(value._id).unwrap(), Some(value));
}

#[test]
fn a_document_that_looks_like_extended_json_stays_a_document() {
    let f = Fixture::new();
    let lookalike = doc! { "_id": 1, "n": { "$numberLong": "5" } };
    f.items.insert_one(&lookalike).unwrap();
    assert_eq!(f.items.get(1).unwrap(), Some(lookalike));
}

#[test]
fn a_document_of_another_shape_is_an_error_that_the_cursor_outlives() {
    #[derive(Debug, Deserialize)]
    struct Counter {
        hits: i32,
    }
    let f = Fixture::new();
    f.items.insert_many([doc! { "_id": 1 }, doc! { "_id": 2, "hits": 5 }]).unwrap();
    let mut counters = f.items.find(doc! {}).unwrap().with_type::<Counter>();
    assert_refused(counters.next().unwrap(), Code::TYPE_MISMATCH, "Counter");
    assert_eq!(counters.next().unwrap().unwrap().hits, 5);
}

fn nested(levels: usize) -> Document {
    (1..levels)
        .fold(doc! { "at": at_ms(0) }, |inner, _| Document::from_iter([("a".into(), inner.into())]))
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Envelope {
    body: Document,
}

#[test]
fn a_hundred_levels_are_stored_and_read_back() {
    let f = Fixture::new();
    let id = f.items.insert_one(nested(100)).unwrap().inserted_id;
    assert_eq!(f.items.get(id).unwrap().unwrap().get("a"), nested(100).get("a"));
    let reply = f.db.run_command(doc! { "insert": "items", "documents": [nested(100)] });
    assert_eq!(reply.unwrap().get_i32("n").unwrap(), 1);
    assert!(f.db.run_command(doc! { "find": "items" }).is_ok());

    let envelopes = f.db.collection::<Envelope>("envelopes");
    let envelope = Envelope { body: nested(99) };
    envelopes.insert_one(&envelope).unwrap();
    assert_eq!(envelopes.find_one(doc! {}).unwrap(), Some(envelope));
    assert_eq!(code(envelopes.insert_one(Envelope { body: nested(100) })), Code::OVERFLOW);
    assert_eq!(code(f.items.insert_one(nested(101))), Code::OVERFLOW);
}

#[test]
fn any_depth_is_refused_without_overflowing_the_stack() {
    #[derive(Serialize)]
    struct Chain(Option<Box<Chain>>);

    let f = Fixture::new();
    let envelope = Envelope { body: nested(50_000) };
    assert_eq!(code(f.items.insert_one(&envelope.body)), Code::OVERFLOW);
    assert_eq!(code(f.items.replace_one(doc! {}, &envelope.body)), Code::OVERFLOW);
    assert_eq!(code(f.db.collection::<Envelope>("items").insert_one(&envelope)), Code::OVERFLOW);
    assert_eq!(code(f.items.find(envelope.body)), Code::OVERFLOW);
    assert_eq!(code(f.items.get(nested(50_000))), Code::OVERFLOW);
    assert_eq!(code(f.items.update_one(doc! {}, [nested(50_000)])), Code::OVERFLOW);
    assert_eq!(code(f.db.run_command(nested(50_000))), Code::OVERFLOW);

    let chain = (0..50_000).fold(Chain(None), |inner, _| Chain(Some(Box::new(inner))));
    assert_eq!(code(f.db.collection::<Chain>("items").insert_one(&chain)), Code::OVERFLOW);
    // Dropping it would recurse.
    std::mem::forget(chain);
    assert_eq!(f.db.list_collection_names().unwrap(), [""; 0]);
}

#[test]
fn raw_documents_are_validated() {
    let f = Fixture::new();
    let raw = f.items.clone_with_type::<RawDocumentBuf>();
    let unknown_type = RawDocumentBuf::from_bytes(vec![8, 0, 0, 0, 0x42, b'a', 0, 0]).unwrap();
    assert_eq!(code(raw.insert_one(&unknown_type)), Code::INVALID_BSON);
    assert_eq!(code(raw.replace_one(doc! {}, &unknown_type)), Code::INVALID_BSON);
    assert_eq!(code(f.db.run_raw_command(&unknown_type)), Code::INVALID_BSON);
    assert_refused(raw.insert_one(rawdoc! { "twice": 1, "twice": 2 }), Code::BAD_VALUE, "twice");
    let large = rawdoc! { "text": "x".repeat(16 << 20) };
    assert_eq!(code(raw.insert_one(large)), Code::BSON_OBJECT_TOO_LARGE);
    assert_refused(f.db.collection::<i32>("items").insert_one(5), Code::INVALID_BSON, "i32");
    assert_eq!(f.all(), []);
}

#[test]
fn a_bad_name_is_reported_by_the_first_call() {
    let f = Fixture::new();
    let long = "x".repeat(256);
    let names = [("a.b", "c"), ("", "c"), ("a/b", "c"), ("a", ""), ("a", "c$"), ("a", &long)];
    for (database, name) in names {
        let collection = f.store.database(database).collection::<Document>(name);
        assert_eq!(code(collection.get(1)), Code::INVALID_NAMESPACE);
        assert_eq!(code(collection.insert_one(doc! {})), Code::INVALID_NAMESPACE);
    }
    let system = f.db.collection::<Document>("system.views");
    assert_eq!(system.count_documents(doc! {}).unwrap(), 0);
    assert_eq!(code(system.insert_one(doc! {})), Code::INVALID_NAMESPACE);
    assert_eq!(f.store.list_database_names().unwrap(), [""; 0]);
}

#[test]
fn collections_are_created_renamed_and_dropped() {
    let f = Fixture::new();
    f.db.create_collection("empty").unwrap();
    f.db.create_capped_collection("items", 4096, Some(2)).unwrap();
    assert_eq!(code(f.db.create_collection("items")), Code::NAMESPACE_EXISTS);
    f.items.insert_many([9, 5, 1].map(|id| doc! { "_id": id })).unwrap();
    assert_eq!(f.all(), [doc! { "_id": 5 }, doc! { "_id": 1 }]);

    assert_eq!(code(f.items.rename("empty")), Code::NAMESPACE_EXISTS);
    f.items.rename("/moved").unwrap();
    assert_eq!(f.db.list_collection_names().unwrap(), ["/moved", "empty"]);
    f.db.collection::<Document>("empty").drop().unwrap();
    f.store.database("other").create_collection("kept").unwrap();
    f.db.drop().unwrap();
    assert_eq!(f.store.list_database_names().unwrap(), ["other"]);
}

/// Handles can be shared between threads, and a cursor moved to one, whatever `T` is.
const _: fn() = || {
    fn shared<T: Send + Sync + Clone>() {}
    fn movable<T: Send>() {}
    shared::<(Database, Collection<std::rc::Rc<()>>)>();
    movable::<Cursor<Document>>();
};
