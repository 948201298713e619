//! A driver's loop that writes to what it reads.

use crate::Served;
use mongodb::IndexModel;
use mongodb::bson::{DateTime, Document, doc};
use mongodb::options::IndexOptions;
use std::time::Duration;

#[test]
fn extending_deadlines_from_a_cursor_on_the_ttl_index_meets_each_document_once() {
    let served = Served::new();
    let leases = served.client().database("app").collection::<Document>("leases");
    let options = IndexOptions::builder().expire_after(Duration::ZERO).build();
    let index = IndexModel::builder().keys(doc! { "until": 1 }).options(options).build();
    leases.create_index(index).run().unwrap();
    let now = served.clock.now();
    let after =
        |seconds: i32| DateTime::from_millis(now.timestamp_millis() + i64::from(seconds) * 1000);
    leases
        .insert_many((0..300).map(|id| doc! { "_id": id, "until": after(id + 1) }))
        .run()
        .unwrap();

    let cursor = leases.find(doc! { "until": { "$gt": now } }).batch_size(50).run().unwrap();
    let extend = |lease: mongodb::error::Result<Document>| {
        let id = lease.unwrap().get_i32("_id").unwrap();
        let later = doc! { "$set": { "until": after(id + 1000) } };
        leases.update_one(doc! { "_id": id }, later).run().unwrap();
        id
    };

    assert_eq!(Vec::from_iter(cursor.take(301).map(extend)), Vec::from_iter(0..300));
}
