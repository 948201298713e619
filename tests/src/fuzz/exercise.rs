//! Everything that can be done with a store that may hold nonsense. Any step may fail.

use super::{offline, sample};
use crate::disk::SimDisk;
use crate::{TestStore, at};
use bson::{Bson, Document, doc};
use ebbdb::simulation::Steps;
use ebbdb::{Database, Options, Result};

/// No cursor over the sample has this many batches, unless it goes round in circles.
const MAX_BATCHES: usize = 10_000;

/// Tells whether the store opened, and all its collections could be read.
pub fn exercise(disk: &SimDisk) -> bool {
    let open = |millis| TestStore::open(disk.clone(), Options::default(), millis);
    let untouched = disk.fork();
    let opened = open(sample::NOW);
    offline::run_tools(&untouched, opened.is_ok());
    let Ok(db) = opened else { return false };
    let store = db.store();
    let readable = read_all(&db);
    let _ = store.stats();
    let _ = store.resume_builds();
    let _ = store.map_ids_once();
    write(&db.database());
    db.set_clock(10_000);
    let _ = store.sweep();
    let _ = store.flush();
    redefine(&db.database());
    db.set_clock(80_000);
    let _ = store.sweep();
    let _ = store.compact();
    let _ = store.close();
    if let Ok(db) = open(80_000) {
        read_all(&db);
    }
    readable
}

fn read_all(db: &TestStore) -> bool {
    let listed = db.store().database("admin").run_command(doc! { "listDatabases": 1 });
    let database = db.database();
    let collections = drain(&database, doc! { "listCollections": 1 }).unwrap_or_default();
    let names = collections.iter().filter_map(|collection| collection.get_str("name").ok());
    names.filter(|name| !read_collection(&database, name)).count() == 0 && listed.is_ok()
}

/// Reads through every index, in both directions and in several batches, and then by key.
fn read_collection(database: &Database, name: &str) -> bool {
    let find = |options: Document| {
        let mut command = doc! { "find": name, "batchSize": 7 };
        command.extend(options);
        drain(database, command).is_ok()
    };
    let mut readable = find(doc! {});
    for index in drain(database, doc! { "listIndexes": name }).unwrap_or_default() {
        let filter = index.get_document("partialFilterExpression").cloned().unwrap_or_default();
        let key = index.get_document("key").cloned().unwrap_or_default();
        let reverse = |(field, order): (String, Bson)| {
            (field, Bson::from(if order.as_i32() == Some(1) { -1 } else { 1 }))
        };
        let backwards: Document = key.into_iter().map(reverse).collect();
        readable &= find(doc! { "hint": index.get("name"), "filter": &filter });
        readable &= find(doc! { "hint": index.get("name"), "filter": filter, "sort": backwards });
    }
    for filter in [
        doc! {},
        doc! { "_id": { "$in": [0, 5, 19, "a"] } },
        doc! { "u": "u8" },
        doc! { "t": { "$gt": at(6_000), "$lte": at(15_000) } },
        doc! { "a": "x", "n": { "$gte": 9 } },
    ] {
        readable &= database.run_command(doc! { "count": name, "query": filter }).is_ok();
    }
    readable
}

fn drain(database: &Database, command: Document) -> Result<Vec<Document>> {
    let collection = command.values().next().and_then(Bson::as_str).unwrap_or("$cmd").to_owned();
    let mut documents = Vec::new();
    let mut reply = database.run_command(command)?;
    for _ in 0..MAX_BATCHES {
        let cursor = reply.get_document("cursor").expect("a cursor");
        let batch = cursor.get_array("firstBatch").or(cursor.get_array("nextBatch"));
        documents.extend(batch.expect("a batch").iter().filter_map(Bson::as_document).cloned());
        let id = cursor.get_i64("id").expect("a cursor's id");
        if id == 0 {
            return Ok(documents);
        }
        let more = doc! { "getMore": id, "collection": &collection, "batchSize": 7 };
        reply = database.run_command(more)?;
    }
    panic!("a cursor over {collection} never ends");
}

fn write(database: &Database) {
    let documents = [0, 1, 30, 31].map(sample::document).to_vec();
    let extend = doc! { "$set": { "t": at(70_000) }, "$inc": { "n": 1 }, "$push": { "a": 7 } };
    run_each(
        database,
        [
            doc! { "insert": "c", "documents": documents, "ordered": false },
            doc! { "update": "c", "updates": [{ "q": { "n": { "$gt": 15 } }, "u": extend, "multi": true }] },
            doc! { "delete": "c", "deletes": [{ "q": { "_id": { "$in": [8, 9] } }, "limit": 0 }] },
            doc! { "findAndModify": "c", "sort": { "t": -1 }, "remove": true },
            doc! { "insert": "capped", "documents": [{ "_id": 3 }, { "_id": 4 }] },
            doc! { "insert": "new", "documents": [{ "_id": 1 }] },
        ],
    );
}

fn redefine(database: &Database) {
    run_each(
        database,
        [
            doc! { "createIndexes": "c", "indexes": [{ "key": { "n": 1 }, "name": "n", "unique": true }] },
            doc! { "collMod": "c", "index": { "name": "t", "expireAfterSeconds": 5 } },
            doc! { "dropIndexes": "c", "index": "u" },
        ],
    );
}

fn run_each(database: &Database, commands: impl IntoIterator<Item = Document>) {
    for command in commands {
        let _ = database.run_command(command);
    }
}
