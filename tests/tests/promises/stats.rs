//! `Store::stats`: counts, the backlog, the erasure lag and the counters.

use bson::{Document, doc};
use ebbdb::simulation::Pause;
use ebbdb::stats::{Activity, Amount, Usage};
use ebbdb_tests::disk::{Call, Fault, When};
use ebbdb_tests::{Rng, TestStore, at};
use std::collections::BTreeMap;
use std::time::Duration;

fn total(db: &TestStore) -> Usage {
    db.store().stats().unwrap().total
}

fn activity(db: &TestStore) -> Activity {
    db.store().stats().unwrap().activity
}

fn amount<'a>(documents: impl IntoIterator<Item = &'a Document>) -> Amount {
    let one =
        |document: &Document| Amount { count: 1, bytes: document.to_vec().unwrap().len() as u64 };
    documents.into_iter().map(one).fold(Amount::default(), |sum, one| sum + one)
}

/// Each has a size of its own.
fn due(id: i32, millis: i64) -> Document {
    doc! { "_id": id, "t": at(millis), "pad": "x".repeat(id as usize) }
}

#[test]
fn each_version_is_live_expired_or_dead_wherever_it_lies() {
    let all = [due(1, 100), due(2, 200), due(3, 300), due(4, 400), due(5, 500), doc! { "_id": 6 }];
    for db in TestStore::in_each_place(|db| {
        db.expire_at_t();
        all.iter().for_each(|document| db.insert(document.clone()));
    }) {
        assert!(db.delete(1) && db.delete(4));
        db.set_clock(300);
        for _swept in [false, true] {
            let usage = total(&db);
            assert_eq!(usage.live, amount(&all[4..]));
            assert_eq!(usage.expired, amount(&all[1..3]));
            assert_eq!(usage.dead, amount([&all[0], &all[3]]));
            assert_eq!(usage.backlog, amount(&all[..4]));
            assert_eq!(usage.next_deadline, Some(at(500)));
            assert_eq!(usage.erasure_lag, Duration::from_millis(300));
            db.expire();
        }

        db.compact();
        let usage = total(&db);
        assert_eq!(usage.live, amount(&all[4..]));
        assert_eq!([usage.expired, usage.dead, usage.backlog], [Amount::default(); 3]);
        assert_eq!((usage.erasure_lag, activity(&db).documents_expired), (Duration::ZERO, 2));
    }
}

#[test]
fn counts_and_the_next_deadline_agree_with_a_model() {
    for seed in 0..6 {
        let (db, rng) = (TestStore::default(), &mut Rng::new(seed));
        let key = doc! { "t": if seed % 2 == 0 { 1 } else { -1 } };
        db.run(doc! { "createIndexes": "c", "indexes": [{ "key": key, "name": "t", "expireAfterSeconds": 0 }] });
        db.index("u", doc! { "expireAfterSeconds": 5 });
        let (mut model, mut now, mut expired) = (BTreeMap::<i32, (i64, Document)>::new(), 0, 0);
        for _ in 0..250 {
            let id = rng.below(40) as i32;
            let [t, u] = [(); 2].map(|()| now + 1 + rng.below(100_000) as i64);
            match rng.below(12) {
                0 => db.flush(),
                1 => db.sweep(),
                2 => assert_eq!(db.delete(id), model.remove(&id).is_some()),
                3 | 4 => now += rng.below(9_000) as i64,
                kind => {
                    let (deadline, document) = match kind {
                        5 => (i64::MAX, doc! { "_id": id }),
                        6 => (t.min(u), doc! { "_id": id, "t": [at(t), at(u)] }),
                        7 => (t.min(u + 5000), doc! { "_id": id, "t": at(t), "u": at(u) }),
                        _ => (t, due(id, t)),
                    };
                    if !db.update(id, document.clone()) {
                        db.insert(document.clone());
                    }
                    model.insert(id, (deadline, document));
                }
            }
            db.set_clock(now);
            expired += model.extract_if(.., |_, (deadline, _)| *deadline <= now).count() as u64;
            let stats = db.store().stats().unwrap();
            let next =
                model.values().map(|(deadline, _)| *deadline).filter(|&d| d < i64::MAX).min();
            assert_eq!(stats.total.live, amount(model.values().map(|(_, d)| d)), "seed {seed}");
            assert_eq!(stats.total.next_deadline, next.map(at), "seed {seed}");
            assert_eq!(stats.activity.documents_expired, expired, "seed {seed}");
        }
    }
}

#[test]
fn no_document_in_a_segment_is_read() {
    let db = TestStore::default();
    db.expire_at_t();
    (1..9).for_each(|id| db.insert(doc! { "_id": id, "t": at(id.into()), "mark": "~~~~" }));
    db.reopen();
    db.set_clock(4);
    let intact = total(&db);

    let disk = db.disk.fork();
    let [name] = &disk.files_holding("~~~~")[..] else { panic!("one segment holds them all") };
    disk.edit(name, |bytes| {
        let marks: Vec<_> = memchr::memmem::find_iter(bytes, "~~~~").collect();
        marks.into_iter().for_each(|at| bytes[at] = b'!');
    });
    let damaged = TestStore::open(disk, Default::default(), 4).unwrap();
    assert!(damaged.collection().get(8).is_err());
    assert_eq!((total(&damaged), intact.expired.count), (intact, 4));
}

#[test]
fn the_lag_of_a_document_that_was_written_late_counts_from_its_commit() {
    let db = TestStore::default();
    db.expire_at_t();
    db.insert(due(1, 9_000_000));
    db.set_clock(50_000);
    db.insert(due(2, -1_000_000));
    db.set_clock(51_000);
    assert_eq!(total(&db).erasure_lag, Duration::from_secs(1));
}

/// As on a secondary, which may flush before the primary's `Expire` arrives.
#[test]
fn so_does_the_lag_of_one_that_was_flushed_before_it_was_swept() {
    let db = TestStore::default();
    db.expire_at_t();
    db.run(doc! { "collMod": "c", "expireInto": "lapsed" });
    db.set_clock(50_000);
    db.insert(due(2, -1_000_000));
    db.flush();
    db.set_clock(51_000);
    assert_eq!((total(&db).segments, total(&db).erasure_lag), (1, Duration::from_secs(1)));
}

#[test]
fn the_lag_runs_until_the_file_is_really_gone() {
    for (suffix, in_segment) in [(".log", false), (".seg", true)] {
        let db = TestStore::default();
        db.expire_at_t();
        db.insert(due(1, 1000));
        if in_segment {
            db.flush();
        }
        db.disk.fail(Fault::Io, When::Every(Call::Remove, suffix));
        db.set_clock(71_000);
        db.store().sweep().unwrap_err();
        assert_eq!(total(&db).erasure_lag, Duration::from_secs(70), "{suffix}");

        db.disk.heal();
        db.sweep();
        assert_eq!(total(&db).erasure_lag, Duration::ZERO, "{suffix}");
    }
}

#[test]
fn what_expired_stays_counted_when_its_lifetime_grows_or_ends() {
    for change in [|db: &TestStore| db.set_ttl_secs(3600), |db: &TestStore| db.drop_index("t")] {
        for db in TestStore::in_each_place(|db| {
            db.expire_at_t();
            db.insert(due(1, 1000));
            db.insert(due(2, 9000));
        }) {
            db.set_clock(3000);
            change(&db);
            let usage = total(&db);
            assert_eq!((usage.live.count, usage.erasure_lag), (1, Duration::from_secs(2)));
            db.compact();
            assert_eq!(activity(&db).documents_expired, 1);
        }
    }
}

#[test]
fn the_counters_and_sizes_follow_the_files() {
    let db = TestStore::default();
    db.expire_at_t();
    let documents = [due(1, 1000), due(2, 2000)];
    let before = activity(&db);
    documents.iter().for_each(|document| db.insert(document.clone()));
    db.flush();

    let stats = db.store().stats().unwrap();
    let segments = db.disk.names().into_iter().filter(|name| name.ends_with(".seg"));
    let file_bytes: u64 = segments.map(|name| db.disk.contents(&name).len() as u64).sum();
    assert_eq!((stats.total.segments, stats.total.segment_bytes), (1, file_bytes));
    assert_eq!(stats.activity.segment_bytes_written, file_bytes);
    assert_eq!(stats.activity.flushes, before.flushes + 1);
    // A put is a tag, the collection's number and the document.
    let logged = stats.activity.log_bytes_written - before.log_bytes_written;
    assert_eq!(logged, 2 * 5 + amount(&documents).bytes);
    let [primary, ttl] = &stats.collections[0].indexes[..] else { panic!("two indexes") };
    assert_eq!((&*primary.name, &*ttl.name), ("_id_", "t"));
    assert!(primary.bytes > 0 && ttl.bytes > 0);
    assert_eq!(primary.bytes + ttl.bytes, stats.total.index_bytes);
    assert!(stats.total.index_bytes + stats.total.live.bytes < file_bytes);

    db.set_clock(1000);
    db.compact();
    assert_eq!((activity(&db).rewrites, activity(&db).unlinks), (1, 0));
    db.set_clock(2000);
    db.sweep();
    assert_eq!((activity(&db).rewrites, activity(&db).unlinks), (1, 1));
    db.reopen();
    assert_eq!(activity(&db), Activity::default());
}

#[test]
fn a_commit_in_the_making_neither_holds_it_up_nor_shows() {
    let db = TestStore::default();
    db.insert(due(1, 0));
    let before = total(&db);
    let ((), during) = db.interrupt(|db| db.insert(due(2, 0)), Pause::Planned, total);
    assert_eq!(during, before);
}
