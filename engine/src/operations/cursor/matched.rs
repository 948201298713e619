//! The cursor of a `find`.

use super::Stream;
use super::chunk_reader::{ChunkReader, Since};
use crate::error::Result;
use crate::operations::Access;
use crate::operations::values::id_of;
use crate::query::Projection;
use bson::RawDocumentBuf;

pub(super) struct Matched {
    reader: ChunkReader,
    projection: Option<Projection>,
    /// The projection of the document that `peek` showed last.
    projected: Option<RawDocumentBuf>,
    /// The reader's buffer was filled during this call, and needs no second look.
    is_fresh: bool,
}

impl Matched {
    pub fn new(reader: ChunkReader, projection: Option<Projection>) -> Self {
        Self { reader, projection, projected: None, is_fresh: true }
    }

    /// Leaves the current version of the next match, if any, at the front of the reader.
    fn settle(&mut self, access: Access, read_ahead: usize) -> Result<()> {
        loop {
            if self.reader.needs_chunk() {
                let snapshot = access.transaction_snapshot();
                self.reader.refill(access.engine, snapshot.as_ref(), read_ahead)?;
                self.is_fresh = true;
            }
            let Some((front, subject)) = self.reader.front().filter(|_| !self.is_fresh) else {
                return Ok(());
            };
            match subject.recheck(access, || id_of(&front.document), front.seen)? {
                Since::Untouched => return Ok(()),
                Since::Present(current, _) => {
                    *front = current;
                    return Ok(());
                }
                Since::Gone => self.reader.discard(),
            }
        }
    }
}

impl Stream for Matched {
    fn peek(&mut self, access: Access, read_ahead: usize) -> Result<Option<&RawDocumentBuf>> {
        self.settle(access, read_ahead)?;
        let Some((front, subject)) = self.reader.front() else { return Ok(None) };
        let Some(projection) = &self.projection else { return Ok(Some(&front.document)) };
        subject.selection.time_limit.check_if_costly()?;
        let shaped = projection.apply(&front.document, &subject.selection.filter, &subject.context);
        Ok(Some(self.projected.insert(shaped?)))
    }

    fn take(&mut self) -> Option<RawDocumentBuf> {
        let whole = self.reader.take()?.document;
        self.projected.take().or(Some(whole))
    }

    fn end_call(&mut self) {
        self.projected = None;
        self.is_fresh = false;
    }

    fn held_bytes(&self) -> usize {
        self.reader.held_bytes()
    }

    fn has_ended(&self) -> bool {
        self.reader.has_ended()
    }
}
