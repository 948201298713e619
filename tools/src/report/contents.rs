//! `ebb inspect`: collections and indexes.

use super::unreadable;
use super::words::{self, VALUE_WIDTH};
use crate::render::report::{brief, count, counted, roughly, size, table};
use bson::{Bson, Document};
use ebbdb::offline::{Contents, Inspection};
use ebbdb::stats::{IndexStats, Usage};
use std::time::Duration;

pub(crate) fn contents(inspection: &Inspection<Contents>) -> Vec<String> {
    let Inspection { now, found, .. } = inspection;
    let Contents { total, collections, log_bytes, directory_bytes, .. } = found;
    if collections.is_empty() {
        return vec!["No collections.".into()];
    }
    let rows = collections.iter().flat_map(|collection| {
        let limit = collection.max_bytes.map(|bytes| format!(" (up to {})", size(bytes)));
        let limit = if collection.capped { " (capped)".into() } else { limit.unwrap_or_default() };
        let row = usage_row(format!("{}{limit}", collection.namespace), &collection.usage);
        let lost = inspection.unreadable.iter().filter(|it| it.namespace == collection.namespace);
        [row].into_iter().chain(lost.map(|segment| {
            let mut row: [String; 9] = Default::default();
            (row[0], row[8]) = (format!("  {}", segment.file), unreadable(segment));
            row
        }))
    });
    let sum = (collections.len() > 1).then(|| usage_row("total".into(), total));
    let titles = ["Collection", ">Live", "> ", ">Expired", "> ", ">Dead", "> ", ">Segments", ""];
    let mut lines = table(titles, rows.chain(sum));

    let indexes = collections.iter().flat_map(|collection| {
        let key = |spec: &Document| {
            spec.get("key").map(|key| brief(key, VALUE_WIDTH)).unwrap_or_default()
        };
        let built = collection.indexes.iter().enumerate().map(move |(at, index)| {
            let owner = if at == 0 { collection.namespace.clone() } else { String::new() };
            [owner, index.name.clone(), size(index.bytes), key(&index.spec), traits(index)]
        });
        built.chain(collection.unbuilt_indexes.iter().map(move |spec| {
            let name = spec.get_str("name").unwrap_or_default().into();
            [String::new(), name, String::new(), key(spec), "recorded but not built".into()]
        }))
    });
    lines.push(String::new());
    lines.extend(table(["Collection", "Index", ">Size", "Key", ""], indexes));
    lines.extend([
        String::new(),
        format!(
            "Files:         {}, with {} in {} and {} of log",
            size(*directory_bytes),
            size(total.segment_bytes),
            counted(total.segments, "segment"),
            size(*log_bytes)
        ),
        words::next_deadline(total, *now),
        words::backlog(total),
    ]);
    lines
}

fn usage_row(name: String, usage: &Usage) -> [String; 9] {
    let [[live, live_bytes], [expired, expired_bytes], [dead, dead_bytes]] =
        [usage.live, usage.expired, usage.dead].map(|amount| {
            [
                count(amount.count),
                if amount.count == 0 { String::new() } else { size(amount.bytes) },
            ]
        });
    let segments = count(usage.segments);
    [name, live, live_bytes, expired, expired_bytes, dead, dead_bytes, segments, String::new()]
}

fn traits(IndexStats { spec, ready, .. }: &IndexStats) -> String {
    let seconds = spec.get("expireAfterSeconds");
    let seconds = seconds.and_then(|number| number.as_i64().or(number.as_i32().map(i64::from)));
    let ttl = seconds.map(|s| format!("TTL {}", roughly(Duration::from_secs(s.unsigned_abs()))));
    let flags = ["unique", "sparse", "hidden", "timeseries"].into_iter();
    let flags = flags.filter(|flag| spec.get(flag) == Some(&Bson::Boolean(true)));
    let partial = spec.contains_key("partialFilterExpression").then_some("partial");
    let all = ttl.as_deref().into_iter().chain(flags).chain(partial);
    all.chain((!ready).then_some("being built")).collect::<Vec<_>>().join(", ")
}
