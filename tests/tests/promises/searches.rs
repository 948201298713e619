//! The shortcuts of a search in a segment give what a look at every document would.

use bson::{DateTime, doc};

use ebbdb_tests::{Rng, TestStore, at};

const DOCUMENTS: i32 = 600;

#[test]
fn a_range_of_dates_is_found_however_unevenly_they_are_spread() {
    let first = at(1).timestamp_millis();
    let spreads: [fn(i32) -> i64; 5] = [
        |n| n.into(),
        |_| 0,
        |n| i64::from(n / 200),
        |n| 1 << (n / 10),
        |n| if n == 0 { 0 } else { i64::MAX / 2 + i64::from(n) },
    ];
    for spread in spreads {
        let (db, rng) = (TestStore::default(), &mut Rng::new(1));
        db.expire_at_t();
        let dates = Vec::from_iter((0..DOCUMENTS).map(|n| first + spread(n)));
        let document = |(id, &t): (i32, _)| doc! { "_id": id, "t": DateTime::from_millis(t) };
        db.collection().insert_many((0..).zip(&dates).map(document)).unwrap();
        db.flush();

        let near = (0..40).map(|_| rng.pick(&dates) + rng.pick(&[-1, 0, 1]));
        for bound in near.chain([i64::MIN, -1, 0, i64::MAX]) {
            let count =
                |operator| db.count(doc! { "t": { operator: DateTime::from_millis(bound) } });
            let below = dates.iter().filter(|&&date| date < bound).count();
            let above = dates.iter().filter(|&&date| date > bound).count();
            assert_eq!(
                ["$lt", "$gte", "$gt", "$lte"].map(count),
                [below, dates.len() - below, above, dates.len() - above],
                "around {bound}"
            );
        }
    }
}

/// About one key in thirty lies where the locator is too crowded to show that it has no other.
#[test]
fn every_key_of_a_large_tree_is_found() {
    let db = TestStore::default();
    db.index("u", doc! {});
    db.collection()
        .insert_many((0..2 * DOCUMENTS).map(|id| doc! { "_id": id, "u": id / 2 }))
        .unwrap();
    db.flush();

    for u in 0..DOCUMENTS {
        assert_eq!(db.ids_where(doc! { "u": u }), [2 * u, 2 * u + 1]);
        assert_eq!(db.count(doc! { "u": DOCUMENTS + u }), 0);
    }
}

/// A scan opens a segment only when its keys are due, and compares none while it is in a segment that
/// lies wholly before the unopened ones.
#[test]
fn segments_are_merged_in_order_whether_their_keys_are_apart_touch_or_overlap() {
    for seed in 0..40 {
        let (db, rng) = (TestStore::default(), &mut Rng::new(seed));
        db.index("u", doc! {});
        let (mut entries, mut high) = (Vec::new(), 0);
        for part in 0..6 {
            let low = high + rng.pick(&[1, 1, 0, 0, -2, -5]);
            high = low + rng.pick(&[0, 3, 6]);
            // Equal keys are ordered by `_id`, which must not follow the order of the segments.
            for u in (low..=high).flat_map(|u| [u, u]) {
                let id = 100 * rng.below(100) as i32 + entries.len() as i32;
                db.insert(doc! { "_id": id, "u": u });
                entries.push((u, id));
            }
            // The last part stays in the memtable.
            if part < 5 {
                db.flush();
            }
        }
        entries.sort_unstable();

        for (gaps, direction) in [0, 1, 3].into_iter().flat_map(|gaps| [(gaps, 1), (gaps, -1)]) {
            let gaps = Vec::from_iter((0..gaps).map(|_| rng.pick(&entries).0));
            let find = doc! {
                "find": "c", "filter": { "u": { "$nin": &gaps } }, "sort": { "u": direction },
                "hint": "u", "batchSize": i32::MAX,
            };
            let plan = db.run(doc! { "explain": &find }).to_string();
            assert!(!plan.contains(r#""SORT""#), "a sort would hide the scan's order: {plan}");

            let found = db.first_batch(find);
            let found = found.iter().map(|it| ["u", "_id"].map(|name| it.get_i32(name).unwrap()));
            let mut found = Vec::from_iter(found.map(<(i32, i32)>::from));
            if direction < 0 {
                found.reverse();
            }
            let wanted = Vec::from_iter(entries.iter().copied().filter(|(u, _)| !gaps.contains(u)));
            assert_eq!(found, wanted, "seed {seed}, direction {direction}, without {gaps:?}");
        }
    }
}
