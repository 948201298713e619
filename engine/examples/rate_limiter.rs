//! At most three requests for each client, in a minute that starts with its first.
//!
//! `cargo run --example rate_limiter`

use ebbdb::{Cache, Durability, Store};
use std::time::Duration;

const LIMIT: i64 = 3;

/// A counter is gone at the millisecond that its minute ends, and the next request starts a new one.
fn allow(hits: &Cache<i64>, client: &str) -> ebbdb::Result<bool> {
    Ok(hits.incr(client, 1, Duration::from_secs(60))? <= LIMIT)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let dir = tempfile::tempdir()?;
    // A power cut may forget the last 100 ms of hits, and no request waits for the disk.
    let hits = Store::open(&dir)?.cache("hits").with_durability(Durability::Buffered);

    for request in 1..=5 {
        let allowed = allow(&hits, "ada")?;
        println!("request {request}: {}", if allowed { "allowed" } else { "refused" });
        assert_eq!(allowed, request <= LIMIT);
    }
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}
