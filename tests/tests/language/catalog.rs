//! The limits of what the catalog takes, and stores that were written without them.

use crate::nested;
use bson::{Document, doc};
use ebbdb::{Code, Index, Options, simulation};
use ebbdb_tests::disk::SimDisk;
use ebbdb_tests::{TestStore, at};

#[test]
fn a_filter_of_any_depth_is_refused_or_survives_a_restart() {
    for levels in 95..=112 {
        let db = TestStore::default();
        let by_command = db.try_index("t", doc! { "partialFilterExpression": nested(levels) });
        let index = Index::new(doc! { "u": 1 }).partial_filter(nested(levels));
        let by_method = db.collection().create_index(index).map(drop);
        for outcome in [by_command, by_method] {
            let expected = if levels <= 96 { Ok(()) } else { Err(Code::OVERFLOW) };
            assert_eq!(outcome.map_err(|error| error.code()), expected, "{levels} levels");
        }
        db.insert(doc! { "_id": 1 });
        db.kill_and_reopen();
        db.reopen();
        assert_eq!(db.index_names().len(), if levels <= 96 { 3 } else { 1 });
    }
}

#[test]
fn the_indexes_of_a_collection_share_a_limit_of_size() {
    let db = TestStore::default();
    let wide = doc! { "partialFilterExpression": { "a": "x".repeat(3 << 20) } };
    db.try_index("t", wide.clone()).unwrap();
    let refusal = db.try_index("u", wide).unwrap_err();
    assert_eq!(refusal.code(), Code::BSON_OBJECT_TOO_LARGE);
    assert!(refusal.to_string().contains("4 MiB together"), "{refusal}");
    db.reopen();
    assert_eq!(db.index_names(), ["_id_", "t"]);
}

#[test]
fn a_rename_cannot_leave_the_receiver_with_a_name_that_is_too_long() {
    let db = TestStore::default();
    db.run(doc! { "create": "c", "expireInto": "r".repeat(250) });
    let rename = doc! { "renameCollection": "test.c", "to": "longer.c" };
    let refusal = db.store().database("admin").run_command(rename).unwrap_err();
    assert_eq!(refusal.code(), Code::INVALID_NAMESPACE);
}

/// `tests/fixtures/make-filters` says what the fixture holds.
#[test]
fn a_store_opens_with_filters_that_a_new_index_cannot_have() {
    let disk = SimDisk::new(0);
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/format-1-filters");
    for file in std::fs::read_dir(folder).unwrap().map(Result::unwrap) {
        disk.put(file.file_name().to_str().unwrap(), &std::fs::read(file.path()).unwrap());
    }
    assert!(simulation::verify(disk.mount(), Options::default()).unwrap().damage.is_empty());
    let db = TestStore::open(disk, Options::default(), 0).unwrap();
    assert_eq!(db.ids(), [1, 2]);
    assert_eq!(db.index_names(), ["_id_", "t", "deep", "logged"]);

    let due = |id: i32, s: &str| -> Document {
        doc! { "_id": id, "s": s, "t": at(-60_000) }
    };
    db.collection().insert_many([due(3, "é"), due(4, "x-y"), due(5, "x y")]).unwrap();
    assert_eq!(db.ids(), [1, 2, 5]);
    db.run(doc! { "collMod": "c", "index": { "name": "deep", "hidden": true } });
    db.set_ttl_secs(1);
    db.reopen();
    db.drop_index("deep");
    db.compact();
    db.kill_and_reopen();
    assert_eq!(db.ids(), [1, 2, 5]);
    assert_eq!(db.index_names(), ["_id_", "t", "logged"]);
}
