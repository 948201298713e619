//! A command's read and write concerns are met or refused, never ignored.

use bson::{Document, doc};
use ebbdb::{Durability, Options};
use ebbdb_tests::TestStore;
use ebbdb_tests::disk::SimDisk;

fn insert(db: &TestStore, concern: &str, value: Document) -> ebbdb::Result<Document> {
    let collection = db.collection();
    let command = doc! { "insert": collection.name(), "documents": [{ "_id": 1 }], concern: value };
    db.database().run_command(command)
}

#[test]
fn a_journaled_write_survives_power_loss_in_a_buffered_store() {
    for (concern, survives) in [(doc! { "w": 1 }, false), (doc! { "j": true }, true)] {
        let disk = SimDisk::new(0);
        let options = Options::default().durability(Durability::Buffered);
        let db = TestStore::open(disk.clone(), options.clone(), 0).unwrap();
        insert(&db, "writeConcern", concern).unwrap();

        disk.lose_unsynced();

        assert_eq!(TestStore::open(disk, options, 0).unwrap().get(1).is_some(), survives);
    }
}

#[test]
fn a_concern_that_cannot_be_met_is_refused_before_anything_is_written() {
    let db = TestStore::default();
    assert!(insert(&db, "writeConcern", doc! { "w": 3 }).unwrap_err().to_string().contains("w: 3"));
    assert!(insert(&db, "readConcern", doc! { "level": "bogus" }).is_err());
    assert_eq!(db.get(1), None);
}
