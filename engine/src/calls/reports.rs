//! How the reports of `stats` and `offline` travel.

use super::message::{Message, Reader, message};
use crate::offline::*;
use crate::stats::*;
use crate::{Expiry, Result, TtlPreview};

message!(Progress { done, total });
message!(Stats {
    now,
    clock_doubt,
    failures,
    total,
    directory_bytes,
    max_bytes,
    collections,
    activity,
    operations,
    owner,
    guests
});
message!(ClockDoubt { ahead_by, witnessed, ends_in, hidden });
message!(Failure { work, cause, times });
message!(CollectionStats { namespace, capped, max_bytes, usage, indexes, unbuilt_indexes });
message!(Usage {
    live,
    expired,
    dead,
    backlog,
    erasure_lag,
    next_deadline,
    segments,
    segment_bytes,
    index_bytes
});
message!(Amount { count, bytes });
message!(IndexStats { name, spec, ready, bytes });
message!(Activity {
    documents_expired,
    documents_evicted,
    flushes,
    rewrites,
    unlinks,
    versions_blanked,
    zero_bytes_written,
    log_bytes_written,
    segment_bytes_written
});
message!(OperationStats { name, count, latency });
message!(Latency { total, buckets });

message!(Backup { as_of, clock_doubt, collections, documents, expired, bytes });
message!(Verification { segments, versions, commits, damage, notes });
message!(Damage { file, offset, cause });

message!(TtlPreview { live, expiring_at_once, never_expiring });
message!(enum Expiry { 0 => At(deadline), 1 => Never(reason), 2 => NoTtlIndex });
message!(NoDeadline { cause, field, spelled, value, fix });
message!(Fix { filter, update });
message!(enum NoDeadlineCause {
    0 => IsoString, 1 => DateLikeString, 2 => EpochSeconds, 3 => EpochMillis, 4 => Timestamp,
    5 => OtherCase, 6 => String, 7 => Number, 8 => Array, 9 => Object, 10 => OtherType, 11 => Null,
    12 => Missing, 13 => Filtered, 14 => Building, 15 => EndOfTime,
});

message!(Contents { total, collections, log_bytes, directory_bytes });
message!(UnreadableSegment { file, namespace, bytes, documents });
message!(Expiries { collections });
message!(CollectionExpiry {
    namespace,
    lifetimes,
    usage,
    histogram,
    never_expiring,
    causes,
    future_dates
});
message!(Lifetime { index, field, expire_after_seconds, filter, in_force });
message!(Bucket { after_seconds, within_seconds, count });
message!(NeverExpiring { count, example_id, obstacle });
message!(FutureDates { count, example_id, latest });
message!(FutureDate { field, date, fits_a_time_zone });
message!(Explanations { namespace, tried, documents, unerased, may_remain });
message!(Explanation {
    id,
    expired,
    swept,
    deadline,
    index,
    segment,
    verdicts,
    date_fields,
    future_dates
});
message!(Verdict { lifetime, date, deadline, obstacle });
message!(Unerased { id, segment, lingers_until });
message!(Segments { segments });
message!(SegmentSummary {
    file,
    namespace,
    bytes,
    live,
    expired,
    dead,
    dead_share,
    first_deadline,
    last_deadline,
    without_deadline
});
message!(Log { files });
message!(LogFile { file, bytes, records, unreadable_tail });
message!(LogRecordSummary { offset, bytes, unreadable_before, synced, seal, standing, effects });
message!(enum Standing { 0 => Current, 1 => Flushed, 2 => Stranded });
message!(enum LogEffect {
    0 => Put { namespace, document },
    1 => Delete { namespace, key },
    2 => Expire { namespace, index, through },
    3 => Define { namespace, options, indexes },
    4 => Drop { namespace },
    5 => Malformed { cause },
});

impl<'a, T: Message<'a>> Message<'a> for Inspection<T> {
    fn put(&self, out: &mut Vec<u8>) {
        (self.now, self.clock_doubt).put(out);
        self.found.put(out);
        (self.commits_in_log, self.owner).put(out);
        self.unreadable.put(out);
        self.damage.put(out);
    }

    fn take(from: &mut Reader<'a>) -> Result<Self> {
        Ok(Self {
            now: from.take()?,
            clock_doubt: from.take()?,
            found: from.take()?,
            commits_in_log: from.take()?,
            owner: from.take()?,
            unreadable: from.take()?,
            damage: from.take()?,
        })
    }
}
