//! What each segment holds, and when that expires.

use super::{Inspector, OnFault};
use crate::Result;
use crate::reports::{SegmentSummary, UnreadableSegment};
use crate::storage::catalog::CollectionDef;
use crate::storage::engine::Engine;
use crate::storage::manifest::Manifest;
use crate::storage::segment::{Dates, Segment};
use crate::storage::time::UnixMillis;
use ebbdb_index::Position;
use ebbdb_wal::Access;
use std::collections::BTreeSet;

/// The manifest's segments that opening left out, unless the log drops their collection.
pub fn unreadable_segments(
    engine: &Engine,
    inspector: &Inspector,
    fault: OnFault<'_>,
) -> Result<Vec<UnreadableSegment>> {
    let manifest = match Manifest::read(engine.files.dir(), engine.config.compile) {
        Ok(manifest) => manifest,
        Err(error) => return fault(error).map(|()| Vec::new()),
    };
    let mut unreadable = Vec::new();
    for (def, entries) in &manifest.collections {
        let Some(table) = inspector.view.tables.get(&def.id) else { continue };
        let open: BTreeSet<_> =
            table.parts.iter().filter_map(|part| Some(part.as_segment()?.id)).collect();
        let left_out = entries.iter().filter(|entry| !open.contains(&entry.place.id));
        unreadable.extend(left_out.map(|entry| UnreadableSegment {
            file: entry.file.file_name(),
            namespace: table.def.namespace.to_string(),
            bytes: entry.place.range.len() as u64,
            documents: (entry.documents - entry.dead.positions.count()).into(),
        }));
    }
    Ok(unreadable)
}

impl Inspector {
    /// Every segment, by collection and then by first deadline.
    pub fn segments(&self, fault: OnFault<'_>) -> Result<Vec<SegmentSummary>> {
        let mut summaries = Vec::new();
        for table in self.tables() {
            let (def, first) = (&*table.def, summaries.len());
            for (part, file) in table.parts.iter().filter_map(|p| Some((p, p.as_segment()?))) {
                let usage = self.best_usage(def, part, UnixMillis::MIN, fault)?;
                let (deadlines, without_deadline) = deadlines(def, file, fault)?;
                let if_any =
                    |deadline: UnixMillis| (deadlines.documents > 0).then(|| deadline.into());
                summaries.push(SegmentSummary {
                    file: file.file().name(),
                    namespace: def.namespace.to_string(),
                    bytes: file.disk_bytes(),
                    live: usage.live,
                    expired: usage.expired,
                    dead: usage.dead,
                    dead_share: usage.dead.bytes as f64 / file.document_bytes().max(1) as f64,
                    first_deadline: if_any(deadlines.earliest),
                    last_deadline: if_any(deadlines.latest),
                    without_deadline: without_deadline.into(),
                });
            }
            summaries[first..].sort_by_key(|s| (s.first_deadline.is_none(), s.first_deadline));
        }
        Ok(summaries)
    }
}

/// The deadlines of its versions, and how many have none. The footer tells them only if a single index
/// sets them.
fn deadlines(def: &CollectionDef, file: &Segment, fault: OnFault<'_>) -> Result<(Dates, u32)> {
    let not_blank = file.len() - file.blanks().positions.count();
    match def.expiring().collect::<Vec<_>>()[..] {
        [] => return Ok((Dates::NONE, not_blank)),
        [(index, ttl)]
            if let Some(Dates { documents, earliest, latest }) = file.dates(index.id) =>
        {
            let (earliest, latest) = (ttl.deadline(earliest), ttl.deadline(latest));
            return Ok((
                Dates { documents, earliest, latest },
                file.len().saturating_sub(documents),
            ));
        }
        _ => {}
    }
    let mut deadlines = Dates::NONE;
    for position in (0..file.len()).map(Position).filter(|&position| !file.is_blank(position)) {
        match file.record(position, Access::Scan).map(|record| def.deadline(&record.document)) {
            Ok(UnixMillis::NEVER) => {}
            Ok(deadline) => deadlines.add(deadline),
            Err(error) => fault(error)?,
        }
    }
    Ok((deadlines, not_blank - deadlines.documents))
}
