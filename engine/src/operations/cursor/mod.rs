//! Results that are handed out over several calls.
//!
//! Between calls a cursor holds a bookmark and a bounded buffer, and pins no file. Whatever it
//! buffered in an earlier call is checked against the store again before it is handed out. Where
//! a write can move a document past the bookmark, it also remembers which ones it has given.

mod aggregated;
mod chunk_reader;
mod fingerprints;
mod given;
mod matched;
mod scratch;

pub use scratch::MAX_CURSOR_FILES;

use super::values::ELEMENT_OVERHEAD_BYTES;
use super::{Access, Selection, Target, TimeLimit, read};
use crate::error::Result;
use crate::query::{Pipeline, Projection};
use aggregated::Aggregated;
use bson::RawDocumentBuf;
use chunk_reader::ChunkReader;
use matched::Matched;
use std::collections::VecDeque;

pub(crate) use chunk_reader::ChunkSize;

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
    fn peek(&mut self, access: Access, read_ahead: usize) -> Result<Option<&RawDocumentBuf>>;

    /// Takes the result that `peek` has just shown.
    fn take(&mut self) -> Option<RawDocumentBuf>;

    /// Time passes from here until the next `peek`.
    fn end_call(&mut self);

    /// About how much memory it keeps between calls.
    fn held_bytes(&self) -> usize;

    /// May be false although no result is left, if finding that out would take work.
    fn has_ended(&self) -> bool;
}

/// Results in which nothing expires: a listing of the catalog, or a count.
impl Stream for VecDeque<RawDocumentBuf> {
    fn peek(&mut self, _: Access, _: usize) -> Result<Option<&RawDocumentBuf>> {
        Ok(self.front())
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
    fn new(stream: Option<impl Stream + 'static>, time_limit: TimeLimit) -> Self {
        time_limit.pause();
        Self { stream: stream.map(|stream| Box::new(stream) as _), time_limit }
    }

    pub fn listing(entries: Vec<RawDocumentBuf>) -> Self {
        Self::new(Some(VecDeque::from(entries)), TimeLimit::default())
    }

    pub fn find(
        target: Target,
        selection: Selection,
        projection: Option<Projection>,
        first: ChunkSize,
    ) -> Result<Self> {
        let time_limit = selection.time_limit.clone();
        let reader = ChunkReader::open(target, selection, first)?;
        Ok(Self::new(reader.map(|reader| Matched::new(reader, projection)), time_limit))
    }

    /// Runs `pipeline` over the documents of `selection`. `first` is as for a find.
    pub fn aggregate(
        target: Target,
        selection: Selection,
        pipeline: Pipeline,
        first: ChunkSize,
    ) -> Result<Self> {
        if pipeline.is_empty() {
            return Self::find(target, selection, None, first);
        }
        if let Some(output) = pipeline.as_count() {
            let count = read::count(target, &selection)?;
            return Ok(Self::listing(Vec::from_iter(
                (count > 0).then(|| output(count)).transpose()?,
            )));
        }
        let time_limit = selection.time_limit.clone();
        Ok(Self::new(Aggregated::start(target, selection, pipeline, first)?, time_limit))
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
        let Some(mut stream) = self.stream.take() else { return Ok(()) };
        self.time_limit.resume();
        let mut bytes = 0;
        for delivered in 0..demand.documents {
            let read_ahead = demand.read_ahead.saturating_sub(delivered);
            let Some(next) = stream.peek(access, read_ahead)? else { return Ok(()) };
            bytes += next.as_bytes().len() + ELEMENT_OVERHEAD_BYTES;
            if delivered > 0 && bytes > demand.bytes {
                break;
            }
            stream.take().map(&mut receive);
        }
        stream.end_call();
        self.time_limit.pause();
        self.stream = Some(stream).filter(|stream| !stream.has_ended());
        Ok(())
    }
}

/// Splits off the leading stages that the planner can serve.
pub(crate) fn split_pipeline(pipeline: Pipeline) -> (Selection, Pipeline) {
    let (prefix, rest) = pipeline.split_find_prefix();
    let crate::query::FindPrefix { filter, sort, skip, limit } = prefix;
    (Selection { sort, skip, limit, ..Selection::new(filter) }, rest)
}
