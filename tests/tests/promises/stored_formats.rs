//! What an earlier build stored opens whole. `tests/fixtures/make` says what the fixture holds.

use bson::{Bson, DateTime, Document, doc};
use ebbdb::simulation::{self, Tuning};
use ebbdb::{Code, ManualClock, Options};
use ebbdb_tests::disk::SimDisk;

#[test]
fn format_1_opens_with_its_segments_and_its_log() {
    let disk = SimDisk::new(0);
    for file in
        std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/format-1")).unwrap()
    {
        let file = file.unwrap();
        disk.put(file.file_name().to_str().unwrap(), &std::fs::read(file.path()).unwrap());
    }
    // Before the date of document 9, which only the log's record of its expiry hides.
    let clock = ManualClock::new(DateTime::from_millis(0));
    let options = Options::default().clock(clock.clone());
    assert!(simulation::verify(disk.mount(), options.clone()).unwrap().damage.is_empty());
    let database = simulation::open(disk.mount(), options, Tuning::TINY).unwrap().database("test");
    let ids = |name: &str, filter| {
        let found = database.collection::<Document>(name).find(filter).unwrap();
        Bson::from_iter(found.map(|document| document.unwrap().remove("_id").unwrap()))
    };

    assert_eq!(database.list_collection_names().unwrap(), ["recent", "tokens"]);
    assert_eq!(ids("recent", doc! {}), bson::bson!([3, 8, 1]));
    assert_eq!(ids("tokens", doc! {}), bson::bson!([1, 2, 3, "four"]));
    assert_eq!(ids("tokens", doc! { "_id": "four", "value": 4.5 }), bson::bson!(["four"]));
    assert_eq!(ids("tokens", doc! { "tags": "y", "value": "a" }), bson::bson!([1]));
    let taken = database
        .collection::<Document>("tokens")
        .insert_one(doc! { "kind": "login", "value": "a" });
    assert_eq!(taken.unwrap_err().code(), Code::DUPLICATE_KEY);
    clock.set(DateTime::parse_rfc3339_str("2092-01-01T00:00:00Z").unwrap());
    assert_eq!(ids("tokens", doc! {}), bson::bson!([2, "four"]));
}
