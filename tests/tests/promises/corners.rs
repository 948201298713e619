//! Corners in which a promise is easy to lose.

use bson::{RawDocumentBuf, doc};
use ebbdb::simulation::{Pause, Steps};
use ebbdb::{Code, Error};
use ebbdb_tests::{TestStore, at};

#[test]
fn a_deleted_id_leaves_the_log_although_the_manifest_knew_of_the_delete() {
    let db = TestStore::default();
    db.insert(doc! { "_id": "secret-id" });
    db.flush();
    db.delete("secret-id");
    db.sweep();
    db.kill_and_reopen();

    db.compact();

    assert_eq!(db.disk.files_holding("secret-id"), [""; 0]);
}

#[test]
fn a_document_with_more_keys_than_an_index_takes_is_refused() {
    let db = TestStore::default();
    db.index("a", doc! {});
    let framed = |body: &[u8]| [&(body.len() as u32 + 5).to_le_bytes(), body, &[0]].concat();
    let nulls = framed(&b"\x0a\0".repeat(8_000_000));
    let document = RawDocumentBuf::from_bytes(framed(&[b"\x04a\0", &nulls[..]].concat())).unwrap();

    let refusal =
        db.collection().clone_with_type::<RawDocumentBuf>().insert_one(document).unwrap_err();

    assert_eq!(refusal.code(), Code::EXCEEDED_MEMORY_LIMIT);
}

#[test]
fn a_write_too_large_for_the_disk_leaves_room_for_small_ones() {
    for size in [300_000, 600_000] {
        let db = TestStore::default();
        db.insert(doc! { "_id": 1 });
        db.disk.set_capacity(500_000);

        let refusal = db.collection().insert_one(doc! { "_id": 2, "text": "x".repeat(size) });

        assert!(matches!(refusal, Err(Error::DiskFull { .. })));
        db.insert(doc! { "_id": 3 });
        assert!(db.disk.used_bytes() < 100_000);
    }
}

#[test]
fn a_transaction_is_not_shown_what_expires_while_it_runs() {
    let db = TestStore::default();
    db.expire_at_t();
    db.insert(doc! { "_id": 1, "t": at(100) });
    db.insert(doc! { "_id": 2, "t": at(200) });
    let (store, collection) = (db.store(), db.collection());

    let late = store.transaction(|tx| {
        db.set_clock(100);
        tx.collection(&collection).get(1)
    });
    let early =
        store.transaction(|tx| tx.collection(&collection).get(2).inspect(|_| db.set_clock(200)));

    assert_eq!(late.unwrap(), None);
    assert_eq!(early.unwrap_err().code(), Code::WRITE_CONFLICT);
}

#[test]
fn a_scan_of_a_ttl_index_passes_over_expired_dates_and_no_other_keys() {
    for db in TestStore::in_each_place(|db| {
        db.expire_at_t();
        db.insert(doc! { "_id": 1, "t": "below all dates" });
        db.insert(doc! { "_id": 2, "t": at(100) });
        db.insert(doc! { "_id": 3, "t": at(101) });
        db.insert(doc! { "_id": 4, "t": bson::Bson::MaxKey });
    }) {
        db.set_clock(100);
        assert_eq!(db.ids(), [1, 3, 4]);
    }
}

#[test]
fn an_empty_log_file_that_an_interrupted_flush_left_is_removed() {
    let db = TestStore::default();
    db.insert(doc! { "_id": 1 });
    db.flush();
    // It logs nothing, and leaves a version in memory for the flush to clear away.
    db.collection().insert_many([doc! { "_id": 2 }, doc! { "_id": 1 }]).unwrap_err();
    let (flushed, ()) = db.interrupt(|db| db.store().flush(), Pause::Frozen, |db| db.disk.kill());
    assert!(flushed.is_err());
    db.kill_and_reopen();

    db.close();

    assert_eq!(db.disk.names().iter().filter(|name| name.ends_with(".log")).count(), 1);
}

#[test]
fn a_store_opens_after_small_documents_expired_their_index_was_dropped_and_a_large_one_died() {
    let db = TestStore::default();
    db.expire_at_t();
    (0..4).for_each(|id| db.insert(doc! { "_id": id, "t": at(1_000) }));
    db.insert(doc! { "_id": 4, "t": at(1_001), "padding": "x".repeat(5_000) });
    db.insert(doc! { "_id": 5, "t": at(1_001) });
    db.flush();
    db.set_clock(1_000);
    db.drop_index("t");
    db.delete(4);
    db.flush();

    db.kill_and_reopen();

    assert_eq!(db.ids(), [5]);
}
