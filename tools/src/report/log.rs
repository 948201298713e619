//! `ebb inspect wal`: a line for each effect in the log.

use super::words::VALUE_WIDTH;
use crate::render::report::{brief, counted, instant, size};
use bson::{Document, RawDocument};
use ebbdb::offline::{Inspection, Log, LogEffect, LogFile, LogRecordSummary, Standing};

const DOCUMENT_WIDTH: usize = 80;

pub(crate) fn log(inspection: &Inspection<Log>) -> Vec<String> {
    let sections: Vec<_> = inspection.found.files.iter().map(section).collect();
    if sections.is_empty() { vec!["No log files.".into()] } else { sections.join(&String::new()) }
}

fn section(file: &LogFile) -> Vec<String> {
    let records = counted(file.records.len() as u64, "record");
    let mut lines = vec![format!("{}: {records}, {}", file.file, size(file.bytes))];
    let width = file.bytes.to_string().len().max("Offset".len());
    let mut push = |offset: &str, text: &str| lines.push(format!("  {offset:>width$}  {text}"));
    let unreadable = |bytes| format!("({} that cannot be read)", counted(bytes, "byte"));
    if !file.records.is_empty() {
        push("Offset", "Effects");
    }
    let mut standing = Standing::Current;
    for record in &file.records {
        if record.unreadable_before > 0 {
            let start = record.offset - record.unreadable_before;
            push(&start.to_string(), &unreadable(record.unreadable_before));
        }
        match (std::mem::replace(&mut standing, record.standing), record.standing) {
            (Standing::Current, Standing::Flushed) => {
                push("", "(all of this is in segments already)")
            }
            (Standing::Current, Standing::Stranded) => {
                push("", "(the rest comes after a break in the log)")
            }
            _ => {}
        }
        let mut offset = record.offset.to_string();
        effects(record).iter().for_each(|effect| push(&std::mem::take(&mut offset), effect));
    }
    if file.unreadable_tail > 0 {
        push("end", &unreadable(file.unreadable_tail));
    }
    lines
}

fn effects(record: &LogRecordSummary) -> Vec<String> {
    match &record.effects[..] {
        [] if record.seal => vec!["seal    the log goes on in the next file".into()],
        [] => vec![format!("synced  up to offset {}", record.synced)],
        effects => effects.iter().map(effect).collect(),
    }
}

fn effect(effect: &LogEffect) -> String {
    let shown = |raw: &RawDocument| {
        Document::try_from(raw).map_or_else(|e| e.to_string(), |whole| brief(whole, DOCUMENT_WIDTH))
    };
    match effect {
        LogEffect::Put { namespace, document } => {
            format!("put     {namespace} {}", shown(document))
        }
        LogEffect::Delete { namespace, key } => format!("delete  {namespace} {}", shown(key)),
        LogEffect::Expire { namespace, index, through } => {
            format!("expire  {namespace} by {index}, dates through {}", instant(*through))
        }
        LogEffect::Define { namespace, options, indexes } => {
            let indexes: Vec<_> = indexes.iter().map(index).collect();
            let options =
                (!options.is_empty()).then(|| format!(" {}", brief(options, VALUE_WIDTH)));
            format!(
                "define  {namespace}{} with {}",
                options.unwrap_or_default(),
                indexes.join(", ")
            )
        }
        LogEffect::Drop { namespace } => format!("drop    {namespace}"),
        LogEffect::Malformed { cause } => format!("(a malformed effect: {cause})"),
    }
}

fn index(spec: &Document) -> String {
    let ttl = spec.get("expireAfterSeconds").map(|seconds| format!(" (TTL {seconds} s)"));
    format!("{}{}", spec.get_str("name").unwrap_or_default(), ttl.unwrap_or_default())
}
