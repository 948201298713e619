//! The directory of a store with a size limit, with the real file system and the real threads.

use bson::spec::BinarySubtype;
use bson::{Binary, Document, doc};
use ebbdb::{Durability, Index, Options, Store};
use ebbdb_tests::Rng;
use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

const LIMIT: u64 = 4_000_000;

/// By the files' lengths, which holes do not shorten.
fn length_of(dir: &Path) -> u64 {
    let files: Vec<_> = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.iter().filter_map(|file| fs::metadata(file).ok()).map(|file| file.len()).sum()
}

/// Runs `write` on four threads, and gives the size of what is left.
#[track_caller]
fn stays_within_bound(
    prepare: impl FnOnce(&Store),
    write: impl Fn(&Store, &mut Rng) + Sync,
) -> u64 {
    let (dir, is_done) = (tempfile::tempdir().unwrap(), AtomicBool::new(false));
    let store =
        Store::open_with(&dir, Options::default().durability(Durability::Buffered)).unwrap();
    prepare(&store);
    let most = std::thread::scope(|scope| {
        let writers = [0, 1, 2, 3].map(|seed| {
            let (store, write) = (&store, &write);
            scope.spawn(move || write(store, &mut Rng::new(seed)))
        });
        let lengths =
            std::iter::repeat_with(|| length_of(dir.path())).take_while(|_| !is_done.load(SeqCst));
        let most = scope.spawn(|| lengths.inspect(|_| std::thread::yield_now()).max());
        let outcomes = writers.map(|writer| writer.join());
        is_done.store(true, SeqCst);
        assert!(outcomes.iter().all(Result::is_ok));
        most.join().unwrap().unwrap()
    });
    assert!(most <= LIMIT * 5 / 4 + 8_000_000, "the directory took {most} bytes");
    let stats = store.stats().unwrap();
    assert!(stats.total.live.bytes <= LIMIT && stats.activity.documents_evicted > 0);
    stats.total.live.bytes
}

fn noise(rng: &mut Rng, len: usize) -> Vec<u8> {
    (0..len / 4).flat_map(|_| (rng.below(1 << 32) as u32).to_le_bytes()).collect()
}

#[test]
fn a_watched_cache_whose_entries_are_overwritten_at_random_stays_full_and_within_the_bound() {
    let mut watcher = None;
    let limit = |store: &Store| {
        store.cache::<()>("c").set_max_bytes(LIMIT).unwrap();
        watcher = Some(store.cache::<()>("c").collection::<Document>().watch().unwrap());
    };
    let left = stays_within_bound(limit, |store, rng| {
        let (cache, value) = (store.cache::<Vec<u8>>("c"), noise(rng, 20_000));
        for _ in 0..500 {
            let lifetime = std::time::Duration::from_secs(1000 + rng.below(1000) as u64);
            cache.set(rng.below(400), &value, lifetime).unwrap();
        }
    });
    assert!(left > LIMIT * 9 / 10, "{left}");
}

#[test]
fn large_bulks_and_a_watcher_stay_within_the_bound() {
    let mut watcher = None;
    let limit = |store: &Store| {
        store.set_max_bytes(LIMIT).unwrap();
        watcher = Some(store.watch().unwrap());
    };
    stays_within_bound(limit, |store, rng| {
        let bytes = Binary { subtype: BinarySubtype::Generic, bytes: noise(rng, 20_000) };
        let insert = doc! { "insert": format!("c{}", rng.below(3)), "documents": vec![doc! { "x": bytes }; 300] };
        assert_eq!(store.database("app").run_command(insert).unwrap().get_i32("n").unwrap(), 300);
    });
}

#[test]
fn documents_whose_index_entries_are_larger_than_they_are_count_by_the_disk() {
    let limit = |store: &Store| {
        store.set_max_bytes(LIMIT).unwrap();
        let indexes =
            [doc! { "tags": 1 }, doc! { "tags": -1 }, doc! { "tags": 1, "n": 1 }].map(Index::new);
        store.database("app").collection::<Document>("c").create_indexes(indexes).unwrap();
    };
    let left = stays_within_bound(limit, |store, rng| {
        for _ in 0..100 {
            let tags = Vec::from_iter((0..300).map(|_| rng.below(1 << 30) as i32));
            store
                .database("app")
                .collection::<Document>("c")
                .insert_one(doc! { "tags": tags })
                .unwrap();
        }
    });
    assert!(left < LIMIT / 2, "{left}");
}

#[test]
fn a_limit_that_is_set_later_shrinks_the_files_that_are_there() {
    let fill_and_limit = |store: &Store| {
        let (cache, value) = (store.cache::<Vec<u8>>("c"), noise(&mut Rng::new(0), 100_000));
        (0..200).for_each(|key| cache.set(key, &value, None).unwrap());
        store.compact().unwrap();
        store.set_max_bytes(LIMIT).unwrap();
    };
    stays_within_bound(fill_and_limit, |store, rng| {
        let (cache, value) = (store.cache::<Vec<u8>>("c"), noise(rng, 20_000));
        (0..20).for_each(|key| cache.set(key, &value, None).unwrap());
    });
}

#[test]
fn what_may_not_be_evicted_outgrows_the_limit_in_ever_larger_files() {
    let dir = tempfile::tempdir().unwrap();
    let store =
        Store::open_with(&dir, Options::default().durability(Durability::Buffered)).unwrap();
    let (cache, value) = (store.cache::<Vec<u8>>("c"), noise(&mut Rng::new(0), 100_000));
    cache.collection::<Document>().set_never_evict(true).unwrap();
    store.set_max_bytes(1000).unwrap();

    (0..1000).for_each(|key| cache.set(key, &value, None).unwrap());

    // A limit of this size alone would have 400 kB in a segment.
    let files = fs::read_dir(&dir).unwrap().count();
    assert!(files < 200 && cache.get(0).unwrap().is_some(), "{files} files");
}
