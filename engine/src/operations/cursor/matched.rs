//! The cursor of a `find`.

use super::Stream;
use super::chunk_reader::ChunkReader;
use super::view::View;
use crate::error::Result;
use crate::operations::Access;
use crate::query::Projection;
use bson::{RawDocument, RawDocumentBuf};

pub(super) struct Matched {
    reader: ChunkReader,
    projection: Option<Box<Projection>>,
    /// The projection of the document that `peek` showed last.
    projected: Option<RawDocumentBuf>,
}

impl Matched {
    pub fn new(reader: ChunkReader, projection: Option<Projection>) -> Self {
        Self { reader, projection: projection.map(Box::new), projected: None }
    }
}

impl Stream for Matched {
    #[inline(always)]
    fn peek(&mut self, access: Access, read_ahead: usize) -> Result<Option<&RawDocument>> {
        self.reader.settle(View::of(access), read_ahead)?;
        let (subject, Some(front)) = (&self.reader.subject, self.reader.front()) else {
            return Ok(None);
        };
        let Some(projection) = &self.projection else { return Ok(Some(&front.document)) };
        subject.selection.time_limit.check_if_costly()?;
        let shaped = projection.apply(&front.document, &subject.selection.filter, &subject.context);
        Ok(Some(self.projected.insert(shaped?)))
    }

    #[inline(always)]
    fn take(&mut self) -> Option<RawDocumentBuf> {
        let whole = self.reader.take()?.document;
        self.projected.take().or(Some(whole))
    }

    fn end_call(&mut self) {
        self.projected = None;
        self.reader.end_call();
    }

    fn held_bytes(&self) -> usize {
        self.reader.held_bytes()
    }

    fn has_ended(&self) -> bool {
        self.reader.has_ended()
    }
}
