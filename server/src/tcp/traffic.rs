//! What clients have asked since the server started, counted as MongoDB's monitoring tools expect.

use bson::{RawDocument, RawDocumentBuf, rawdoc};
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

#[derive(Default)]
struct Counter(AtomicI64);

impl Counter {
    fn add(&self, count: usize) {
        self.0.fetch_add(count as i64, Relaxed);
    }

    fn get(&self) -> i64 {
        self.0.load(Relaxed)
    }
}

#[derive(Default)]
pub(super) struct Traffic {
    inserts: Counter,
    queries: Counter,
    updates: Counter,
    deletes: Counter,
    get_mores: Counter,
    other_commands: Counter,
    requests: Counter,
    bytes_in: Counter,
    bytes_out: Counter,
}

impl Traffic {
    /// A write counts once for each of its documents or statements, whether or not it succeeds.
    pub fn count_command(&self, name: &str, command: &RawDocument) {
        let statements = |list| {
            ebbdb_index::field(command, list)
                .and_then(|all| all.as_array())
                .map_or(0, Iterator::count)
        };
        match name {
            "insert" => self.inserts.add(statements("documents")),
            "update" => self.updates.add(statements("updates")),
            "delete" => self.deletes.add(statements("deletes")),
            "find" => self.queries.add(1),
            "getMore" => self.get_mores.add(1),
            _ => self.other_commands.add(1),
        }
    }

    pub fn count_exchange(&self, request_bytes: usize, reply_bytes: usize) {
        self.requests.add(1);
        self.bytes_in.add(request_bytes);
        self.bytes_out.add(reply_bytes);
    }

    pub fn opcounters(&self) -> RawDocumentBuf {
        rawdoc! {
            "insert": self.inserts.get(),
            "query": self.queries.get(),
            "update": self.updates.get(),
            "delete": self.deletes.get(),
            "getmore": self.get_mores.get(),
            "command": self.other_commands.get(),
        }
    }

    pub fn network(&self) -> RawDocumentBuf {
        rawdoc! {
            "bytesIn": self.bytes_in.get(),
            "bytesOut": self.bytes_out.get(),
            "numRequests": self.requests.get(),
        }
    }
}
