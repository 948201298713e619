//! A scan opens each segment and memtable as late as it can, and must open none too late.

use bson::{Document, doc};
use ebbdb::{Collection, FindOneAndDeleteOptions, FindOptions, Scope};
use ebbdb_tests::{Rng, TestStore};

const PER_PART: i32 = 12;

/// A document's rank and `_id`.
type Row = (i32, i32);

/// Parts are placed by 16 bytes of their keys. These end before the rank, within it, or after it.
const PREFIXES: [&str; 3] = ["the-same-long-beginning-", "of-14-letters-", ""];

fn key(prefix: &str, rank: i32) -> String {
    format!("{prefix}{rank:02}")
}

/// Adds documents with ranks from a window that may lie before, among or after the others.
fn add_part(
    to: &Collection<Document, impl Scope>,
    prefix: &str,
    rows: &mut Vec<Row>,
    rng: &mut Rng,
) {
    let (low, width) = (rng.pick(&[0, 9, 10, 20, 30, 40]), rng.pick(&[1, 10, 10, 40]));
    for _ in 0..PER_PART {
        let (rank, id) = (low + rng.below(width) as i32, rng.next_u64() as i32);
        to.insert_one(doc! { "_id": id, "rank": rank, "key": key(prefix, rank) }).unwrap();
        rows.push((rank, id));
    }
}

fn row(document: &Document) -> Row {
    (document.get_i32("rank").unwrap(), document.get_i32("_id").unwrap())
}

/// Three segments, the memtable, and that of an open transaction.
#[test]
fn parts_are_merged_in_order_wherever_their_keys_lie() {
    for seed in 0..90 {
        let (db, rng, mut rows) = (TestStore::default(), &mut Rng::new(seed), Vec::new());
        let prefix = rng.pick(&PREFIXES);
        db.index("key", doc! {});
        for _ in 0..3 {
            add_part(&db.collection(), prefix, &mut rows, rng);
            db.flush();
        }
        add_part(&db.collection(), prefix, &mut rows, rng);
        let (direction, low) = (rng.pick(&[1, -1]), rng.pick(&[0, 0, 5, 25]));
        let (high, hole) = (low + rng.pick(&[15, 45, 90]).min(99 - low), rng.pick(&[9, 20, 99]));
        let [from, to, except] = [low, high, hole].map(|rank| key(prefix, rank));
        let filter = doc! { "key": { "$gte": from, "$lt": to, "$ne": except } };
        let sort = doc! { "key": direction, "_id": direction };
        let expected = |rows: &[Row]| {
            let mut within = rows.to_vec();
            within.retain(|(rank, _)| (low..high).contains(rank) && *rank != hole);
            within.sort_by(|a, b| if direction == 1 { a.cmp(b) } else { b.cmp(a) });
            within
        };

        // The second batch goes on from a place that may lie in any part.
        let taken = 1 + rng.below(30);
        let find =
            doc! { "find": "c", "filter": &filter, "sort": &sort, "batchSize": taken as i32 };
        if taken < expected(&rows).len() {
            let rest = Vec::from_iter(db.open_cursor(find)().iter().map(row));
            assert_eq!(rest, expected(&rows)[taken..], "seed {seed}");
        }

        let transaction = db.store().begin_transaction().unwrap();
        let queue = transaction.collection(&db.collection());
        add_part(&queue, prefix, &mut rows, rng);
        let sorted = || FindOptions::default().sort(sort.clone());
        let all = queue.find_with(filter.clone(), sorted()).unwrap();
        assert_eq!(Vec::from_iter(all.map(|it| row(&it.unwrap()))), expected(&rows), "seed {seed}");
        let later = queue.find_one_with(filter.clone(), sorted().skip(taken as u64)).unwrap();
        assert_eq!(later.as_ref().map(row), expected(&rows).get(taken).copied(), "seed {seed}");
        let pop = || {
            let first = FindOneAndDeleteOptions::default().sort(sort.clone());
            queue.find_one_and_delete_with(filter.clone(), first).unwrap().as_ref().map(row)
        };
        assert_eq!(Vec::from_iter(std::iter::from_fn(pop)), expected(&rows), "seed {seed}");
    }
}
