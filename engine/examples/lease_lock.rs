//! A lock that frees itself when its holder stops renewing it, and a resource that checks its fencing tokens.
//!
//! `cargo run --example lease_lock`

use ebbdb::bson::DateTime;
use ebbdb::{FencingToken, ManualClock, Options, Store};
use std::time::Duration;

const LEASE: Duration = Duration::from_secs(30);

/// What the lock protects. It refuses a holder once it has heard from a later one.
#[derive(Default)]
struct Report {
    latest: Option<FencingToken>,
}

impl Report {
    fn accepts(&mut self, token: FencingToken) -> bool {
        self.latest = self.latest.max(Some(token));
        self.latest == Some(token)
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (dir, clock) = (tempfile::tempdir()?, ManualClock::new(DateTime::now()));
    let store = Store::open_with(&dir, Options::default().clock(clock.clone()))?;
    let (lock, mut report) = (store.cache::<()>("jobs").lock("report"), Report::default());

    let slow = lock.acquire(LEASE)?;
    assert!(lock.try_acquire(LEASE)?.is_none());
    assert!(slow.renew(LEASE)? && report.accepts(slow.token()));

    // Its holder stalls, and the lease lapses.
    clock.advance(LEASE);
    let next = lock.acquire(LEASE)?;
    assert!(report.accepts(next.token()));

    assert!(!report.accepts(slow.token()) && !slow.renew(LEASE)?);
    println!("the report refused token {}, since it had seen {}", slow.token(), next.token());
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}
