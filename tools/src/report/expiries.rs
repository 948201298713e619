//! `ebb inspect ttl`: lifetimes, a histogram of deadlines, and what never expires.

use super::indented;
use super::words::{self, FIX_WARNING, VALUE_WIDTH};
use crate::render::report::{brief, count, counted, roughly, table};
use bson::DateTime;
use ebbdb::offline::{Bucket, CollectionExpiry, Expiries, FutureDates, Inspection};
use std::time::Duration;

const BAR_WIDTH: u64 = 40;

pub(crate) fn expiries(Inspection { now, found, .. }: &Inspection<Expiries>) -> Vec<String> {
    let (plain, expiring): (Vec<_>, Vec<_>) =
        found.collections.iter().partition(|collection| collection.lifetimes.is_empty());
    let mut sections: Vec<_> =
        expiring.iter().map(|collection| section(collection, *now)).collect();
    if !plain.is_empty() {
        let line = |collection: &&CollectionExpiry| {
            let documents = counted(collection.never_expiring, "document");
            format!("{}: {documents}, and no TTL index, so nothing expires", collection.namespace)
        };
        sections.push(plain.iter().map(line).collect());
    }
    if expiring.iter().flat_map(|c| &c.causes).any(|group| group.obstacle.fix.is_some()) {
        sections.push(vec![FIX_WARNING.into()]);
    }
    if sections.is_empty() { vec!["No collections.".into()] } else { sections.join(&String::new()) }
}

fn section(collection: &CollectionExpiry, now: DateTime) -> Vec<String> {
    let CollectionExpiry { namespace, lifetimes, usage, never_expiring, .. } = collection;
    let mut body: Vec<_> = lifetimes
        .iter()
        .map(|ttl| format!("Expires:       {} (index {})", words::lifetime(ttl), ttl.index))
        .collect();
    body.extend([words::next_deadline(usage, now), words::backlog(usage)]);
    if !collection.histogram.is_empty() {
        body.push(String::new());
        body.extend(histogram(&collection.histogram, *never_expiring));
    }
    if *never_expiring > 0 {
        body.extend([
            String::new(),
            format!("{} will never expire:", counted(*never_expiring, "document")),
        ]);
        body.extend(indented(causes(collection)));
    }
    body.extend(collection.future_dates.iter().flat_map(|group| future_dates(group, now)));
    let title = format!("{namespace}: {}", counted(usage.live.count, "live document"));
    [title].into_iter().chain(indented(body)).collect()
}

fn future_dates(group: &FutureDates, now: DateTime) -> Vec<String> {
    let FutureDates { count, example_id, latest, .. } = group;
    let title = format!("`{}` is in the future in {}:", latest.field, counted(*count, "document"));
    let (date, id) = (words::when(latest.date, now), brief(example_id, VALUE_WIDTH));
    let details = [format!("The latest is {date}, in {{ _id: {id} }}.")];
    let details = details.into_iter().chain(words::suspicion(latest));
    [String::new(), title].into_iter().chain(indented(details)).collect()
}

fn histogram(buckets: &[Bucket], never: u64) -> Vec<String> {
    let span = |seconds| roughly(Duration::from_secs(seconds));
    let label = |bucket: &Bucket| match (bucket.after_seconds, bucket.within_seconds) {
        (0, Some(end)) => format!("up to {}", span(end)),
        (start, Some(end)) => format!("{} to {}", span(start), span(end)),
        (start, None) => format!("over {}", span(start)),
    };
    let mut rows: Vec<_> =
        buckets.iter().map(|bucket| (label(bucket), bucket.count, "█")).collect();
    rows.extend((never > 0).then(|| ("never".into(), never, "░")));
    let most = rows.iter().map(|(_, documents, _)| *documents).fold(1, u64::max);
    let rows = rows.into_iter().map(|(label, documents, block)| {
        // Rounded up, so that a single document shows.
        [label, count(documents), block.repeat((documents * BAR_WIDTH).div_ceil(most) as usize)]
    });
    table(["Deadline in", ">Documents", ""], rows)
}

fn causes(collection: &CollectionExpiry) -> Vec<String> {
    let rows = collection.causes.iter().flat_map(|group| {
        let id = format!("_id: {}", brief(&group.example_id, VALUE_WIDTH));
        let example: Vec<_> = [id].into_iter().chain(words::evidence(&group.obstacle)).collect();
        let details = [format!("Example: {{ {} }}", example.join(", "))].into_iter();
        let details = details.chain(words::fix(&collection.namespace, &group.obstacle));
        let first = [count(group.count), group.obstacle.to_string()];
        [first].into_iter().chain(details.map(|line| [String::new(), line]))
    });
    table([">", ""], rows)
}
