//! Files and maps stay few, however many collections there are.

use bson::{Document, doc};
use ebbdb::simulation::{self, Steps};
use ebbdb_tests::TestStore;

fn segment_files(db: &TestStore) -> usize {
    db.disk.names().iter().filter(|name| name.ends_with(".seg")).count()
}

#[test]
fn a_little_in_each_of_many_collections_shares_files() {
    let db = TestStore::default();
    let collection = |n: i32| db.database().collection::<Document>(&n.to_string());
    for round in 0..12 {
        (0..60).for_each(|n| drop(collection(n).insert_one(&doc! { "_id": round }).unwrap()));
        db.flush();
        db.sweep();
        assert!(segment_files(&db) <= 12, "{} files", segment_files(&db));
    }
    assert!(db.store().stats().unwrap().total.segments <= 4 * 60);
    db.reopen();
    (0..60).for_each(|n| assert_eq!(collection(n).count_documents(doc! {}).unwrap(), 12));
}

#[test]
fn the_files_of_collections_that_are_written_one_at_a_time_are_gathered() {
    let db = TestStore::default();
    for n in 0..100 {
        db.database()
            .collection::<Document>(&n.to_string())
            .insert_one(&doc! { "_id": n })
            .unwrap();
        db.flush();
        db.sweep();
        assert!(segment_files(&db) <= 40, "{} files", segment_files(&db));
    }
    assert_eq!(db.store().stats().unwrap().total.live.count, 100);
}

#[test]
fn a_dropped_collection_is_wiped_from_a_file_that_it_shared() {
    for crashes in [false, true] {
        let db = TestStore::default();
        for name in ["first", "secret-name", "last"] {
            db.database()
                .collection::<Document>(name)
                .insert_one(&doc! { "_id": 1, "text": format!("{name} text") })
                .unwrap();
        }
        db.flush();
        assert_eq!(segment_files(&db), 1);
        db.run(doc! { "drop": "secret-name" });
        db.flush();
        if crashes {
            db.kill_and_reopen();
        }
        db.store().reclaim().unwrap();

        db.disk.lose_unsynced();
        assert_eq!(db.disk.files_holding("secret-name"), [""; 0]);
        let verified = simulation::verify(db.disk.mount(), db.options()).unwrap();
        assert_eq!((verified.damage, verified.versions), (vec![], 2));
    }
}
