//! Deciding when a scan should seek past keys that its sieve does not admit.
//!
//! A seek costs as much as reading some documents from each part, and a gap may be shorter than that.
//! So only every few keys are looked at, and the scan seeks when two looks fall into the same gap.

use crate::error::Result;
use crate::operations::plan::{IndexScan, Sieve};
use crate::storage::{IndexDef, Reader};
use bson::RawDocument;
use ebbdb_index::{Direction, KeyRange, Keys};

/// How many documents go by between two looks, for each part that a seek would search.
const STRIDE: usize = 8;

pub(super) struct Skipper<'a> {
    reader: Reader<'a>,
    index: &'a IndexDef,
    sieve: &'a Sieve,
    direction: Direction,
    until_look: usize,
    /// What was left to scan at the last look, if that fell into a gap.
    last_rest: Option<KeyRange>,
}

impl<'a> Skipper<'a> {
    /// `None` if the scan has nothing to skip.
    #[inline]
    pub fn of(reader: Reader<'a>, scan: &'a IndexScan) -> Option<Self> {
        let (sieve, index) = (scan.sieve.as_deref()?, reader.def().index(scan.index)?);
        // A search that takes the first document that it meets needs no look.
        let (direction, until_look) = (scan.direction, 1);
        Some(Self { reader, index, sieve, direction, until_look, last_rest: None })
    }

    /// For each document that the scan meets while it merges so many `parts`. Gives what is left to
    /// scan, if it should seek there.
    #[inline]
    pub fn look(
        &mut self,
        document: &RawDocument,
        parts: usize,
        keys: &mut Keys,
    ) -> Result<Option<KeyRange>> {
        if self.until_look > 0 {
            self.until_look -= 1;
            return Ok(None);
        }
        self.until_look = STRIDE * parts;
        let is_plain = self.index.pattern.key_by_field(document, keys);
        let rest = is_plain.then(|| self.sieve.rest_after(keys, self.direction)).flatten();
        if rest.is_none() || rest != self.last_rest {
            self.last_rest = rest;
            return Ok(None);
        }
        // The index may have met its first array since the plan was made.
        if self.reader.is_multikey(self.index.id)? {
            self.until_look = usize::MAX;
            return Ok(None);
        }
        self.until_look = 0;
        Ok(rest)
    }
}
