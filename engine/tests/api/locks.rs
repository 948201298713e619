//! A cache's locks.

use crate::fixture::Fixture;
use ebbdb::bson::{Document, doc};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

const LEASE: Duration = Duration::from_secs(30);

#[test]
fn a_holder_whose_lease_has_lapsed_cannot_touch_the_next() {
    let fixture = Fixture::new();
    let lock = fixture.store.cache::<()>("jobs").lock("report");
    let slow = lock.acquire(LEASE).unwrap();
    fixture.advance_ms(29_999);
    assert!(lock.try_acquire(LEASE).unwrap().is_none() && slow.renew(LEASE).unwrap());
    fixture.advance_ms(29_999);
    assert_eq!(lock.holder().unwrap(), Some(slow.token()));

    fixture.advance_ms(1);
    let next = lock.try_acquire(LEASE).unwrap().unwrap();

    assert!(next.token() > slow.token() && !slow.renew(LEASE).unwrap() && !slow.release().unwrap());
    assert_eq!(lock.holder().unwrap(), Some(next.token()));
    drop(next);
    assert_eq!(lock.holder().unwrap(), None);
}

#[test]
fn tokens_rise_after_erasure_a_step_back_of_the_clock_and_a_drop() {
    let fixture = Fixture::new();
    let lock = fixture.store.cache::<()>("jobs").lock("report");
    let mut tokens = vec![lock.acquire(LEASE).unwrap().detach()];
    let mut take = || tokens.push(lock.try_acquire(LEASE).unwrap().unwrap().token());

    fixture.advance_ms(100_000);
    fixture.store.compact().unwrap();
    take();
    take();
    fixture.clock.set(crate::fixture::at_ms(-5000));
    take();
    fixture.advance_ms(200_000);
    fixture.store.database("cache_locks").drop().unwrap();
    take();

    assert!(tokens.is_sorted_by(|a, b| a < b), "{tokens:?}");
}

#[test]
fn holders_take_turns_in_the_order_of_their_tokens() {
    let fixture = Fixture::new();
    let (lock, last) = (fixture.store.cache::<()>("jobs").lock(1), AtomicU64::new(0));
    let take_turn = |_| {
        let lease = lock.acquire(LEASE).unwrap();
        assert!(last.swap(lease.token().0, SeqCst) < lease.token().0);
        std::thread::yield_now();
        assert_eq!(last.load(SeqCst), lease.token().0);
    };
    std::thread::scope(|scope| {
        (0..4).for_each(|_| drop(scope.spawn(|| (0..25).for_each(take_turn))))
    });
}

#[test]
fn neither_a_size_limit_nor_clearing_frees_a_lock() {
    let fixture = Fixture::new();
    let cache = fixture.store.cache::<Vec<u8>>("c");
    fixture.store.set_max_bytes(5000).unwrap();
    cache.set_max_bytes(6000).unwrap();
    let lease = cache.lock("k").acquire(LEASE).unwrap();

    (0..20).for_each(|key| cache.set(key, vec![0; 1000], None).unwrap());
    assert_eq!(cache.collection::<Document>().count_documents(doc! {}).unwrap(), 4);
    cache.clear().unwrap();

    assert!(lease.release().unwrap());
}
