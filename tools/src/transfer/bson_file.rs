//! BSON documents one after the other, each beginning with its length.

use super::{Place, Record};
use crate::{Error, Result};
use bson::RawDocumentBuf;
use ebbdb_index::MAX_DOCUMENT_BYTES;
use std::io::{self, BufRead, ErrorKind};

const EMPTY_BYTES: usize = 5;
/// An entry of an oplog wraps a document, and so may be a little larger than one.
const MAX_BYTES: usize = MAX_DOCUMENT_BYTES + (16 << 10);
/// What stands in place of a length after the last document of an archive's block.
const END_OF_BLOCK: [u8; 4] = [0xFF; 4];

/// Nothing after an error has a meaning.
pub(super) struct BsonFile<R> {
    bytes: R,
    taken: u64,
    offset: u64,
}

fn unreadable(cause: io::Error) -> Error {
    match cause.kind() {
        ErrorKind::UnexpectedEof => Error::invalid("the file is cut short here"),
        _ => Error::invalid(format!("cannot read on: {cause}")),
    }
}

impl<R: BufRead> BsonFile<R> {
    pub fn new(bytes: R) -> Self {
        Self { bytes, taken: 0, offset: 0 }
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }

    pub fn is_at_end(&mut self) -> Result<bool> {
        Ok(self.bytes.fill_buf().map_err(unreadable)?.is_empty())
    }

    pub fn pass(&mut self, bytes: usize) -> Result<()> {
        self.fill(&mut vec![0; bytes])
    }

    /// The next document of an archive's block, or `None` at the block's end.
    pub fn next_in_block(&mut self) -> Result<Option<RawDocumentBuf>> {
        let prefix = self.prefix()?;
        (prefix != END_OF_BLOCK).then(|| self.document(prefix)).transpose()
    }

    fn fill(&mut self, buffer: &mut [u8]) -> Result<()> {
        self.offset += buffer.len() as u64;
        self.bytes.read_exact(buffer).map_err(unreadable)
    }

    fn prefix(&mut self) -> Result<[u8; 4]> {
        let mut prefix = [0; 4];
        self.fill(&mut prefix).map(|()| prefix)
    }

    fn document(&mut self, prefix: [u8; 4]) -> Result<RawDocumentBuf> {
        let len = u32::from_le_bytes(prefix) as usize;
        if !(EMPTY_BYTES..=MAX_BYTES).contains(&len) {
            return Err(Error::invalid(format!(
                "it claims to have {len} bytes, and a document has {EMPTY_BYTES} to \
                 {MAX_DOCUMENT_BYTES}: the file is damaged here, or is not BSON"
            )));
        }
        let mut document = vec![0; len];
        document[..4].copy_from_slice(&prefix);
        self.fill(&mut document[4..])?;
        self.taken += 1;
        Ok(RawDocumentBuf::from_bytes(document)?)
    }

    fn read(&mut self) -> Result<Option<RawDocumentBuf>> {
        if self.is_at_end()? {
            return Ok(None);
        }
        let prefix = self.prefix()?;
        self.document(prefix).map(Some)
    }
}

impl<R: BufRead> Iterator for BsonFile<R> {
    type Item = Result<Record>;

    fn next(&mut self) -> Option<Result<Record>> {
        let place = Place::Bson { number: self.taken + 1, offset: self.offset };
        let document = self.read().map_err(|error| place.locate(error)).transpose()?;
        Some(document.map(|document| Record { place, document }))
    }
}
