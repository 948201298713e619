//! An answer that is made from many documents has each transaction in full or not at all.

use crate::fixture::{START, open};
use ebbdb::bson::{Bson, DateTime, Document, doc};
use ebbdb::{Clock, Index, Store};
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

const ACCOUNTS: i32 = 3000;
const TOTAL: i32 = ACCOUNTS * 100;

/// Commits a transfer whenever it is read, which under a time limit is all through a read.
#[derive(Clone, Debug, Default)]
struct Teller {
    store: Arc<Mutex<Option<Store>>>,
    transfers: Arc<AtomicI32>,
}

impl Clock for Teller {
    fn now(&self) -> DateTime {
        // The transfer reads the clock too, and then finds no store.
        let store = self.store.lock().unwrap().take();
        if let Some(store) = store {
            self.transfers.fetch_add(1, SeqCst);
            transfer(&store).unwrap();
            *self.store.lock().unwrap() = Some(store.clone());
        }
        START
    }
}

/// Moves money from the first account to the last, and gives both the next serial number.
fn transfer(store: &Store) -> ebbdb::Result<()> {
    let accounts = store.database("bank").collection::<Document>("accounts");
    store.transaction(|tx| {
        [(0, -1), (ACCOUNTS - 1, 1)].into_iter().try_for_each(|(id, amount)| {
            let change = doc! { "$inc": { "balance": amount, "serial": 1 } };
            tx.collection(&accounts).update_one(doc! { "_id": id }, change).map(drop)
        })
    })
}

/// The replies to `commands`, each of which ran among transfers.
fn replies(commands: impl IntoIterator<Item = Document>) -> Vec<Document> {
    let (dir, teller) = (tempfile::tempdir().unwrap(), Teller::default());
    let store = open(&dir, teller.clone());
    let bank = store.database("bank");
    let accounts = bank.collection::<Document>("accounts");
    accounts.create_index(Index::new(doc! { "balance": 1 })).unwrap();
    let account = |id| doc! { "_id": id, "balance": 100, "serial": 0, "one": [1] };
    accounts.insert_many((0..ACCOUNTS).map(account)).unwrap();
    *teller.store.lock().unwrap() = Some(store.clone());
    let run = |mut command: Document| {
        let before = teller.transfers.load(SeqCst);
        command.insert("maxTimeMS", 1000);
        let reply = bank.run_command(command).unwrap();
        assert!(teller.transfers.load(SeqCst) - before > 20, "too few transfers came between");
        reply
    };
    let replies = commands.into_iter().map(run).collect();
    teller.store.lock().unwrap().take();
    replies
}

fn aggregate(stages: &[&Document]) -> Document {
    doc! { "aggregate": "accounts", "pipeline": stages, "cursor": { "batchSize": ACCOUNTS } }
}

#[track_caller]
fn assert_totals(commands: &[Document]) {
    for (reply, command) in replies(commands.to_vec()).iter().zip(commands) {
        let rows = reply.get_document("cursor").unwrap().get_array("firstBatch").unwrap();
        let balance = |row: &Bson| row.as_document().unwrap().get_i32("balance").unwrap();
        assert_eq!(rows.iter().map(balance).sum::<i32>(), TOTAL, "{command}");
    }
}

#[test]
fn a_group_sees_one_moment_whatever_comes_before_it() {
    let sum = &doc! { "$group": { "_id": null, "balance": { "$sum": "$balance" } } };
    let each = &doc! { "$group": { "_id": "$_id", "balance": { "$first": "$balance" } } };
    assert_totals(&[
        aggregate(&[sum]),
        aggregate(&[each]),
        aggregate(&[each, sum]),
        aggregate(&[&doc! { "$match": { "balance": { "$gt": i32::MIN } } }, sum]),
        aggregate(&[&doc! { "$sort": { "serial": 1, "one": 1 } }, sum]),
        aggregate(&[&doc! { "$unwind": "$one" }, &doc! { "$limit": ACCOUNTS }, sum]),
    ]);
}

#[test]
fn the_first_batch_of_a_find_or_a_sort_shows_one_moment() {
    let (copy, sort) = (&doc! { "$set": { "copy": 1 } }, &doc! { "$sort": { "copy": 1 } });
    assert_totals(&[
        doc! { "find": "accounts", "batchSize": ACCOUNTS },
        doc! { "find": "accounts", "sort": { "balance": 1 }, "batchSize": ACCOUNTS },
        doc! { "find": "accounts", "sort": { "copy": 1 }, "batchSize": ACCOUNTS },
        aggregate(&[sort]),
        aggregate(&[sort, copy]),
        aggregate(&[copy, sort]),
    ]);
}

#[test]
fn distinct_values_and_counts_are_those_of_one_moment() {
    let changed = doc! { "serial": { "$gt": 0 } };
    let odd = doc! { "$expr": { "$mod": ["$serial", 2] } };
    let by_serial = aggregate(&[&doc! { "$match": &changed }, &doc! { "$sortByCount": "$serial" }]);
    let distinct = doc! { "distinct": "accounts", "key": "serial", "query": changed };
    let counts = vec![doc! { "count": "accounts", "query": odd }; 4];
    let replies = replies([distinct, by_serial].into_iter().chain(counts));

    assert_eq!(replies[0].get_array("values").unwrap().len(), 1);
    assert_eq!(
        replies[1].get_document("cursor").unwrap().get_array("firstBatch").unwrap().len(),
        1
    );
    replies[2..].iter().for_each(|reply| assert_ne!(reply.get_i32("n").unwrap(), 1));
}
