//! The fuzzers' harnesses on a few seeded mutations, and the faults that longer runs have found.

use bson::doc;
use ebbdb::simulation::{self, Tuning};
use ebbdb::{Error, Options};
use ebbdb_tests::disk::SimDisk;
use ebbdb_tests::fuzz::{self, Target, seal};
use ebbdb_tests::{Rng, TestStore};
use ebbdb_wal::Header;

const MUTATIONS: usize = 60;

/// Gives the number of mutated inputs that the decoder accepted.
fn accepted_mutations(target: Target) -> usize {
    let seeds = (target.seeds)();
    let mut rng = Rng::new(0);
    let mut mutated = || {
        let mut input = seeds[rng.below(seeds.len())].clone();
        let at = rng.below(input.len());
        input[at] ^= 1 << rng.below(8);
        input
    };
    (0..MUTATIONS).filter(|_| (target.run)(&mutated())).count()
}

/// Without right checksums no mutation would be accepted, and fuzzing would try the checksums alone.
fn check_file(target: Target) {
    assert!((target.seeds)().iter().all(|seed| (target.run)(seed)));
    let accepted = accepted_mutations(target);
    assert!((MUTATIONS / 10..MUTATIONS).contains(&accepted), "{accepted} were accepted");
}

#[test]
fn the_shell_survives_changed_statements() {
    let accepted = accepted_mutations(fuzz::SHELL);
    assert!((MUTATIONS / 10..MUTATIONS).contains(&accepted), "{accepted} were accepted");
}

#[test]
fn a_changed_log_with_right_checksums_does_no_harm() {
    check_file(fuzz::LOG);
}

#[test]
fn a_changed_segment_with_right_checksums_does_no_harm() {
    check_file(fuzz::SEGMENT);
}

#[test]
fn a_changed_manifest_with_right_checksums_does_no_harm() {
    check_file(fuzz::MANIFEST);
}

const SEGMENT: &str = "00000001.seg";

/// A closed store whose one segment has the `_id`s `k00` to `k19`, and one file changed and sealed.
fn forged(
    name: &str,
    seal: fn(&mut [u8]) -> Option<()>,
    change: impl FnOnce(&mut [u8]),
) -> ebbdb::Result<TestStore> {
    let db = TestStore::with_options(Options::default().compression(false));
    (0..20).for_each(|number| db.insert(doc! { "_id": format!("k{number:02}") }));
    db.close();
    db.disk.edit(name, |bytes| {
        change(bytes);
        seal(bytes).unwrap();
    });
    TestStore::open(db.disk, Options::default(), 0)
}

#[track_caller]
fn assert_damaged<T>(outcome: ebbdb::Result<T>, name: &str) {
    let error = outcome.err();
    assert!(
        matches!(&error, Some(Error::Damaged { file, .. }) if file.ends_with(name)),
        "{error:?}"
    );
}

#[test]
fn a_cursor_over_a_tree_that_is_out_of_order_fails_instead_of_going_in_circles() {
    let db = forged(SEGMENT, seal::segment, |bytes| {
        let key = memchr::memmem::rfind(bytes, b"k13").unwrap();
        bytes[key + 1] = b'0';
    });

    let database = db.unwrap().database();
    let reply = database.run_command(doc! { "find": "c", "batchSize": 7 }).unwrap();
    let id = reply.get_document("cursor").unwrap().get_i64("id").unwrap();
    let more = doc! { "getMore": id, "collection": "c", "batchSize": 7 };

    assert_damaged(
        (0..100).try_for_each(|_| database.run_command(more.clone()).map(drop)),
        SEGMENT,
    );
}

#[test]
fn a_manifest_whose_next_segment_would_overwrite_one_is_refused() {
    let next_segment = Header::LEN + 16;

    assert_damaged(forged("manifest", seal::manifest, |bytes| bytes[next_segment] = 1), "manifest");
}

#[test]
fn a_repair_makes_no_collection_for_a_number_that_none_can_have() {
    let (db, log) = (TestStore::default(), "00000001.log");
    db.insert(doc! { "_id": 1 });
    let second = doc! { "_id": 2 };
    db.insert(second.clone());
    let (disk, new) = (db.disk.fork(), SimDisk::new(0));
    disk.edit(log, |bytes| {
        let document = memchr::memmem::find(bytes, &second.to_vec().unwrap()).unwrap();
        bytes[document - 4] = 0;
        seal::log(bytes);
    });

    let repair = simulation::repair(disk.mount(), new.mount(), Options::default(), Tuning::TINY);

    assert_eq!(repair.unwrap().damage[0].file, log);
    assert_eq!(TestStore::open(new, Options::default(), 0).unwrap().ids(), [1]);
}
