//! Reading an old backup as of its time, and changing nothing in it.

use crate::folder::Folder;
use crate::support::assert_holds;
use bson::{DateTime, Document, doc};
use ebbdb::{ManualClock, Options, Store};

const THEN: &str = "2020-01-01T00:00:00Z";

/// Holds `backup`, which was made at `THEN`, an hour before its one document expired.
fn with_old_backup() -> Folder {
    let (folder, then) = (Folder::new(), DateTime::parse_rfc3339_str(THEN).unwrap());
    let options = Options::default().clock(ManualClock::new(then));
    let store = Store::open_with(folder.0.path().join("data"), options).unwrap();
    let index = doc! { "key": { "at": 1 }, "name": "ttl", "expireAfterSeconds": 3600 };
    store.database("app").run_command(doc! { "createIndexes": "c", "indexes": [index] }).unwrap();
    let collection = store.database("app").collection::<Document>("c");
    collection.insert_one(doc! { "_id": 1, "at": then }).unwrap();
    store.backup(folder.0.path().join("backup")).unwrap();
    store.close().unwrap();
    folder
}

#[test]
fn an_old_backup_is_read_as_of_its_time_and_stays_as_it_is() {
    let folder = with_old_backup();
    let before = folder.files("backup");
    let shell = |options: &[&str], script| {
        folder.run(
            &[&["shell", "backup", "--read-only", "--json", "--eval", script], options].concat(),
        )
    };
    assert_eq!(shell(&[], "use app; db.c.countDocuments()").1, "0\n");
    assert_eq!(
        shell(&["--now", THEN], "use app; db.c.countDocuments({ at: new Date() })").1,
        "1\n"
    );
    for write in ["db.c.insertOne({})", "db.c.drop()", "transaction { db.c.deleteMany({}) }"] {
        let (status, _, stderr) = shell(&["--now", THEN, "--eval", write], "use app");
        assert_eq!(status, 1, "{write}");
        assert_holds(stderr, "read");
    }

    let export = ["export", "backup", "app.c", "--filter", "{ at: new Date() }", "--now", THEN];
    assert_eq!(folder.run(&export).1, format!("{{\"_id\":1,\"at\":{{\"$date\":\"{THEN}\"}}}}\n"));
    assert_eq!(folder.json(&["dump", "backup", "dump", "--now", THEN])["documents"], 1);
    assert!(folder.files("backup") == before);
}

#[test]
fn a_shell_that_writes_takes_no_other_time_and_one_that_reads_makes_no_store() {
    let folder = Folder::new();
    let (status, _, stderr) = folder.run(&["shell", "data", "--now", "+7d", "--eval", "1"]);
    assert_eq!(status, 2);
    assert_holds(stderr, "--read-only");
    assert_eq!(folder.run(&["shell", "data", "--read-only", "--eval", "1"]).0, 1);
    assert!(!folder.0.path().join("data").exists());
}
