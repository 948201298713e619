//! A `.bson` file: documents one after the other, each beginning with its length.

use super::{Place, Record};
use crate::{Error, Result};
use bson::RawDocumentBuf;
use ebbdb_index::MAX_DOCUMENT_BYTES;
use std::io::{BufRead, ErrorKind};

const EMPTY_BYTES: usize = 5;

/// Nothing after an error has a meaning.
pub(super) struct BsonFile<R> {
    bytes: R,
    taken: u64,
    offset: u64,
}

impl<R: BufRead> BsonFile<R> {
    pub fn new(bytes: R) -> Self {
        Self { bytes, taken: 0, offset: 0 }
    }

    fn read(&mut self) -> Result<Option<RawDocumentBuf>> {
        let unreadable = |cause: std::io::Error| match cause.kind() {
            ErrorKind::UnexpectedEof => Error::invalid("the file is cut short here"),
            _ => Error::invalid(format!("cannot read on: {cause}")),
        };
        if self.bytes.fill_buf().map_err(unreadable)?.is_empty() {
            return Ok(None);
        }
        let mut prefix = [0; 4];
        self.bytes.read_exact(&mut prefix).map_err(unreadable)?;
        let len = u32::from_le_bytes(prefix) as usize;
        if !(EMPTY_BYTES..=MAX_DOCUMENT_BYTES).contains(&len) {
            return Err(Error::invalid(format!(
                "it claims to have {len} bytes, and a document has {EMPTY_BYTES} to \
                 {MAX_DOCUMENT_BYTES}: the file is damaged here, or is not BSON"
            )));
        }
        let mut document = vec![0; len];
        document[..4].copy_from_slice(&prefix);
        self.bytes.read_exact(&mut document[4..]).map_err(unreadable)?;
        (self.taken, self.offset) = (self.taken + 1, self.offset + len as u64);
        Ok(Some(RawDocumentBuf::from_bytes(document)?))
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
