//! A child that is forked from a process with an open store. The tests run in turn and in a binary
//! of their own, since a child gets the locks that other threads hold, and not those threads.
#![cfg(unix)]

use bson::{Document, doc};
use ebbdb::{Error, Store};
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

/// Gives `None` in the child, and the child's id in the parent.
#[allow(unsafe_code)]
fn fork() -> Option<libc::pid_t> {
    // SAFETY: the child ends in `exit_child`, and never returns to the test harness.
    let child = unsafe { libc::fork() };
    assert!(child >= 0, "the fork failed");
    (child > 0).then_some(child)
}

#[allow(unsafe_code)]
fn exit_child(checks: impl FnOnce()) -> ! {
    let failed = catch_unwind(AssertUnwindSafe(checks)).is_err();
    // SAFETY: it ends the process, and runs nothing.
    unsafe { libc::_exit(failed.into()) }
}

#[allow(unsafe_code)]
fn assert_passes(child: libc::pid_t) {
    let mut status = -1;
    // SAFETY: `status` outlives the call.
    unsafe { libc::waitpid(child, &mut status, 0) };
    assert_eq!(status, 0, "the child's checks failed");
}

fn files(dir: &Path) -> BTreeMap<std::path::PathBuf, Vec<u8>> {
    let paths = dir.read_dir().unwrap().map(|entry| entry.unwrap().path());
    // The parent's sweeper vouches for the last commit, so of a log only the name is compared.
    let read = |path: &Path| match path.extension() {
        Some(log) if log == "log" => Vec::new(),
        _ => std::fs::read(path).unwrap(),
    };
    paths.map(|path| (path.clone(), read(&path))).collect()
}

fn ids(dir: &Path) -> Vec<bson::Bson> {
    let store = Store::open(dir).unwrap();
    store.database("app").collection::<Document>("c").distinct("_id", doc! {}).unwrap()
}

fn a_childs_calls_fail_and_its_drop_touches_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(&dir).unwrap();
    let collection = store.database("app").collection::<Document>("c");
    collection.insert_one(&doc! { "_id": 1 }).unwrap();
    let before = files(dir.path());

    let Some(child) = fork() else {
        exit_child(|| {
            let outcomes = [
                collection.insert_one(&doc! { "_id": "child" }).map(drop),
                collection.get(1).map(drop),
                collection.delete_many(doc! {}).map(drop),
                store.database("app").run_command(doc! { "ping": 1 }).map(drop),
                store.transaction(|_| Ok(())),
                store.stats().map(drop),
                store.compact(),
                store.trust_clock(),
                store.backup(dir.path().with_extension("copy")).map(drop),
                store.clone().close(),
            ];
            assert!(outcomes.iter().all(|outcome| matches!(outcome, Err(Error::Forked))));
            drop((collection, store));
            // The parent still has the directory, and the child may have another.
            assert!(matches!(Store::open(&dir), Err(Error::InUse { .. })));
            assert!(ids(tempfile::tempdir().unwrap().path()).is_empty());
        })
    };
    assert_passes(child);

    assert_eq!(files(dir.path()), before);
    collection.insert_one(&doc! { "_id": 2 }).unwrap();
    store.close().unwrap();
    assert_eq!(ids(dir.path()), [1.into(), 2.into()]);
}

fn a_child_that_is_forked_inside_a_transaction_commits_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(&dir).unwrap();
    let collection = store.database("app").collection::<Document>("c");

    let mut child = None;
    let outcome = store.transaction(|tx| {
        child = fork();
        let id = if child.is_some() { "parent" } else { "child" };
        tx.collection(&collection).insert_one(&doc! { "_id": id })
    });
    let Some(child) = child else { exit_child(|| assert!(matches!(outcome, Err(Error::Forked)))) };
    assert_passes(child);

    store.close().unwrap();
    assert_eq!(ids(dir.path()), ["parent".into()]);
}

#[test]
fn a_store_belongs_to_the_process_that_opened_it() {
    a_childs_calls_fail_and_its_drop_touches_nothing();
    a_child_that_is_forked_inside_a_transaction_commits_nothing();
}
