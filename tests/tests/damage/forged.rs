//! Files that pass their checksums and are wrong all the same, as a bug would leave them.

use crate::answers::{answers, are_same};
use crate::harm::{bits_of, is_exhaustive};
use crate::sample::{Sample, files, repair, verify};
use bson::doc;
use ebbdb_tests::TestStore;
use std::ops::Range;

fn number_at(bytes: &[u8], at: usize) -> usize {
    u32::from_le_bytes(bytes[at..at + 4].try_into().unwrap()) as usize
}

/// Writes the checksum of `range` behind it.
fn seal(bytes: &mut [u8], range: Range<usize>) {
    let sum = crc32fast::hash(&bytes[range.clone()]);
    bytes[range.end..][..4].copy_from_slice(&sum.to_le_bytes());
}

/// The index stretch of a small segment, which is one block, and its footer with its length.
fn summed_parts(bytes: &[u8]) -> [Range<usize>; 2] {
    let footer = bytes.len() - 8 - number_at(bytes, bytes.len() - 8);
    [number_at(bytes, footer + 20)..number_at(bytes, footer + 28), footer..bytes.len() - 4]
}

#[test]
fn a_wrong_tree_filter_or_footer_that_changes_an_answer_is_found() {
    let disk = Sample::closed().db.disk;
    let (right, mut found) = (answers(&disk), 0);
    for name in files(&disk, ".seg") {
        for part in summed_parts(&disk.contents(&name)) {
            for bit in part.clone().step_by(if is_exhaustive() { 1 } else { 3 }).flat_map(bits_of) {
                let disk = disk.fork();
                disk.flip_bit(&name, bit);
                disk.edit(&name, |bytes| seal(bytes, part.clone()));
                if verify(&disk).damage.iter().any(|damage| damage.file == name) {
                    found += 1;
                } else {
                    assert!(are_same(&answers(&disk), &right), "bit {bit} of {name}");
                }
            }
        }
    }
    assert!(found > 100, "only {found} forgeries were found");
}

/// A closed store with two segments, whose manifest has forgotten what `change` killed in the first.
fn forgetting(change: impl Fn(&TestStore)) -> TestStore {
    let db = TestStore::default();
    db.index("u", doc! { "unique": true });
    (0..9).for_each(|id| db.insert(doc! { "_id": id, "u": id }));
    db.flush();
    change(&db);
    db.close();
    db.disk.edit("manifest", |bytes| {
        // The mask of the dead set, and its one word, in which only position 2 is set.
        let dead_set = [1u64.to_le_bytes(), 4u64.to_le_bytes()].concat();
        let at = memchr::memmem::rfind(bytes, &dead_set).unwrap();
        bytes[at + 8] = 0;
        let body = 32..bytes.len() - 4;
        seal(bytes, body);
    });
    db
}

#[test]
fn two_living_versions_of_an_id_are_found_and_the_newer_is_kept() {
    let db = forgetting(|db| assert!(db.update(2, doc! { "u": 20 })));

    let damage = verify(&db.disk).damage;

    assert!(matches!(&damage[..], [one] if one.cause.contains("index _id_")), "{damage:?}");
    assert_eq!(repair(&db.disk).0.get(2), Some(doc! { "_id": 2, "u": 20 }));
}

#[test]
fn two_holders_of_a_unique_key_are_found() {
    let db = forgetting(|db| {
        db.delete(2);
        db.insert(doc! { "_id": 20, "u": 2 });
    });

    let damage = verify(&db.disk).damage;

    assert!(matches!(&damage[..], [one] if one.cause.contains("index u ")), "{damage:?}");
}
