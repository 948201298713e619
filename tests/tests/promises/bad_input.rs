//! Documents that are too large, too deep or malformed are refused, and nothing of the write is kept.

use crate::NONE;
use bson::{Bson, Document, RawDocumentBuf, bson, doc, rawdoc};
use ebbdb::Code;
use ebbdb_tests::TestStore;

const LIMIT_BYTES: usize = 16 << 20;

fn of_size(id: i32, bytes: usize) -> Document {
    let overhead = doc! { "_id": id, "key": "" }.to_vec().unwrap().len();
    doc! { "_id": id, "key": "x".repeat(bytes - overhead) }
}

fn of_levels(id: i32, levels: usize) -> Document {
    doc! { "_id": id, "key": (1..levels).fold(bson!(1), |inner, _| Bson::Array(vec![inner])) }
}

/// Raw, because a decoded document this deep would overflow the stack when dropped.
fn raw_of_levels(levels: usize) -> RawDocumentBuf {
    (1..levels).fold(rawdoc! {}, |inner, _| rawdoc! { "a": inner })
}

#[test]
fn a_document_at_each_limit_is_stored_indexed_and_read_back() {
    for document in [of_size(1, LIMIT_BYTES), of_levels(1, 100)] {
        let db = TestStore::default();
        db.index("key", doc! { "unique": true });
        db.insert(document.clone());
        db.flush();
        db.reopen();

        assert!(db.get(1).unwrap() == document);
        assert_eq!(db.ids(), [1]);
    }
}

#[test]
fn a_document_past_a_limit_takes_its_whole_batch_with_it() {
    for (document, cause) in
        [(of_size(2, LIMIT_BYTES + 1), "too large"), (of_levels(2, 101), "100 levels")]
    {
        let db = TestStore::default();

        let error = db.collection().insert_many([doc! { "_id": 1 }, document]).unwrap_err();

        assert!(error.to_string().contains(cause), "{error}");
        assert_eq!(db.ids_where(doc! {}), NONE);
    }
}

#[test]
fn the_id_that_a_document_is_given_counts_towards_its_size() {
    let (frame_bytes, id_bytes) = (doc! { "text": "" }.to_vec().unwrap().len(), 17);
    let without_id = |bytes: usize| doc! { "text": "x".repeat(bytes - id_bytes - frame_bytes) };
    let db = TestStore::default();

    db.collection().insert_one(without_id(LIMIT_BYTES)).unwrap();
    let error = db.collection().insert_one(without_id(LIMIT_BYTES + 1)).unwrap_err();

    assert!(error.to_string().contains("too large: 16777217 bytes"), "{error}");
}

#[test]
fn an_update_cannot_take_a_document_past_a_limit() {
    let db = TestStore::default();
    db.insert(doc! { "_id": 1, "key": "x".repeat(LIMIT_BYTES / 2) });

    for set in [doc! { "more": "x".repeat(LIMIT_BYTES / 2) }, doc! { "more.a": of_levels(0, 99) }] {
        let statement = doc! { "q": { "_id": 1 }, "u": { "$set": set } };
        let reply = db.database().run_command(doc! { "update": "c", "updates": [statement] });
        assert!(reply.unwrap().contains_key("writeErrors"));
    }
    assert_eq!(db.count(doc! { "more": { "$exists": false } }), 1);
}

#[test]
fn raw_bytes_are_checked_on_entry() {
    let mut bad_text = rawdoc! { "text": "é" }.into_bytes();
    bad_text[14] = 0xFF;
    let documents = [
        (RawDocumentBuf::from_bytes(bad_text).unwrap(), "not UTF-8"),
        (rawdoc! { "inner": { "a": 1, "a": 2 } }, "duplicate field \"a\""),
        (raw_of_levels(10_000), "100 levels"),
    ];
    let db = TestStore::default();
    for (document, cause) in documents {
        let typed = db.database().collection::<RawDocumentBuf>("c").insert_one(&document);
        assert!(typed.as_ref().is_err_and(|error| error.to_string().contains(cause)), "{typed:?}");

        let command = rawdoc! { "insert": "c", "documents": [document] };
        let answer = match db.database().run_raw_command(&command) {
            Ok(reply) => Document::try_from(reply).unwrap().get("writeErrors").unwrap().to_string(),
            Err(error) => error.to_string(),
        };
        assert!(answer.contains(cause), "{answer}");
    }
    assert_eq!(db.count(doc! {}), 0);
}

#[test]
fn long_keys_that_differ_only_at_the_end_are_told_apart() {
    let key = |end: &str| "k".repeat(100_000) + end;
    for db in TestStore::in_each_place(|db| {
        db.index("key", doc! { "unique": true });
        db.insert(doc! { "_id": 1, "key": key("a") });
        db.insert(doc! { "_id": 2, "key": key("b") });
    }) {
        assert_eq!(db.ids_where(doc! { "key": key("b") }), [2]);
        let error = db.collection().insert_one(&doc! { "key": key("a") }).unwrap_err();
        assert_eq!(error.code(), Code::DUPLICATE_KEY);
    }
}
