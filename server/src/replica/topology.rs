//! The `topologyVersion`, with which a driver's `hello` waits until its answer would be another.
//!
//! Without it a driver asks every ten seconds, and learns of a new primary that much later.

use super::ReplicaSet;
use bson::oid::ObjectId;
use bson::{Document, RawDocument, doc};
use ebbdb::wire::integer;
use ebbdb::{Code, Error, Result};
use ebbdb_index::field;
use parking_lot::{Condvar, Mutex};
use std::time::{Duration, Instant};

const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// How soon a wait ends whose client has gone.
const CHECK_CLIENT_EVERY: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Topology {
    process: ObjectId,
    /// What `hello` last said, and how often that has changed.
    last: Mutex<((bool, Document), i64)>,
    changed: Condvar,
}

impl ReplicaSet {
    /// Whether this member takes writes, and the fields that tell a driver of the set.
    pub(crate) fn hello(&self) -> (bool, Document) {
        let Topology { process, last, changed } = &self.topology;
        // Locked first, so that a higher number never goes with an older state.
        let (last, counter) = &mut *last.lock();
        let (is_primary, mut fields) = self.standing();
        if (last.0, &last.1) != (is_primary, &fields) {
            (*last, *counter) = ((is_primary, fields.clone()), *counter + 1);
            changed.notify_all();
        }
        fields.insert("topologyVersion", doc! { "processId": process, "counter": *counter });
        if fields.contains_key("setName") {
            let written = bson::DateTime::from_millis(self.consensus.applied.lock().millis);
            fields.insert("lastWrite", doc! { "lastWriteDate": written });
        }
        (is_primary, fields)
    }

    /// Holds back a `hello` that asks for that, while the version that it names is the present one.
    pub(crate) fn await_change(
        &self,
        hello: &RawDocument,
        is_wanted: impl Fn() -> bool,
    ) -> Result<()> {
        let Some((process, known, patience)) = wish_of(hello)? else { return Ok(()) };
        let (topology, began) = (&self.topology, Instant::now());
        while process == topology.process
            && let Some(left) = patience.checked_sub(began.elapsed())
            && is_wanted()
        {
            let mut last = topology.last.lock();
            if last.1 != known {
                break;
            }
            topology.changed.wait_for(&mut last, left.min(CHECK_CLIENT_EVERY));
        }
        Ok(())
    }
}

fn wish_of(hello: &RawDocument) -> Result<Option<(ObjectId, i64, Duration)>> {
    let millis = field(hello, "maxAwaitTimeMS");
    if millis.is_none() && field(hello, "topologyVersion").is_none() {
        return Ok(None);
    }
    let read = || {
        let version = hello.get_document("topologyVersion").ok()?;
        let patience = Duration::from_millis(integer(millis?)?.try_into().ok()?);
        let counter = integer(field(version, "counter")?)?;
        Some((version.get_object_id("processId").ok()?, counter, patience.min(LONGEST_WAIT)))
    };
    let message =
        "to have `hello` wait, give `maxAwaitTimeMS` and the last reply's `topologyVersion`";
    read().map(Some).ok_or_else(|| Error::refused(Code::BAD_VALUE, message))
}
