//! A collection's handle or one call can be more durable than its store, or less.

use bson::doc;
use ebbdb::Durability::{Buffered, Sync};
use ebbdb::simulation::{Tuning, open_shared};
use ebbdb::{Durability, Options, UpdateOptions};
use ebbdb_tests::TestStore;
use ebbdb_tests::disk::SimDisk;

/// Whether the document 1, which `write` makes, survives power loss.
fn survives(store: Durability, write: impl FnOnce(&TestStore) -> ebbdb::Result<()>) -> bool {
    let (disk, options) = (SimDisk::new(0), Options::default().durability(store));
    let db = TestStore::open(disk.clone(), options.clone(), 0).unwrap();
    write(&db).unwrap();
    assert!(db.get(1).is_some());
    disk.lose_unsynced();
    TestStore::open(disk, options, 0).unwrap().get(1).is_some()
}

#[test]
fn a_handle_overrides_the_store_and_a_call_the_handle() {
    for (store, own) in [(Sync, Buffered), (Buffered, Sync)] {
        let by_handle = |db: &TestStore| {
            db.collection().with_durability(own).insert_one(doc! { "_id": 1 }).map(drop)
        };
        let by_call = |db: &TestStore| {
            let (options, set) =
                (UpdateOptions::default().upsert(true), doc! { "$set": { "n": 1 } });
            let handle = db.collection().with_durability(store);
            handle.update_one_with(doc! { "_id": 1 }, set, options.durability(own)).map(drop)
        };
        assert_eq!([survives(store, by_handle), survives(store, by_call)], [own == Sync; 2]);
    }
}

#[test]
fn a_transaction_is_synced_if_the_store_or_one_of_its_writes_asks_for_that() {
    for (store, own) in [(Sync, Buffered), (Buffered, Sync), (Buffered, Buffered)] {
        let locked = |db: &TestStore| {
            let handle = db.collection().with_durability(own);
            db.store()
                .transaction(|tx| tx.collection(&handle).insert_one(doc! { "_id": 1 }).map(drop))
        };
        let open = |db: &TestStore| {
            let handle = db.collection().with_durability(own);
            db.store().retry_transaction(|tx| {
                tx.collection(&handle).insert_one(doc! { "_id": 1 }).map(drop)
            })
        };
        let is_synced = [store, own].contains(&Sync);
        assert_eq!([survives(store, locked), survives(store, open)], [is_synced; 2]);
    }
}

#[test]
fn sync_makes_buffered_writes_durable() {
    assert!(survives(Buffered, |db| {
        db.insert(doc! { "_id": 1 });
        db.store().sync()
    }));
}

/// Each record of the log says how much was synced when it was written.
#[cfg(unix)]
#[test]
fn a_guests_writes_are_as_durable_as_it_has_asked() {
    for (owners, guests) in [(Sync, Buffered), (Buffered, Sync)] {
        let dir = tempfile::tempdir().unwrap();
        let open =
            |it| open_shared(dir.path(), Options::default().durability(it), Tuning::default());
        let (owner, guest) = (open(owners).unwrap(), open(guests).unwrap());
        let items = guest.database("app").collection::<bson::Document>("items");
        items.insert_one(doc! {}).unwrap();
        guest.transaction(|tx| tx.collection(&items).insert_one(doc! {})).unwrap();
        guest.retry_transaction(|tx| tx.collection(&items).insert_one(doc! {})).unwrap();
        guest.database("app").run_command(doc! { "insert": "items", "documents": [{}] }).unwrap();
        items.insert_one(doc! {}).unwrap();

        let log = ebbdb::offline::inspect_log(&dir, owner.now()).unwrap().found.files.remove(0);
        let was_synced = log.records.iter().skip(1).map(|record| record.synced == record.offset);
        assert_eq!(Vec::from_iter(was_synced), [guests == Sync; 4]);
    }
}

#[test]
fn a_buffered_write_does_not_show_readers_a_synced_one_before_its_sync() {
    let db = TestStore::default();
    db.insert(doc! { "_id": 0 });
    let held = db.disk.hold_next_sync("");
    std::thread::scope(|scope| {
        scope.spawn(|| db.insert(doc! { "_id": 1 }));
        held.wait_until_reached();
        let logged = || db.store().stats().unwrap().activity.log_bytes_written;
        let before = logged();
        let buffered = db.collection().with_durability(Buffered);
        scope.spawn(move || buffered.insert_one(doc! { "_id": 2 }).unwrap());
        while logged() == before {
            std::thread::yield_now();
        }
        (0..200).for_each(|_| assert_eq!(db.ids(), [0]));
        drop(held);
    });
    assert_eq!(db.ids(), [0, 1, 2]);
}
