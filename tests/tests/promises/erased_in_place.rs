//! Erased for every version of a document, and at a cost that does not grow with the store.

use bson::{Document, doc};
use ebbdb::simulation::{self, Pause, Steps, Tuning};
use ebbdb::{Collection, Index, ManualClock, Options, Store};
use ebbdb_tests::disk::{Call, Fault, SimDisk, When};
use ebbdb_tests::{TestStore, at, noise};
use std::time::Duration;

const WEEK: i64 = 7 * 86_400_000;

/// A store in which the document 0 has three versions in three segments, among others that stay.
fn extended_twice() -> TestStore {
    let db = TestStore::default();
    db.expire_at_t();
    for round in 0..3 {
        (1..20).for_each(|n| {
            db.insert(doc! { "_id": 100 * round + n, "t": at(9 * WEEK), "v": "other" })
        });
        let version = doc! { "_id": 0, "t": at(WEEK + i64::from(round)), "v": format!("secret version {round} of it") };
        db.run(doc! { "update": "c", "updates": [{ "q": { "_id": 0 }, "u": version, "upsert": true }] });
        db.flush();
    }
    assert_eq!(db.disk.files_holding("secret").len(), 3);
    db
}

/// Sweeps each second, as the threads would, for a little less than `erase_within`.
fn let_a_minute_pass(db: &TestStore) {
    let_seconds_pass(db, 58);
}

fn let_seconds_pass(db: &TestStore, seconds: i64) {
    let start = ebbdb::Clock::now(db.clock()).timestamp_millis() - at(0).timestamp_millis();
    for second in 0..=seconds {
        db.set_clock(start + 1_000 * second);
        db.sweep();
    }
}

#[track_caller]
fn assert_erased(db: &TestStore, marker: &str) {
    let disk = db.disk.fork();
    disk.lose_unsynced();
    assert_eq!(disk.files_holding(marker), [""; 0]);
    assert_eq!(simulation::verify(disk.mount(), db.options()).unwrap().damage, []);
    let total = db.store().stats().unwrap().total;
    assert_eq!((total.backlog.count, total.erasure_lag), (0, Duration::ZERO));
}

#[test]
fn every_version_goes_with_its_document_however_that_ends() {
    let ends: [fn(&TestStore); 3] = [
        |db| assert!(db.delete(0)),
        |db| assert!(db.update(0, doc! { "$set": { "t": at(0) } })),
        |db| assert!(db.update(0, doc! { "t": at(WEEK - 1) })),
    ];
    for end in ends {
        for crash in [|_: &TestStore| {}, TestStore::kill_and_reopen] {
            let db = extended_twice();
            end(&db);
            crash(&db);
            assert!(db.store().stats().unwrap().total.backlog.count >= 3);
            let_a_minute_pass(&db);
            assert_erased(&db, "secret");
            assert_eq!(db.count(doc! { "v": "other" }), 57);
        }
    }
}

#[test]
fn a_second_revocation_does_not_put_off_what_the_first_has_ended() {
    let db = extended_twice();
    assert!(db.update(0, doc! { "t": at(WEEK - 1) }));
    let_seconds_pass(&db, 40);
    assert!(db.delete(0));
    let_seconds_pass(&db, 18);
    assert_erased(&db, "secret");
}

#[test]
fn an_expired_document_whose_id_is_taken_goes_although_the_clock_then_steps_back() {
    let db = extended_twice();
    db.set_clock(WEEK + 2);
    db.insert(doc! { "_id": 0, "t": at(2 * WEEK) });
    db.disk.kill();
    db.set_clock(0);
    db.kill_and_reopen();
    let_a_minute_pass(&db);
    assert_erased(&db, "secret");
}

#[test]
fn a_file_that_takes_no_zeros_is_rewritten_and_holds_up_no_other() {
    let db = extended_twice();
    db.disk.fail(Fault::Io, When::Every(Call::Open, "00000001.seg"));
    db.delete(0);
    db.flush();
    db.set_clock(50_000);
    assert!(db.store().sweep().unwrap_err().to_string().contains("00000001.seg"));
    db.sweep();
    assert_erased(&db, "secret");
    assert_eq!(db.count(doc! { "v": "other" }), 57);
}

#[test]
fn a_dropped_collection_is_backlog_until_it_is_erased() {
    for crash in [|_: &TestStore| {}, TestStore::kill_and_reopen] {
        let db = extended_twice();
        db.insert(doc! { "_id": 1000, "v": "secret in the log" });
        db.run(doc! { "drop": "c" });
        crash(&db);
        assert_eq!(db.store().stats().unwrap().total.backlog.count, 61);
        let_a_minute_pass(&db);
        assert_erased(&db, "secret");
    }
}

#[test]
fn what_a_flush_or_a_rewrite_leaves_behind_is_backlog_until_its_file_is_gone() {
    for is_in_segment in [false, true] {
        let db = TestStore::default();
        db.expire_at_t();
        (0..9).for_each(|id| db.insert(doc! { "_id": id, "v": "secret" }));
        if is_in_segment {
            db.flush();
        }
        // Its first version lingers, and is no backlog.
        db.insert(doc! { "_id": 9, "t": at(WEEK) });
        assert!(db.update(9, doc! { "t": at(2 * WEEK) }));
        (0..9).for_each(|id| assert!(db.delete(id)));
        let backlog = |db: &TestStore| db.store().stats().unwrap().total.backlog.count;
        let work = if is_in_segment {
            db.flush();
            TestStore::compact
        } else {
            TestStore::flush
        };

        let ((), meanwhile) = db.interrupt(work, Pause::Published, backlog);

        assert_eq!((meanwhile, backlog(&db)), (9, 0));
    }
}

/// The manifest then has the last version as dead, so replaying the log finds nothing to kill.
#[test]
fn earlier_versions_are_found_after_a_crash_that_follows_a_manifest() {
    let ends: [fn(&TestStore); 2] =
        [|db| assert!(db.delete(0)), |db| assert!(db.update(0, doc! { "t": at(WEEK - 1) }))];
    for end in ends {
        let db = extended_twice();
        db.insert(doc! { "_id": 1000 });
        db.interrupt(TestStore::flush, Pause::Written, end);
        db.kill_and_reopen();
        let_a_minute_pass(&db);
        assert_erased(&db, "secret");
    }
}

#[test]
fn an_extension_writes_no_zeros_and_an_overwrite_erases_what_it_replaces() {
    let db = extended_twice();
    let_a_minute_pass(&db);
    assert_eq!(db.store().stats().unwrap().activity.versions_blanked, 0);

    db.update(0, doc! { "$set": { "v": "public" } });
    let_a_minute_pass(&db);
    assert_erased(&db, "secret version 2");
    assert_eq!(db.disk.files_holding("secret").len(), 2);
}

#[test]
fn a_change_of_lifetimes_lets_no_version_linger() {
    for change in [|db: &TestStore| db.set_ttl_secs(3600), |db: &TestStore| db.drop_index("t")] {
        let db = extended_twice();
        change(&db);
        let_a_minute_pass(&db);
        assert_erased(&db, "secret version 0");
        assert_erased(&db, "secret version 1");
        assert!(db.get(0).is_some());
    }
}

#[test]
fn what_documents_share_goes_with_the_last_of_them() {
    let db = TestStore::default();
    let event = |id: i32, user: &str| {
        doc! { "_id": id, "user": user, "text": format!("{user} opened the door {id} times"), "by": { user: 1 } }
    };
    (0..60).for_each(|id| {
        db.insert(event(id, if id % 20 == 3 { "ada@example" } else { "bob@example" }))
    });
    db.flush();
    let file = db.disk.files_holding("ada@").remove(0);
    let stored = memchr::memmem::find_iter(&db.disk.contents(&file), "ada@").count();
    assert_eq!(stored, 3, "once each as a value, in a template and in a shape");

    assert!(db.delete(3) && db.delete(43));
    let_a_minute_pass(&db);
    assert_eq!(db.get(23), Some(event(23, "ada@example")));
    assert!(db.delete(23));
    let_a_minute_pass(&db);
    assert_erased(&db, "ada@");
    assert_eq!(db.disk.files_holding("bob@"), [file]);
}

#[test]
fn closing_erases_what_has_been_deleted() {
    let db = extended_twice();
    db.delete(0);
    db.close();
    assert_eq!(db.disk.files_holding("secret"), [""; 0]);
}

#[test]
fn a_long_read_neither_holds_up_erasure_nor_loses_a_document() {
    let db = extended_twice();
    let snapshot = db.store().hold_snapshot().unwrap();
    let shown = snapshot.read_all().unwrap();
    for id in [0, 1, 205] {
        db.delete(id);
        let_a_minute_pass(&db);
    }
    assert_erased(&db, "secret");
    assert_eq!(snapshot.read_all().unwrap(), shown);
}

#[test]
fn a_file_with_a_second_name_is_left_as_it_is() {
    let db = extended_twice();
    db.disk.files_holding("secret").iter().for_each(|name| db.disk.link(name));
    db.delete(0);
    let_a_minute_pass(&db);
    assert_erased(&db, "secret");
    assert_eq!(db.ids().len(), 57);
}

#[test]
fn a_shared_file_with_a_second_name_is_left_by_all_its_segments() {
    let db = TestStore::default();
    db.insert(doc! { "_id": 1, "v": "secret" });
    db.run(doc! { "insert": "other", "documents": [{ "_id": 1 }] });
    db.flush();
    db.disk.link(&db.disk.files_holding("secret")[0]);
    db.delete(1);
    db.close();
    assert_eq!(db.disk.files_holding("secret"), [""; 0]);
    db.reopen();
    assert_eq!(db.run(doc! { "count": "other" }).get_i32("n").unwrap(), 1);
}

/// A store of a real one's sizes, with `count` logins whose deadlines are spread over a day.
fn logins(count: i32) -> (Store, Collection<Document>, SimDisk, ManualClock) {
    let (disk, clock) = (SimDisk::new(0), ManualClock::new(at(0)));
    let store =
        simulation::open(disk.mount(), Options::default().clock(clock.clone()), Tuning::default())
            .unwrap();
    let logins = store.database("test").collection("logins");
    logins.create_index(Index::new(doc! { "t": 1 }).expire_after(Duration::ZERO)).unwrap();
    let login = |id: i32| doc! { "_id": id, "t": at(1 + i64::from(id * 7919 % count) * 86_400_000 / i64::from(count)), "body": noise(id, 400) };
    logins.insert_many((0..count).map(login)).unwrap();
    store.flush().unwrap();
    (store, logins, disk, clock)
}

#[test]
fn a_long_read_gets_more_copies_than_fit_into_memory() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(&dir).unwrap();
    let pages = store.database("test").collection("pages");
    let body = noise(0, 100_000);
    pages.insert_many((0..160).map(|id| doc! { "_id": id, "body": &body })).unwrap();
    store.flush().unwrap();
    let snapshot = store.hold_snapshot().unwrap();
    let shown = snapshot.read_all().unwrap();
    pages.delete_many(doc! { "_id": { "$lt": 45 } }).unwrap();
    store.compact().unwrap();
    assert_eq!(store.stats().unwrap().activity.versions_blanked, 45);
    assert!(snapshot.read_all().unwrap() == shown);
}

#[test]
fn erasing_a_few_writes_their_bytes_and_copies_nothing() {
    let (store, logins, disk, _) = logins(3000);
    let before = store.stats().unwrap().activity;
    for n in 0..5 {
        assert_eq!(logins.delete_one(doc! { "_id": 500 * n }).unwrap().deleted_count, 1);
    }
    store.compact().unwrap();

    let after = store.stats().unwrap().activity;
    assert_eq!(
        (after.segment_bytes_written, after.versions_blanked),
        (before.segment_bytes_written, 5)
    );
    assert!((2000..2300).contains(&after.zero_bytes_written), "{}", after.zero_bytes_written);
    assert_eq!(disk.files_holding(noise(500, 400)), [""; 0]);
    assert_eq!(disk.files_holding(noise(501, 400)).len(), 1);
}

#[test]
fn what_expires_becomes_a_hole_that_gives_its_space_back() {
    let (store, logins, _, clock) = logins(3000);
    let before = store.stats().unwrap();
    for minute in [200, 201, 400, 401] {
        clock.set(at(minute * 60_000));
        store.sweep().unwrap();
    }

    let after = store.stats().unwrap();
    assert_eq!(after.activity.rewrites, 0);
    assert_eq!(logins.count_documents(doc! {}).unwrap(), 2164);
    assert!(after.activity.zero_bytes_written < 30_000, "{:?}", after.activity);
    assert!(before.total.segment_bytes - after.total.segment_bytes > 830 * 400);
    assert!(before.directory_bytes - after.directory_bytes > 830 * 400);
}

#[test]
fn scans_and_searches_pass_over_blanks_in_every_kind_of_tree() {
    let db = TestStore::default();
    let indexes = [
        doc! { "g": 1, "n": -1 },
        doc! { "tags": 1 },
        doc! { "url": 1, "tags": 1 },
        doc! { "n": 1 },
    ];
    let specs =
        indexes.iter().enumerate().map(|(n, key)| doc! { "key": key, "name": n.to_string() });
    db.run(doc! { "createIndexes": "c", "indexes": specs.collect::<Vec<_>>() });
    let document = |id: i32| {
        let url = format!("https://example.org/a/long/path/{}", id % 7);
        doc! { "_id": id, "g": id % 3, "n": id * 37 % 101, "url": url, "tags": [id % 5, id % 11, 20 + id % 2, 30] }
    };
    db.collection().insert_many((0..300).map(document)).unwrap();
    db.flush();
    let filters = [
        doc! { "g": 1 },
        doc! { "g": 2, "n": { "$gt": 60 } },
        doc! { "g": 0, "n": 10 },
        doc! { "tags": { "$gte": 4 } },
        doc! { "tags": 21 },
        doc! { "url": "https://example.org/a/long/path/3", "tags": { "$lt": 9 } },
        doc! { "n": { "$gte": 30, "$lt": 70 } },
    ];
    let ids = |filter: &Document, hint: bson::Bson| {
        let found =
            db.first_batch(doc! { "find": "c", "filter": filter, "hint": hint, "batchSize": 300 });
        let mut ids: Vec<_> = found.iter().map(|found| found.get_i32("_id").unwrap()).collect();
        ids.sort_unstable();
        ids
    };
    for gone in
        [doc! { "_id": 17 }, doc! { "n": { "$gte": 40, "$lt": 52 } }, doc! { "n": { "$lt": 12 } }]
    {
        db.collection().delete_many(gone).unwrap();
        let_a_minute_pass(&db);
        for filter in &filters {
            let right = ids(filter, "_id_".into());
            (0..4).for_each(|n| {
                assert_eq!(ids(filter, n.to_string().into()), right, "{filter} by {n}")
            });
        }
    }
    assert!(db.store().stats().unwrap().activity.versions_blanked > 60);
}

/// Among so many keys, some have the same few bits of their hash as another.
#[test]
fn a_search_for_many_elements_finds_each_document_once() {
    let (store, ..) = logins(0);
    let pages = store.database("test").collection::<Document>("pages");
    pages.create_index(Index::new(doc! { "tags": 1 })).unwrap();
    let page = |id: i32| doc! { "_id": id, "tags": Vec::from_iter((0..13).map(|n| 2000 * n + id)) };
    pages.insert_many((0..2000).map(page)).unwrap();
    store.flush().unwrap();
    let wanted = doc! { "tags": { "$in": Vec::from_iter(0..26_000) } };
    let by_tags = ebbdb::CountOptions::default().hint("tags_1");
    assert_eq!(pages.count_documents_with(wanted, by_tags).unwrap(), 2000);
}

#[test]
fn a_unique_index_holds_among_documents_with_many_elements() {
    let (store, ..) = logins(0);
    let pages = store.database("test").collection::<Document>("pages");
    let page = |id: i32| doc! { "_id": id, "tags": Vec::from_iter((0..3000).map(|n| 4 * n + id)) };
    pages.insert_many((0..3).map(page)).unwrap();
    pages.create_index(Index::new(doc! { "tags": 1 }).unique(true)).unwrap();
    store.flush().unwrap();
    let push = |tag: i32| pages.update_one(doc! { "_id": 1 }, doc! { "$push": { "tags": tag } });
    assert!(matches!(push(11_998), Err(ebbdb::Error::DuplicateKey(_))));
    assert_eq!(push(11_999).unwrap().modified_count, 1);
}
