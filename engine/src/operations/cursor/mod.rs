//! Results that are handed out over several calls.
//!
//! Between calls a cursor holds a bookmark and a bounded buffer, and pins no file. Whatever it
//! buffered in an earlier call is checked against the store again before it is handed out. Where
//! a write can move a document past the bookmark, it also remembers which ones it has given.

mod aggregated;
mod chunk_reader;
mod destination;
mod fingerprints;
mod given;
mod join_tables;
mod matched;
mod scratch;
mod sources;
mod spill_file;
mod view;

pub use scratch::MAX_CURSOR_FILES;

use super::values::ELEMENT_OVERHEAD_BYTES;
use super::write::DateGuard;
use super::{Access, Selection, Target, TimeLimit, read};
use crate::error::Result;
use crate::query::{Pipeline, Projection};
use aggregated::Aggregated;
use bson::{RawDocument, RawDocumentBuf};
use chunk_reader::ChunkReader;
use matched::Matched;
use sources::{Sources, selection_of};
use spill_file::spill;
use std::collections::VecDeque;
use std::sync::Arc;
use view::View;

pub(crate) use chunk_reader::ChunkSize;
pub(crate) use destination::drop_abandoned;
pub(crate) use fingerprints::{Fingerprints, fingerprint};

/// How a find or an aggregation is carried out.
#[derive(Clone, Copy)]
pub(crate) struct Manner {
    /// How much is read in the call that opens the cursor.
    pub first: ChunkSize,
    /// MongoDB's `allowDiskUse`.
    pub allows_disk: bool,
    /// For what `$out` and `$merge` write.
    pub guard: DateGuard,
}

/// How many results a caller takes at once, and how far it is worth reading ahead for it.
#[derive(Clone, Copy)]
pub(crate) struct Demand {
    pub documents: usize,
    /// The first result is given whatever its size, so that a cursor always advances.
    pub bytes: usize,
    pub read_ahead: usize,
}

/// One kind of cursor.
trait Stream: Send {
    /// The result that comes next, as the store has it during this call.
    fn peek(&mut self, access: Access, read_ahead: usize) -> Result<Option<&RawDocument>>;

    /// Takes the result that `peek` has just shown.
    fn take(&mut self) -> Option<RawDocumentBuf>;

    /// Time passes from here until the next `peek`.
    fn end_call(&mut self);

    /// About how much memory it keeps between calls.
    fn held_bytes(&self) -> usize;

    /// May be false although no result is left, if finding that out would take work.
    fn has_ended(&self) -> bool;

    /// Gives `receive` the results of one call, and tells whether more may follow. As a default
    /// method it is compiled for each kind of cursor, so `peek` and `take` are not dynamic calls.
    fn deliver(
        &mut self,
        access: Access,
        demand: Demand,
        receive: &mut dyn FnMut(RawDocumentBuf),
    ) -> Result<bool> {
        let mut bytes = 0;
        for delivered in 0..demand.documents {
            let read_ahead = demand.read_ahead.saturating_sub(delivered);
            let Some(next) = self.peek(access, read_ahead)? else { return Ok(false) };
            bytes += next.as_bytes().len() + ELEMENT_OVERHEAD_BYTES;
            if delivered > 0 && bytes > demand.bytes {
                break;
            }
            self.take().map(&mut *receive);
        }
        self.end_call();
        Ok(!self.has_ended())
    }

    /// As [`Stream::deliver`], for a call that takes one result.
    fn deliver_one(
        &mut self,
        access: Access,
        read_ahead: usize,
        into: &mut Option<RawDocumentBuf>,
    ) -> Result<bool> {
        if self.peek(access, read_ahead)?.is_none() {
            return Ok(false);
        }
        *into = self.take();
        self.end_call();
        Ok(!self.has_ended())
    }
}

/// Results in which nothing expires: a listing of the catalog, or a count.
impl Stream for VecDeque<RawDocumentBuf> {
    fn peek(&mut self, _: Access, _: usize) -> Result<Option<&RawDocument>> {
        Ok(self.front().map(AsRef::as_ref))
    }

    fn take(&mut self) -> Option<RawDocumentBuf> {
        self.pop_front()
    }

    fn end_call(&mut self) {}

    fn held_bytes(&self) -> usize {
        self.iter().map(|entry| entry.as_bytes().len()).sum()
    }

    fn has_ended(&self) -> bool {
        self.is_empty()
    }
}

pub(crate) struct Results {
    /// `None` after the end or a failure.
    stream: Option<Box<dyn Stream>>,
    time_limit: TimeLimit,
}

impl Results {
    #[inline]
    fn new(stream: impl Stream + 'static, time_limit: TimeLimit) -> Self {
        time_limit.pause();
        Self { stream: Some(Box::new(stream)), time_limit }
    }

    pub fn listing(entries: Vec<RawDocumentBuf>) -> Self {
        Self::new(VecDeque::from(entries), TimeLimit::default())
    }

    pub fn find(
        target: Target,
        selection: Selection,
        projection: Option<Projection>,
        Manner { first, allows_disk, .. }: Manner,
    ) -> Result<Self> {
        let (time_limit, view) = (selection.time_limit.clone(), View::of(target.access));
        let spill = spill(view.engine(), allows_disk && selection.sort.is_some());
        let selection = Arc::new(Selection { spill, ..selection });
        Ok(match ChunkReader::open(view, target.namespace, selection, None, first)? {
            Some(reader) => Self::new(Matched::new(reader, projection), time_limit),
            None => Self { stream: None, time_limit },
        })
    }

    /// Runs `pipeline` over the documents of `selection`. One that writes is done when this returns.
    pub fn aggregate(
        target: Target,
        selection: Selection,
        mut pipeline: Pipeline,
        manner: Manner,
    ) -> Result<Self> {
        if let Some(destination) = pipeline.take_destination() {
            let (namespace, merge) =
                (&destination::admit(target, &destination)?, destination.merge.as_ref());
            // What is merged into a collection that is still being read would be read in its turn.
            if merge.is_some() && (namespace == target.namespace || pipeline.joins()) {
                pipeline = pipeline.held_back()?;
            }
            let start = || Self::aggregate(target, selection, pipeline, manner);
            destination::write(Target { namespace, ..target }, merge, manner.guard, start)?;
            return Ok(Self::listing(Vec::new()));
        }
        if pipeline.is_empty() {
            return Self::find(target, selection, None, manner);
        }
        if let Some(output) = pipeline.as_count() {
            let count = read::count(target, &selection)?;
            return Ok(Self::listing(Vec::from_iter(
                (count > 0).then(|| output(count)).transpose()?,
            )));
        }
        let (time_limit, access) = (selection.time_limit.clone(), target.access);
        let spill = spill(access.engine, manner.allows_disk);
        let sources = Sources::new(target, Selection { spill, ..selection }, manner.first)?;
        Ok(Self::new(Aggregated::start(access, sources, pipeline)?, time_limit))
    }

    pub fn has_ended(&self) -> bool {
        self.stream.is_none()
    }

    /// About how much memory the results that are still to come keep between calls.
    pub fn held_bytes(&self) -> usize {
        self.stream.as_ref().map_or(0, |stream| stream.held_bytes())
    }

    /// For a reader that does not take its first results in the call that opened the cursor.
    pub fn end_call(&mut self) {
        if let Some(stream) = &mut self.stream {
            stream.end_call();
        }
    }

    /// Gives `receive` the next results. A failure ends the cursor.
    pub fn deliver(
        &mut self,
        access: Access,
        demand: Demand,
        mut receive: impl FnMut(RawDocumentBuf),
    ) -> Result<()> {
        self.call(access, |stream| stream.deliver(access, demand, &mut receive))
    }

    /// The next result. A failure ends the cursor.
    #[inline]
    pub fn next(&mut self, access: Access, read_ahead: usize) -> Result<Option<RawDocumentBuf>> {
        let mut next = None;
        self.call(access, |stream| stream.deliver_one(access, read_ahead, &mut next)).map(|()| next)
    }

    /// `deliver` tells whether more results may follow.
    #[inline]
    fn call(
        &mut self,
        access: Access,
        deliver: impl FnOnce(&mut dyn Stream) -> Result<bool>,
    ) -> Result<()> {
        let Some(mut stream) = self.stream.take() else { return Ok(()) };
        self.time_limit.resume();
        if deliver(&mut *stream)? {
            self.time_limit.pause();
            self.stream = Some(stream);
        }
        access.confirm()
    }
}

/// Splits off the leading stages that the planner can serve.
pub(crate) fn split_pipeline(pipeline: Pipeline) -> (Selection, Pipeline) {
    let (prefix, rest) = pipeline.split_find_prefix();
    (selection_of(prefix), rest)
}
