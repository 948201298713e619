//! What steady traffic costs at a real store's sizes, counted in bytes and files.

use bson::{Document, doc};
use ebbdb::simulation::{self, Steps, Tuning};
use ebbdb::{Collection, Durability, Index, ManualClock, Options, Store};
use ebbdb_tests::Rng;
use ebbdb_tests::at;
use ebbdb_tests::disk::SimDisk;
use std::time::Duration;

const STEP_MS: i64 = 5_000;

struct Traffic {
    disk: SimDisk,
    clock: ManualClock,
    tuning: Tuning,
    store: Store,
    rng: Rng,
    now: i64,
}

impl Traffic {
    fn new(tuning: Tuning) -> Self {
        let (disk, clock) = (SimDisk::new(0), ManualClock::new(at(0)));
        let store = Self::open(&disk, &clock, &tuning);
        Self { disk, clock, tuning, store, rng: Rng::new(5), now: 0 }
    }

    fn open(disk: &SimDisk, clock: &ManualClock, tuning: &Tuning) -> Store {
        let options = Options::default().clock(clock.clone()).durability(Durability::Buffered);
        simulation::open(disk.mount(), options, tuning.clone()).unwrap()
    }

    fn reopen(&mut self) {
        self.store.clone().close().unwrap();
        self.store = Self::open(&self.disk, &self.clock, &self.tuning);
    }

    fn collection(&self, number: usize) -> Collection<Document> {
        let collection = self.store.database("test").collection(&number.to_string());
        collection.create_index(Index::new(doc! { "t": 1 }).expire_after(Duration::ZERO)).unwrap();
        collection
    }

    /// Runs for `minutes`, and gives the bytes written to segments for each byte logged, and the
    /// most segments that there were. Lifetimes go from a second to an hour, evenly in logarithm.
    fn run(&mut self, minutes: i64) -> (f64, u64) {
        let (collection, mut most) = (self.collection(0), 0);
        let before = self.store.stats().unwrap().activity;
        for step in 0..minutes * 60_000 / STEP_MS {
            self.now += STEP_MS;
            self.clock.set(at(self.now));
            let documents = (0..10).map(|_| {
                let lifetime_ms = 1e3 * 3600_f64.powf(self.rng.below(1000) as f64 / 1e3);
                doc! { "t": at(self.now + lifetime_ms as i64), "body": "x".repeat(700) }
            });
            collection.insert_many(documents).unwrap();
            self.store.sweep().unwrap();
            if step % 7 == 0 {
                let usage = self.store.stats().unwrap().total;
                assert!(usage.erasure_lag < Duration::from_secs(60), "{:?}", usage.erasure_lag);
                most = most.max(usage.segments);
            }
        }
        let after = self.store.stats().unwrap().activity;
        let written = after.segment_bytes_written - before.segment_bytes_written;
        (written as f64 / (after.log_bytes_written - before.log_bytes_written) as f64, most)
    }
}

#[test]
fn mixed_lifetimes_are_copied_few_times_in_few_files() {
    let mut traffic = Traffic::new(Tuning::default());
    let (copies, segments) = traffic.run(60);
    assert!(copies < 1.7 && segments <= 64, "{copies} copies, {segments} segments");

    // What the policy keeps only in memory is lost, and then the clock steps back.
    traffic.reopen();
    traffic.now -= 100_000;
    let (copies, segments) = traffic.run(20);
    assert!(copies < 1.7 && segments <= 64, "{copies} copies, {segments} segments");
}

#[test]
fn among_many_collections_a_small_one_keeps_few_files() {
    let mut traffic = Traffic::new(Tuning::default());
    (1..200).for_each(|number| drop(traffic.collection(number)));
    let (copies, segments) = traffic.run(30);
    assert!(copies < 3.5 && segments <= 12, "{copies} copies, {segments} segments");
}

#[test]
fn only_overlapping_segments_that_are_being_searched_get_an_id_map() {
    for (stride, overlap) in [(1, false), (7919, true)] {
        let traffic = Traffic::new(Tuning { id_map_from_keys: 100, ..Tuning::default() });
        let (store, collection) = (&traffic.store, traffic.collection(0));
        let id = |n: i32| n * stride % 1000;
        for first in (0..1000).step_by(100) {
            collection.insert_many((first..first + 100).map(|n| doc! { "_id": id(n) })).unwrap();
            store.flush().unwrap();
        }
        let mut traffic = traffic;
        traffic.reopen();
        let (store, collection) = (&traffic.store, traffic.collection(0));
        let found = || (-5..1005).filter(|&id| collection.get(id).unwrap().is_some()).count();
        assert!(!store.map_ids_once().unwrap(), "nobody has searched it");
        assert_eq!(found(), 1000);
        assert_eq!(store.map_ids_once().unwrap(), overlap);
        assert!(!store.map_ids_once().unwrap());
        assert_eq!(found(), 1000);
    }
}
