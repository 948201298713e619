//! Change streams: every change and expiry is heard of once and in order, or the stream fails.

use bson::{Document, doc};
use ebbdb::simulation::{Pause, Steps};
use ebbdb::{Code, Durability, Error, Feed, Index, ManualClock, Options, Store, WatchOptions};
use ebbdb_tests::{TestStore, at, noise};
use std::time::Duration;

/// What there is to hear now, as "operation _id". An expiry is `expire`.
fn heard(stream: &mut Feed) -> Vec<String> {
    let label = |event: Document| {
        let operation = event.get_str("operationType").unwrap();
        let operation = if event.contains_key("expiredAt") { "expire" } else { operation };
        let id = event.get_document("documentKey").and_then(|key| key.get_i32("_id"));
        id.map_or(operation.to_owned(), |id| format!("{operation} {id}"))
    };
    std::iter::from_fn(|| stream.try_next().unwrap()).map(label).collect()
}

fn resume(db: &TestStore, token: &Document) -> Result<Feed, Code> {
    let options = WatchOptions::default().start_after(token.clone());
    db.collection().watch_with([], options).map_err(|error| error.code())
}

fn token(stream: Feed) -> Document {
    stream.resume_token().unwrap()
}

#[test]
fn each_kind_of_stream_hears_what_concerns_it_and_ends_with_it() {
    let db = TestStore::default();
    let (store, database) = (db.store(), db.database());
    let mut streams =
        [db.collection().watch(), database.watch(), store.watch()].map(Result::unwrap);
    db.insert(doc! { "_id": 1 });
    db.update(1, doc! { "$set": { "a": 1 } });
    db.update(1, doc! { "$set": { "a": 1 } });
    db.collection().replace_one(doc! {}, doc! { "b": 1 }).unwrap();
    assert!(db.collection().insert_many([doc! { "_id": 5 }, doc! { "_id": 1 }]).is_err());
    db.delete(1);
    store.database("other").collection::<Document>("c").insert_one(doc! { "_id": 2 }).unwrap();
    database.drop().unwrap();

    let own = ["insert 1", "update 1", "replace 1", "delete 1"];
    let [collection, database, store] = streams.each_mut().map(heard);
    assert_eq!(collection, [&own[..], &["drop", "invalidate"]].concat());
    assert_eq!(database, [&own[..], &["drop", "dropDatabase", "invalidate"]].concat());
    assert_eq!(store, [&own[..], &["insert 2", "drop", "dropDatabase"]].concat());
    assert_eq!(streams.each_ref().map(Feed::has_ended), [true, true, false]);
}

/// Opens a stream, and runs `overtake` after it has been asked for and before its commit.
fn open_overtaken(db: &TestStore, overtake: fn(&TestStore)) -> Feed {
    db.interrupt(|db| db.collection().watch().unwrap(), Pause::StreamAsked, overtake).0
}

fn begin_history(db: &TestStore) {
    db.collection().watch().unwrap();
}

/// Servers that start together each open a stream and then announce themselves, as socket.io's do.
#[test]
fn a_stream_hears_what_enters_the_history_while_it_opens_and_nothing_from_before() {
    for is_watched_before in [false, true] {
        let db = TestStore::default();
        if is_watched_before {
            begin_history(&db);
        }
        db.insert(doc! { "_id": 1 });
        let mut stream = open_overtaken(&db, |db| {
            begin_history(db);
            db.insert(doc! { "_id": 2 });
            db.collection().drop().unwrap();
        });
        assert_eq!(heard(&mut stream), ["insert 2", "drop", "invalidate"]);
    }
}

#[test]
fn a_history_that_ends_and_begins_again_while_a_stream_opens_is_heard_from_its_start() {
    let db = TestStore::default();
    begin_history(&db);
    db.insert(doc! { "_id": 1 });
    let mut stream = open_overtaken(&db, |db| {
        // The first sweep notes that no stream is left, and the second ends the history.
        for now in [1, 60_000] {
            db.set_clock(now);
            db.sweep();
        }
        db.insert(doc! { "_id": 2 });
        begin_history(db);
        db.insert(doc! { "_id": 3 });
    });
    assert_eq!(heard(&mut stream), ["insert 3"]);
}

#[test]
fn a_stream_whose_opening_outlasts_its_first_event_fails() {
    for is_watched_before in [false, true] {
        let db = TestStore::default();
        if is_watched_before {
            begin_history(&db);
        }
        let mut stream = open_overtaken(&db, |db| {
            let _other = db.collection().watch().unwrap();
            db.insert(doc! { "_id": 1 });
            db.set_clock(60_000);
            db.sweep();
            db.insert(doc! { "_id": 2 });
        });
        assert_eq!(stream.try_next().unwrap_err().code(), Code::CHANGE_STREAM_HISTORY_LOST);
    }
}

#[test]
fn an_expiry_is_heard_once_however_it_becomes_final() {
    let ways: [fn(&TestStore); 5] = [
        TestStore::expire,
        |db| db.set_ttl_secs(100),
        |db| db.insert(doc! { "_id": 9, "name": "a" }),
        |db| {
            assert_eq!(db.get(1), None);
            db.set_clock(0);
            db.insert(doc! { "_id": 9 });
        },
        |db| {
            db.flush();
            db.store().tell_of_expiry();
        },
    ];
    for way in ways {
        let db = TestStore::default();
        db.expire_at_t();
        db.index("name", doc! { "unique": true });
        db.insert(doc! { "_id": 1, "t": at(10), "name": "a" });
        db.insert(doc! { "_id": 2, "t": at(10), "name": "b" });
        db.update(2, doc! { "$set": { "t": at(900) } });
        let mut stream = db.collection().watch().unwrap();
        db.set_clock(10);
        way(&db);

        let event = stream.try_next().unwrap().unwrap();
        assert_eq!(event.get_document("documentKey").unwrap(), &doc! { "_id": 1 });
        assert_eq!(event.get_datetime("expiredAt").unwrap(), &at(10));
        db.sweep();
        assert!(heard(&mut stream).iter().all(|event| event == "insert 9"));
    }
}

/// Each wake-up costs the writer a system call, and the notifier a look at every collection.
#[test]
fn the_notifier_is_woken_only_when_it_may_have_a_further_collection_to_tell_of() {
    type Change = fn(&TestStore);
    let watch_other: Change = |db| drop(db.database().collection::<Document>("o").watch().unwrap());
    let watch_database: Change = |db| drop(db.database().watch().unwrap());
    let deliver: Change = |db| db.collection().set_expire_into(Some("lapsed")).unwrap();
    let rename: Change = |db| {
        let [from, to] = ["c", "o"].map(|name| format!("{}.{name}", db.database().name()));
        db.store()
            .database("admin")
            .run_command(doc! { "renameCollection": from, "to": to })
            .unwrap();
    };
    let ttl: Change = TestStore::expire_at_t;
    let cases: [(&[Change], Change, bool); 10] = [
        (&[], ttl, false),
        (&[watch_database], |db| db.insert(doc! {}), false),
        (&[watch_database], ttl, true),
        (&[watch_other], ttl, false),
        (&[begin_history], ttl, true),
        (&[|db| db.insert(doc! {}), deliver], ttl, true),
        (&[ttl], begin_history, true),
        (&[ttl, watch_other], watch_database, true),
        (&[ttl], deliver, true),
        (&[ttl, watch_other], rename, true),
    ];
    for (number, (before, change, wakes)) in cases.into_iter().enumerate() {
        let db = TestStore::default();
        before.iter().for_each(|change| change(&db));
        db.store().was_notifier_woken();
        change(&db);
        assert_eq!(db.store().was_notifier_woken(), wakes, "case {number}");
    }
}

#[test]
fn a_lookup_shows_no_document_that_has_expired() {
    let db = TestStore::default();
    db.expire_at_t();
    db.insert(doc! { "_id": 1, "t": at(10) });
    let only = [
        doc! { "$match": { "operationType": "update" } },
        doc! { "$project": { "fullDocument.n": 1 } },
    ];
    let options = WatchOptions::default().update_lookup(true);
    let mut stream = db.collection().watch_with(only, options).unwrap();
    db.insert(doc! { "_id": 2 });
    (1..=2).for_each(|n| assert!(db.update(1, doc! { "$set": { "n": n } })));
    let shown = [9, 10].map(|now| {
        db.set_clock(now);
        stream.try_next().unwrap().unwrap().get_document("fullDocument").ok().cloned()
    });
    assert_eq!(shown, [Some(doc! { "n": 2 }), None]);
}

#[test]
fn a_stream_resumes_within_half_of_the_allowance_after_any_crash_and_later_fails() {
    let db = TestStore::default();
    db.expire_at_t();
    let mut stream = db.collection().watch().unwrap();
    db.insert(doc! { "_id": 1, "t": at(3_610_000) });
    assert_eq!(heard(&mut stream), ["insert 1"]);
    // Its last event is old by now, and another watch has been busy.
    let _other = db.database().watch().unwrap();
    db.database().collection::<Document>("busy").insert_one(doc! {}).unwrap();
    db.set_clock(3_600_000);
    db.sweep();
    let token = token(stream);
    db.insert(doc! { "_id": 2 });

    for db in db.recoveries_at(3_630_000) {
        db.sweep();
        assert_eq!(heard(&mut resume(&db, &token).unwrap()), ["insert 2", "expire 1"]);
        db.set_clock(3_631_000);
        db.sweep();
        assert_eq!(resume(&db, &token).unwrap_err(), Code::CHANGE_STREAM_HISTORY_LOST);
    }
}

#[test]
fn a_stream_that_heard_of_what_power_loss_took_cannot_resume() {
    let db = TestStore::with_options(Options::default().durability(Durability::Buffered));
    let mut stream = db.collection().watch().unwrap();
    db.store().sync().unwrap();
    db.insert(doc! { "_id": 1 });
    assert_eq!(heard(&mut stream), ["insert 1"]);
    let (token, disk) = (token(stream), db.disk.fork());
    disk.lose_unsynced();

    let db = TestStore::open(disk, Options::default(), 0).unwrap();
    (2..=3).for_each(|id| db.insert(doc! { "_id": id }));
    assert_eq!(resume(&db, &token).unwrap_err(), Code::CHANGE_STREAM_HISTORY_LOST);
}

#[test]
fn the_history_is_erased_in_time_even_if_the_clock_steps_back() {
    for step in [0, 5_000, 20_000, 3_600_000] {
        let db = TestStore::default();
        let _stream = db.collection().watch().unwrap();
        db.insert(doc! { "_id": "alpha-secret", "text": "beta-secret" });
        db.delete("alpha-secret");
        db.compact();
        assert!(
            !db.disk.files_holding("alpha-secret").is_empty()
                && !db.disk.files_holding("beta-secret").is_empty()
        );
        for passed in (25_000..60_000).step_by(1000) {
            db.set_clock(passed - if passed > 25_000 { step } else { 0 });
            db.sweep();
        }
        assert!(
            db.disk.files_holding("alpha-secret").is_empty()
                && db.disk.files_holding("beta-secret").is_empty(),
            "{step}"
        );
    }
}

#[test]
fn past_its_bound_the_history_fails_a_slow_stream_and_no_other() {
    let db = TestStore::default();
    let [mut slow, mut quick] = [(); 2].map(|()| db.collection().watch().unwrap());
    let mut before_each = Vec::new();
    for id in 0..40 {
        before_each.push(quick.resume_token().unwrap());
        db.insert(doc! { "_id": id, "text": noise(id, 10_000) });
        assert_eq!(heard(&mut quick), [format!("insert {id}")]);
    }
    assert_eq!(slow.try_next().unwrap_err().code(), Code::CHANGE_STREAM_HISTORY_LOST);
    let kept = before_each.iter().filter(|token| resume(&db, token).is_ok());
    assert_eq!(kept.count(), (256 << 10) / 10_200);
}

#[test]
fn once_nobody_can_resume_expiry_is_as_cheap_as_before() {
    let log_bytes_to_expire = |was_watched: bool| {
        let db = TestStore::default();
        db.expire_at_t();
        drop(was_watched.then(|| db.collection().watch().unwrap()));
        db.collection().insert_many((0..50).map(|id| doc! { "_id": id, "t": at(90_000) })).unwrap();
        // Each time the store is open for only a moment.
        for now in [0, 31_000] {
            db.set_clock(now);
            db.reopen();
        }
        db.set_clock(90_000);
        let written = || db.store().stats().unwrap().activity.log_bytes_written;
        let before = written();
        db.expire();
        written() - before
    };
    assert_eq!(log_bytes_to_expire(true), log_bytes_to_expire(false));
}

#[test]
fn a_watcher_holds_up_no_expiry_on_a_full_disk() {
    let db = TestStore::default();
    db.expire_at_t();
    db.collection().insert_many((0..50).map(|id| doc! { "_id": id, "t": at(10) })).unwrap();
    let mut stream = db.collection().watch().unwrap();
    db.flush();
    db.disk.set_capacity(db.disk.used_bytes());
    db.set_clock(10);
    db.expire();
    assert_eq!(stream.try_next().unwrap_err().code(), Code::CHANGE_STREAM_HISTORY_LOST);
    assert!(db.recoveries_at(0).iter().all(|db| db.ids().is_empty()));
}

#[test]
fn a_tail_gives_what_is_added_and_fails_if_it_is_overtaken() {
    let db = TestStore::default();
    db.database().create_capped_collection("c", 1 << 20, Some(3)).unwrap();
    let mut tail = db.collection().tail(doc! { "_id": { "$ne": 2 } }).unwrap();
    let mut ids = || -> Result<Vec<_>, Error> {
        let documents = std::iter::from_fn(|| tail.try_next().transpose());
        documents.map(|document| Ok(document?.get_i32("_id")?)).collect()
    };
    assert!(ids().unwrap().is_empty());
    [3, 1, 2].into_iter().for_each(|id| db.insert(doc! { "_id": id }));
    assert_eq!(ids().unwrap(), [3, 1]);
    db.flush();
    [5, 4].into_iter().for_each(|id| db.insert(doc! { "_id": id }));
    assert_eq!(ids().unwrap(), [5, 4]);
    (6..=9).for_each(|id| db.insert(doc! { "_id": id }));
    assert_eq!(ids().unwrap_err().code(), Code::CAPPED_POSITION_LOST);
}

#[test]
fn a_tail_that_has_read_nothing_yet_misses_nothing_that_is_added() {
    for (added, first) in [(3, Ok(1)), (4, Err(Code::CAPPED_POSITION_LOST))] {
        let db = TestStore::default();
        db.database().create_capped_collection("c", 1 << 20, Some(3)).unwrap();
        db.insert(doc! { "_id": 0 });
        let mut tail = db.collection().tail(doc! {}).unwrap();
        (1..=added).for_each(|id| db.insert(doc! { "_id": id }));
        let found = tail.try_next().map_err(|error| error.code());
        assert_eq!(found.map(|found| found.unwrap().get_i32("_id").unwrap()), first);
    }
}

#[test]
fn a_collection_that_is_replaced_ends_its_streams_once() {
    let db = TestStore::default();
    db.insert(doc! { "_id": 1 });
    let mut stream = db.collection().watch().unwrap();
    db.run(doc! { "aggregate": "c", "pipeline": [{ "$out": "c" }], "cursor": {} });
    db.insert(doc! { "_id": 2 });
    assert_eq!(heard(&mut stream), ["rename", "invalidate"]);
    assert_eq!(heard(&mut resume(&db, &token(stream)).unwrap()), ["insert 2"]);
}

#[test]
fn a_mass_expiry_is_told_of_only_while_that_leaves_time_to_erase_it() {
    for (taken, is_told) in [(14_999, true), (15_000, false)] {
        let db = TestStore::default();
        db.expire_at_t();
        db.collection().insert_many((0..300).map(|id| doc! { "_id": id, "t": at(10) })).unwrap();
        let mut stream = db.collection().watch().unwrap();
        db.set_clock(10);
        db.interrupt(TestStore::expire, Pause::Moved, move |db| db.set_clock(10 + taken));
        let events = std::iter::from_fn(|| stream.try_next().transpose()).take(300);
        let told = events.collect::<Result<Vec<_>, _>>().map(|all| all.len());
        let expected = if is_told { Ok(300) } else { Err(Code::CHANGE_STREAM_HISTORY_LOST) };
        assert_eq!(told.map_err(|error| error.code()), expected);
        assert!(db.recoveries_at(0).iter().all(|db| db.ids().is_empty()));
    }
}

#[test]
fn a_burst_of_expiries_that_takes_several_commits_is_heard_whole_and_in_order() {
    let (dir, clock) = (tempfile::tempdir().unwrap(), ManualClock::new(at(0)));
    let store = Store::open_with(dir.path(), Options::default().clock(clock.clone())).unwrap();
    let sessions = store.database("d").collection::<Document>("c");
    sessions.create_index(Index::new(doc! { "t": 1 }).expire_after(Duration::ZERO)).unwrap();
    let session =
        |id: i32| doc! { "_id": id, "t": at(1000 - i64::from(id)), "data": noise(id, 2000) };
    sessions.insert_many((0..1000).map(session)).unwrap();
    let mut stream = sessions.watch().unwrap();
    clock.set(at(1000));

    let id = |event: Document| event.get_document("documentKey").unwrap().get_i32("_id").unwrap();
    let expired: Vec<_> = stream.by_ref().take(1000).map(|event| id(event.unwrap())).collect();
    assert_eq!(expired, (0..1000).rev().collect::<Vec<_>>());
    store.sweep().unwrap();
    assert_eq!(heard(&mut stream), [""; 0]);
}
