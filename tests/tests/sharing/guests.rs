//! Who may be a guest, and what a guest gets. `engine/tests/api_as_guest.rs` has the rest of the API.

use crate::*;
use ebbdb::{Code, Error};
use std::sync::mpsc::channel;

#[track_caller]
fn assert_in_use(opened: ebbdb::Result<Store>) {
    let (error, own) = (opened.unwrap_err(), std::process::id());
    assert!(matches!(error, Error::InUse { process: Some(id), .. } if id == own), "{error}");
    assert!(error.to_string().contains(&format!("in use by process {own}")), "{error}");
}

#[test]
fn a_second_opening_is_a_guest_and_its_operations_are_counted() {
    let dir = TempDir::new().unwrap();
    let [owner, guest] = [(); 2].map(|()| Store::open(&dir).unwrap());
    assert!(owner.is_owner() && !guest.is_owner());

    items(&guest).insert_one(doc! { "_id": 1 }).unwrap();
    (0..100).for_each(|_| assert!(items(&owner).get(1).unwrap().is_some()));
    guest.database("app").run_command(doc! { "find": "items" }).unwrap();

    let stats = guest.stats().unwrap();
    assert_eq!((stats.owner, stats.guests), (std::process::id(), 1));
    let used = stats.operations.iter().filter(|it| it.count > 0);
    assert_eq!(
        Vec::from_iter(used.clone().map(|it| (&*it.name, it.count))),
        [("find", 101), ("insert", 1)]
    );
    assert!(used.into_iter().all(|it| it.latency.quantile(0.5).is_some()));
    let status = owner.database("admin").run_command(doc! { "serverStatus": 1 }).unwrap();
    let reads = status.get_document("opLatencies").unwrap().get_document("reads").unwrap();
    assert_eq!(reads.get_i64("ops").unwrap(), 101);

    guest.close().unwrap();
    eventually(|| owner.stats().unwrap().guests == 0);
    owner.close().unwrap();
    assert!(!dir.path().join("ebb.sock").exists());
}

#[test]
fn an_exclusive_store_or_an_injected_clock_is_not_shared_and_the_process_is_named() {
    let shared = Shared::new();
    let open = |options| Store::open_with(shared.path(), options);
    let [usual, exclusive] = [false, true].map(|flag| Options::default().exclusive(flag));
    for (first, second, has_socket) in [
        (exclusive.clone(), usual.clone(), false),
        (exclusive.clone(), usual.clone().read_only(true), false),
        (usual.clone(), exclusive, true),
        (shared.options(), usual.clone(), true),
        (usual, shared.options(), true),
    ] {
        let _first = open(first).unwrap();
        assert_eq!(shared.path().join("ebb.sock").exists(), has_socket);
        assert_in_use(open(second));
    }
}

#[test]
fn a_copy_made_of_hard_links_is_not_taken_for_the_store() {
    let (dir, copy) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let _owner = Store::open(&dir).unwrap();
    for entry in dir.path().read_dir().unwrap().map(Result::unwrap) {
        std::fs::hard_link(entry.path(), copy.path().join(entry.file_name())).unwrap();
    }
    assert_in_use(Store::open(&copy));
}

#[test]
fn the_shortest_erase_within_applies_until_its_guest_is_long_gone() {
    let shared = Shared::new();
    let owner = shared.open_with(shared.options().erase_within(Duration::from_secs(3600)));
    ebbdb::simulation::Steps::start_threads(&owner).unwrap();
    fill(&owner, 1000);
    owner.compact().unwrap();
    let is_erased_in_time = |id: i32| {
        items(&owner).delete_one(doc! { "_id": id }).unwrap();
        shared.clock.advance(Duration::from_secs(2));
        owner.sweep().unwrap();
        !shared.files_hold(&format!("marker-{id}."))
    };
    assert!(!is_erased_in_time(1));

    let guest = shared.open_with(shared.options().erase_within(Duration::from_secs(2)));
    assert!(is_erased_in_time(2));

    drop(guest);
    let mut ids = 3..1000;
    eventually(|| {
        std::thread::sleep(Duration::from_millis(50));
        shared.clock.set(at(4000 + i64::from(ids.start) * 10));
        !is_erased_in_time(ids.next().unwrap())
    });
}

#[test]
fn a_guests_transaction_that_takes_too_long_is_undone_and_frees_the_other_writers() {
    let shared = Shared::new();
    let [owner, guest] =
        [(); 2].map(|()| shared.open_with_patience(Duration::from_millis(500)).unwrap());
    let ((is_inside, inside), (has_written, written)) = (channel(), channel());
    std::thread::scope(|scope| {
        scope.spawn(move || {
            inside.recv().unwrap();
            has_written.send(items(&owner).insert_one(doc! { "_id": 2 }).map(|_| owner)).unwrap();
        });
        let mut owner = None;
        let outcome = guest.transaction(|tx| {
            tx.collection(&items(&guest)).insert_one(doc! { "_id": 1 })?;
            is_inside.send(()).unwrap();
            owner = Some(written.recv().unwrap()?);
            Ok::<_, Error>(())
        });
        let error = outcome.unwrap_err();
        assert_eq!(error.code(), Code::TRANSACTION_EXCEEDED_LIFETIME_LIMIT_SECONDS);
        assert!(error.to_string().contains(&format!("process {}", std::process::id())), "{error}");
        assert_eq!(Vec::from_iter(items(&guest).find(doc! {}).unwrap().map(id)), [2]);
    });
}

#[test]
fn a_write_through_one_store_inside_anothers_transaction_is_refused() {
    let shared = Shared::new();
    let (owner, guest) = (shared.open(), shared.open());
    let link = TempDir::new().unwrap();
    std::os::unix::fs::symlink(shared.path(), link.path().join("store")).unwrap();
    let linked =
        open_shared(&link.path().join("store"), shared.options(), Tuning::default()).unwrap();
    for (outer, inner) in [(&owner, &guest), (&guest, &owner), (&owner, &linked)] {
        let outcome = outer.transaction(|_| items(inner).insert_one(doc! {}));
        assert_eq!(outcome.unwrap_err().code(), Code::ILLEGAL_OPERATION);
    }
}

#[test]
fn a_guest_writes_the_backup_that_the_owner_makes() {
    let (shared, copies) = (Shared::new(), TempDir::new().unwrap());
    let (owner, guest) = (shared.open(), shared.open());
    fill(&guest, 300);
    guest.compact().unwrap();
    items(&guest).delete_one(doc! { "_id": 7 }).unwrap();

    let copy = |name| copies.path().join(name);
    let made = [
        owner.backup(copy("own")).unwrap(),
        guest.backup(copy("guest")).unwrap(),
        offline::backup(shared.path(), copy("tool"), drop).unwrap(),
    ];
    assert_eq!(made.map(|it| (it.documents, it.as_of)), [(299, at(0)); 3]);
    for name in ["guest", "tool"] {
        assert_eq!(offline::verify(copy(name), shared.options(), drop).unwrap().damage, []);
        let opened = Store::open_with(copy(name), shared.options()).unwrap();
        assert_eq!(items(&opened).count_documents(doc! {}).unwrap(), 299);
    }
    assert_eq!(guest.backup(copy("guest")).unwrap_err().code(), Code::INVALID_PATH);
}

#[test]
fn a_dropped_feed_ends_its_watch_in_the_owner() {
    let shared = Shared::new();
    let (owner, guest) = (shared.open(), shared.open());
    let token = items(&guest).watch().unwrap().resume_token().unwrap();
    eventually(|| {
        shared.clock.advance(Duration::from_secs(60));
        owner.sweep().unwrap();
        shared.clock.advance(Duration::from_secs(60));
        owner.sweep().unwrap();
        let options = ebbdb::WatchOptions::default().start_after(token.clone());
        items(&owner).watch_with([], options).is_err()
    });
}
