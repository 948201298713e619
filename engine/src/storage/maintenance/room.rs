//! How much of their budget the files of the limited collections take.
//!
//! It goes by the files' lengths. Holes give space back too, but not on every file system, and not to
//! every tool that measures a directory.

use super::sizes::live_bytes;
use crate::storage::ids::FileId;
use crate::storage::tuning::Tuning;
use crate::storage::view::{Budget, View};
use std::collections::BTreeMap;

/// From this share of the allowance on, files are rewritten to free their waste.
const TIGHT_FROM: f64 = 0.33;
/// From this share on, writers wait for that.
const EXHAUSTED_FROM: f64 = 0.45;

pub struct Room {
    budget: Budget,
    files: BTreeMap<FileId, FileUse>,
}

#[derive(Default)]
struct FileUse {
    len: u64,
    /// What the limited collections would take of it without their dead versions.
    needed: u64,
    /// What the others take of it.
    others: u64,
    is_limited: bool,
}

impl FileUse {
    fn waste(&self) -> u64 {
        self.len.saturating_sub(self.needed + self.others)
    }
}

impl Room {
    /// `None` if there is no limit.
    pub fn of(view: &View, tuning: &Tuning) -> Option<Self> {
        let (budget, mut files) = (view.limits.budget(tuning)?, BTreeMap::<_, FileUse>::new());
        for table in view.tables.values() {
            for part in table.segments() {
                let Some(segment) = part.as_segment() else { continue };
                let file = files.entry(segment.file().id).or_default();
                file.len = segment.file().len() as u64;
                if view.limits.cover(&table.def) {
                    (file.needed, file.is_limited) = (file.needed + live_bytes(part), true);
                } else {
                    file.others += segment.place().range.len() as u64;
                }
            }
        }
        files.retain(|_, file| file.is_limited);
        Some(Self { budget, files })
    }

    pub fn is_tight(&self) -> bool {
        self.share_taken() > TIGHT_FROM
    }

    pub fn is_exhausted(&self) -> bool {
        self.share_taken() > EXHAUSTED_FROM
    }

    /// The share of a file that rewriting it would free.
    pub fn waste_in(&self, file: FileId) -> f64 {
        self.files.get(&file).map_or(0.0, |file| file.waste() as f64 / file.len as f64)
    }

    fn share_taken(&self) -> f64 {
        let Budget { limit, allowance, .. } = self.budget;
        let needed: u64 = self.files.values().map(|file| file.needed).sum();
        let waste: u64 = self.files.values().map(FileUse::waste).sum();
        // What may not be evicted can be more than the limit, and no rewrite helps with that.
        let beyond_limit = (needed.min(limit + allowance / 8) + waste).saturating_sub(limit);
        beyond_limit as f64 / allowance as f64
    }
}
