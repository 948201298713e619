//! The clock steps back, or a lifetime changes, while deadlines derived from the old ones are about.

use crate::NONE;
use bson::doc;
use ebbdb_tests::{TestStore, at};

/// Documents 1 and 2 have the deadlines 1000 and 2000.
fn stores() -> [TestStore; 4] {
    TestStore::in_each_place(|db| {
        db.expire_at_t();
        db.insert(doc! { "_id": 1, "t": at(1_000) });
        db.insert(doc! { "_id": 2, "t": at(2_000) });
    })
}

#[test]
fn a_clock_that_steps_back_before_a_sweep_revives_nothing() {
    for db in stores() {
        db.set_clock(1_000);
        assert_eq!(db.ids(), [2]);

        db.set_clock(0);
        assert_eq!(db.ids(), [2]);
        assert!(!db.update(1, doc! { "t": at(9_000) }));
        db.insert(doc! { "_id": 3 });

        assert_eq!(db.ids(), [2, 3]);
        for recovered in db.recoveries_at(0) {
            assert_eq!(recovered.ids(), [2, 3]);
        }
    }
}

#[test]
fn a_clock_that_was_far_ahead_does_not_kill_later_writes() {
    for sweep_meanwhile in [false, true] {
        for db in stores() {
            db.set_clock(1_000_000_000);
            assert_eq!(db.ids(), NONE);
            if sweep_meanwhile {
                db.sweep();
            }

            db.set_clock(0);
            db.insert(doc! { "_id": 3, "t": at(1_000) });

            assert_eq!(db.ids(), [3]);
            db.recoveries_at(0).iter().for_each(|recovered| assert_eq!(recovered.ids(), [3]));
            db.compact();
            assert_eq!(db.ids(), [3]);
            db.set_clock(1_000);
            assert_eq!(db.ids(), NONE);
        }
    }
}

#[test]
fn lengthening_or_dropping_the_ttl_before_a_sweep_revives_nothing() {
    let changes: [fn(&TestStore); _] =
        [|db| db.set_ttl_secs(3600), |db| db.drop_index("t"), |db| db.drop_index("*")];
    for change in changes {
        for db in stores() {
            db.set_clock(1_000);
            change(&db);

            assert_eq!(db.ids(), [2]);
            db.recoveries_at(0).iter().for_each(|recovered| assert_eq!(recovered.ids(), [2]));
            db.set_clock(2_000);
            db.compact();
            assert_eq!(db.ids(), [2]);
        }
    }
}

#[test]
fn a_segment_follows_a_lifetime_that_changed_after_it_was_written() {
    for db in stores() {
        db.set_ttl_secs(3600);
        db.set_clock(3_600_999);
        db.sweep();
        db.reopen();
        assert_eq!(db.ids(), [1, 2]);

        db.set_ttl_secs(3599);
        assert_eq!(db.ids(), [2]);
        db.set_clock(3_601_000);
        assert_eq!(db.ids(), NONE);
    }
}

#[test]
fn a_segment_is_not_wholly_due_while_it_holds_a_document_that_the_index_passes_over() {
    let db = TestStore::default();
    db.insert(doc! { "_id": 1, "guest": true, "t": at(1_000) });
    db.insert(doc! { "_id": 2, "guest": false, "t": at(1_000) });
    db.insert(doc! { "_id": 3, "guest": true, "t": "2001-01-01" });
    db.insert(doc! { "_id": 4, "guest": true });
    db.flush();
    db.index("t", doc! { "expireAfterSeconds": 0, "partialFilterExpression": { "guest": true } });

    db.set_clock(900_000);
    db.sweep();
    db.reopen();

    assert_eq!(db.ids(), [2, 3, 4]);
}
