//! A small store with a bit of everything, and the offline tools on a simulated disk.

use bson::{Document, doc};
use ebbdb::offline::{Repair, Verification};
use ebbdb::simulation::{self, Tuning};
use ebbdb::{ManualClock, Options};
use ebbdb_tests::disk::SimDisk;
use ebbdb_tests::{TestStore, at};

/// The time at which damaged stores are read.
pub const NOW: i64 = 5_000;
const LATER: i64 = 1_000_000;

pub struct Sample {
    pub db: TestStore,
    /// Every version that was ever written.
    pub written: Vec<Document>,
}

impl Sample {
    /// Three collections, in whose segments lie live, overwritten, deleted, swept and due versions.
    pub fn flushed() -> Self {
        let mut sample = Self { db: TestStore::default(), written: Vec::new() };
        sample.db.expire_at_t();
        sample.db.index("u", doc! { "unique": true });
        sample.db.run(doc! { "create": "ring", "capped": true, "size": 4096, "max": 4 });
        let tags = doc! { "key": { "tags": -1 }, "name": "tags", "sparse": true };
        sample.db.run(doc! { "createIndexes": "posts", "indexes": [tags] });
        for (id, t) in (1..).zip([1_000, 3_000, LATER, LATER, LATER, LATER, LATER, LATER, LATER]) {
            sample.put("c", doc! { "_id": id, "t": at(t), "u": id });
        }
        sample.put("posts", doc! { "_id": "p", "tags": ["x", "y"] });
        sample.put("posts", doc! { "_id": "q" });
        [9, 3, 7, 1].into_iter().for_each(|id| sample.put("ring", doc! { "_id": id }));
        sample.db.flush();

        sample.put("c", doc! { "_id": 3, "u": 30 });
        sample.db.delete(4);
        sample.put("c", doc! { "_id": 10, "u": 4 });
        sample.put("ring", doc! { "_id": 5 });
        sample.db.set_clock(2_000);
        sample.db.flush();
        sample
    }

    pub fn closed() -> Self {
        let sample = Self::flushed();
        sample.db.close();
        sample
    }

    /// Inserts or overwrites.
    pub fn put(&mut self, collection: &str, document: Document) {
        let update = doc! { "q": { "_id": document.get("_id") }, "u": &document, "upsert": true };
        self.db.run(doc! { "update": collection, "updates": [update] });
        self.written.push(document);
    }
}

fn options(millis: i64) -> Options {
    Options::default().clock(ManualClock::new(at(millis)))
}

pub fn open(disk: &SimDisk) -> ebbdb::Result<TestStore> {
    TestStore::open(disk.fork(), Options::default(), NOW)
}

pub fn verify(disk: &SimDisk) -> Verification {
    simulation::verify(disk.mount(), options(NOW)).unwrap()
}

pub fn try_repair(disk: &SimDisk, new: &SimDisk, millis: i64) -> ebbdb::Result<Repair> {
    simulation::repair(disk.mount(), new.mount(), options(millis), Tuning::TINY)
}

/// Repairs with the clock at `millis`, and checks that the original is as it was and that the
/// result verifies clean.
#[track_caller]
pub fn repair_at(disk: &SimDisk, millis: i64) -> (TestStore, Repair) {
    let files = || disk.names().into_iter().map(|name| (disk.contents(&name), name));
    let (before, new): (Vec<_>, _) = (files().collect(), SimDisk::new(0));
    let report = try_repair(disk, &new, millis).unwrap();
    assert!(files().eq(before), "the original has changed");
    new.lose_unsynced();
    assert_eq!(verify(&new).damage, []);
    (TestStore::open(new, Options::default(), millis).unwrap(), report)
}

#[track_caller]
pub fn repair(disk: &SimDisk) -> (TestStore, Repair) {
    repair_at(disk, NOW)
}

/// Flips a bit where `text` lies, and gives the file and the offset.
#[track_caller]
pub fn spoil(disk: &SimDisk, text: &str) -> (String, u64) {
    let name = disk.files_holding(text).remove(0);
    let offset = memchr::memmem::find(&disk.contents(&name), text.as_bytes()).unwrap();
    disk.flip_bit(&name, 8 * offset);
    (name, offset as u64)
}

/// The files whose names end in `suffix`, oldest first.
pub fn files(disk: &SimDisk, suffix: &str) -> Vec<String> {
    disk.names().into_iter().filter(|name| name.ends_with(suffix)).collect()
}
