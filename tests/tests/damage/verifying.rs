//! What `verify` calls damage, and what it does not.

use crate::sample::{Sample, files, open, spoil, try_repair, verify};
use bson::doc;
use ebbdb::simulation::{self, Pause};
use ebbdb::{Error, Options};
use ebbdb_tests::TestStore;
use ebbdb_tests::disk::{Call, Fault, SimDisk, When};

#[test]
fn all_damage_is_named_by_file_and_offset() {
    let db = TestStore::default();
    for id in 0..18 {
        db.insert(doc! { "_id": id, "text": format!("text {id}.") });
        if id == 5 || id == 11 {
            db.flush();
        }
    }
    let disk = db.disk.fork();
    let spoiled = [1, 4, 7, 13, 15].map(|id| spoil(&disk, &format!("text {id}.")));
    let mut spoiled = Vec::from(spoiled);
    spoiled.sort();

    for lose_manifest in [false, true] {
        if lose_manifest {
            disk.delete("manifest");
            spoiled.push(("manifest".into(), 0));
        }
        let damage = verify(&disk).damage;
        assert_eq!(damage.len(), spoiled.len(), "{damage:?}");
        for (damage, (file, offset)) in damage.iter().zip(&spoiled) {
            assert!(damage.file == *file && offset - damage.offset < 60, "{damage} for {offset}");
        }
    }
}

#[test]
fn what_a_crash_leaves_is_no_damage() {
    let mut notes = Vec::new();
    for pause in
        [Pause::Frozen, Pause::Written, Pause::Published, Pause::Checkpointed, Pause::Building]
    {
        let db = Sample::flushed().db;
        db.insert(doc! { "_id": 20, "u": 20 });
        let build = |db: &TestStore| db.index("v", doc! { "background": true });
        let (_, crashed) = db.interrupt(build, pause, |db| db.disk.fork());
        for seed in 0..8 {
            let disk = crashed.fork();
            disk.power_loss(seed);
            let report = verify(&disk);
            assert_eq!(report.damage, [], "at {pause:?}");
            notes.extend(report.notes);
        }
    }
    assert!(notes.iter().any(|note| note.contains(".seg is not in use")), "{notes:?}");
    assert!(notes.iter().any(|note| note.contains(".log is not in use")), "{notes:?}");
}

#[test]
fn a_file_that_cannot_be_read_is_damage_and_the_rest_is_salvaged() {
    let disk = Sample::closed().db.disk;
    disk.fail(Fault::Io, When::Every(Call::Map, "00000001.seg"));

    let damage = verify(&disk).damage;
    let report = try_repair(&disk, &SimDisk::new(0), 0).unwrap();

    assert!(matches!(&damage[..], [one] if one.file == "00000001.seg"), "{damage:?}");
    assert_eq!(report.damage, damage);
    assert!(report.collections.iter().any(|collection| collection.documents > 0));
}

#[test]
fn a_segment_in_the_place_of_another_is_damage() {
    let disk = Sample::closed().db.disk;
    let names = files(&disk, ".seg");
    disk.put(&names[0], &disk.contents(&names[1]));

    assert_eq!(verify(&disk).damage[0].file, names[0]);
}

#[test]
fn a_newer_format_is_refused_and_not_called_damage() {
    let disk = Sample::closed().db.disk;
    disk.edit("manifest", |bytes| {
        bytes[8] = 3;
        let sum = crc32fast::hash(&bytes[..28]);
        bytes[28..32].copy_from_slice(&sum.to_le_bytes());
    });

    let verified = simulation::verify(disk.mount(), Options::default());
    let repaired = try_repair(&disk, &SimDisk::new(0), 0);

    assert!(matches!(verified, Err(Error::NewerFormat { found: 3, .. })), "{verified:?}");
    assert!(matches!(repaired, Err(Error::NewerFormat { found: 3, .. })), "{repaired:?}");
}

#[test]
fn the_lock_is_shared_with_readers_and_not_with_a_writer() {
    let writer = open(&Sample::closed().db.disk).unwrap();
    let refused = simulation::verify(writer.disk.mount(), Options::default());
    assert!(matches!(refused, Err(Error::InUse { .. })), "{refused:?}");
    writer.close();

    let reader = TestStore::open(writer.disk, Options::default().read_only(true), 0).unwrap();
    assert_eq!(verify(&reader.disk).damage, []);
}
