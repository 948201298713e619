//! The nameless files of large cursors, and the limit on how many are open.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// How many file descriptors all cursors of a process may hold. A cursor that would need one more
/// uses memory instead.
pub const MAX_CURSOR_FILES: usize = 32;

pub(super) static OF_PROCESS: Allowance = Allowance::of(MAX_CURSOR_FILES);

/// How many more files may be opened.
pub(super) struct Allowance(AtomicUsize);

pub(super) struct Scratch {
    pub file: File,
    /// After the file, so that it is given back once that is closed.
    _place: Place,
}

struct Place(&'static Allowance);

impl Allowance {
    pub const fn of(files: usize) -> Self {
        Self(AtomicUsize::new(files))
    }

    /// `None` while the allowance is spent.
    pub fn open(&'static self, dir: &Path) -> io::Result<Option<Scratch>> {
        if self.0.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_err() {
            return Ok(None);
        }
        let place = Place(self);
        Ok(Some(Scratch { file: tempfile::tempfile_in(dir)?, _place: place }))
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.0.0.fetch_add(1, Relaxed);
    }
}
