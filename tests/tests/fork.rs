//! A child that is forked from a process with an open store. The tests run in turn and in a binary
//! of their own, since a child gets the locks that other threads hold, and not those threads.
#![cfg(unix)]

use bson::{Document, doc};
use ebbdb::{Error, Store};
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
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

fn ids(dir: &Path) -> Vec<bson::Bson> {
    let store = Store::open(dir).unwrap();
    store.database("app").collection::<Document>("c").distinct("_id", doc! {}).unwrap()
}

fn a_child_goes_on_as_a_guest_and_its_close_leaves_the_parent_alone() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(&dir).unwrap();
    let collection = store.database("app").collection::<Document>("c");
    let parents = store.begin_transaction().unwrap();
    // Without an `_id`, so that the processes must not make the same ones.
    let insert = || collection.insert_many([doc! {}, doc! {}]).unwrap();
    insert();

    let in_child = || {
        insert();
        store.transaction(|tx| tx.collection(&collection).insert_one(doc! {})).unwrap();
        assert!(!store.is_owner());
        assert_eq!(store.stats().unwrap().owner, std::os::unix::process::parent_id());
        assert!(parents.collection(&collection).insert_one(doc! {}).is_err());
        let grandchild = fork().unwrap_or_else(|| exit_child(|| drop(insert())));
        assert_passes(grandchild);
        store.clone().close().unwrap();
        assert!(matches!(collection.get(1), Err(Error::Closed)));
    };
    let children = [(); 3].map(|()| fork().unwrap_or_else(|| exit_child(in_child)));
    children.into_iter().for_each(assert_passes);

    insert();
    parents.commit().unwrap();
    assert!(store.is_owner());
    assert_eq!(ids(dir.path()).len(), 2 + 3 * 5 + 2);
}

fn a_child_that_never_calls_the_store_does_not_keep_its_dead_parents_lock_or_socket() {
    let dir = tempfile::tempdir().unwrap();
    let (mut ours, mut theirs) = UnixStream::pair().unwrap();
    let Some(parent) = fork() else {
        exit_child(|| {
            let store = Store::open(&dir).unwrap();
            let collection = store.database("app").collection::<Document>("c");
            collection.insert_one(doc! { "_id": "parent" }).unwrap();
            if fork().is_none() {
                drop(ours);
                theirs.write_all(b"?").and_then(|()| theirs.read_exact(&mut [0])).unwrap();
                collection.insert_one(doc! { "_id": "orphan" }).unwrap();
                theirs.write_all(b"!").unwrap();
            }
            // It dies with the store open.
            std::mem::forget((store, collection));
        })
    };
    drop(theirs);
    assert_passes(parent);
    ours.read_exact(&mut [0]).unwrap();

    let heir = Store::open(&dir).unwrap();
    assert!(heir.is_owner());
    ours.write_all(b"!").and_then(|()| ours.read_exact(&mut [0])).unwrap();
    assert_eq!(ids(dir.path()), ["orphan".into(), "parent".into()]);
}

fn a_daemon_becomes_the_owner_when_the_parent_that_opened_the_store_has_gone() {
    let dir = tempfile::tempdir().unwrap();
    let (mut ours, mut theirs) = UnixStream::pair().unwrap();
    let store = Store::open(&dir).unwrap();
    let collection = store.database("app").collection::<Document>("c");
    let inherited = store.begin_transaction().unwrap();
    let Some(daemon) = fork() else {
        exit_child(|| {
            drop((ours, inherited));
            theirs.read_exact(&mut [0]).unwrap();
            collection.insert_one(doc! { "_id": "daemon" }).unwrap();
            assert!(store.is_owner());
            assert_eq!(ids(dir.path()), ["daemon".into()]);
        })
    };
    store.close().unwrap();
    ours.write_all(b"!").unwrap();
    assert_passes(daemon);
}

/// Only root can become another user. For any other, `sharing/socket.rs` checks the socket's mode.
#[allow(unsafe_code)]
fn another_user_cannot_connect_even_through_an_open_directory() {
    const NOBODY: u32 = 65534;
    let dir = tempfile::tempdir().unwrap();
    let _store = Store::open(&dir).unwrap();
    std::fs::set_permissions(&dir, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let Some(child) = fork() else {
        exit_child(|| {
            // SAFETY: these calls take and give only numbers.
            if unsafe { libc::setgid(NOBODY) == 0 && libc::setuid(NOBODY) == 0 } {
                let refusal = UnixStream::connect(dir.path().join("ebb.sock")).unwrap_err();
                assert_eq!(refusal.kind(), std::io::ErrorKind::PermissionDenied);
                assert!(Store::open(&dir).is_err());
            }
        })
    };
    assert_passes(child);
}

fn a_child_that_is_forked_inside_a_transaction_commits_nothing(as_guest: bool) {
    let dir = tempfile::tempdir().unwrap();
    let _owner = as_guest.then(|| Store::open(&dir).unwrap());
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
fn a_forked_child_is_a_process_like_any_other() {
    a_child_goes_on_as_a_guest_and_its_close_leaves_the_parent_alone();
    a_child_that_never_calls_the_store_does_not_keep_its_dead_parents_lock_or_socket();
    a_daemon_becomes_the_owner_when_the_parent_that_opened_the_store_has_gone();
    another_user_cannot_connect_even_through_an_open_directory();
    a_child_that_is_forked_inside_a_transaction_commits_nothing(false);
    a_child_that_is_forked_inside_a_transaction_commits_nothing(true);
}
