//! Many threads read, extend and expire the same few documents, while the clock moves under them.

use crate::history::{Call, Outcome, Version, broken_rule};
use crate::{assert_verifies, open_busy, scaled, segments_written};
use bson::{DateTime, Document, doc};
use ebbdb::simulation::Steps;
use ebbdb::{
    Clock, Collection, Durability, FindOneAndUpdateOptions, FindOptions, Index, Options,
    ReturnDocument, Store,
};
use ebbdb_tests::Rng;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

const THREADS: u64 = 8;
const CALLS_PER_THREAD: usize = 1_500;
/// How many documents are fought over at a time.
const SLOTS: usize = 3;
const LONGEST_LIFE_MILLIS: usize = 200;

#[test]
fn racing_threads_agree_on_every_deadline_with_synced_commits() {
    race(Durability::Sync);
}

#[test]
fn racing_threads_agree_on_every_deadline_with_buffered_commits() {
    race(Durability::Buffered);
}

/// Moves a millisecond before and after each call, so its times also put the calls in order.
#[derive(Clone, Debug, Default)]
struct Ticker(Arc<AtomicI64>);

impl Ticker {
    fn tick(&self) -> i64 {
        self.0.fetch_add(1, SeqCst) + 1
    }
}

impl Clock for Ticker {
    fn now(&self) -> DateTime {
        let now = self.0.load(SeqCst);
        // The moment after a reading of the clock is where the races are.
        thread::yield_now();
        DateTime::from_millis(now)
    }
}

struct Arena {
    store: Store,
    tokens: Collection<Document>,
    clock: Ticker,
    /// The `_id`s that are in play. No `_id` is inserted twice.
    slots: [AtomicI64; SLOTS],
}

struct Racer<'a> {
    arena: &'a Arena,
    rng: Rng,
    calls: Vec<(i64, Call)>,
}

fn race(durability: Durability) {
    let (dir, clock) = (tempfile::tempdir().unwrap(), Ticker::default());
    let store =
        open_busy(dir.path(), Options::default().durability(durability).clock(clock.clone()));
    let tokens = store.database("app").collection("tokens");
    let expiring = Index::new(doc! { "t": 1 }).expire_after(Duration::ZERO);
    tokens.create_indexes([expiring, Index::new(doc! { "key": 1 }).unique(true)]).unwrap();
    let arena = Arena { store, tokens, clock, slots: Default::default() };

    let racer = |seed| Racer { arena: &arena, rng: Rng::new(seed), calls: Vec::new() };
    let mut first = racer(THREADS);
    arena.slots.iter().for_each(|slot| slot.store(first.insert(), SeqCst));
    let calls: Vec<_> = thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS).map(racer).map(|it| scope.spawn(|| it.run())).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).chain(first.calls).collect()
    });
    check(&calls);
    // Every other document may have expired, and left no segment to tell how many there were.
    arena.tokens.insert_one(doc! { "_id": "lasting" }).unwrap();
    arena.store.close().unwrap();
    assert!(segments_written(dir.path()) > 3, "maintenance was not under way");
    assert_verifies(dir.path());
}

fn check(calls: &[(i64, Call)]) {
    let mut histories = BTreeMap::<_, Vec<_>>::new();
    calls.iter().for_each(|&(id, call)| histories.entry(id).or_default().push(call));
    for (id, history) in &mut histories {
        history.sort_by_key(|call| call.start);
        if let Some((rule, call)) = broken_rule(history) {
            panic!("document {id}: {rule}, in {call:?} of {history:#?}");
        }
    }
    let is_update = |call: &Call| matches!(call.outcome, Outcome::Wrote(v) if v.count > 0);
    let updates = calls.iter().filter(|(_, call)| is_update(call)).count();
    println!("{} calls, {updates} updates, {} documents", calls.len(), histories.len());
    assert!(updates > 10 && histories.len() > 10, "too little happened to show anything");
}

impl Racer<'_> {
    fn run(mut self) -> Vec<(i64, Call)> {
        for _ in 0..scaled(CALLS_PER_THREAD) {
            let slot = &self.arena.slots[self.rng.below(SLOTS)];
            let id = slot.load(SeqCst);
            let outcome = if self.rng.one_in(4) { self.update(id) } else { self.read(id) };
            // What is gone stays in play for a while, to give it the chance to come back.
            if outcome == Outcome::Gone && self.rng.one_in(4) {
                slot.store(self.insert(), SeqCst);
            }
            // Left to the threads, nearly every document would die in the memtable.
            if self.rng.one_in(200) {
                self.arena.store.flush().unwrap();
            }
            if self.rng.one_in(500) {
                self.arena.store.sweep().unwrap();
            }
        }
        self.calls
    }

    fn insert(&mut self) -> i64 {
        let (id, deadline) = (self.arena.clock.tick(), self.deadline());
        let token =
            doc! { "_id": id, "key": id, "n": 0_i64, "t": deadline, "text": "x".repeat(200) };
        self.record(id, Outcome::Wrote, |tokens| {
            tokens.insert_one(&token).map(|_| Some(token.clone()))
        });
        id
    }

    /// Counts, and moves the deadline. Mostly that extends it, and sometimes it ends it at once.
    fn update(&mut self, id: i64) -> Outcome {
        let update = doc! { "$inc": { "n": 1 }, "$set": { "t": self.deadline() } };
        let options = FindOneAndUpdateOptions::default().return_document(ReturnDocument::After);
        self.record(id, Outcome::Wrote, |tokens| {
            tokens.find_one_and_update_with(doc! { "_id": id }, update, options)
        })
    }

    fn read(&mut self, id: i64) -> Outcome {
        let index = [None, Some("key_1"), Some("t_1")][self.rng.below(3)];
        self.record(id, Outcome::Read, |tokens| match index {
            None => tokens.get(id),
            Some(index) => {
                tokens.find_one_with(doc! { "key": id }, FindOptions::default().hint(index))
            }
        })
    }

    fn deadline(&mut self) -> DateTime {
        DateTime::from_millis(self.arena.clock.tick() + self.rng.below(LONGEST_LIFE_MILLIS) as i64)
    }

    fn record(
        &mut self,
        id: i64,
        kind: fn(Version) -> Outcome,
        call: impl FnOnce(&Collection<Document>) -> ebbdb::Result<Option<Document>>,
    ) -> Outcome {
        let start = self.arena.clock.tick();
        let token = call(&self.arena.tokens).unwrap();
        let end = self.arena.clock.tick();
        let outcome = token.map_or(Outcome::Gone, |token| {
            let deadline = token.get_datetime("t").unwrap().timestamp_millis();
            kind(Version { count: token.get_i64("n").unwrap(), deadline })
        });
        self.calls.push((id, Call { start, end, outcome }));
        outcome
    }
}
