//! What flushes and rewrites tell `Store::stats` and the log: counts and names, never documents.

use super::rewrite_job::Copied;
use super::rewriter::RewriteKind;
use crate::storage::counters::Counters;
use crate::storage::store_files::{Holder, LiveFiles};
use crate::storage::view::{Body, Part};
use ebbdb_wal::LogNumber;

/// Keeps the backlog and the erasure lag up until the bytes of a copy's inputs are really gone. A
/// memtable's are in the file `log`.
pub fn note_unerased(live: &LiveFiles, copied: &Copied, log: LogNumber) {
    for (part, backlog) in copied.backlogs() {
        let (holder, ended) = match &part.body {
            Body::Segment { file, .. } => {
                (Holder::Segment(file.file().id, file.id), file.owed.since())
            }
            Body::Memory(memtable) => (Holder::Log(log), memtable.first_end()),
        };
        let swept = part.expiry.since.map(|since| since.max(part.first_write()));
        let since = swept.into_iter().chain(ended).min();
        since.into_iter().for_each(|since| live.note_unerased(holder, since, backlog));
    }
}

pub fn count(counters: &Counters, Copied { job, outputs, .. }: &Copied, kind: RewriteKind) {
    let collection = &job.def.namespace;
    let versions: u64 = job.inputs.iter().map(Part::len).map(u64::from).sum();
    let kept: u64 = outputs.iter().map(|file| u64::from(file.documents)).sum();
    let bytes = outputs.iter().map(|file| file.place.range.len() as u64).sum();
    let (inputs, outputs) = (job.inputs.len(), outputs.len());
    counters.segment_bytes.add(bytes);
    if kind == RewriteKind::Flush {
        tracing::debug!(%collection, versions, kept, outputs, bytes, "flushed");
    } else if outputs == 0 {
        counters.unlinks.add(inputs as u64);
        tracing::debug!(%collection, segments = inputs, versions, "unlinked");
    } else {
        counters.rewrites.add(1);
        tracing::debug!(%collection, inputs, versions, kept, outputs, bytes, "rewrote");
    }
}
