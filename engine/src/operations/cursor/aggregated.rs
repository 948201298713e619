//! The cursor of an aggregation.
//!
//! `$sort` and `$unwind` hold rows back for as long as the reader takes, so each row carries the
//! stored document that it came from, and that document is checked before the row is handed out.
//! A row of `$group` or `$count` has no such origin: it describes the documents as they were read.

use super::Stream;
use super::source::{Copied, Seen, Since, Source, Subject};
use crate::error::Result;
use crate::operations::Access;
use crate::operations::values::id_of;
use crate::query::{Charge, Held, Pipeline, Row, Rows};
use crate::storage::{Engine, Snapshot};
use bson::RawDocumentBuf;
use ebbdb_index::OwnedValue;
use std::sync::Arc;

/// Small, so that a `$limit` late in a pipeline stops the work early. It then grows.
pub(super) const FIRST_READ_AHEAD: usize = 16;

/// The stored version that a row was made from.
struct Origin {
    id: OwnedValue,
    seen: Seen,
    checksum: u32,
}

fn checksum(version: &Copied) -> u32 {
    crc32fast::hash(version.document.as_bytes())
}

type TracedRow = Row<Arc<Origin>>;

/// The pipeline's input.
struct Feed {
    source: Source,
    engine: Arc<Engine>,
    /// In a transaction, its own view of the store.
    snapshot: Option<Snapshot>,
    read_ahead: usize,
    traces_origins: bool,
    held: Held,
    /// What the source held when it last read a chunk.
    charge: Charge,
}

impl Feed {
    fn next_row(&mut self) -> Result<Option<TracedRow>> {
        if self.source.needs_chunk() {
            self.read_ahead = self.read_ahead.saturating_mul(4);
            let read = |snapshot: &Snapshot| self.source.next_chunk(snapshot, self.read_ahead);
            let chunk = self.snapshot.as_ref().map_or_else(|| self.engine.read(read), read)?;
            self.source.accept(chunk);
            self.charge = self.held.charge(self.source.held_bytes());
        }
        Ok(self.source.take().map(|version| {
            let origin = self.traces_origins.then(|| {
                let id = id_of(&version.document).to_owned();
                Arc::new(Origin { id, seen: version.seen, checksum: checksum(&version) })
            });
            Row { document: version.document, origin }
        }))
    }
}

pub(super) struct Aggregated {
    subject: Arc<Subject>,
    pipeline: Pipeline,
    rows: Rows<Arc<Origin>>,
    next: Option<TracedRow>,
    held: Held,
}

impl Aggregated {
    /// Runs as far as the first row. Otherwise a `$group` would take in the source's first chunk
    /// however much later the reader came, when some of it may have expired.
    pub fn start(access: Access, source: Source, pipeline: Pipeline) -> Result<Self> {
        let subject = Arc::clone(&source.subject);
        let held = Held::default();
        let mut feed = Feed {
            charge: held.charge(source.held_bytes()),
            held: held.clone(),
            source,
            engine: Arc::clone(access.engine),
            snapshot: access.transaction_snapshot(),
            read_ahead: FIRST_READ_AHEAD,
            traces_origins: pipeline.keeps_origins(),
        };
        let input = Box::new(std::iter::from_fn(move || feed.next_row().transpose()));
        let watch = |rows| subject.selection.time_limit.watch(rows);
        let mut rows = pipeline.clone().run_watched(input, subject.context, &held, watch);
        let next = rows.next().transpose()?;
        Ok(Self { subject, pipeline, rows, next, held })
    }

    /// The row as the present version of its origin gives it.
    fn bring_up_to_date(&self, access: Access, row: TracedRow) -> Result<Option<TracedRow>> {
        let Some(origin) = &row.origin else { return Ok(Some(row)) };
        let (current, now) =
            match self.subject.recheck(access, || origin.id.as_value(), origin.seen)? {
                Since::Untouched => return Ok(Some(row)),
                Since::Gone => return Ok(None),
                Since::Present(current, now) => (current, now),
            };
        if self.pipeline.multiplies_rows() {
            // Nothing tells which of a changed document's rows this one has become, so it stands
            // until the deadline of the version that it came from.
            let stands = now < origin.seen.deadline || checksum(&current) == origin.checksum;
            return Ok(stands.then_some(row));
        }
        let origin =
            Origin { id: origin.id.clone(), seen: current.seen, checksum: checksum(&current) };
        let document = self.pipeline.reshape(current.document, &self.subject.context)?;
        Ok(document.map(|document| Row { document, origin: Some(Arc::new(origin)) }))
    }
}

impl Stream for Aggregated {
    fn peek(&mut self, access: Access, _: usize) -> Result<Option<&RawDocumentBuf>> {
        while let Some(row) = self.next.take().map(Ok).or_else(|| self.rows.next()) {
            self.subject.selection.time_limit.check()?;
            if let Some(row) = self.bring_up_to_date(access, row?)? {
                return Ok(Some(&self.next.insert(row).document));
            }
        }
        Ok(None)
    }

    fn take(&mut self) -> Option<RawDocumentBuf> {
        self.next.take().map(|row| row.document)
    }

    fn end_call(&mut self) {}

    fn held_bytes(&self) -> usize {
        self.held.bytes() + self.next.as_ref().map_or(0, |row| row.document.as_bytes().len())
    }

    fn has_ended(&self) -> bool {
        false
    }
}
