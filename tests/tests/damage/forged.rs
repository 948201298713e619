//! Files that pass their checksums and are wrong all the same, as a bug would leave them.

use crate::answers::answers;
use crate::harm::{bits_of, is_exhaustive};
use crate::sample::{Sample, files, repair, verify};
use bson::doc;
use ebbdb::simulation::Steps;
use ebbdb_tests::TestStore;
use ebbdb_tests::disk::SimDisk;
use ebbdb_tests::fuzz::seal;

/// Flips each of `bits` in a copy of the file `name`, and makes its checksums right again. Gives how
/// many of those forgeries `verify` finds. The others must change no answer.
fn forge_each(disk: &SimDisk, name: &str, bits: impl Iterator<Item = usize>) -> usize {
    let right = answers(disk);
    let is_found = |&bit: &usize| {
        let disk = disk.fork();
        disk.flip_bit(name, bit);
        disk.edit(name, |bytes| _ = seal::segment(bytes));
        if verify(&disk).damage.iter().any(|damage| damage.file == name) {
            return true;
        }
        // A forged entry of an erased document can lead a read to its zeros.
        for (answer, right) in answers(&disk).iter().zip(&right) {
            let is_refused = matches!(answer, Err(ebbdb::Error::Damaged { .. }));
            assert!(
                is_refused || answer.as_ref().ok() == right.as_ref().ok(),
                "bit {bit} of {name}: {answer:?} instead of {right:?}"
            );
        }
        false
    };
    bits.filter(is_found).count()
}

#[test]
fn a_wrong_tree_filter_or_footer_that_changes_an_answer_is_found() {
    let (disk, mut found) = (Sample::closed().db.disk, 0);
    for name in files(&disk, ".seg") {
        for part in seal::index_areas_and_footers(&disk.contents(&name)) {
            let bytes = part.step_by(if is_exhaustive() { 1 } else { 5 });
            found += forge_each(&disk, &name, bytes.flat_map(bits_of));
        }
    }
    assert!(found > 100, "only {found} forgeries were found");
}

/// The lowest bit of a tree's flags says that it is multikey, which that of the `_id`s never is.
#[test]
fn a_wrong_lowest_bit_anywhere_in_a_footer_that_changes_an_answer_is_found() {
    let disk = Sample::closed().db.disk;
    let footer = seal::index_areas_and_footers(&disk.contents("00000001.seg")).swap_remove(1);

    assert!(forge_each(&disk, "00000001.seg", footer.map(|byte| 8 * byte)) > 100);
}

#[test]
fn a_length_that_no_document_can_have_is_damage() {
    let db = TestStore::default();
    db.expire_at_t();
    (1..=9).for_each(|id| db.insert(doc! { "_id": id, "t": ebbdb_tests::at(id.into()) }));
    db.close();
    let footer =
        seal::index_areas_and_footers(&db.disk.contents("00000001.seg")).into_iter().last();
    let causes = footer.unwrap().filter_map(|byte| {
        let disk = db.disk.fork();
        disk.flip_bit("00000001.seg", 8 * byte + 7);
        disk.edit("00000001.seg", |bytes| _ = seal::segment(bytes));
        let options =
            db.options().read_only(true).clock(ebbdb::ManualClock::new(ebbdb_tests::at(5)));
        let store = ebbdb::simulation::open(disk.mount(), options, Default::default()).ok()?;
        store.stats().err().map(|error| error.to_string())
    });
    assert_eq!(causes.filter(|cause| cause.contains("too long to be one")).count(), 5);
}

/// A store with two segments, whose manifest has forgotten what `change` killed in the first.
fn forgetting(change: impl Fn(&TestStore)) -> TestStore {
    let db = TestStore::default();
    db.index("u", doc! { "unique": true });
    (0..9).for_each(|id| db.insert(doc! { "_id": id, "u": id }));
    db.flush();
    change(&db);
    db.flush();
    db.store().abandon();
    db.disk.edit("manifest", |bytes| {
        // The dead, blank and owed sets. The first and the last are one run: a gap of 2, a length of 1.
        let at = memchr::memmem::find(bytes, &[2, 2, 1, 1, 2, 2, 1]).unwrap();
        bytes.splice(at..at + 7, [1, 1, 1]);
        seal::manifest(bytes);
    });
    db
}

#[test]
fn two_living_versions_of_an_id_are_found_and_the_newer_is_kept() {
    let db = forgetting(|db| assert!(db.update(2, doc! { "u": 20 })));

    let damage = verify(&db.disk).damage;

    assert!(
        damage.len() == 2 && damage.iter().all(|it| it.cause.contains("index _id_")),
        "{damage:?}"
    );
    assert_eq!(repair(&db.disk).0.get(2), Some(doc! { "_id": 2, "u": 20 }));
}

#[test]
fn two_holders_of_a_unique_key_are_found() {
    let db = forgetting(|db| {
        db.delete(2);
        db.insert(doc! { "_id": 20, "u": 2 });
    });

    let damage = verify(&db.disk).damage;

    assert!(
        damage.len() == 2 && damage.iter().all(|it| it.cause.contains("index u ")),
        "{damage:?}"
    );
}
