//! What is left of documents in a store's files.
//!
//! EbbDB's records are unpacked for the search. The files of a peer are searched as they lie, which
//! gives only a lower bound if it compresses.

use crate::doc::{EXPIRY_FIELD, USER_FIELD};
use crate::meter;
use anyhow::{Result, ensure};
use std::path::Path;
use std::{fs, io};

/// EbbDB's default `erase_within`.
pub const ERASE_WITHIN_MS: i64 = 60_000;

/// How many places have `marker`.
///
/// EbbDB keeps a value that several records share apart from them, and that is one more place. A
/// marker that includes the name of a field is found once for each version of a document.
pub fn count(store: &str, dir: &Path, marker: &[u8]) -> Result<u64> {
    if store == "ebbdb" {
        let search = ebbdb::offline::grep(dir, marker, |_| true)?;
        ensure!(search.unsearched.is_empty(), "not all was searched: {:?}", search.unsearched);
        return Ok(search.occurrences);
    }
    let mut found = 0;
    each_file(dir, |bytes| found += memchr::memmem::find_iter(bytes, marker).count() as u64)?;
    Ok(found)
}

/// The earliest deadline of any document that lies in a file uncompressed.
pub fn earliest_plain_deadline(dir: &Path) -> Result<Option<i64>> {
    let mut earliest = i64::MAX;
    each_file(dir, |bytes| {
        let fields = memchr::memmem::find_iter(bytes, EXPIRY_FIELD);
        let dates = fields.filter_map(|at| bytes[at + EXPIRY_FIELD.len()..].split_first_chunk());
        // The next field shows that this is a whole date, not one cut by the end of a page.
        let whole = dates.filter(|(_, rest)| rest.starts_with(USER_FIELD));
        earliest = whole.map(|(date, _)| i64::from_le_bytes(*date)).fold(earliest, i64::min);
    })?;
    Ok((earliest < i64::MAX).then_some(earliest))
}

/// Skips any file that a background thread deletes meanwhile.
fn each_file(dir: &Path, mut look: impl FnMut(&[u8])) -> Result<()> {
    for path in meter::files(dir)? {
        match fs::read(path) {
            Err(e) if e.kind() == io::ErrorKind::NotFound => {}
            other => look(&other?),
        }
    }
    Ok(())
}
