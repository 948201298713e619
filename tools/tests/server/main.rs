//! `ebb serve`, through MongoDB's official Rust driver and through bare sockets.

#![cfg(test)]

mod connections;
mod contention;
mod driver;
mod hostile;
mod jumping_clock;
mod log;
mod loops;
mod operating;
mod process;
mod transfers;
mod users_file;

use ebbdb::{Durability, ManualClock, Options, Store};
use ebbdb_server::{Limits, Server};
use mongodb::bson::DateTime;
use mongodb::sync::Client;
use std::time::{Duration, Instant};
use tempfile::TempDir;

/// A server in this process, on a free port and a clock that the test moves.
struct Served {
    server: Server,
    clock: ManualClock,
    _dir: TempDir,
}

impl Served {
    fn new() -> Self {
        Self::within(Limits::default())
    }

    fn within(limits: Limits) -> Self {
        let (dir, clock) = (TempDir::new().unwrap(), ManualClock::new(DateTime::now()));
        let options = Options::default().clock(clock.clone()).durability(Durability::Buffered);
        let store = Store::open_with(&dir, options).unwrap();
        Self { server: Server::start(store, 0, limits).unwrap(), clock, _dir: dir }
    }

    fn client(&self) -> Client {
        Client::with_uri_str(format!("mongodb://{}/?maxPoolSize=64", self.server.address()))
            .unwrap()
    }
}

/// Waits for a background thread. The limit only keeps a failing test from hanging.
#[track_caller]
fn eventually(mut holds: impl FnMut() -> bool) {
    let limit = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < limit, "the background thread never acted");
        std::thread::sleep(Duration::from_millis(10));
    }
}
