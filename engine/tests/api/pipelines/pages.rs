//! A sort with a limit, whose first few go.

use crate::fixture::{Fixture, at_ms, ids};
use ebbdb::FindOptions;
use ebbdb::bson::doc;

#[test]
fn a_sort_with_a_limit_makes_up_for_documents_that_go_and_repeats_none() {
    let f = Fixture::expiring();
    f.fill(
        20,
        |id| doc! { "_id": id, "rank": id, "until": at_ms(if id < 4 { 1000 } else { 9000 }) },
    );
    let page = FindOptions::default().sort(doc! { "rank": 1 }).limit(5);
    let mut cursor = f.items.find_with(doc! {}, page).unwrap();
    assert_eq!(ids(cursor.by_ref().take(1)), [0]);

    f.items
        .update_one(doc! { "_id": 0 }, doc! { "$set": { "rank": 5, "until": at_ms(9000) } })
        .unwrap();
    f.advance_ms(1000);
    assert_eq!(ids(cursor.by_ref().take(2)), [4, 5]);
    f.items.delete_one(doc! { "_id": 6 }).unwrap();

    assert_eq!(ids(cursor), [7, 8]);
}
