//! The documents that a cursor has given out, kept where a write can move one along its index.
//!
//! A bookmark alone would meet a document again that was moved ahead of it, and would miss one that
//! was moved behind it. Of each `_id` only a hash is kept, under a random key that is never written
//! down, so nothing is left to erase. With 128 bits, no two can be expected ever to collide.

use super::fingerprints::{Fingerprints, fingerprint};
use crate::error::{Error, Result};
use crate::storage::{Engine, Found, Horizon, Reader, id_key, id_of};
use bson::RawDocument;
use ebbdb_index::{DocumentBuilder, fields};
use std::hash::RandomState;

/// Room for the `_id`s of a first chunk of the usual kind.
const FIRST_BYTES: usize = 1000;

pub(super) struct Given {
    /// The collection when the cursor was opened.
    pub opening: Horizon,
    /// The `_id`s of the present chunk, as the fields of one document. Most cursors never read another
    /// chunk, and so hash nothing.
    recent: Option<DocumentBuilder>,
    /// Losing them, as on a full disk, fails the cursor only once it meets a new version.
    earlier: Result<Fingerprints>,
    key: RandomState,
}

impl Given {
    pub fn new(reader: Reader) -> Self {
        let (earlier, key) = (Ok(Fingerprints::default()), RandomState::new());
        Self { opening: Horizon::of(reader), recent: None, earlier, key }
    }

    #[inline]
    pub fn add(&mut self, document: &RawDocument) {
        let recent = self.recent.get_or_insert_with(|| DocumentBuilder::with_capacity(FIRST_BYTES));
        recent.append("", id_of(document));
    }

    /// Must come between `add` and `has`.
    pub fn end_chunk(&mut self, engine: &Engine) {
        let Some(recent) = self.recent.take().map(DocumentBuilder::finish) else { return };
        let mut recent = fields(&recent).map(|(_, id)| fingerprint(&self.key, &id_key(id)));
        if let Ok(earlier) = &mut self.earlier
            && let Err(failure) = recent.try_for_each(|new| earlier.insert(new, || engine.path()))
        {
            self.earlier = Err(failure);
        }
    }

    /// For a document that a scan has just reached.
    #[inline]
    pub fn has(&self, found: &Found) -> Result<bool> {
        debug_assert!(self.recent.is_none(), "the last chunk has not been ended");
        // A version that was there at the opening has one place in the scan, which is passed once.
        if !self.opening.may_be_new(found) {
            return Ok(false);
        }
        let earlier = self.earlier.as_ref().map_err(Error::clone)?;
        earlier.contains(fingerprint(&self.key, &id_key(id_of(&found.document))))
    }

    pub fn held_bytes(&self) -> usize {
        let recent = self.recent.as_ref().map_or(0, DocumentBuilder::len);
        recent + self.earlier.as_ref().map_or(0, Fingerprints::held_bytes)
    }
}
