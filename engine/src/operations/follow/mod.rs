//! Cursors that have no end, and wait for what comes next: change streams and tailable cursors.
//!
//! Such a cursor keeps only its place. It reads each result when it is asked for it, so it holds
//! nothing that may expire, and pins no file.

mod changes;
mod tail;
mod token;

pub(crate) use changes::{ChangeOptions, Changes, FullDocument, Start, Watched};
pub(crate) use tail::Tail;

use super::cursor::Demand;
use super::values::ELEMENT_OVERHEAD_BYTES;
use crate::error::Result;
use crate::storage::Engine;
use bson::RawDocumentBuf;
use std::time::Duration;

pub(crate) trait Endless: Send {
    /// Offers `batch` the results that there are now, until it declines one. The cursor's place
    /// moves past each result that is taken.
    fn fill(&mut self, engine: &Engine, batch: &mut Arrivals) -> Result<()>;

    /// Whether no result will ever come again.
    fn has_ended(&self) -> bool;

    /// Where it stands, in a form that holds for any later opening of the store.
    fn place(&self) -> RawDocumentBuf;

    /// What a change stream can be resumed after.
    fn resume_token(&self) -> Option<RawDocumentBuf> {
        None
    }
}

/// The results of one call.
pub(crate) struct Arrivals {
    demand: Demand,
    bytes: usize,
    taken: Vec<RawDocumentBuf>,
}

impl Arrivals {
    fn is_full(&self) -> bool {
        self.taken.len() >= self.demand.documents
    }

    /// Takes `result` unless it is too large. The first is taken whatever its size.
    fn offer(&mut self, result: RawDocumentBuf) -> bool {
        self.bytes += result.as_bytes().len() + ELEMENT_OVERHEAD_BYTES;
        let fits = self.taken.is_empty() || self.bytes <= self.demand.bytes;
        self.taken.extend(fits.then_some(result));
        fits
    }
}

/// The next results of `cursor`. If there is none, it waits for one for at most `patience`.
pub(crate) fn next_results(
    cursor: &mut dyn Endless,
    engine: &Engine,
    demand: Demand,
    patience: Duration,
) -> Result<Vec<RawDocumentBuf>> {
    let results = engine.await_arrival(patience, || {
        let mut batch = Arrivals { demand, bytes: 0, taken: Vec::new() };
        let outcome = cursor.fill(engine, &mut batch);
        // The cursor is past the results that came before a failure. The next call meets it again.
        if !batch.taken.is_empty() {
            return Ok(Some(batch.taken));
        }
        outcome.map(|()| cursor.has_ended().then(Vec::new))
    })?;
    Ok(results.unwrap_or_default())
}
