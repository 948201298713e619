//! What the conformance cases do not show of commands: cursors, limits and whole replies.

use crate::fixture::{Fixture, START, assert_refused, at_ms, code, open};
use ebbdb::bson::{Bson, Document, Timestamp, doc, rawdoc};
use ebbdb::{Code, ManualClock};

const MAX_REPLY_BYTES: usize = 16 << 20;

/// The cursor's id, and the `_id`s in its batch.
fn batch(f: &Fixture, command: Document) -> ebbdb::Result<(i64, Vec<i32>)> {
    let reply = f.db.run_command(command)?;
    assert!(reply.to_vec().unwrap().len() <= MAX_REPLY_BYTES);
    let cursor = reply.get_document("cursor").unwrap();
    let documents = cursor.get_array("firstBatch").or(cursor.get_array("nextBatch")).unwrap();
    let id_of = |document: &Bson| document.as_document().unwrap().get_i32("_id").unwrap();
    Ok((cursor.get_i64("id").unwrap(), documents.iter().map(id_of).collect()))
}

fn open_cursor(f: &Fixture) -> ebbdb::Result<i64> {
    Ok(batch(f, doc! { "find": "items", "batchSize": 1 })?.0)
}

fn get_more(f: &Fixture, id: i64, size: i32) -> ebbdb::Result<(i64, Vec<i32>)> {
    batch(f, doc! { "getMore": id, "collection": "items", "batchSize": size })
}

#[test]
fn a_cursor_lasts_until_its_end_or_until_it_is_killed() {
    let f = Fixture::new();
    f.fill(200, |id| doc! { "_id": id });
    let (id, first) = batch(&f, doc! { "find": "items" }).unwrap();
    assert_eq!(first.len(), 101);
    assert_eq!(get_more(&f, id, 2).unwrap(), (id, vec![101, 102]));
    let elsewhere = f.db.run_command(doc! { "getMore": id, "collection": "other" });
    assert_eq!(code(elsewhere), Code::UNAUTHORIZED);
    assert_eq!(get_more(&f, id, 0).unwrap(), (0, Vec::from_iter(103..200)));
    assert_eq!(code(get_more(&f, id, 1)), Code::CURSOR_NOT_FOUND);

    let open = open_cursor(&f).unwrap();
    let reply = f.db.run_command(doc! { "killCursors": "items", "cursors": [open, id] }).unwrap();
    assert_eq!(reply.get_array("cursorsKilled").unwrap(), &[open.into()]);
    assert_eq!(reply.get_array("cursorsNotFound").unwrap(), &[id.into()]);
    assert_eq!(code(get_more(&f, open, 1)), Code::CURSOR_NOT_FOUND);
}

#[test]
fn get_more_gives_nothing_that_has_expired_since_the_last_batch() {
    let f = Fixture::expiring();
    f.fill(4, |id| doc! { "_id": id, "until": at_ms(if id == 2 { 99 } else { 10 }) });
    let stages = [doc! { "$set": { "n": "$_id" } }, doc! { "$sort": { "n": 1 } }];
    let cursors = [
        doc! { "find": "items", "batchSize": 0 },
        doc! { "find": "items", "sort": { "n": 1 }, "batchSize": 1 },
        doc! { "aggregate": "items", "pipeline": &stages[..], "cursor": { "batchSize": 1 } },
    ];
    let cursors = cursors.map(|command| batch(&f, command).unwrap().0);
    f.advance_ms(10);
    cursors.into_iter().for_each(|id| assert_eq!(get_more(&f, id, 0).unwrap(), (0, vec![2])));
}

#[test]
fn idle_cursors_are_closed() {
    let f = Fixture::new();
    f.fill(9, |id| doc! { "_id": id });
    let cursors = [(); 2].map(|()| open_cursor(&f).unwrap());
    assert_eq!(batch(&f, doc! { "find": "items" }).unwrap().0, 0, "one batch needs no cursor");

    f.advance_ms(599_999);
    get_more(&f, cursors[0], 1).unwrap();
    f.advance_ms(1);
    assert_refused(get_more(&f, cursors[1], 1), Code::CURSOR_NOT_FOUND, "10 minutes");
    assert_eq!(get_more(&f, cursors[0], 1).unwrap().1, [2]);
    f.advance_ms(600_000);
    assert_eq!(code(get_more(&f, cursors[0], 1)), Code::CURSOR_NOT_FOUND);
}

#[test]
fn an_open_cursor_does_not_keep_the_store_open() {
    let dir = tempfile::tempdir().unwrap();
    let store = open(&dir, ManualClock::new(START));
    let db = store.database("app");
    db.run_command(doc! { "insert": "items", "documents": [{}, {}] }).unwrap();
    let stages = [doc! { "$set": { "n": 1 } }];
    let aggregate =
        doc! { "aggregate": "items", "pipeline": &stages[..], "cursor": { "batchSize": 1 } };
    db.run_command(aggregate).unwrap();
    drop((db, store));
    assert_eq!(open(&dir, ManualClock::new(START)).list_database_names().unwrap(), ["app"]);
}

#[test]
fn a_batch_stays_under_16_mib() {
    let f = Fixture::new();
    f.fill(3, |id| doc! { "_id": id, "text": "x".repeat(6 << 20) });
    let (id, first) = batch(&f, doc! { "find": "items" }).unwrap();
    assert_eq!(first, [0, 1]);
    assert_eq!(get_more(&f, id, 0).unwrap(), (0, vec![2]));
    let distinct = f.db.run_command(doc! { "distinct": "items", "key": "text" });
    assert_eq!(distinct.unwrap().get_array("values").unwrap().len(), 1);
    f.items
        .update_many(doc! {}, [doc! { "$set": { "text": { "id": "$_id", "text": "$text" } } }])
        .unwrap();
    assert_refused(f.items.distinct("text", doc! {}), Code(17217), "16 MiB");
}

#[test]
fn a_duplicate_key_is_described_for_drivers() {
    let f = Fixture::new();
    let insert = doc! { "insert": "items", "documents": [{ "_id": 1 }, { "_id": 1 }] };
    let reply = f.db.run_command(insert).unwrap();
    let failure = reply.get_array("writeErrors").unwrap()[0].as_document().unwrap();
    assert_eq!(failure.get_document("keyPattern").unwrap(), &doc! { "_id": 1 });
    assert_eq!(failure.get_document("keyValue").unwrap(), &doc! { "_id": 1 });
    assert!(failure.get_str("errmsg").unwrap().starts_with("E11000 duplicate key"));
}

#[test]
fn many_large_failures_still_fit_in_one_reply() {
    let f = Fixture::new();
    let documents = vec![doc! { "_id": "x".repeat(100_000) }; 100];
    let reply =
        f.db.run_command(doc! { "insert": "items", "documents": documents, "ordered": false });
    let reply = reply.unwrap();
    assert_eq!(reply.get_array("writeErrors").unwrap().len(), 99);
    assert!(reply.to_vec().unwrap().len() <= MAX_REPLY_BYTES);
}

#[test]
fn fields_are_taken_or_refused_but_never_passed_over() {
    let f = Fixture::new();
    let find_with = |fields: Document| {
        f.db.run_command(doc! { "find": "items" }.into_iter().chain(fields).collect())
    };
    find_with(doc! {
        "$db": "app", "lsid": { "id": 1 }, "readConcern": { "level": "local" }, "comment": null,
        "$readPreference": { "mode": "primary" }, "tailable": false, "collation": { "locale": "simple" },
    })
    .unwrap();
    assert_refused(find_with(doc! { "fliter": {} }), Code::IDL_UNKNOWN_FIELD, "fliter");
    assert_refused(find_with(doc! { "filter": null }), Code::TYPE_MISMATCH, "filter");
    for field in [doc! { "min": { "_id": 1 } }, doc! { "returnKey": true }] {
        let name = field.keys().next().unwrap().clone();
        assert_refused(find_with(field), Code::NOT_IMPLEMENTED, &name);
    }
    assert_refused(find_with(doc! { "txnNumber": 0 }), Code::INVALID_OPTIONS, "txnNumber");
    assert_refused(find_with(doc! { "autocommit": false }), Code::INVALID_OPTIONS, "autocommit");
    let after = doc! { "afterClusterTime": Timestamp { time: 1, increment: 0 } };
    for (field, code, name) in [
        (doc! { "readConcern": after }, Code::NOT_IMPLEMENTED, "afterClusterTime"),
        (doc! { "readConcern": { "levle": "local" } }, Code::IDL_UNKNOWN_FIELD, "levle"),
        (doc! { "writeConcern": { "w": 1 } }, Code::INVALID_OPTIONS, "writes nothing"),
        (doc! { "apiVersion": "2" }, Code::API_VERSION_ERROR, "apiVersion"),
    ] {
        assert_refused(find_with(field), code, name);
    }
    find_with(doc! { "apiVersion": "1" }).unwrap();
    let create_with = |concern| f.db.run_command(doc! { "create": "a", "writeConcern": concern });
    assert_refused(create_with(doc! { "journal": true }), Code::IDL_UNKNOWN_FIELD, "journal");
    assert_refused(create_with(doc! { "j": "yes" }), Code::TYPE_MISMATCH, "writeConcern.j");
    create_with(doc! { "w": 1, "wtimeout": 5 }).unwrap();
}

#[test]
fn a_malformed_statement_fails_the_command_before_anything_is_written() {
    let f = Fixture::new();
    f.fill(2, |id| doc! { "_id": id });
    for limit in [Bson::Double(0.5), Bson::from("1"), Bson::Null] {
        let deletes = [doc! { "q": {}, "limit": 1 }, doc! { "q": {}, "limit": limit }];
        assert!(f.db.run_command(doc! { "delete": "items", "deletes": &deletes[..] }).is_err());
    }
    let two_copies = doc! { "drop": "items", "writeConcern": { "w": 2 } };
    assert_refused(f.db.run_command(two_copies), Code::BAD_VALUE, "w: 2");
    let twice = rawdoc! { "insert": "items", "documents": [{}, { "a": 1, "a": 2 }] };
    assert_eq!(code(f.db.run_raw_command(&twice)), Code::BAD_VALUE);
    assert!(f.db.run_command(doc! { "dropDatabase": "other" }).is_err());
    assert_eq!(f.all().len(), 2);
}

#[test]
fn explain_describes_a_write_and_does_not_make_it() {
    let f = Fixture::new();
    f.fill(3, |id| doc! { "_id": id });
    let delete =
        doc! { "delete": "items", "deletes": [{ "q": { "_id": { "$gt": 0 } }, "limit": 0 }] };
    let reply = f.db.run_command(doc! { "explain": delete }).unwrap();
    assert_eq!(reply.get_document("executionStats").unwrap().get_i32("nReturned").unwrap(), 2);
    assert_eq!(f.all().len(), 3);
}

#[test]
fn counting_through_aggregate_agrees_with_a_real_group() {
    let f = Fixture::new();
    f.fill(5, |id| doc! { "_id": id, "one": 1 });
    for skip in [2, 5] {
        let count = |step: Bson| {
            let group = doc! { "$group": { "_id": 1, "n": { "$sum": step } } };
            let output = f.items.aggregate([doc! { "$skip": skip }, group]).unwrap();
            output.map(Result::unwrap).collect::<Vec<_>>()
        };
        assert_eq!(count(1.into()), count("$one".into()));
    }
}

#[test]
fn coll_mod_changes_a_cap_and_list_databases_gives_sizes() {
    let f = Fixture::new();
    f.db.create_capped_collection("items", 1 << 20, None).unwrap();
    f.db.run_command(doc! { "collMod": "items", "cappedMax": 2 }).unwrap();
    f.fill(5, |id| doc! { "_id": id, "text": "x".repeat(1000) });
    assert_eq!(f.all().len(), 2);

    let reply = f.store.database("admin").run_command(doc! { "listDatabases": 1 }).unwrap();
    let listed = reply.get_array("databases").unwrap()[0].as_document().unwrap();
    assert_eq!(listed.get_str("name").unwrap(), "app");
    assert!((2000..10_000).contains(&listed.get_i64("sizeOnDisk").unwrap()), "{listed}");
}

#[test]
fn zero_turns_a_switch_off_and_is_a_value_elsewhere() {
    let f = Fixture::new();
    f.db.run_command(doc! { "dbStats": 1, "freeStorage": 0 }).unwrap();
    f.db.run_command(doc! { "serverStatus": 1, "wiredTiger": 0, "tcmalloc": 1 }).unwrap();
    let refusal = |command| code(f.db.run_command(command));
    assert_eq!(refusal(doc! { "dbStats": 1, "freeStorage": 1 }), Code::NOT_IMPLEMENTED);
    assert_eq!(refusal(doc! { "create": "a", "expireAfterSeconds": 0 }), Code::INVALID_OPTIONS);
}

#[test]
fn a_command_that_mongodb_has_is_told_apart_from_a_misspelt_one() {
    let f = Fixture::new();
    for (name, text) in [
        ("validate", "does not support the command `validate`: use `ebb verify`"),
        ("hello", "only `ebb serve`"),
        ("fnid", "no such command"),
    ] {
        assert_refused(f.db.run_command(doc! { name: 1 }), Code::COMMAND_NOT_FOUND, text);
    }
}

#[test]
fn apply_ops_creates_collections_and_does_nothing_else() {
    let f = Fixture::new();
    let apply = |ops: &[&Document]| f.store.database("admin").run_command(doc! { "applyOps": ops });
    let create = doc! { "op": "c", "ns": "app.$cmd", "o": { "create": "items" } };
    for other in [
        doc! { "op": "c", "ns": "app.$cmd", "o": { "drop": "items" } },
        doc! { "op": "i", "ns": "app.items", "o": { "create": "items" } },
    ] {
        assert_refused(apply(&[&create, &other]), Code::NOT_IMPLEMENTED, "applyOps");
    }
    assert!(f.db.list_collection_names().unwrap().is_empty());
    assert_eq!(apply(&[&create]).unwrap(), doc! { "applied": 1, "results": [true], "ok": 1.0 });
    assert_eq!(f.db.list_collection_names().unwrap(), ["items"]);
}

#[test]
fn too_much_nesting_is_refused_with_the_limit_that_applied() {
    let f = Fixture::new();
    let nested = |levels| (1..levels).fold(doc! {}, |inner, _| doc! { "a": inner });
    assert_refused(f.items.insert_one(nested(101)), Code::OVERFLOW, "100 levels");
    let find = doc! { "find": "items", "filter": nested(110) };
    assert_refused(f.db.run_command(find), Code::OVERFLOW, "110 levels");
}
