//! `ebb backup`, and `Store::backup` on a real directory.

use crate::folder::Folder;
use crate::support::assert_holds;
use bson::{Document, doc};
use ebbdb::{Durability, Options, Store};
use std::fs;

#[test]
fn a_store_that_was_not_closed_is_copied_into_private_files() {
    let folder = Folder::with("db.c.insertMany([{ _id: 1 }, { _id: 2 }])");
    folder.crash_after("db.c.deleteOne({ _id: 1 }); db.c.insertOne({ _id: 3 });");
    assert_holds(
        folder.output(&["backup", "data", "a/b"]),
        "copied 2 documents in 1 collection to a/b",
    );
    assert_eq!(folder.json(&["backup", "a/b", "data/../again"])["documents"], 2);
    #[cfg(unix)]
    for name in folder.files("again").into_keys().chain([String::new()]) {
        let metadata = fs::metadata(folder.0.path().join("again").join(&name)).unwrap();
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&metadata) & 0o077, 0, "{name}");
    }
    let found = folder.output(&["shell", "again", "--json", "--eval", "use app; db.c.find()"]);
    assert_eq!(found, "{\"_id\":2}\n{\"_id\":3}\n");
}

#[test]
fn a_target_that_is_taken_or_inside_the_store_is_refused_untouched() {
    let folder = Folder::with("db.c.insertOne({})");
    let root = folder.0.path();
    fs::create_dir(root.join("taken")).unwrap();
    fs::write(root.join("taken/notes"), "mine").unwrap();
    let mut cases = vec![
        ("taken", "is not empty"),
        (".", "is not empty"),
        ("taken/notes", "no copy can go to taken/notes: a file is in the way"),
        ("taken/notes/a", "no copy can go to"),
        ("data", "lies within the store"),
        ("data/copy", "lies within the store"),
        ("missing/../data/a/b", "lies within the store"),
    ];
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("data", root.join("link")).unwrap();
        cases.push(("link/copy", "lies within the store"));
    }
    let before = ["data", "taken"].map(|dir| folder.files(dir));
    for (new, message) in cases {
        let (status, _, stderr) = folder.run(&["backup", "data", new]);
        assert_eq!(status, 1, "{new}");
        assert_holds(stderr, message);
    }
    assert_eq!(["data", "taken"].map(|dir| folder.files(dir)), before);
}

#[test]
fn a_failed_backup_leaves_no_directory() {
    let folder = Folder::with("db.c.insertOne({ note: 'marked' })");
    let damaged = folder.damage("marked");
    for (dir, message) in [("data", &*damaged), ("missing", "does not exist")] {
        assert_holds(folder.run(&["backup", dir, "copy"]).2, message);
        assert!(!folder.0.path().join("copy").exists());
    }
}

#[test]
fn a_store_in_use_is_copied_between_two_commits() {
    let folder = Folder::new();
    let options = Options::default().durability(Durability::Buffered);
    let store = Store::open_with(folder.0.path().join("data"), options).unwrap();
    let pair =
        |store: &Store| ["a", "b"].map(|name| store.database("app").collection::<Document>(name));
    let counts = |store: &Store| pair(store).map(|c| c.count_documents(doc! {}).unwrap());
    let write_both = || {
        store.transaction(|tx| {
            pair(&store).iter().try_for_each(|c| tx.collection(c).insert_one(&doc! {}).map(drop))
        })
    };
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| (0..500).try_for_each(|_| write_both()));
        for number in 0..4 {
            let (dir, [at_least, _]) = (folder.0.path().join(number.to_string()), counts(&store));
            store.backup(&dir).unwrap();
            let [a, b] = counts(&Store::open(dir).unwrap());
            assert!(a == b && a >= at_least, "{a} and {b}, from {at_least}");
        }
        writer.join().unwrap().unwrap();
    });
}
