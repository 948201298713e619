//! A cache's methods.

use crate::fixture::{Fixture, assert_refused, at_ms, code};
use ebbdb::bson::{Document, doc};
use ebbdb::{Code, Error, Ttl};
use std::sync::Barrier;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

const MINUTE: Duration = Duration::from_secs(60);

#[test]
fn an_entry_is_an_ordinary_document_that_is_gone_at_its_deadline() {
    let fixture = Fixture::new();
    let names = fixture.store.cache::<String>("names");
    assert_eq!(names.get("a").unwrap(), None);
    assert_eq!(fixture.store.list_database_names().unwrap(), [""; 0]);

    names.set("a", "Ada".to_owned(), MINUTE).unwrap();
    names.set("b", "Bo".to_owned(), None).unwrap();

    let stored = fixture.store.database("cache").collection::<Document>("names").get("a").unwrap();
    assert_eq!(stored, Some(doc! { "_id": "a", "value": "Ada", "expiresAt": at_ms(60_000) }));
    fixture.advance_ms(59_999);
    assert_eq!(names.ttl("a").unwrap(), Some(Ttl::Left(Duration::from_millis(1))));
    fixture.advance_ms(1);
    assert_eq!((names.get("a").unwrap(), names.ttl("a").unwrap()), (None, None));
    assert_eq!(names.ttl("b").unwrap(), Some(Ttl::Unlimited));
    assert!(!names.remove("a").unwrap() && names.remove("b").unwrap());
}

#[test]
fn a_lifetime_is_rounded_up_and_may_be_anything() {
    let fixture = Fixture::new();
    let cache = fixture.store.cache::<i32>("c");
    let left = |lifetime| {
        cache.set("set", 1, lifetime).unwrap();
        cache.set("touched", 1, None).unwrap();
        assert!(cache.touch("touched", lifetime).unwrap());
        assert_eq!(cache.ttl("set").unwrap(), cache.ttl("touched").unwrap());
        cache.ttl("set").unwrap()
    };

    assert_eq!(left(Duration::ZERO), None);
    assert_eq!(left(Duration::from_nanos(1_000_001)), Some(Ttl::Left(Duration::from_millis(2))));
    assert_eq!(left(Duration::MAX), Some(Ttl::Left(Duration::from_hours(500 * 365 * 24))));
}

#[test]
fn add_and_touch_see_no_entry_that_has_expired() {
    let fixture = Fixture::new();
    let cache = fixture.store.cache::<i32>("c");
    assert!(cache.add(1, 10, MINUTE).unwrap() && !cache.add(1, 11, None).unwrap());
    assert!(cache.add(2, 20, MINUTE).unwrap() && cache.touch(2, None).unwrap());

    fixture.advance_ms(60_000);

    assert!(!cache.touch(1, MINUTE).unwrap() && cache.add(1, 12, None).unwrap());
    assert_eq!((cache.get(1).unwrap(), cache.get(2).unwrap()), (Some(12), Some(20)));
    assert_eq!(cache.clear().unwrap(), 2);
}

#[test]
fn a_counter_keeps_the_deadline_of_its_first_increment() {
    let fixture = Fixture::new();
    let hits = fixture.store.cache::<i64>("hits");
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..50).for_each(|_| assert!(hits.incr("ada", 2, MINUTE).unwrap() > 0)));
        }
    });
    fixture.advance_ms(59_999);
    assert_eq!(hits.incr("ada", -1, MINUTE).unwrap(), 399);
    fixture.advance_ms(1);
    assert_eq!(hits.incr("ada", 1, MINUTE).unwrap(), 1);
}

#[test]
fn an_increment_that_gives_no_integer_changes_nothing() {
    let fixture = Fixture::new();
    let (integers, floats) = (fixture.store.cache::<i64>("c"), fixture.store.cache::<f64>("c"));
    integers.set("most", i64::MAX, None).unwrap();
    floats.set("half", 0.5, None).unwrap();

    assert_eq!(code(integers.incr("most", 1, None)), Code::OVERFLOW);
    assert_eq!(code(integers.incr("half", 1, None)), Code::TYPE_MISMATCH);

    assert_eq!(
        (integers.get("most").unwrap(), floats.get("half").unwrap()),
        (Some(i64::MAX), Some(0.5))
    );
    assert_refused(integers.get("half"), Code::TYPE_MISMATCH, "`i64`");
}

#[test]
fn integers_are_one_key_whatever_their_type_and_differ_from_text_and_bytes() {
    let fixture = Fixture::new();
    let cache = fixture.store.cache::<i32>("c");
    cache.set(1_u8, 1, None).unwrap();
    cache.set("1", 2, None).unwrap();
    cache.set(b"1", 3, None).unwrap();
    cache.set(u64::MAX, 4, None).unwrap();
    cache.set("$where\0", 5, None).unwrap();

    let found =
        [cache.get(1_usize), cache.get("1".to_owned()), cache.get(vec![b'1']), cache.get(u64::MAX)];
    assert_eq!(found.map(Result::unwrap), [1, 2, 3, 4].map(Some));
    assert_eq!([cache.get(u64::MAX - 1), cache.get(-1)].map(Result::unwrap), [None, None]);
    assert!(
        cache.touch("$where\0", MINUTE).unwrap()
            && cache.remove(b"1").unwrap()
            && cache.remove(u64::MAX).unwrap()
    );
}

#[test]
fn entries_expire_even_in_a_collection_that_was_made_or_dropped_by_others() {
    let fixture = Fixture::new();
    let cache = fixture.store.cache::<i32>("c");
    let entries = cache.collection::<Document>();
    entries.insert_one(doc! { "_id": "theirs", "value": 7, "expiresAt": at_ms(1) }).unwrap();
    for _ in 0..2 {
        cache.set("ours", 1, MINUTE).unwrap();
        fixture.advance_ms(60_000);
        assert_eq!(entries.count_documents(doc! {}).unwrap(), 0);
        entries.drop().unwrap();
    }
}

#[test]
fn of_many_who_ask_at_once_one_computes() {
    let fixture = Fixture::new();
    let (cache, computed, start) =
        (fixture.store.cache::<u32>("c"), AtomicU32::new(0), Barrier::new(8));
    let ask = |key: u32| {
        start.wait();
        cache.get_or_insert_with(key, MINUTE, || computed.fetch_add(1, SeqCst)).unwrap()
    };
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| (0..20).for_each(|key| assert_eq!(ask(key), key)));
        }
    });
    let leases = fixture.store.database("cache_locks").collection::<Document>("c");
    assert_eq!(leases.count_documents(doc! { "expiresAt": { "$exists": true } }).unwrap(), 0);
}

#[test]
fn a_value_that_is_set_during_a_computation_stays() {
    let fixture = Fixture::new();
    let cache = fixture.store.cache::<i32>("c");
    let overtaken = || cache.set("k", 2, None).map(|()| 1);

    assert_eq!(cache.try_get_or_insert_with("k", MINUTE, overtaken).unwrap(), 2);

    assert_eq!((cache.get("k").unwrap(), cache.ttl("k").unwrap()), (Some(2), Some(Ttl::Unlimited)));
}

/// The clock stands still, so a claim that was left behind would keep the last call waiting for ever.
#[test]
fn a_computation_that_fails_or_panics_leaves_the_key_to_the_next() {
    let fixture = Fixture::new();
    let cache = fixture.store.cache::<i32>("c");

    let failed = cache.try_get_or_insert_with("k", None, || Err(Error::Closed));
    let panicked = thread::scope(|scope| {
        scope.spawn(|| cache.get_or_insert_with("k", None, || panic!())).join()
    });

    assert!(matches!(failed, Err(Error::Closed)) && panicked.is_err());
    assert_eq!(cache.get_or_insert_with("k", None, || 3).unwrap(), 3);
}

#[test]
fn the_claim_of_a_process_that_has_died_lapses() {
    let fixture = Fixture::new();
    let cache = fixture.store.cache::<i32>("c");
    cache.lock("sets up the collection").acquire(None).unwrap().release().unwrap();
    let claim = doc! { "_id": { "computing": "k" }, "token": 1_i64, "expiresAt": at_ms(5000) };
    fixture.store.database("cache_locks").collection::<Document>("c").insert_one(claim).unwrap();

    thread::scope(|scope| {
        let waiting =
            scope.spawn(|| cache.get_or_insert_with("k", None, || 3).map(|_| fixture.clock.now()));
        fixture.advance_ms(5000);
        assert_eq!(waiting.join().unwrap().unwrap(), at_ms(5000));
    });
}
