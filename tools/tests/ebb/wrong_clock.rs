//! The tools under a clock that is far ahead of the last time that the store saw.

use crate::folder::{Folder, finish};
use crate::support::assert_holds;
use bson::{DateTime, Document, doc};
use ebbdb::{Index, ManualClock, Options, Store};
use std::fs::File;
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

const DAY: Duration = Duration::from_secs(24 * 3600);

/// The store `data`, last written 100 days ago, with two documents that had a week to live.
fn long_unopened() -> Folder {
    let (folder, then) = (Folder::new(), SystemTime::now() - 100 * DAY);
    let (dir, written) = (folder.0.path().join("data"), DateTime::from_system_time(then));
    let store =
        Store::open_with(&dir, Options::default().clock(ManualClock::new(written))).unwrap();
    let logins = store.database("app").collection::<Document>("logins");
    logins.create_index(Index::new(doc! { "at": 1 }).expire_after(7 * DAY)).unwrap();
    logins.insert_many([1, 2].map(|id| doc! { "_id": id, "at": written, "of": "secret" })).unwrap();
    store.close().unwrap();
    File::options().write(true).open(dir.join("manifest")).unwrap().set_modified(then).unwrap();
    folder
}

#[test]
fn whatever_leaves_hidden_documents_out_says_so() {
    let folder = long_unopened();
    for arguments in [
        &["export", "data", "app.logins"][..],
        &["dump", "data", "dumped"],
        &["shell", "data", "--read-only", "--eval", "use app; db.logins.count()"],
    ] {
        let (status, _, stderr) = folder.run(arguments);

        assert_eq!(status, 0, "{arguments:?}");
        assert_holds(&stderr, "the clock is in doubt");
        assert_holds(&stderr, "hides 2 documents");
        assert_holds(&stderr, "--now");
    }
    let then = folder.run(&["export", "data", "app.logins", "--now", "-99d"]);
    assert_eq!((then.1.lines().count(), then.2.contains("doubt")), (2, false));
}

#[test]
fn a_backup_warns_and_keeps_them() {
    let folder = long_unopened();

    let (status, stdout, stderr) = folder.run(&["backup", "data", "copy"]);

    assert_eq!(status, 0);
    assert_holds(stdout, "copied 2 documents");
    assert_holds(stderr, "the clock is in doubt");
}

#[test]
fn inspect_shows_the_doubt_and_only_trust_erases() {
    let folder = long_unopened();
    assert_holds(folder.output(&["inspect", "data"]), "The clock is in doubt");
    assert_eq!(folder.json(&["inspect", "data"])["clockDoubt"]["hidden"], 2);

    assert_holds(folder.eval("show collections").2, "the clock is in doubt");
    assert_holds(folder.run(&["compact", "data"]).2, "--trust-clock");
    assert!(folder.store_holds("secret"));

    assert_eq!(folder.run(&["compact", "data", "--trust-clock"]).0, 0);
    assert!(!folder.store_holds("secret"));
    assert!(!folder.output(&["inspect", "data"]).contains("doubt"));
}

fn under_faketime(folder: &Folder, time: &str, statements: &str) -> String {
    let mut command = Command::new("faketime");
    command.args(["-f", time, env!("CARGO_BIN_EXE_ebb"), "shell", "data", "--json", "--eval"]);
    command.arg(statements).current_dir(&folder.0).stdout(Stdio::piped()).stderr(Stdio::piped());
    let (status, stdout, stderr) = finish(command.spawn().expect("faketime is installed"));
    assert_eq!(status, 0, "{stderr}");
    stdout
}

#[test]
#[ignore = "needs faketime"]
fn a_run_under_faketime_destroys_nothing() {
    // Without the side file, it is a store as release 0.1.0 leaves it.
    for (jump, has_side_file) in [("+2h", true), ("+365d", true), ("+365d", false)] {
        let folder = Folder::with(
            "db.c.createIndex({ at: 1 }, { expireAfterSeconds: 3600 }); \
             db.c.insertOne({ at: new Date() })",
        );
        if !has_side_file {
            std::fs::remove_file(folder.0.path().join("data/.ebb.clock")).unwrap();
        }

        assert_eq!(under_faketime(&folder, jump, "use app; db.c.count()"), "0\n");

        assert_eq!(folder.eval("use app; db.c.count()").1, "1\n", "{jump}");
    }
}

#[test]
#[ignore = "needs faketime"]
fn a_document_gets_its_id_under_faketime_before_1970() {
    let inserted = under_faketime(&Folder::new(), "@1960-01-01 00:00:00", "db.c.insertOne({})");

    assert_holds(inserted, "$oid");
}
