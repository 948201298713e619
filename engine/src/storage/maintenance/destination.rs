//! The files that the segments of one rewrite go to.
//!
//! A large segment gets a file of its own, whose removal frees all its space at once. Small ones share
//! a file. Otherwise each flush of 10,000 collections would make 10,000 files, syncs and maps.

use crate::Result;
use crate::storage::catalog::CollectionDef;
use crate::storage::config::Config;
use crate::storage::files::Directory;
use crate::storage::ids::{FileId, SegmentId};
use crate::storage::segment::{FileWriter, SegmentWriter, Written};
use std::collections::BTreeMap;

pub struct Destination<'a> {
    dir: &'a Directory,
    config: &'a Config,
    new_id: &'a mut dyn FnMut() -> Result<SegmentId>,
    /// Segments with fewer bytes of documents share a file.
    share_below: u64,
    shared: Option<FileWriter<'a>>,
    /// Each file that has been begun, and its length once it is complete.
    pub files: BTreeMap<FileId, usize>,
}

impl<'a> Destination<'a> {
    pub fn new(
        dir: &'a Directory,
        config: &'a Config,
        new_id: &'a mut dyn FnMut() -> Result<SegmentId>,
    ) -> Self {
        let share_below = config.tuning.max_segment_bytes / 32;
        Self { dir, config, new_id, share_below, shared: None, files: BTreeMap::new() }
    }

    /// Has all segments share files, for a rewrite whose purpose is to have fewer.
    pub fn share_all(&mut self) {
        self.share_below = u64::MAX;
    }

    /// Whether a segment with about so many bytes of documents should share a file.
    pub fn shares_file(&self, bytes: u64) -> bool {
        bytes < self.share_below
    }

    /// Writes one segment, whose documents `fill` adds until the writer is full by the limit that it is given.
    pub fn write(
        &mut self,
        def: &CollectionDef,
        shares: bool,
        fill: impl FnOnce(&mut SegmentWriter<'_, '_>, u64) -> Result<()>,
    ) -> Result<Written> {
        let id = (self.new_id)()?;
        let mut file = match self.shared.take_if(|_| shares) {
            Some(file) => file,
            None => {
                self.files.insert(FileId(id.0), 0);
                FileWriter::create(self.dir, FileId(id.0))?
            }
        };
        let max_bytes = self.config.tuning.max_segment_bytes;
        let mut writer = SegmentWriter::begin(&mut file, id, def, self.config.compression)?;
        let written = fill(&mut writer, max_bytes).and_then(|()| writer.finish())?;
        if shares && (file.len() as u64) < max_bytes / 4 {
            self.shared = Some(file);
        } else {
            self.complete(file)?;
        }
        Ok(written)
    }

    /// Makes every file durable, though not yet its name.
    pub fn finish(&mut self) -> Result<()> {
        self.shared.take().map_or(Ok(()), |file| self.complete(file))
    }

    fn complete(&mut self, file: FileWriter<'_>) -> Result<()> {
        self.files.insert(file.id, file.finish()?);
        Ok(())
    }
}
