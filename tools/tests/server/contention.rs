//! Many clients counting on a few keys that expire under them.

use crate::Served;
use mongodb::IndexModel;
use mongodb::bson::{Document, doc};
use mongodb::options::{IndexOptions, ReturnDocument};
use std::collections::BTreeMap;
use std::time::Duration;

#[test]
fn no_increment_is_lost_within_a_keys_lifetime() {
    let served = Served::new();
    let counters = served.client().database("app").collection::<Document>("counters");
    let index = |keys, options| {
        counters.create_index(IndexModel::builder().keys(keys).options(options).build())
    };
    index(doc! { "key": 1 }, IndexOptions::builder().unique(true).build()).run().unwrap();
    index(
        doc! { "since": 1 },
        IndexOptions::builder().expire_after(Duration::from_secs(1)).build(),
    )
    .run()
    .unwrap();
    let hit = |key: i32| {
        served.clock.advance(Duration::from_millis(5));
        let update =
            doc! { "$inc": { "count": 1 }, "$setOnInsert": { "since": served.clock.now() } };
        let hit = counters.find_one_and_update(doc! { "key": key }, update).upsert(true);
        let counter = hit.return_document(ReturnDocument::After).run().unwrap().unwrap();
        (counter.get_object_id("_id").unwrap(), counter.get_i32("count").unwrap())
    };

    let mut lifetimes = BTreeMap::<_, Vec<_>>::new();
    std::thread::scope(|scope| {
        let clients =
            [(); 64].map(|()| scope.spawn(|| (0..30).map(|n| hit(n % 3)).collect::<Vec<_>>()));
        for (lifetime, count) in clients.into_iter().flat_map(|client| client.join().unwrap()) {
            lifetimes.entry(lifetime).or_default().push(count);
        }
    });

    assert!(lifetimes.len() > 9, "the keys did not expire");
    for mut counts in lifetimes.into_values() {
        counts.sort_unstable();
        assert!(counts.iter().copied().eq(1..=counts.len() as i32), "{counts:?}");
    }
}
