//! `ebb inspect segments`: each segment's deadlines and dead share.

use super::{indented, unreadable};
use crate::render::report::{count, counted, relative, size, table};
use bson::DateTime;
use ebbdb::offline::{Inspection, SegmentSummary, Segments};
use std::collections::BTreeMap;

/// One collection's rows, and the size of their files.
type Section = (Vec<[String; 7]>, u64);

pub(crate) fn segments(inspection: &Inspection<Segments>) -> Vec<String> {
    let readable = (inspection.found.segments.iter())
        .map(|segment| (&segment.namespace, segment.bytes, row(segment, inspection.now)));
    let lost = inspection.unreadable.iter().map(|segment| {
        let mut row: [String; 7] = Default::default();
        (row[0], row[1], row[6]) = (segment.file.clone(), size(segment.bytes), unreadable(segment));
        (&segment.namespace, segment.bytes, row)
    });
    let mut sections = BTreeMap::<_, Section>::new();
    for (namespace, bytes, row) in readable.chain(lost) {
        let (rows, total) = sections.entry(namespace).or_default();
        rows.push(row);
        *total = total.saturating_add(bytes);
    }
    if sections.is_empty() {
        return vec!["No segments.".into()];
    }
    let section = |(namespace, (rows, bytes)): (&String, Section)| {
        let files = counted(rows.len() as u64, "segment");
        let title = format!("{namespace}: {files}, {}", size(bytes));
        let titles = ["File", ">Size", ">Live", ">Expired", ">Dead", ">Dead share", "Deadlines"];
        [title].into_iter().chain(indented(table(titles, rows))).collect()
    };
    sections.into_iter().map(section).collect::<Vec<Vec<_>>>().join(&String::new())
}

fn row(segment: &SegmentSummary, now: DateTime) -> [String; 7] {
    [
        segment.file.clone(),
        size(segment.bytes),
        count(segment.live.count),
        count(segment.expired.count),
        count(segment.dead.count),
        format!("{:.0}%", 100.0 * segment.dead_share),
        deadlines(segment, now),
    ]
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
