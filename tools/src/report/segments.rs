//! `ebb inspect segments`: each segment's deadlines and dead share.

use super::indented;
use crate::render::report::{count, counted, relative, size, table};
use bson::DateTime;
use ebbdb::offline::{Inspection, SegmentSummary, Segments};

pub(crate) fn segments(Inspection { now, found, .. }: &Inspection<Segments>) -> Vec<String> {
    if found.segments.is_empty() {
        return vec!["No segments.".into()];
    }
    let section = |segments: &[SegmentSummary]| {
        let (files, bytes) = (segments.len() as u64, segments.iter().map(|s| s.bytes).sum());
        let title =
            format!("{}: {}, {}", segments[0].namespace, counted(files, "segment"), size(bytes));
        let titles = ["File", ">Size", ">Live", ">Expired", ">Dead", ">Dead share", "Deadlines"];
        let rows = segments.iter().map(|segment| {
            [
                segment.file.clone(),
                size(segment.bytes),
                count(segment.live.count),
                count(segment.expired.count),
                count(segment.dead.count),
                format!("{:.0}%", 100.0 * segment.dead_share),
                deadlines(segment, *now),
            ]
        });
        [title].into_iter().chain(indented(table(titles, rows))).collect()
    };
    let collections = found.segments.chunk_by(|a, b| a.namespace == b.namespace);
    collections.map(section).collect::<Vec<Vec<_>>>().join(&String::new())
}

fn deadlines(segment: &SegmentSummary, now: DateTime) -> String {
    let Some((first, last)) = segment.first_deadline.zip(segment.last_deadline) else {
        return "none".into();
    };
    let (first, last) = (relative(first, now), relative(last, now));
    let range = if first == last { first } else { format!("{first} .. {last}") };
    match segment.without_deadline {
        0 => range,
        without => format!("{range}; {} without", count(without)),
    }
}
