//! The cursor of an aggregation.

use super::Stream;
use super::sources::Sources;
use crate::error::Result;
use crate::operations::Access;
use crate::query::{Aggregation, Pipeline};
use bson::{RawDocument, RawDocumentBuf};

pub(super) struct Aggregated {
    aggregation: Aggregation,
    sources: Sources,
}

impl Aggregated {
    pub fn start(access: Access, sources: Sources, pipeline: Pipeline) -> Result<Self> {
        let aggregation = Aggregation::start(pipeline, sources.context, &sources.through(access))?;
        Ok(Self { aggregation, sources })
    }
}

impl Stream for Aggregated {
    fn peek(&mut self, access: Access, _: usize) -> Result<Option<&RawDocument>> {
        self.aggregation.peek(&self.sources.through(access))
    }

    fn take(&mut self) -> Option<RawDocumentBuf> {
        self.aggregation.take()
    }

    fn end_call(&mut self) {
        self.sources.end_call();
    }

    fn held_bytes(&self) -> usize {
        self.aggregation.held_bytes() + self.sources.held_bytes()
    }

    fn has_ended(&self) -> bool {
        false
    }
}
