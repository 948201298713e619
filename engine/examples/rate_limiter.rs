//! At most three requests for each client, in a minute that starts with its first.
//!
//! `cargo run --example rate_limiter`

use ebbdb::bson::{DateTime, Document, doc};
use ebbdb::{Collection, Durability, FindOneAndUpdateOptions, Index, Options, Store};
use std::time::Duration;

const LIMIT: i32 = 3;

/// A counter is gone at the millisecond that its minute ends, and the upsert then starts a new one.
fn allow(
    counters: &Collection<Document>,
    client: &str,
) -> Result<bool, Box<dyn std::error::Error>> {
    let count = doc! { "$inc": { "hits": 1 }, "$setOnInsert": { "since": DateTime::now() } };
    let upsert = FindOneAndUpdateOptions::default().upsert(true);
    let before = counters.find_one_and_update_with(doc! { "_id": client }, count, upsert)?;
    Ok(before.map_or(Ok(0), |counter| counter.get_i32("hits"))? < LIMIT)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let dir = tempfile::tempdir()?;
    // A power cut may forget the last 100 ms of hits, and no request waits for the disk.
    let store = Store::open_with(&dir, Options::default().durability(Durability::Buffered))?;
    let counters = store.database("app").collection("counters");
    counters.create_index(Index::new(doc! { "since": 1 }).expire_after(Duration::from_secs(60)))?;

    for request in 1..=5 {
        let allowed = allow(&counters, "ada")?;
        println!("request {request}: {}", if allowed { "allowed" } else { "refused" });
        assert_eq!(allowed, request <= LIMIT);
    }
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}
