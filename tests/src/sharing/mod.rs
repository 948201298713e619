//! Real processes that share one store, while its owners are closed, killed and stopped at random.
//!
//! Each `worker` writes down what it was told. The `supervisor` makes the trouble and watches erasure,
//! and `check` compares all that was written down with the store.

mod check;
mod supervisor;
mod worker;

pub use supervisor::{Setup, supervise};
pub use worker::work;

use bson::{DateTime, Document};
use ebbdb::{Collection, Store};
use serde::{Deserialize, Serialize};

const ACCOUNTS: i32 = 10;
const OPENING_BALANCE: i32 = 100;

/// One line of a worker's record. Times are in milliseconds.
#[derive(Serialize, Deserialize)]
enum Note {
    /// It is about to add one to the counter.
    Counting,
    Counted(i64),
    Transferred(String),
    /// It has the lock, which lapses at `until`.
    Locked {
        at: i64,
        until: i64,
    },
    Unlocking {
        at: i64,
    },
    /// It has stored `text`, which expires at `until`.
    Marked {
        text: String,
        until: i64,
    },
    /// A call has failed because of what was done to the owner.
    Failed {
        at: i64,
        owner: u32,
        error: String,
    },
}

fn now() -> i64 {
    DateTime::now().timestamp_millis()
}

fn collection(store: &Store, name: &str) -> Collection<Document> {
    store.database("app").collection(name)
}
