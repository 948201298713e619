//! A flush or a merge copies documents, or the eraser blanks them, while the store goes on changing them.

use bson::doc;
use ebbdb::simulation::Pause;
use ebbdb::{Durability, Options};
use ebbdb_tests::{TestStore, at};

/// Calls `test` with a store of documents 1 to 4, the work that copies or blanks, and a pause in it.
fn for_each_rewrite(options: Options, test: impl Fn(&TestStore, fn(&TestStore), Pause)) {
    let filled = || {
        let db = TestStore::with_options(options.clone());
        db.expire_at_t();
        for id in 0..=4 {
            db.insert(doc! { "_id": id, "version": 1, "t": at(900_000 + i64::from(id)) });
        }
        db
    };
    for pause in [Pause::Frozen, Pause::Written, Pause::Published, Pause::Checkpointed] {
        let db = filled();
        db.delete(0);
        test(&db, TestStore::flush, pause);
    }
    for pause in [Pause::Written, Pause::Published, Pause::Checkpointed] {
        let db = filled();
        db.flush();
        db.delete(0);
        db.flush();
        // A file that has a second name is not erased in place.
        db.disk
            .names()
            .iter()
            .filter(|name| name.ends_with(".seg"))
            .for_each(|name| db.disk.link(name));
        test(&db, TestStore::compact, pause);
    }
    for pause in [Pause::Prepared, Pause::Checkpointed, Pause::Blanking] {
        let db = filled();
        db.flush();
        db.delete(0);
        db.flush();
        test(&db, TestStore::compact, pause);
    }
}

#[test]
fn deaths_during_a_rewrite_carry_over_to_its_output() {
    for_each_rewrite(Options::default(), |db, rewrite, pause| {
        db.interrupt(rewrite, pause, |db| {
            assert!(db.delete(2) && db.update(3, doc! { "version": 2 }));
            db.set_clock(900_001);
            db.expire();
        });

        let check = |db: &TestStore| {
            assert_eq!(db.ids(), [3, 4], "{pause:?}");
            assert_eq!(db.ids_where(doc! { "version": 2 }), [3], "{pause:?}");
        };
        check(db);
        db.recoveries_at(0).iter().for_each(check);
        db.flush();
        db.recoveries_at(0).iter().for_each(check);
    });
}

#[test]
fn a_crash_during_a_rewrite_loses_nothing() {
    for_each_rewrite(Options::default(), |db, rewrite, pause| {
        let ((), recoveries) = db.interrupt(rewrite, pause, |db| db.recoveries_at(0));

        for recovered in recoveries {
            assert_eq!(recovered.ids(), [1, 2, 3, 4], "{pause:?}");
        }
    });
}

/// If the manifest marked the old version dead while the new one's record was unsynced, a power
/// loss would take both.
#[test]
fn a_manifest_never_gets_ahead_of_the_log() {
    let buffered = Options::default().durability(Durability::Buffered);
    for_each_rewrite(buffered, |db, rewrite, pause| {
        db.interrupt(rewrite, pause, |db| assert!(db.update(1, doc! { "version": 2 })));

        for recovered in db.recoveries_at(0) {
            assert_eq!(recovered.ids(), [1, 2, 3, 4], "{pause:?}");
        }
    });
}

#[test]
fn a_segment_is_not_removed_on_the_word_of_an_unsynced_overwrite() {
    let db = TestStore::with_options(Options::default().durability(Durability::Buffered));
    db.insert(doc! { "_id": 1, "version": 1 });
    db.flush();

    db.update(1, doc! { "version": 2 });
    db.sweep();

    for recovered in db.recoveries_at(0) {
        assert_eq!(recovered.ids(), [1]);
    }
}

#[test]
fn files_that_cannot_be_removed_while_mapped_are_removed_all_the_same() {
    let db = TestStore::default();
    db.disk.refuse_to_remove_mapped_files();
    db.insert(doc! { "_id": 1, "field": "secret" });
    db.insert(doc! { "_id": 2 });
    db.flush();

    db.delete(1);
    db.compact();

    assert_eq!(db.disk.files_holding("secret"), [""; 0]);
    assert_eq!(db.ids(), [2]);
}
