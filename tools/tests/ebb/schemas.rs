//! Validators, time series and indexes that are only recorded, in the shell and through the tools.

use crate::folder::Folder;
use crate::support::assert_holds;
use crate::transcripts::replay;
use bson::{DateTime, doc};

const SCHEMAS: &str = "use app;
    db.createCollection('users', { validator: { age: { $gte: 0 } } });
    db.users.insertOne({ _id: 1, age: 1 });
    db.users.insertOne({ _id: 2, age: -1 }, { bypassDocumentValidation: true });
    db.users.createIndex({ bio: 'text' }, { weights: { bio: 3 } });
    db.createCollection('readings', { timeseries: { timeField: 'at', metaField: 'm' }, expireAfterSeconds: 600 });
    db.readings.insertOne({ _id: 1, at: new Date() })";

const EVERYTHING: &str = "use app; db.getCollectionInfos(); db.users.getIndexes();
    db.readings.getIndexes(); db.users.find(); db.readings.find()";

fn everything(folder: &Folder, dir: &str) -> String {
    folder.output(&["shell", dir, "--eval", EVERYTHING])
}

#[test]
fn the_shell_passes_on_let_and_the_options_of_validation() {
    replay(
        "test> db.createCollection('c', { validator: { n: { $gt: 0 } } }).ok
1
test> db.c.insertOne({ _id: 1, n: 0 })
error: ... the validator (DocumentValidationFailure, code 121)
test> db.c.insertOne({ _id: 1, n: 0 }, { bypassDocumentValidation: true }).insertedId
1
test> db.c.updateOne({}, [{ $set: { n: '$$x' } }], { let: { x: -1 }, bypassDocumentValidation: true }).modifiedCount
1
test> db.c.findOneAndUpdate({}, [{ $set: { n: '$$x' } }], { let: { x: 2 } }).n
-1
test> db.c.findOne({ $expr: { $eq: ['$n', '$$x'] } }, {}, { let: { x: 2 } })._id
1
test> db.c.aggregate([{ $replaceWith: { x: '$$x' } }], { let: { x: 3 } }).toArray()
[ { x: 3 } ]
test> db.c.bulkWrite([{ insertOne: { document: { n: 5 } } }, { deleteOne: { filter: { $expr: { $eq: ['$n', '$$x'] } } } }], { let: { x: 5 } }).deletedCount
1
test> db.c.deleteMany({ $expr: '$$x' }, { let: { x: true } }).deletedCount
1",
    );
}

#[test]
fn schemas_come_back_from_a_dump_and_from_a_backup() {
    let folder = Folder::with(SCHEMAS);
    assert_holds(folder.run(&["dump", "data", "dump"]).2, "app.readings is a time series");
    let (status, _, warnings) = folder.run(&["restore", "restored", "dump"]);
    assert_eq!((status, warnings.lines().count()), (0, 1), "{warnings}");
    folder.output(&["backup", "data", "copy"]);
    let original = everything(&folder, "data");
    assert_holds(&original, "expireAfterSeconds: Long(");
    assert_eq!(everything(&folder, "restored"), original);
    assert_eq!(everything(&folder, "copy"), original);
}

#[test]
fn measurements_are_restored_and_buckets_refused_under_the_name_that_mongodump_gives_them() {
    let folder = Folder::new();
    let file = "dump/app/system.buckets.c.bson";
    folder.write("dump/app/c.metadata.json", r#"{"options":{"timeseries":{"timeField":"t"}}}"#);
    folder.write(file, doc! { "control": { "version": 2 }, "data": {} }.to_vec().unwrap());
    for dump in ["dump", file] {
        let (status, _, stderr) = folder.run(&["restore", "data", dump]);
        assert_eq!(status, 1);
        assert_holds(&stderr, "`timeseries`");
        assert_holds(&stderr, "Nothing was changed");
    }
    assert_eq!(folder.run(&["restore", "data", "dump", "--exclude", "app.c"]).0, 0);

    folder.write(file, doc! { "t": DateTime::now() }.to_vec().unwrap());
    assert_holds(folder.output(&["restore", "data", "dump"]), "app.c: 1 document stored");
}

#[test]
fn inspect_tells_what_is_not_built_and_why_knows_a_measurement() {
    let folder = Folder::with(SCHEMAS);
    let report = folder.output(&["inspect", "data"]);
    let line = |name| report.lines().find(|line| line.contains(name)).unwrap();
    assert_holds(line("bio_text"), "recorded but not built");
    assert_holds(line("_time_"), "timeseries");
    assert_holds(folder.output(&["why", "data", "app.readings", "1"]), "_time_");
}

#[test]
fn an_import_stops_at_a_document_that_fails_the_validator() {
    let folder = Folder::with(SCHEMAS);
    folder.write("users.json", "{\"age\": 5}\n{\"age\": -5}\n");
    let (status, _, stderr) = folder.run(&["import", "data", "app.users", "users.json"]);
    assert_eq!(status, 1);
    assert_holds(&stderr, "line 2");
    assert_holds(&stderr, "the field \"age\"");
}
