//! Proving an erasure.

use crate::reports::{Occurrence, Search};
use crate::storage::{self, Directory};
use crate::{Code, Error, Options, Result};
use std::path::Path;

/// Searches every byte of every file in a store's directory for `text`, and calls `each` with the places
/// that have it, until that returns false.
///
/// Compressed records are unpacked, whether they are live or not. No lock is taken, so the store may be
/// in use. The search goes on until no file is left that it has not searched.
pub fn grep(
    dir: impl AsRef<Path>,
    text: impl AsRef<[u8]>,
    mut each: impl FnMut(Occurrence) -> bool,
) -> Result<Search> {
    if text.as_ref().is_empty() {
        return Err(Error::refused(Code::BAD_VALUE, "the text to search for is empty"));
    }
    let config = Options::default().on_disk(dir.as_ref())?;
    let dir = Directory { vfs: config.vfs };
    // Finding nothing in the wrong directory must not pass for a proof.
    dir.check_has_store_files()?;
    storage::search(&dir, text.as_ref(), config.compile, &mut each)
}
