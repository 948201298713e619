//! Readers and the offline reports, beside a writer.

use crate::*;
use ebbdb::Error;
use ebbdb_wal::{Disk, LockMode, Vfs};

fn filled_and_closed(count: i32) -> Shared {
    let shared = Shared::new();
    fill(&shared.open(), count);
    shared
}

#[test]
fn a_reader_lets_a_writer_in_and_goes_on_as_its_guest() {
    let shared = filled_and_closed(100);
    let reader = shared.open_with(shared.options().read_only(true));
    let mut cursor = items(&reader).find(doc! {}).unwrap();
    let mut given = Vec::from_iter(cursor.by_ref().take(10).map(id));

    let writer = shared.open();
    assert!(writer.is_owner());
    items(&writer).delete_many(doc! { "_id": { "$gte": 50 } }).unwrap();
    writer.compact().unwrap();

    given.extend(cursor.map(id));
    assert_eq!(given, Vec::from_iter(0..50));
    let drop_it = doc! { "drop": "items" };
    assert!(matches!(items(&reader).delete_many(doc! {}), Err(Error::ReadOnly)));
    assert!(matches!(reader.database("app").run_command(drop_it), Err(Error::ReadOnly)));
    assert!(matches!(reader.transaction(|_| Ok(())), Err(Error::ReadOnly)));
    assert!(matches!(reader.compact(), Err(Error::ReadOnly)));

    writer.close().unwrap();
    assert_eq!(items(&reader).count_documents(doc! {}).unwrap(), 50);
    assert!(!reader.is_owner() && !shared.path().join("ebb.sock").exists());
}

#[test]
fn a_reader_that_is_stopped_keeps_no_writer_out_and_learns_of_it_later() {
    let shared = filled_and_closed(1);
    let stopped = Disk::new(shared.path()).unwrap().shared(true);
    let _lock = stopped.lock("ebb.lock", LockMode::Shared).unwrap();
    assert!(!stopped.has_writer_come());

    let (writer, guest) = (shared.open(), shared.open());
    assert!(writer.is_owner() && !guest.is_owner());
    drop((guest, writer));

    assert!(stopped.has_writer_come());
}

#[test]
fn a_check_starts_again_through_the_writer_that_has_interrupted_it() {
    let shared = filled_and_closed(100);
    let mut writer = None;
    let interrupt = |_| {
        if writer.is_none() {
            let store = writer.insert(shared.open());
            items(store).delete_many(doc! { "_id": { "$lt": 10 } }).unwrap();
            store.compact().unwrap();
        }
    };
    let found = offline::verify(shared.path(), shared.options(), interrupt).unwrap();
    assert_eq!((found.versions, found.damage), (90, vec![]));
}

#[test]
fn a_backup_ends_though_a_short_program_comes_and_goes_during_each_try() {
    let (dir, copy) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let run = || items(&Store::open(&dir).unwrap()).insert_one(doc! {}).map(drop).unwrap();
    run();
    let mut runs = 1;
    let interrupt = |progress: offline::Progress| {
        if progress.done == progress.total {
            runs += 1;
            run();
        }
    };
    let backup = offline::backup(&dir, &copy, interrupt).unwrap();
    assert!((4..runs).contains(&backup.documents), "{backup:?} after {runs}");
    assert_eq!(offline::check_owner(&dir).unwrap(), None);
}

#[test]
fn a_check_inside_a_transaction_is_refused() {
    let shared = filled_and_closed(1);
    let refusal =
        shared.open().transaction(|_| offline::verify(shared.path(), shared.options(), drop));
    assert_eq!(refusal.unwrap_err().code(), ebbdb::Code::ILLEGAL_OPERATION);
}

#[test]
fn a_frozen_guest_keeps_its_moment_and_holds_up_no_erasure() {
    let shared = filled_and_closed(3000);
    let owner = shared.open();
    let frozen =
        |millis| Store::open_with(shared.path(), Options::default().as_of(at(millis))).unwrap();
    let (now, later) = (frozen(0), frozen(60_000));
    assert_eq!(items(&later).find(doc! {}).unwrap().count(), 0);
    assert_eq!(items(&owner).find(doc! {}).unwrap().count(), 3000);

    items(&owner).delete_one(doc! { "_id": 7 }).unwrap();
    items(&owner).insert_one(doc! { "_id": -1 }).unwrap();
    owner.compact().unwrap();

    assert!(!shared.files_hold("marker-7."));
    assert_eq!(Vec::from_iter(items(&now).find(doc! {}).unwrap().map(id)), Vec::from_iter(0..3000));
    assert!(now.has_kept_its_moment());
    owner.close().unwrap();
    assert!(items(&now).get(7).unwrap().is_none() && !now.has_kept_its_moment());
}

#[test]
fn the_reports_on_an_open_store_are_those_on_its_files() {
    let shared = filled_and_closed(50);
    let owner = shared.open();
    items(&owner)
        .insert_many([doc! { "_id": "a", "until": "2031-01-01" }, doc! { "_id": "b" }])
        .unwrap();
    let (dir, now) = (shared.path(), at(1000));
    let reports = || {
        let found = [
            serde_json::to_value(offline::inspect(dir, now).unwrap().found.collections),
            serde_json::to_value(offline::inspect_ttl(dir, now, drop).unwrap().found),
            serde_json::to_value(offline::inspect_segments(dir, now).unwrap().found),
            serde_json::to_value(&offline::inspect_log(dir, now).unwrap().found.files[0].records),
            serde_json::to_value(
                offline::why(dir, "app.items", &[3.into(), "a".into()], now).unwrap().found,
            ),
            serde_json::to_value(offline::verify(dir, shared.options(), drop).unwrap()),
        ];
        (found.map(Result::unwrap), offline::check_owner(dir).unwrap())
    };
    let (open, process) = reports();
    assert_eq!(process, Some(std::process::id()));
    ebbdb::simulation::Steps::abandon(owner);
    assert_eq!(reports(), (open, None));
}

#[test]
fn damage_is_found_in_a_store_that_is_open() {
    let shared = filled_and_closed(50);
    let _owner = shared.open();
    let mut paths = shared.path().read_dir().unwrap().map(|entry| entry.unwrap().path());
    let segment = paths.find(|path| path.extension().is_some_and(|it| it == "seg")).unwrap();
    let file = std::fs::File::options().write(true).open(segment).unwrap();
    std::os::unix::fs::FileExt::write_all_at(&file, b"spoiled", 200).unwrap();
    assert!(!offline::verify(shared.path(), shared.options(), drop).unwrap().damage.is_empty());
}
