//! The API for Tokio. Each test has a runtime of one thread, so a call that blocked it would hang the test.

#![cfg(test)]

use ebbdb::asynchronous::{SessionStore, Store};
use ebbdb::bson::{DateTime, Document, doc};
use ebbdb::{Error, Index, ManualClock, Options, WatchOptions};
use futures_util::{FutureExt, StreamExt};
use std::sync::mpsc;
use std::time::Duration;
use tempfile::TempDir;
use tokio::sync::oneshot;
use tower_sessions::SessionStore as _;
use tower_sessions::session::{Id, Record};

const MINUTE: Duration = Duration::from_secs(60);

async fn open() -> (TempDir, ManualClock, Store) {
    let (dir, clock) =
        (tempfile::tempdir().unwrap(), ManualClock::new(DateTime::from_millis(1_900_000_000_000)));
    let store =
        Store::open_with(dir.path(), Options::default().clock(clock.clone())).await.unwrap();
    (dir, clock, store)
}

/// Holds the writer lock until the sender is dropped.
async fn hold_writer_lock(store: ebbdb::Store) -> mpsc::Sender<()> {
    let ((release, released), (tell, is_held)) = (mpsc::channel(), oneshot::channel());
    let hold = move |_: ebbdb::Transaction| {
        tell.send(()).unwrap();
        Ok::<_, Error>(released.recv())
    };
    std::thread::spawn(move || store.transaction(hold));
    is_held.await.map(|()| release).unwrap()
}

#[tokio::test]
async fn a_write_that_waits_and_the_drop_of_a_lease_leave_the_runtime_running() {
    let (_dir, _, store) = open().await;
    let cache = store.cache::<i32>("c");
    let lease = cache.lock("k").acquire(MINUTE).await.unwrap();
    let release = hold_writer_lock(store.run(|store| Ok(store.clone())).await.unwrap()).await;

    let mut write = Box::pin(cache.set("k", 1, None));
    assert!((&mut write).now_or_never().is_none());
    drop(lease);
    assert_eq!(cache.get("k").await.unwrap(), None);
    drop(release);

    write.await.unwrap();
    assert_eq!(cache.incr("k", 1, None).await.unwrap(), 2);
    assert!(cache.lock("k").acquire(MINUTE).await.unwrap().release().await.unwrap());
}

#[tokio::test]
async fn a_close_does_not_overtake_the_release_of_a_dropped_lease() {
    let (dir, clock, store) = open().await;
    let (cache, mut leases) = (store.cache::<()>("c"), Vec::new());
    for name in 0..50 {
        leases.push(cache.lock(name).acquire(None).await.unwrap());
    }

    drop(leases);
    store.close().await.unwrap();

    let store = Store::open_with(dir.path(), Options::default().clock(clock)).await.unwrap();
    for name in 0..50 {
        assert_eq!(store.cache::<()>("c").lock(name).holder().await.unwrap(), None);
    }
}

#[test]
fn waiting_for_events_and_locks_takes_no_thread_from_other_calls() {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().max_blocking_threads(1).build();
    runtime.unwrap().block_on(async {
        let (_dir, _, store) = open().await;
        let (items, lock) =
            (store.database("app").collection::<Document>("items"), store.cache::<()>("c").lock(1));
        let (mut changes, lease) =
            (items.watch().await.unwrap(), lock.acquire(MINUTE).await.unwrap());
        let event = tokio::spawn(async move { changes.next().await });
        let next_holder = tokio::spawn(async move { lock.acquire(MINUTE).await });

        items.insert_one(doc! { "_id": 1 }).await.unwrap();
        let first = lease.token();
        lease.release().await.unwrap();

        assert_eq!(
            event.await.unwrap().unwrap().unwrap().get_document("documentKey").unwrap(),
            &doc! { "_id": 1 }
        );
        assert!(next_holder.await.unwrap().unwrap().token() > first);
    });
}

#[tokio::test]
async fn a_stream_loses_nothing_to_a_poll_that_is_given_up_and_resumes_at_its_token() {
    let (_dir, _, store) = open().await;
    let items = store.database("app").collection::<Document>("items");
    let mut changes = items.watch().await.unwrap();
    let id = |event: Option<ebbdb::Result<Document>>| {
        event.unwrap().unwrap().get_document("documentKey").unwrap().get_i32("_id").unwrap()
    };

    assert!(changes.next().now_or_never().is_none());
    items.insert_many(vec![doc! { "_id": 1 }, doc! { "_id": 2 }]).await.unwrap();
    assert_eq!(id(changes.next().await), 1);

    let after_first = WatchOptions::default().start_after(changes.resume_token().unwrap());
    assert_eq!(id(items.watch_with(vec![], after_first).await.unwrap().next().await), 2);
    items.drop().await.unwrap();
    assert_eq!(changes.count().await, 3);
}

#[tokio::test]
async fn a_cursor_gives_no_document_that_has_expired_since_its_last() {
    let (_dir, clock, store) = open().await;
    let items = store.database("app").collection::<Document>("items");
    items.create_index(Index::new(doc! { "at": 1 }).expire_after(MINUTE)).await.unwrap();
    let blocking = items.blocking().clone();
    let documents = [doc! { "_id": 1 }, doc! { "_id": 2, "at": clock.now() }, doc! { "_id": 3 }];
    store.transaction(move |tx| tx.collection(&blocking).insert_many(documents)).await.unwrap();
    let mut cursor = items.find(doc! {}).await.unwrap();

    assert_eq!(cursor.next().await.unwrap().unwrap(), doc! { "_id": 1 });
    clock.advance(MINUTE);
    let next = cursor.next().now_or_never().flatten().map(Result::unwrap);

    let rest: Vec<_> = next.into_iter().chain(cursor.into_vec().await.unwrap()).collect();
    assert_eq!(rest, [doc! { "_id": 3 }]);
}

#[tokio::test]
async fn one_task_computes_and_another_takes_over_if_that_is_cancelled() {
    let (_dir, _, store) = open().await;
    let (cache, (tell, has_begun)) = (store.cache::<i32>("c"), oneshot::channel());
    let ask = |compute: futures_util::future::BoxFuture<'static, i32>| {
        let cache = cache.clone();
        tokio::spawn(async move { cache.get_or_insert_with("k", MINUTE, compute).await.unwrap() })
    };
    let stuck = ask(Box::pin(async move {
        tell.send(()).unwrap();
        std::future::pending().await
    }));
    has_begun.await.unwrap();
    let waiting = [1, 2, 3].map(|value| ask(Box::pin(async move { value })));

    stuck.abort();

    let [a, b, c] = waiting;
    let value = a.await.unwrap();
    assert_eq!(
        [b.await.unwrap(), c.await.unwrap(), cache.get("k").await.unwrap().unwrap()],
        [value; 3]
    );
}

#[tokio::test]
async fn a_session_comes_back_whole_until_its_expiry_and_keeps_its_id_to_itself() {
    let (_dir, clock, store) = open().await;
    let sessions = SessionStore::new(&store, "sessions");
    let data =
        serde_json::from_value(serde_json::json!({ "$user\0": { "id": u64::MAX } })).unwrap();
    let expiry_date =
        time::OffsetDateTime::from_unix_timestamp_nanos(1_900_000_000_999_000_001).unwrap();
    let mut first = Record { id: Id(7), data, expiry_date };
    let mut second = Record { data: Default::default(), ..first.clone() };

    sessions.create(&mut first).await.unwrap();
    sessions.create(&mut second).await.unwrap();
    assert!(first.id == Id(7) && second.id != Id(7));
    sessions.delete(&second.id).await.unwrap();

    clock.advance(Duration::from_millis(999));
    assert_eq!(sessions.load(&Id(7)).await.unwrap(), Some(first));
    assert_eq!(sessions.load(&second.id).await.unwrap(), None);
    clock.advance(Duration::from_millis(1));
    assert_eq!(sessions.load(&Id(7)).await.unwrap(), None);
}
