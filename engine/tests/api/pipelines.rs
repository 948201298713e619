//! What the conformance cases cannot show of pipelines: time passing under an open cursor, the work
//! that a join does, and what `$out` and `$merge` leave behind.

mod joins;
mod pages;
mod writes;

use crate::fixture::Fixture;
use ebbdb::bson::{Bson, Document, doc};

fn run(f: &Fixture, stages: &[Document]) -> Vec<Document> {
    f.items.aggregate(stages.to_vec()).unwrap().map(Result::unwrap).collect()
}

/// The whole numbers in `field` of each row.
fn column(rows: &[Document], field: &str) -> Vec<i32> {
    rows.iter().map(|row| row.get(field).and_then(Bson::as_i32).unwrap()).collect()
}

#[test]
fn a_sample_takes_each_document_equally_often() {
    let f = Fixture::new();
    f.fill(10, |id| doc! { "_id": id });
    let (mut taken, mut first) = ([0; 10], [0; 10]);
    for _ in 0..1000 {
        let ids = column(&run(&f, &[doc! { "$sample": { "size": 3 } }]), "_id");
        assert!(ids.len() == 3 && ids[0] != ids[1] && ids[1] != ids[2] && ids[0] != ids[2]);
        ids.iter().for_each(|&id| taken[id as usize] += 1);
        first[ids[0] as usize] += 1;
    }
    // Seven standard deviations either way.
    assert!(taken.iter().all(|count| (198..=402).contains(count)), "{taken:?}");
    assert!(first.iter().all(|count| (33..=175).contains(count)), "{first:?}");
}

#[test]
fn the_groups_of_a_large_collection_keep_their_order_wherever_its_documents_lie() {
    let f = Fixture::expiring();
    let until = |id: i32| crate::fixture::at_ms(i64::from(1_000_000 - id));
    f.fill(2000, |id| doc! { "_id": id, "key": id * 7 % 50, "until": until(id) });
    let ties = [doc! { "$sortByCount": "$key" }, doc! { "$limit": 5 }];
    let firsts = [doc! { "$group": { "_id": null, "first": { "$first": "$_id" } } }];
    let regrouped =
        [&[doc! { "$group": { "_id": "$key" } }, doc! { "$set": { "key": "$_id" } }], &ties[..]]
            .concat();
    let (before, regrouped_before) = (run(&f, &ties), run(&f, &regrouped));

    f.store.compact().unwrap();

    assert_eq!(column(&before, "count"), [40; 5]);
    assert_eq!(run(&f, &ties), before);
    assert_eq!(run(&f, &regrouped), regrouped_before);
    assert_eq!(column(&run(&f, &firsts), "first"), [0]);
}
