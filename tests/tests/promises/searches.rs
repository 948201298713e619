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
