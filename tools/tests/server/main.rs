//! `ebb serve`, through MongoDB's official Rust driver and through bare sockets.

#![cfg(test)]

mod connections;
mod contention;
mod driver;
mod hostile;
mod jumping_clock;
mod log;
mod loops;
mod process;
mod users_file;

use ebbdb::{Durability, ManualClock, Options, Store};
use ebbdb_tools::server::{Limits, Server};
use mongodb::bson::DateTime;
use mongodb::sync::Client;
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
