//! Where an operation puts what does not fit its memory: pages of one file, which the caller provides.

mod shelf;

pub(crate) use shelf::{Shelf, ShelfReader};

use crate::{Code, Error, Result};
use std::sync::Arc;

/// The most bytes in a page.
pub(crate) const PAGE_BYTES: usize = 64 << 10;

/// A page that has been written, and is never changed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Page {
    /// Its place in the file, which another may take once it is released.
    pub slot: u64,
    /// No other page of the file has had this number.
    pub serial: u64,
}

pub(crate) trait Pages: Send + Sync {
    /// Stores up to [`PAGE_BYTES`], and may scramble them.
    fn write(&self, bytes: &mut [u8]) -> Result<Page>;

    /// Fills `out` with the page's bytes from `offset` on.
    fn read(&self, page: Page, offset: usize, out: &mut [u8]) -> Result<()>;

    fn release(&self, pages: &[Page]);
}

/// One operation's leave to use the disk. The default has none, and clones share the file.
#[derive(Clone, Default)]
pub(crate) struct Spill(Option<Arc<dyn Pages>>);

impl Spill {
    pub(crate) fn to(pages: impl Pages + 'static) -> Self {
        Self(Some(Arc::new(pages)))
    }

    pub(crate) fn is_allowed(&self) -> bool {
        self.0.is_some()
    }
}

/// The error of `what`, which has outgrown its memory and may not use the disk.
pub(super) fn out_of_memory(what: &str, limit_bytes: usize, advice: &str) -> Error {
    let message = format!("{what} needs more than {} MiB: {advice}", limit_bytes >> 20);
    Error::refused(Code::QUERY_EXCEEDED_MEMORY_LIMIT_NO_DISK_USE_ALLOWED, message)
}

/// Appends one of the parts of a record.
pub(crate) fn put_part(record: &mut Vec<u8>, part: &[u8]) {
    record.extend_from_slice(&(part.len() as u32).to_le_bytes());
    record.extend_from_slice(part);
}

/// Takes off the front of `record` what [`put_part`] has put there.
pub(crate) fn take_part<'a>(record: &mut &'a [u8]) -> Result<&'a [u8]> {
    let len = u32::from_le_bytes(take_array(record)?);
    record.split_off(..len as usize).ok_or_else(garbled)
}

pub(crate) fn take_array<const N: usize>(record: &mut &[u8]) -> Result<[u8; N]> {
    record.split_off(..N).and_then(|bytes| bytes.try_into().ok()).ok_or_else(garbled)
}

pub(crate) fn garbled() -> Error {
    let message = "a scratch file gave back other bytes than were written: check the disk, and \
                   run the query again";
    Error::refused(Code::DATA_CORRUPTION_DETECTED, message)
}
