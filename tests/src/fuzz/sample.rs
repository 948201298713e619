//! A small store that uses every part of the file formats, as a killed process leaves it.

use crate::disk::SimDisk;
use crate::{TestStore, at};
use bson::{Document, doc};
use ebbdb::Options;
use ebbdb::simulation::Steps;
use std::sync::LazyLock;

/// The time at which the sample was left. Its documents expire before and after it.
pub const NOW: i64 = 3_000;

/// A copy of the sample's disk.
pub fn disk() -> SimDisk {
    static SAMPLE: LazyLock<SimDisk> = LazyLock::new(|| {
        let db = TestStore::default();
        fill_segments(&db);
        // Closing blanks what has ended.
        db.close();
        let db = TestStore::open(db.disk, Options::default().compression(false), 1_000)
            .expect("it opens");
        (30..34).for_each(|id| db.insert(document(id)));
        db.delete(8);
        db.flush();
        fill_log(&db);
        let disk = db.disk.fork();
        db.store().abandon();
        disk
    });
    SAMPLE.fork()
}

/// A copy of a store that the first release has left.
pub fn of_format_1() -> SimDisk {
    static SAMPLE: LazyLock<SimDisk> = LazyLock::new(|| crate::fixture("format-1"));
    SAMPLE.fork()
}

/// A document of the collection `c`. Those with an odd `id` have a deadline.
pub fn document(id: i32) -> Document {
    let mut document = doc! { "_id": id, "u": format!("u{id}"), "a": [id % 3, "x"], "n": id };
    if id % 4 == 0 {
        document.insert("s", format!("job {id} ran on host {:x} at last", id * 4711));
    }
    if id == 12 {
        document.insert("long", "again and ".repeat(20));
    }
    if id % 2 == 1 {
        document.insert("t", at(i64::from(id) * 1_000));
    }
    document
}

/// Leaves segments with dead sets and marks.
fn fill_segments(db: &TestStore) {
    db.expire_at_t();
    db.index("u", doc! { "unique": true, "sparse": true });
    let partial = doc! { "n": { "$gt": 3 } };
    let compound =
        doc! { "key": { "a": 1, "n": -1 }, "name": "a", "partialFilterExpression": partial };
    db.run(doc! { "createIndexes": "c", "indexes": [compound] });
    db.run(doc! { "create": "capped", "capped": true, "size": 4096, "max": 4 });
    db.run(
        doc! { "insert": "capped", "documents": [{ "_id": "b" }, { "_id": "a" }, { "_id": 1.5 }] },
    );
    (0..20).for_each(|id| db.insert(document(id)));
    db.flush();

    db.delete(2);
    db.update(4, doc! { "$set": { "d": { "e": [null, true] } } });
    db.set_clock(1_000);
    db.expire();
    db.flush();
}

/// Logs every kind of effect.
fn fill_log(db: &TestStore) {
    db.insert(document(21));
    db.update(7, doc! { "$set": { "t": at(90_000) } });
    db.delete(6);
    db.run(doc! { "insert": "capped", "documents": [{ "_id": 1 }, { "_id": 2 }] });
    db.run(doc! { "insert": "dropped", "documents": [{ "_id": 1 }] });
    db.run(doc! { "drop": "dropped" });
    db.set_clock(NOW);
    db.set_ttl_secs(1);
}
