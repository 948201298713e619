//! The cursor of an aggregation.
//!
//! `$sort` and `$unwind` hold rows back for as long as the reader takes, so each row carries the
//! stored document that it came from, and that document is checked before the row is handed out.
//! A row of `$group` or `$count` has no such origin: it describes the moment of the call, since a
//! pipeline that sorts or groups takes all of its input from one snapshot.

use super::Stream;
use super::chunk_reader::{ChunkReader, ChunkSize, Copied, Seen, Since, Subject};
use crate::error::Result;
use crate::operations::search::{Search, context_at};
use crate::operations::values::id_of;
use crate::operations::{Access, Selection, Target};
use crate::query::{Charge, Held, Intake, Pipeline, Row, Rows};
use crate::storage::{Engine, Snapshot};
use bson::RawDocumentBuf;
use ebbdb_index::OwnedValue;
use std::sync::Arc;

/// Small, so that a `$limit` late in a pipeline stops the work early. It then grows.
const FIRST_READ_AHEAD: usize = 16;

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

fn traced(version: Copied) -> TracedRow {
    let id = id_of(&version.document).to_owned();
    let origin = Origin { id, seen: version.seen, checksum: checksum(&version) };
    Row { document: version.document, origin: Some(Arc::new(origin)) }
}

/// The input of a pipeline that gives rows as it reads them.
struct Feed {
    reader: ChunkReader,
    engine: Arc<Engine>,
    /// In a transaction, its own view of the store.
    snapshot: Option<Snapshot>,
    read_ahead: usize,
    held: Held,
    /// What the reader held when it last read a chunk.
    charge: Charge,
}

impl Feed {
    fn next_row(&mut self) -> Result<Option<TracedRow>> {
        if self.reader.needs_chunk() {
            self.read_ahead = self.read_ahead.saturating_mul(4);
            self.reader.refill(&self.engine, self.snapshot.as_ref(), self.read_ahead)?;
            self.charge = self.held.charge(self.reader.held_bytes());
        }
        Ok(self.reader.take().map(traced))
    }
}

/// What a pipeline reads, and its output. `None` if there is no such collection.
type Started = Option<(Arc<Subject>, Rows<Arc<Origin>>)>;

/// Starts a pipeline that reads no further than its reader asks.
fn stream(
    target: Target,
    selection: Selection,
    pipeline: &Pipeline,
    held: &Held,
    first: ChunkSize,
) -> Result<Started> {
    // A sort's first results are read at the moment that put them in order.
    let first = if selection.sort.is_some() { first } else { ChunkSize::ahead(FIRST_READ_AHEAD) };
    let Some(reader) = ChunkReader::open(target, selection, first)? else { return Ok(None) };
    let subject = Arc::clone(&reader.subject);
    let mut feed = Feed {
        charge: held.charge(reader.held_bytes()),
        held: held.clone(),
        reader,
        engine: Arc::clone(target.access.engine),
        snapshot: target.access.transaction_snapshot(),
        read_ahead: FIRST_READ_AHEAD,
    };
    let input = Box::new(std::iter::from_fn(move || feed.next_row().transpose()));
    let watch = |rows| subject.selection.time_limit.watch(rows);
    let rows = pipeline.clone().run_watched(input, subject.context, held, watch);
    Ok(Some((subject, rows)))
}

/// Gives a pipeline that sorts or groups all of its input. The snapshot is kept no longer than that.
fn gather(
    target: Target,
    selection: Selection,
    pipeline: &Pipeline,
    held: &Held,
) -> Result<Started> {
    let keeps_origins = pipeline.keeps_origins();
    let gathered = target.access.read(|snapshot| {
        let Some(reader) = snapshot.table(target.namespace) else { return Ok(None) };
        let context = context_at(snapshot.now());
        let (mut intake, mut passed) = (Intake::new(pipeline.clone(), context), 0);
        let mut watch = || {
            passed += 1;
            selection.time_limit.check_at_row(passed)
        };
        Search::new(reader, &selection, context).each(|found| {
            let version = Copied::of(found, snapshot.id());
            let untraced = |version: Copied| Row { document: version.document, origin: None };
            intake.push(if keeps_origins { traced(version) } else { untraced(version) }, &mut watch)
        })?;
        Ok(Some((reader.def().id, context, intake)))
    })?;
    Ok(gathered.map(|(collection, context, intake)| {
        let rows = intake.finish(held, |rows| selection.time_limit.watch(rows));
        (Arc::new(Subject { collection, selection, context }), rows)
    }))
}

pub(super) struct Aggregated {
    subject: Arc<Subject>,
    pipeline: Pipeline,
    rows: Rows<Arc<Origin>>,
    next: Option<TracedRow>,
    held: Held,
    /// The call that opened it has not ended, so its rows need no second look.
    is_fresh: bool,
}

impl Aggregated {
    /// Runs as far as the first row, so that the call that opens the cursor does the work and meets
    /// its failures. `None` if there is no such collection.
    pub fn start(
        target: Target,
        selection: Selection,
        pipeline: Pipeline,
        first: ChunkSize,
    ) -> Result<Option<Self>> {
        let held = Held::default();
        let started = if pipeline.gathers() {
            gather(target, selection, &pipeline, &held)?
        } else {
            stream(target, selection, &pipeline, &held, first)?
        };
        let Some((subject, mut rows)) = started else { return Ok(None) };
        let next = rows.next().transpose()?;
        Ok(Some(Self { subject, pipeline, rows, next, held, is_fresh: true }))
    }

    /// The row as the present version of its origin gives it.
    fn bring_up_to_date(&self, access: Access, row: TracedRow) -> Result<Option<TracedRow>> {
        let Some(origin) = row.origin.as_ref().filter(|_| !self.is_fresh) else {
            return Ok(Some(row));
        };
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

    fn end_call(&mut self) {
        self.is_fresh = false;
    }

    fn held_bytes(&self) -> usize {
        self.held.bytes() + self.next.as_ref().map_or(0, |row| row.document.as_bytes().len())
    }

    fn has_ended(&self) -> bool {
        false
    }
}
