//! The disk must be as bad as it claims, and no worse.

use super::*;
use ebbdb_wal::VfsFile;
use std::collections::BTreeSet;
use std::io::ErrorKind;

fn empty_directory() -> (SimDisk, Arc<dyn Vfs>) {
    let disk = SimDisk::new(1);
    let vfs = disk.mount();
    vfs.create_dir().unwrap();
    (disk, vfs)
}

fn durable_file(vfs: &dyn Vfs, name: &str, bytes: &[u8]) -> Box<dyn VfsFile> {
    let file = vfs.create(name).unwrap();
    file.write_at(0, bytes).unwrap();
    file.sync().unwrap();
    vfs.sync_dir().unwrap();
    file
}

/// What `look` sees after each of many power losses.
fn outcomes<T: Ord>(disk: &SimDisk, look: impl Fn(&SimDisk) -> T) -> BTreeSet<T> {
    let after_loss = |seed| {
        let copy = disk.fork();
        copy.power_loss(seed);
        look(&copy)
    };
    (0..1000).map(after_loss).collect()
}

fn listing(disk: &SimDisk) -> String {
    let entry = |name: &String| format!("{name}={}", disk.contents(name).escape_ascii());
    disk.names().iter().map(entry).collect::<Vec<_>>().join(" ")
}

#[test]
fn synced_bytes_survive_whatever_is_appended_to_their_sector() {
    let (disk, vfs) = empty_directory();
    durable_file(&*vfs, "a", b"safe").write_at(4, &[7; 2000]).unwrap();

    assert_eq!(outcomes(&disk, |disk| disk.contents("a")[..4].to_vec()), [b"safe".to_vec()].into());
}

#[test]
fn unsynced_sectors_are_kept_dropped_or_torn_in_every_combination() {
    let (disk, vfs) = empty_directory();
    durable_file(&*vfs, "a", &[b'o'; 1024]).write_at(0, &[b'n'; 1024]).unwrap();

    let fates = outcomes(&disk, |disk| {
        let bytes = disk.contents("a");
        bytes
            .chunks(512)
            .map(|sector| sector.iter().copied().collect())
            .collect::<Vec<BTreeSet<_>>>()
    });

    assert_eq!(fates.len(), 3 * 3);
}

#[test]
fn an_unsynced_length_is_old_new_or_between_and_lost_bytes_read_as_zeros() {
    let (disk, vfs) = empty_directory();
    durable_file(&*vfs, "a", b"o").write_at(1, b"nn").unwrap();

    let expected = ["o", "o\0", "on", "o\0\0", "on\0", "o\0n", "onn"].map(Vec::from);
    assert_eq!(outcomes(&disk, |disk| disk.contents("a")), expected.into());
}

#[test]
fn an_unsynced_truncation_may_be_undone() {
    let (disk, vfs) = empty_directory();
    durable_file(&*vfs, "a", b"secret").truncate(0).unwrap();

    let contents = outcomes(&disk, |disk| disk.contents("a"));
    assert!(contents.contains(&b"secret"[..]) && contents.contains(&b""[..]));
}

#[test]
fn unsynced_directory_operations_persist_in_any_order_and_a_rename_is_atomic() {
    let (disk, vfs) = empty_directory();
    durable_file(&*vfs, "log", b"L");
    durable_file(&*vfs, "state", b"1");
    durable_file(&*vfs, "next", b"2");
    vfs.rename("next", "state").unwrap();
    vfs.remove("log").unwrap();

    let expected = ["log=L next=2 state=1", "log=L state=2", "next=2 state=1", "state=2"];
    assert_eq!(outcomes(&disk, listing), expected.map(String::from).into());

    vfs.sync_dir().unwrap();
    assert_eq!(outcomes(&disk, listing), ["state=2".to_owned()].into());
}

#[test]
fn syncing_a_file_does_not_sync_its_name() {
    let (disk, vfs) = empty_directory();
    let file = vfs.create("a").unwrap();
    file.write_at(0, b"x").unwrap();
    file.sync().unwrap();

    assert_eq!(outcomes(&disk, listing), ["", "a=x"].map(String::from).into());
}

#[test]
fn a_seed_replays_its_power_loss() {
    let (disk, vfs) = empty_directory();
    durable_file(&*vfs, "a", b"").write_at(0, &[7; 5000]).unwrap();

    let look = |disk: &SimDisk| disk.contents("a");
    assert_eq!(outcomes(&disk, look), outcomes(&disk, look));
}

#[test]
fn a_kill_keeps_the_cache_and_ends_mounts_handles_and_locks() {
    let (disk, vfs) = empty_directory();
    let _lock = vfs.lock("lock", LockMode::Exclusive).unwrap();
    let file = durable_file(&*vfs, "a", b"");
    file.write_at(0, b"cached").unwrap();

    disk.kill();

    assert!(file.write_at(0, b"x").is_err() && file.sync().is_err() && vfs.remove("a").is_err());
    assert!(disk.mount().lock("lock", LockMode::Exclusive).is_ok());
    assert_eq!(disk.contents("a"), b"cached");
    disk.lose_unsynced();
    assert_eq!(disk.contents("a"), b"");
}

#[test]
fn locks_admit_one_writer_or_many_readers() {
    let (_disk, vfs) = empty_directory();
    let refusal = |mode| vfs.lock("lock", mode).err().map(|error| error.kind());

    let writer = vfs.lock("lock", LockMode::Exclusive).unwrap();
    assert_eq!(refusal(LockMode::Shared), Some(ErrorKind::WouldBlock));
    drop(writer);
    let reader = vfs.lock("lock", LockMode::Shared).unwrap();
    assert_eq!(refusal(LockMode::Shared), None);
    assert_eq!(refusal(LockMode::Exclusive), Some(ErrorKind::WouldBlock));
    drop(reader);
    assert_eq!(refusal(LockMode::Exclusive), None);
}

#[test]
fn a_failed_sync_loses_its_bytes_unless_they_are_written_again() {
    let (disk, vfs) = empty_directory();
    let file = durable_file(&*vfs, "a", b"");
    file.write_at(0, b"abcd").unwrap();
    disk.fail(Fault::Io, When::Next(Call::Sync, "a"));

    assert!(file.sync().is_err());
    file.write_at(2, b"cd").unwrap();
    file.sync().unwrap();

    assert_eq!(vfs.read("a").unwrap(), b"abcd");
    assert_eq!(outcomes(&disk, |disk| disk.contents("a")), [b"\0\0cd".to_vec()].into());
}

#[test]
fn faults_strike_the_calls_they_were_planned_for() {
    let (disk, vfs) = empty_directory();
    let successes = || [(); 4].map(|()| vfs.list().is_ok());

    disk.fail(Fault::Io, When::After(2));
    assert_eq!(successes(), [true, true, false, true]);

    disk.fail(Fault::Full, When::After(0));
    assert_eq!(successes(), [true; 4]);
    assert_eq!(vfs.create("a").err().unwrap().kind(), ErrorKind::StorageFull);

    disk.fail(Fault::Io, When::Every(Call::List, ""));
    assert_eq!(successes(), [false; 4]);
    disk.heal();

    disk.fail(Fault::Crash, When::After(1));
    assert_eq!(successes(), [true, false, false, false]);
    assert_eq!((disk.calls(), disk.faults_struck()), (16, 7));
}

#[test]
fn random_faults_strike_about_as_often_as_asked() {
    let (disk, vfs) = empty_directory();
    disk.fail(Fault::Io, When::OneIn(10));

    assert!((70..130).contains(&(0..1000).filter(|_| vfs.list().is_err()).count()));
}

#[test]
fn a_failed_write_leaves_any_part_of_its_bytes() {
    let (disk, vfs) = empty_directory();
    disk.fail(Fault::Io, When::Every(Call::Write, ""));
    let attempt = |_| {
        vfs.create("a").unwrap().write_at(0, b"xy").unwrap_err();
        disk.contents("a")
    };

    assert_eq!(
        (0..50).map(attempt).collect::<BTreeSet<_>>(),
        ["", "x", "xy"].map(Vec::from).into()
    );
}

#[test]
fn a_removed_file_takes_space_until_it_is_unmapped() {
    let (disk, vfs) = empty_directory();
    disk.set_capacity(10);
    durable_file(&*vfs, "old", b"123456");
    let mapping = vfs.map("old").unwrap();
    vfs.remove("old").unwrap();
    let file = vfs.create("new").unwrap();

    assert_eq!(file.write_at(0, b"abcdef").unwrap_err().kind(), ErrorKind::StorageFull);
    assert_eq!(file.allocate(5).unwrap_err().kind(), ErrorKind::StorageFull);
    assert_eq!((listing(&disk).as_str(), disk.removed_but_mapped()), ("new=abcd", 1));
    assert_eq!(mapping.bytes(ebbdb_wal::Access::Scan), b"123456");

    drop(mapping);
    file.allocate(10).unwrap();
    file.write_at(0, b"abcdef").unwrap();
    assert_eq!((disk.used_bytes(), disk.removed_but_mapped()), (10, 0));
    assert_eq!(vfs.map("new").unwrap().bytes(ebbdb_wal::Access::Scan), b"abcdef\0\0\0\0");
}

#[test]
fn mapped_files_can_be_made_irremovable() {
    let (disk, vfs) = empty_directory();
    disk.refuse_to_remove_mapped_files();
    durable_file(&*vfs, "a", b"x");

    let mapping = vfs.map("a").unwrap();
    assert_eq!(vfs.remove("a").unwrap_err().kind(), ErrorKind::PermissionDenied);
    drop(mapping);
    vfs.remove("a").unwrap();
}

#[test]
#[should_panic(expected = "may only have zeros")]
fn changing_a_mapped_file_is_caught() {
    let (_disk, vfs) = empty_directory();
    let file = durable_file(&*vfs, "a", b"x");
    let _mapping = vfs.map("a").unwrap();

    let _ = file.truncate(0);
}

#[test]
fn a_held_sync_covers_only_what_came_before_it() {
    let (disk, vfs) = empty_directory();
    let file = durable_file(&*vfs, "a", b"");
    file.write_at(0, b"before").unwrap();

    let held = disk.hold_next_sync("a");
    std::thread::scope(|scope| {
        scope.spawn(|| file.sync().unwrap());
        held.wait_until_reached();
        assert!(outcomes(&disk, listing).contains("a="));
        file.write_at(6, b" during").unwrap();
        drop(held);
    });

    disk.lose_unsynced();
    assert_eq!(listing(&disk), "a=before");
}

#[test]
fn damage_is_durable_and_stays_on_its_own_fork() {
    let (disk, vfs) = empty_directory();
    for name in ["a", "b", "c"] {
        durable_file(&*vfs, name, b"marker");
    }

    let damaged = disk.fork();
    damaged.flip_bit("a", 8 + 5);
    damaged.truncate("b", 4);
    damaged.delete("c");
    damaged.put("d", b"a marker");
    damaged.lose_unsynced();

    assert_eq!(listing(&damaged), "a=mArker b=mark d=a marker");
    assert_eq!(damaged.files_holding("marker"), ["d"]);
    assert_eq!(disk.files_holding("marker"), ["a", "b", "c"]);
}
