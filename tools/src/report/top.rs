//! `ebb top`: what a store has done lately, and what it holds.

use super::{clock_doubt, words};
use crate::render::report::{count, counted, instant, relative, size, table};
use ebbdb::stats::{Latency, OperationStats, Stats};
use std::path::Path;
use std::time::Duration;

/// What fits on a screen with the rest.
const MAX_COLLECTIONS: usize = 8;

/// `before` was taken `elapsed` earlier.
pub(crate) fn top(dir: &Path, stats: &Stats, before: &Stats, elapsed: Duration) -> Vec<String> {
    // Counters start again with each owner, so there is then no rate to show.
    let before = if before.owner == stats.owner { before } else { stats };
    let rate = |now: u64, then: u64| {
        (now.saturating_sub(then) as f64 / elapsed.as_secs_f64()).round() as u64
    };
    let mut lines = vec![format!("{} at {}", dir.display(), instant(stats.now))];
    lines.push(match stats.owner == std::process::id() {
        true => "No process has it open, so nothing is erased.".into(),
        // This tool is one of the guests.
        false => format!(
            "Open in process {}, with {}.",
            stats.owner,
            counted(stats.guests.saturating_sub(1), "guest")
        ),
    });
    lines.extend(stats.clock_doubt.iter().map(|doubt| format!("The {}.", clock_doubt(doubt))));
    lines.extend(stats.failures.iter().map(|it| format!("Failing: {}: {}", it.work, it.cause)));

    let operation = |(now, then): (&OperationStats, &OperationStats)| {
        let lately = now.latency.since(&then.latency);
        let [median, tail] = [0.5, 0.99].map(|share| within(&lately, share));
        [now.name.clone(), count(rate(now.count, then.count)), median, tail, count(now.count)]
    };
    let used = stats.operations.iter().zip(&before.operations).filter(|(now, _)| now.count > 0);
    lines.push(String::new());
    lines.extend(table(
        ["Operation", ">A second", ">Median", ">99%", ">In all"],
        used.map(operation),
    ));
    lines.push(String::new());
    lines.extend(collections(stats));

    let (now, then) = (&stats.activity, &before.activity);
    let written = [now, then]
        .map(|it| it.log_bytes_written + it.segment_bytes_written + it.zero_bytes_written);
    lines.extend([
        String::new(),
        format!(
            "Expiring:      {} a second",
            count(rate(now.documents_expired, then.documents_expired))
        ),
        words::next_deadline(&stats.total, stats.now),
        words::backlog(&stats.total),
        format!(
            "Disk:          {} in {}, and {} written a second",
            size(stats.directory_bytes),
            counted(stats.total.segments, "segment"),
            size(rate(written[0], written[1]))
        ),
    ]);
    if stats.max_bytes.is_some() || now.documents_evicted > 0 {
        let limit =
            stats.max_bytes.map(|bytes| format!(", for the store's limit of {}", size(bytes)));
        let evicting = count(rate(now.documents_evicted, then.documents_evicted));
        lines.push(format!("Evicting:      {evicting} a second{}", limit.unwrap_or_default()));
    }
    lines
}

fn within(latency: &Latency, share: f64) -> String {
    latency.quantile(share).map_or_else(String::new, |limit| format!("≤ {limit:.0?}"))
}

/// Those in which something expires next come first.
fn collections(stats: &Stats) -> Vec<String> {
    let mut all: Vec<_> = stats.collections.iter().collect();
    all.sort_by_key(|it| (it.usage.next_deadline.is_none(), it.usage.next_deadline));
    let rows = all.iter().take(MAX_COLLECTIONS).map(|it| {
        let next = it.usage.next_deadline.map(|next| relative(next, stats.now)).unwrap_or_default();
        let (live, backlog) = (it.usage.live, it.usage.backlog.count);
        [it.namespace.clone(), count(live.count), size(live.bytes), count(backlog), next]
    });
    let mut lines = table(["Collection", ">Live", "> ", ">Backlog", "Next deadline"], rows);
    let more = all.len().saturating_sub(MAX_COLLECTIONS) as u64;
    lines.extend((more > 0).then(|| format!("and {}", counted(more, "other collection"))));
    lines
}
