//! Eviction through maintenance, crashes and failures, against a model of its order.

use bson::{Document, doc};
use ebbdb::simulation::Steps;
use ebbdb::{Code, Options, UpdateOptions};
use ebbdb_tests::disk::{Fault, SimDisk, When};
use ebbdb_tests::{Rng, TestStore, at};
use std::collections::BTreeMap;

const LIMIT: usize = 12_000;
const NEVER: i64 = i64::MAX;

/// For each `_id`: its deadline, the number of its last write, and its size.
#[derive(Default)]
struct Model(BTreeMap<i32, (i64, u32, usize)>);

impl Model {
    fn write(&mut self, id: i32, entry: (i64, u32, usize)) {
        self.0.insert(id, entry);
        while self.0.values().map(|entry| entry.2).sum::<usize>() > LIMIT {
            let first =
                self.0.iter().filter(|(other, _)| **other != id).min_by_key(|(_, entry)| **entry);
            self.0.remove(&first.map(|(id, _)| *id).unwrap());
        }
    }
}

fn write(db: &TestStore, document: &Document) -> ebbdb::Result<()> {
    let (filter, upsert) =
        (doc! { "_id": document.get("_id") }, UpdateOptions::default().upsert(true));
    db.collection().replace_one_with(filter, document, upsert).map(drop)
}

#[test]
fn the_order_of_eviction_outlasts_flushes_merges_crashes_and_failed_writes() {
    for seed in 0..4 {
        let (db, mut rng, mut model, mut now) =
            (TestStore::default(), Rng::new(seed), Model::default(), 0);
        db.expire_at_t();
        match seed % 2 {
            0 => db.collection().set_max_bytes(LIMIT as u64).unwrap(),
            _ => db.store().set_max_bytes(LIMIT as u64).unwrap(),
        }
        let mut failures = 0;
        for step in 0..500 {
            let id = rng.below(80) as i32;
            let deadline =
                if rng.below(2) == 0 { NEVER } else { now + 1000 * (1 + rng.below(6) as i64) };
            let mut document = doc! { "_id": id, "step": step, "x": "x".repeat(rng.below(600)) };
            document.extend((deadline != NEVER).then(|| ("t".to_owned(), at(deadline).into())));
            match rng.below(40) {
                0..6 => db.flush(),
                6 => db.sweep(),
                7 => db.kill_and_reopen(),
                8 => db.compact(),
                9 | 10 => assert_eq!(db.delete(id), model.0.remove(&id).is_some()),
                11 => {
                    now += 1000;
                    db.set_clock(now);
                    model.0.retain(|_, entry| entry.0 > now);
                }
                kind => {
                    if kind < 16 {
                        db.disk.fail(Fault::Io, When::After(0));
                    }
                    // The log gets over a fault in the zeros that it lays ahead.
                    match write(&db, &document) {
                        Ok(()) => {
                            model.write(id, (deadline, step, document.to_vec().unwrap().len()))
                        }
                        Err(_) if kind < 16 => failures += 1,
                        Err(error) => panic!("{error}"),
                    }
                }
            }
            assert_eq!(
                db.ids(),
                Vec::from_iter(model.0.keys().copied()),
                "seed {seed}, step {step}"
            );
        }
        assert!(failures > 0);
    }
}

#[test]
fn a_write_and_its_eviction_are_one_commit() {
    let db = TestStore::with_options(Options::default().durability(ebbdb::Durability::Buffered));
    db.collection().set_max_bytes(20).unwrap();
    db.insert(doc! { "_id": 1 });
    db.store().sync().unwrap();

    db.insert(doc! { "_id": 2 });

    let outcomes: Vec<_> = db.recoveries_at(0).iter().map(TestStore::ids).collect();
    assert!(outcomes.iter().all(|ids| *ids == [1] || *ids == [2]), "{outcomes:?}");
    assert!(outcomes.contains(&vec![1]) && outcomes.contains(&vec![2]));
}

#[test]
fn an_evicted_document_is_erased_with_the_versions_whose_deadline_was_extended() {
    for db in TestStore::in_each_place(|db| {
        db.expire_at_t();
        db.collection().set_max_bytes(60).unwrap();
        db.insert(doc! { "_id": 1, "t": at(1_000_000), "secret": "<first>" });
    }) {
        db.update(1, doc! { "$set": { "t": at(2_000_000), "secret": "<second>" } });
        db.insert(doc! { "_id": 2, "other": "<stays>" });
        assert!(!db.disk.files_holding("<second>").is_empty());

        db.set_clock(60_000);
        db.sweep();

        assert_eq!(
            ["<first>", "<second>", "<stays>"]
                .map(|marker| !db.disk.files_holding(marker).is_empty()),
            [false, false, true]
        );
    }
}

#[test]
fn a_backup_keeps_the_stores_limit() {
    let (db, copy) = (TestStore::default(), SimDisk::new(1));
    db.store().set_max_bytes(20).unwrap();
    db.insert(doc! { "_id": 1 });

    assert_eq!(db.store().backup_to(copy.mount(), |_| {}).unwrap().collections, 1);

    let copy = db.open_copy(copy, Options::default(), 0);
    copy.insert(doc! { "_id": 2 });
    assert_eq!(copy.ids(), [2]);
    let too_large = copy.collection().insert_one(doc! { "_id": 3, "x": "long enough" });
    assert_eq!(too_large.unwrap_err().code(), Code::BSON_OBJECT_TOO_LARGE);
}
