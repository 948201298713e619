//! Counting and timing the operations that a store is asked for.
//!
//! A get takes less than a microsecond, and reading the time twice would add a twentieth to it. So
//! while an operation is quick, only one in [`SAMPLE`] is timed, and stands for the others.

use crate::stats::{Latency, OperationStats};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

const SAMPLE: u64 = 16;
const QUICK: Duration = Duration::from_micros(16);
/// Threads count apart, or readers would slow each other down.
const STRIPES: usize = 16;

#[derive(Clone, Copy)]
pub(crate) enum Operation {
    Find,
    Aggregate,
    GetMore,
    Insert,
    Update,
    Delete,
    FindAndModify,
    Transaction,
    Other,
}

const NAMES: [&str; Operation::Other as usize + 1] = [
    "find",
    "aggregate",
    "getMore",
    "insert",
    "update",
    "delete",
    "findAndModify",
    "transaction",
    "other",
];

impl Operation {
    pub fn of_command(name: &str) -> Self {
        match name {
            "find" => Self::Find,
            "aggregate" | "count" | "distinct" => Self::Aggregate,
            "getMore" => Self::GetMore,
            "insert" => Self::Insert,
            "update" | "bulkWrite" => Self::Update,
            "delete" => Self::Delete,
            "findAndModify" | "findandmodify" => Self::FindAndModify,
            "commitTransaction" => Self::Transaction,
            _ => Self::Other,
        }
    }
}

#[derive(Default)]
pub(crate) struct Traffic {
    stripes: [Stripe; STRIPES],
    timings: [Timings; NAMES.len()],
}

#[derive(Default)]
#[repr(align(128))]
struct Stripe([Counter; NAMES.len()]);

#[derive(Default)]
struct Counter {
    count: AtomicU64,
    /// The count when the last one was timed, and when the next will be.
    timed_at: AtomicU64,
    due_at: AtomicU64,
}

#[derive(Default)]
struct Timings {
    nanos: AtomicU64,
    buckets: [AtomicU64; Latency::BUCKETS],
}

/// An operation that is under way. It is timed until this is dropped.
pub(crate) struct Timing<'a>(Option<(&'a Counter, &'a Timings, Instant)>);

impl Traffic {
    #[inline]
    pub fn count(&self, operation: Operation) -> Timing<'_> {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static STRIPE: usize = THREADS.fetch_add(1, Relaxed) % STRIPES);
        let stripe = &self.stripes[STRIPE.try_with(|stripe| *stripe).unwrap_or(0)];
        let (counter, timings) = (&stripe.0[operation as usize], &self.timings[operation as usize]);
        let is_due = counter.count.fetch_add(1, Relaxed) >= counter.due_at.load(Relaxed);
        Timing(is_due.then(|| (counter, timings, Instant::now())))
    }

    pub fn report(&self) -> Vec<OperationStats> {
        let report = |(at, (name, timings)): (usize, (&&str, &Timings))| OperationStats {
            name: (*name).to_owned(),
            count: self.stripes.iter().map(|stripe| stripe.0[at].count.load(Relaxed)).sum(),
            latency: Latency {
                total: Duration::from_nanos(timings.nanos.load(Relaxed)),
                buckets: timings.buckets.iter().map(|bucket| bucket.load(Relaxed)).collect(),
            },
        };
        NAMES.iter().zip(&self.timings).enumerate().map(report).collect()
    }
}

impl Counter {
    /// Notes one timing, for all the operations since the last.
    #[cold]
    fn record(&self, timings: &Timings, took: Duration) {
        let count = self.count.load(Relaxed);
        let weight = count.saturating_sub(self.timed_at.fetch_max(count, Relaxed));
        self.due_at.store(if took < QUICK { count + SAMPLE - 1 } else { 0 }, Relaxed);
        timings.nanos.fetch_add(weight.saturating_mul(took.as_nanos() as u64), Relaxed);
        timings.buckets[Latency::bucket_of(took)].fetch_add(weight, Relaxed);
    }
}

impl Drop for Timing<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some((counter, timings, began)) = self.0 {
            counter.record(timings, began.elapsed());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timing_stands_for_the_operations_since_the_last_and_a_slow_one_has_the_next_timed() {
        let (counter, timings) = (Counter::default(), Timings::default());
        let after = |count, micros| {
            counter.count.store(count, Relaxed);
            counter.record(&timings, Duration::from_micros(micros));
            counter.due_at.load(Relaxed)
        };
        assert_eq!([after(1, 1), after(17, 3), after(33, 1000), after(34, 1000)], [16, 32, 0, 0]);

        let buckets = timings.buckets.each_ref().map(|bucket| bucket.load(Relaxed));
        assert_eq!((buckets[0], buckets[2], buckets[10], buckets.iter().sum()), (1, 16, 17, 34));
        assert_eq!(timings.nanos.load(Relaxed), 1000 * (1 + 16 * 3 + 17 * 1000));
    }
}
