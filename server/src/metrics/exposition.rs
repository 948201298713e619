//! `Stats` in Prometheus's text format.

use ebbdb::stats::{Latency, OperationStats, Stats};

struct Text(String);

impl Text {
    /// Begins a metric. Prometheus takes a name that ends in `_total` for a counter.
    fn declare(&mut self, name: &str, help: &str) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        self.declare_as(name, kind, help);
    }

    fn declare_as(&mut self, name: &str, kind: &str, help: &str) {
        self.0 += &format!("# HELP ebbdb_{name} {help}\n# TYPE ebbdb_{name} {kind}\n");
    }

    fn sample(&mut self, name_and_labels: &str, value: impl std::fmt::Display) {
        self.0 += &format!("ebbdb_{name_and_labels} {value}\n");
    }

    fn single(&mut self, name: &str, value: impl std::fmt::Display, help: &str) {
        self.declare(name, help);
        self.sample(name, value);
    }

    fn histogram(
        &mut self,
        name: &str,
        OperationStats { name: kind, latency, .. }: &OperationStats,
    ) {
        let (label, mut so_far) = (format!("operation=\"{kind}\""), 0);
        for (bucket, count) in latency.buckets.iter().enumerate() {
            so_far += count;
            let limit = match bucket + 1 == latency.buckets.len() {
                true => "+Inf".to_owned(),
                false => Latency::limit(bucket).as_secs_f64().to_string(),
            };
            self.sample(&format!("{name}_bucket{{{label},le=\"{limit}\"}}"), so_far);
        }
        self.sample(&format!("{name}_sum{{{label}}}"), latency.total.as_secs_f64());
        self.sample(&format!("{name}_count{{{label}}}"), so_far);
    }
}

#[rustfmt::skip]
pub(super) fn of(stats: &Stats) -> String {
    let (Stats { total, activity, operations, .. }, mut text) = (stats, Text(String::new()));
    text.declare("operations_total", "Calls and commands, those that failed included.");
    for OperationStats { name, count, .. } in operations {
        text.sample(&format!("operations_total{{operation=\"{name}\"}}"), count);
    }
    text.declare_as("operation_duration_seconds", "histogram", "How long they took.");
    operations.iter().for_each(|each| text.histogram("operation_duration_seconds", each));

    text.single("live_documents", total.live.count, "Documents that reads see.");
    text.single("live_bytes", total.live.bytes, "Their size as BSON.");
    text.single("expired_documents_total", activity.documents_expired, "Documents that have expired.");
    text.single("evicted_documents_total", activity.documents_evicted, "Documents that a size limit has taken.");
    text.single("backlog_versions", total.backlog.count, "Versions that wait to be erased.");
    text.single("backlog_bytes", total.backlog.bytes, "Their size as BSON.");
    text.single("erasure_lag_seconds", total.erasure_lag.as_secs_f64(), "How long the oldest of them has waited.");
    if let Some(next) = total.next_deadline {
        let seconds = next.timestamp_millis() as f64 / 1000.0;
        text.single("next_deadline_timestamp_seconds", seconds, "When the next document expires.");
    }
    text.single("directory_bytes", stats.directory_bytes, "The space that the store takes on the disk.");
    text.single("segments", total.segments, "Segments in use.");
    text.single("collections", stats.collections.len(), "Collections.");
    text.single("flushes_total", activity.flushes, "Times that the log was moved into segments.");
    text.single("rewrites_total", activity.rewrites, "Times that segments were copied.");
    text.single("log_written_bytes_total", activity.log_bytes_written, "The size of all commits.");
    text.single("segment_written_bytes_total", activity.segment_bytes_written, "The size of all new segments.");
    text.single("guests", stats.guests, "Stores that are open through the owner's socket.");
    text.single("background_failures", stats.failures.len(), "Failures that are not over, a halt included.");
    text.single("clock_in_doubt", u8::from(stats.clock_doubt.is_some()), "1 while the clock is in doubt.");
    text.0
}
