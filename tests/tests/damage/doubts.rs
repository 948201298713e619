//! What `repair` does when it cannot be sure of a collection's definition.

use crate::answers::documents;
use crate::repairs::{of, without_manifest};
use crate::sample::{NOW, repair};
use bson::doc;
use ebbdb::offline::Misfit;
use ebbdb_tests::{TestStore, at};

#[test]
fn an_index_whose_build_failed_expires_and_evicts_nothing() {
    for lifetime in [doc! {}, doc! { "expireAfterSeconds": 0 }] {
        let db = TestStore::default();
        (0..3).for_each(|id| db.insert(doc! { "_id": id, "t": at(100) }));
        let mut index = doc! { "key": { "t": 1 }, "name": "t", "unique": true };
        index.extend(lifetime);
        db.database().run_command(doc! { "createIndexes": "c", "indexes": [index] }).unwrap_err();
        db.close();

        let (new, report) = repair(&without_manifest(&db));

        assert_eq!((new.ids(), new.index_names()), (vec![0, 1, 2], vec!["_id_".into()]));
        assert_eq!(of(&report, "test.c").indexes_left_out[0].get_str("name").unwrap(), "t");
    }
}

#[test]
fn what_only_a_guessed_lifetime_expires_is_set_aside_for_good() {
    let db = TestStore::default();
    db.expire_at_t();
    let due = doc! { "_id": 1, "t": at(NOW) };
    db.insert(due.clone());
    db.flush();
    db.drop_index("t");
    db.close();

    let (new, report) = repair(&without_manifest(&db));

    new.set_clock(100 * NOW);
    assert_eq!(documents(&new)["test.c.overdue"], [due]);
    let told = of(&report, "test.c");
    assert_eq!((told.expired, told.lost, told.set_aside[0].reason), (0, None, Misfit::Overdue));
}

#[test]
fn after_a_gap_in_the_log_only_what_a_mark_covers_is_left_out() {
    let db = TestStore::default();
    db.expire_at_t();
    db.flush();
    let due = doc! { "_id": 2, "t": at(NOW) };
    db.insert(doc! { "_id": 1, "t": at(100) });
    db.insert(due.clone());
    db.set_clock(100);
    db.expire();
    db.run(doc! { "collMod": "c", "index": { "name": "t", "expireAfterSeconds": 9_999 } });
    (3..5).for_each(|id| db.insert(doc! { "_id": id }));
    let disk = db.disk.fork();
    let log = disk.names().into_iter().rfind(|name| name.ends_with(".log")).unwrap();
    disk.edit(&log, |bytes| {
        let at = memchr::memmem::rfind(bytes, b"expireAfterSeconds").unwrap();
        bytes[at] ^= 1;
    });

    let (new, report) = repair(&disk);

    assert_eq!((new.ids(), &documents(&new)["test.c.overdue"]), (vec![3, 4], &vec![due]));
    assert_eq!((of(&report, "test.c").expired, report.lost), (1, None));
}
