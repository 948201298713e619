//! Calls from several threads at once.

use crate::fixture::Fixture;
use ebbdb::bson::doc;
use ebbdb::{Error, FindOneAndDeleteOptions, Index, UpdateOptions};
use std::sync::Barrier;
use std::time::Duration;

const THREADS: usize = 4;

fn together<T: Send>(work: impl Fn() -> T + Sync) -> Vec<T> {
    let start = Barrier::new(THREADS);
    std::thread::scope(|scope| {
        let threads = [(); THREADS].map(|()| {
            scope.spawn(|| {
                start.wait();
                work()
            })
        });
        threads.map(|thread| thread.join().unwrap()).into()
    })
}

#[test]
fn upserts_of_one_key_make_one_document_and_lose_no_increment() {
    let f = Fixture::new();
    f.items.create_index(Index::new(doc! { "key": 1 }).unique(true)).unwrap();
    together(|| {
        for key in 0..50 {
            let (hit, upsert) =
                (doc! { "$inc": { "hits": 1 } }, UpdateOptions::default().upsert(true));
            f.items.update_one_with(doc! { "key": key }, hit.clone(), upsert.clone()).unwrap();
            f.items.update_many_with(doc! { "key": -1 - key }, hit, upsert).unwrap();
        }
    });
    assert_eq!(f.all().len(), 100);
    assert_eq!(f.items.distinct("hits", doc! {}).unwrap(), [(THREADS as i32).into()]);
}

#[test]
fn each_job_of_a_queue_goes_to_one_taker() {
    let f = Fixture::new();
    f.fill(200, |id| doc! { "_id": id });
    let take = || {
        let oldest = FindOneAndDeleteOptions::default().sort(doc! { "_id": 1 });
        Some(f.items.find_one_and_delete_with(doc! {}, oldest).unwrap()?.get_i32("_id").unwrap())
    };
    let mut taken = together(|| std::iter::from_fn(take).collect::<Vec<_>>()).concat();
    taken.sort_unstable();
    assert_eq!(taken, Vec::from_iter(0..200));
}

#[test]
fn identical_index_builds_all_succeed_and_all_wait() {
    let f = Fixture::new();
    f.fill(2000, |id| doc! { "_id": id, "seen": id });
    together(|| {
        let index = Index::new(doc! { "seen": 1 }).unique(true).expire_after(Duration::ZERO);
        f.items.create_index(index).unwrap();
        let hinted = ebbdb::CountOptions::default().hint("seen_1");
        assert_eq!(f.items.count_documents_with(doc! {}, hinted).unwrap(), 2000);
    });
    assert_eq!(f.items.list_index_names().unwrap(), ["_id_", "seen_1"]);
}

#[test]
fn transactions_that_read_and_then_write_lose_nothing() {
    let f = Fixture::new();
    f.items.insert_one(doc! { "_id": 1, "n": 0 }).unwrap();
    together(|| {
        for _ in 0..50 {
            let incremented = f.store.transaction(|tx| {
                let items = tx.collection(&f.items);
                let n = items.get(1)?.unwrap().get_i32("n")?;
                items.replace_one(doc! { "_id": 1 }, doc! { "n": n + 1 })?;
                Ok::<_, Error>(())
            });
            incremented.unwrap();
        }
    });
    assert_eq!(f.all(), [doc! { "_id": 1, "n": 50 * THREADS as i32 }]);
}
