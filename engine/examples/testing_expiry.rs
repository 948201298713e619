//! Testing that a code lasts ten minutes, without waiting for them.
//!
//! `cargo run --example testing_expiry`

use ebbdb::bson::{DateTime, Document, doc};
use ebbdb::{Index, ManualClock, Options, Store};
use std::time::Duration;

const LIFETIME: Duration = Duration::from_secs(600);

/// The code under test takes its dates from the store, so they follow the test's clock.
fn issue(store: &Store, code: &str) -> ebbdb::Result<()> {
    let codes = store.database("app").collection::<Document>("codes");
    codes.create_index(Index::new(doc! { "issued": 1 }).expire_after(LIFETIME))?;
    codes.insert_one(doc! { "_id": code, "issued": store.now() }).map(drop)
}

fn is_valid(store: &Store, code: &str) -> ebbdb::Result<bool> {
    Ok(store.database("app").collection::<Document>("codes").get(code)?.is_some())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (dir, clock) = (tempfile::tempdir()?, ManualClock::new(DateTime::now()));
    let store = Store::open_with(&dir, Options::default().clock(clock.clone()))?;
    issue(&store, "493 021")?;

    clock.advance(LIFETIME - Duration::from_millis(1));
    assert!(is_valid(&store, "493 021")?);
    clock.advance(Duration::from_millis(1));
    assert!(!is_valid(&store, "493 021")?);

    // `sweep` does now what the background threads would do within a second.
    clock.advance(Duration::from_secs(60));
    store.sweep()?;
    assert_eq!(store.stats()?.total.backlog.count, 0);
    println!("valid to the millisecond, and erased a minute later");
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}
